"""What databases, spreadsheets and people leave in cells."""

import json
from datetime import date, time

import openpyxl
import pytest
from support import at

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import ratings
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.load import file_source, load_source
from feedback_pipeline.events.options import options_of
from feedback_pipeline.masking.prepare import understand
from feedback_pipeline.schemas import RAW

WHEN = "2026-09-08T10:00:00Z"


@pytest.fixture
def read(tmp_path):
    """The events of a file, and what was said about it."""

    def run(content, *maps, name="a.csv", **options):
        if content is not None:
            (tmp_path / name).write_text(content, encoding="utf-8")
        source = file_source(tmp_path / name, options_of("UTC", None, None, list(maps), **options))
        return load_source(source), " ".join([*+source.notes, *(reason for _, reason in source.rejections)])

    return run


def column(name, *cells):
    return f"timestamp,original,{name}\n" + "".join(f"{WHEN},Reply {n}.,{cell}\n" for n, cell in enumerate(cells))


def test_null_markers_and_errors_are_no_edits(read):
    events, said = read(column("edited", "NULL", "\\N", "None", "nan", "N/A", "#NAME?", "#REF!", "None.", "NA"))
    assert events["edited"].to_list() == [None] * 7 + ["None.", "NA"]
    assert "null marker" in said
    assert "spreadsheet's error" in said


def test_a_bad_optional_cell_costs_no_edit(read):
    rows = "".join(f"{WHEN},a,b,{cells}\n" for cells in ("#VALUE!,up", "soon,up", "2 s,meh"))
    events, said = read(f"timestamp,original,edited,dwell_ms,rating\n{rows}")
    assert events.select("edited", "dwell_ms", "rating", "extra").rows() == [
        ("b", None, 1, None),
        ("b", None, 1, '{"unread_dwell_ms": "soon"}'),
        ("b", 2000, None, '{"unread_rating": "meh"}'),
    ]
    assert "dwell_ms must be a number" in said


def test_a_formula_guard_comes_off_in_a_sheet_alone(read):
    events, _ = read(f'timestamp,user_id,original,edited,rating\n{WHEN},"=""007""",\'Tis so,\'- Pack it,\'-1\n')
    assert events.select("user_id", "original", "edited", "rating").row(0) == ("007", "'Tis so", "- Pack it", -1)
    assert read(json.dumps({"timestamp": WHEN, "original": "'-1"}), name="a.jsonl")[0]["original"].item() == "'-1"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (
            [
                "Yes",
                "y",
                "Helpful",
                "Thumbs Up",
                "thumbs_up",
                ":+1:",
                "👍🏽",
                "👍 Good",
                "有帮助",
                "好评",
                "是",
                "点赞",
            ],
            (1, "vote"),
        ),
        (
            ["No", "Not helpful", "unhelpful", "downvote", "👎️", "－1", "−1", "没用", "不满意", "差评", "否", "未解决"],
            (-1, "vote"),
        ),
        (["4", "4.0", "4 stars", "4/5", "4 out of 5", "★★★★☆", "⭐️⭐️⭐️⭐️", "四星", "4分"], (4, "stars")),
        (["1 star", "1/5", "1/10", "★☆☆☆☆"], (1, "stars")),
    ],
)
def test_ratings_are_read_as_people_write_them(written, expected):
    assert {value: ratings.read(value, None) for value in written} == dict.fromkeys(written, expected)


@pytest.mark.parametrize("written", ["maybe", "not bad", "6/5", "不", "👍👎"])
def test_what_is_no_rating_is_not_guessed(written):
    with pytest.raises(BadRow):
        ratings.read(written, None)


@pytest.mark.parametrize(
    ("cells", "scale", "stars"),
    [
        ("0 1 4", "0-4", [1, 2, 5]),
        ("1 10 10", "1-10", [1, 5, 5]),
        ("0 3 5", "1-5", [None, 3, 5]),
        ("0.25 0.5 1", "0-1", [2, 3, 5]),
    ],
)
def test_another_scale_is_asked_for_and_taken(read, cells, scale, stars):
    with pytest.raises(UserError, match="--rating-scale"):
        read(column("rating", *cells.split()))
    assert read(column("rating", *cells.split()), rating_scale=scale)[0]["rating"].to_list() == stars


def test_a_point_before_three_digits_is_read_as_the_file_shows_or_asked_about(read):
    assert read(column("dwell_ms", "15.000", "1.200.000"))[0]["dwell_ms"].to_list() == [15_000, 1_200_000]
    assert read(column("dwell_ms", "15.125", "1500.5"))[0]["dwell_ms"].to_list() == [15.125, 1500.5]
    with pytest.raises(UserError, match=r"row 2 of a\.csv is ambiguous.*--decimal"):
        read(column("dwell_ms", "15.000", "900"))
    assert read(None, decimal="comma")[0]["dwell_ms"].to_list() == [15_000, 900]


def test_a_date_and_a_time_are_one_timestamp(read, tmp_path):
    assert read("Date,Time,original\n2026-09-07,3:00:00 PM,a\n")[0].select("timestamp", "extra").row(0) == (
        at(15),
        None,
    )
    assert read("at,on\n下午3:00,2026年9月7日\n", "on=timestamp", "at=timestamp")[0]["timestamp"].item() == at(15)
    book = openpyxl.Workbook()
    for row in (["date", "time", "original"], [date(2026, 9, 7), time(15), "a"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(None, name="a.xlsx")[0]["timestamp"].item() == at(15)


@pytest.mark.parametrize("top", ["", "When;Text;Text;Text\n", "Export of 2026\n\nWhen;;;\n"])
def test_columns_are_named_by_position_with_or_without_a_header(read, top):
    rows = f"{WHEN};Hi, there;Hello.;Yes\n{WHEN};Bye;Bye.;No\n"
    events, said = read(top + rows, "1=timestamp", "2=context", "3=original", "4=rating")
    assert (events.select("original", "rating").rows(), said) == ([("Hello.", 1), ("Bye.", -1)], "")


def test_pandas_numbers_for_columns_are_names(read):
    assert read(f"0,1,2\n{WHEN},Hi,Hello.\n", "0=timestamp", "2=original")[0]["original"].item() == "Hello."


def test_a_space_after_each_comma_is_no_part_of_the_text(read):
    events, _ = read(f'timestamp, original, edited\n{WHEN}, "One, two.", Three.\n')
    assert events.select("original", "edited").row(0) == ("One, two.", "Three.")
    assert read(f"timestamp,original\n{WHEN},  indented\n")[0]["original"].item() == "  indented"


ROWS = [{"timestamp": WHEN, "original": text} for text in "ab"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=1),
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
        "\n".join(json.dumps([row]) for row in ROWS),
        "\n".join(json.dumps({"data": [row], "meta": {}}) for row in ROWS),
    ],
    ids=["array", "indented", "jq", "batches", "pages"],
)
def test_json_is_read_whatever_its_name_says_of_its_layout(read, content, name):
    assert read(content, name=name)[0]["original"].to_list() == ["a", "b"]


def test_errors_in_other_languages_and_a_repeated_na_are_no_edits(read):
    events, _ = read(column("edited", "#WERT!", "#NV", "#¿NOMBRE?", "#BLOCKED!", "NA", "NA", "无", "无", "#1 choice!"))
    assert events["edited"].to_list() == [None] * 8 + ["#1 choice!"]


def test_a_zero_is_neutral_in_a_file_that_has_minus_one(read):
    assert read(column("rating", 0, 1))[0]["rating"].to_list() == [-1, 1]
    assert read(column("rating", 0, "'-1", "false"))[0]["rating"].to_list() == [0, -1, -1]
    assert read(column("rating,Rating Scale", "0,Vote", "-1,Vote"))[0]["rating"].to_list() == [0, -1]
    events, said = read(column("rating", -1, 0, 1))
    votes = understand(events, RAW.empty().lazy()).sort("original").select("rating", "rating_scale")
    assert (votes.rows(), "neutral" in said) == ([(-1, "vote"), (0, "vote"), (1, "vote")], True)
    assert read(None, rating_scale="-1..1")[0]["rating"].to_list() == [1, 3, 5]


def test_a_column_with_our_name_and_another_meaning_can_stay_the_teams_own(read):
    with pytest.raises(UserError, match="--map source=extra"):
        read(column("Source", "Email"))
    assert read(None, "source=extra")[0].select("source", "extra").row(0) == (None, '{"unmapped_Source": "Email"}')


def test_one_editors_export_makes_no_assistant_of_them(read):
    with pytest.raises(UserError, match="staff, or assistants"):
        read(column("Agent ID", 1007, 1007))
    assert "If they are staff" in read(column("Agent ID", "ann"))[1]
    assert read(column("agent_id", 1007))[1] == ""
