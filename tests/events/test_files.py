"""Files as teams have them give the same events as a clean one."""

import csv
import gzip
import io
import json
from datetime import datetime

import openpyxl
import polars as pl
import pytest
from support import at, build_data, cli, query, raw_frame, stored, write_events

from feedback_pipeline.cli.app import app
from feedback_pipeline.errors import UserError
from feedback_pipeline.events.load import file_source, load_source
from feedback_pipeline.events.options import options_of

HEADER = ["timestamp", "user_id", "context", "original", "edited"]
ROWS = [
    ["2026-09-08T10:00:00Z", "007", "多久能退？", "30天内，可以退。", "14天内，可以退。"],
    ["2026-09-20T11:30:00Z", "NA", 'Is it "free"; or not?', "Yes,\nit is.", "NA"],
]
CLEAN = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(rows):
    book = openpyxl.Workbook()
    book.active.append(["A sheet of notes"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def timed(*times):
    return [HEADER, *([time, *row[1:]] for time, row in zip(times, ROWS, strict=True))]


def hashes(path, timezone="UTC", encoding=None, order=None, maps=()):
    source = file_source(path, options_of(timezone, encoding, order, list(maps)))
    found = load_source(source)["content_hash"].to_list()
    assert source.rejections == []
    return found


PLAIN = as_csv([HEADER, *ROWS])
SAME = {
    "plain.csv": (PLAIN, {}),
    "semicolons.csv": (as_csv([HEADER, *ROWS], delimiter=";"), {}),
    "tabs.tsv": (as_csv([HEADER, *ROWS], delimiter="\t"), {}),
    "bom.CSV": ("\ufeff" + PLAIN, {}),
    "crlf.csv": (PLAIN.replace("Yes,\n", "Yes,\r\n"), {}),
    "titled.csv": (as_csv([["Feedback, September"], [], HEADER, ROWS[0], [""] * 5, HEADER, ROWS[1], []]), {}),
    "headers.csv": (as_csv([[" Timestamp", "User ID", "PROMPT", "Original ", "corrected response"], *ROWS]), {}),
    "epochs.csv": (as_csv(timed(1788861600, 1789903800000)), {}),
    "day-first.csv": (as_csv(timed("08/09/2026 10:00", "20/09/2026 11:30")), {}),
    "chinese-dates.csv": (as_csv(timed("2026年9月8日 18:00", "2026/9/20 19:30")), {"timezone": "Asia/Shanghai"}),
    "gbk.csv": (PLAIN.encode("gb18030"), {"encoding": "gb18030"}),
    "utf16.csv": (PLAIN.encode("utf-16"), {"encoding": "utf-16"}),
    "mapped.csv": (as_csv([["时间", *HEADER[1:4], "Fix"], *ROWS]), {"maps": ["时间=timestamp", "fix=edited"]}),
    "packed.csv.gz": (gzip.compress(PLAIN.encode()), {}),
    "sheet.xlsx": (as_xlsx([["Title"], [], *timed(datetime(2026, 9, 8, 10), "2026-09-20 11:30")]), {}),  # noqa: DTZ001
    "array.json": (json.dumps(CLEAN, indent=2), {}),
    "wrapped.json": (json.dumps({"count": 2, "data": CLEAN}), {}),
    "lines.json": ("\n".join(map(json.dumps, CLEAN)), {}),
    "packed.jsonl.gz": (gzip.compress("\n".join(map(json.dumps, CLEAN)).encode()), {}),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_clean_ones_events(tmp_path, name):
    content, options = SAME[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert hashes(tmp_path / name, **options) == hashes(write_events(tmp_path / "clean.jsonl", CLEAN))


def test_ids_and_na_stay_text(home, tmp_path):
    (tmp_path / "a.csv").write_text(PLAIN)
    cli("ingest", tmp_path, home=home)
    assert stored(home).select("user_id", "edited").rows() == [("007", ROWS[0][4]), ("NA", "NA")]


def test_an_ambiguous_date_names_its_flag_and_stores_nothing(home, tmp_path):
    (file := tmp_path / "a.csv").write_text(as_csv(timed("2026-09-08", "09/10/2026 11:30")))
    with pytest.raises(UserError, match=r"row 3 of a\.csv is ambiguous.*--date-order"):
        cli("ingest", file, home=home)
    assert home.events.weeks() == []
    cli("ingest", file, "--date-order", "dmy", home=home)
    assert stored(home)["timestamp"].max().month == 10


def test_a_stray_separator_rejects_its_row_and_shifts_no_column(home, tmp_path):
    (file := tmp_path / "a.csv").write_text(PLAIN + "2026-09-09,u,Hi,One, two,Three\n")
    assert "2 accepted, 0 duplicate, 1 rejected" in cli("ingest", file, home=home)


def test_a_late_key_arrives_and_weeks_with_other_columns_read_together(home):
    events = [{"timestamp": at(n / 100)} for n in range(5000)]
    build_data(home, [*events, {"timestamp": at(60), "shop": "north"}, {"timestamp": at(200), "till": 7}], "edits")
    found = query(home, "select count(*) as n, max(shop) as shop, max(till) as till from events")
    assert found == [{"n": 5002, "shop": "north", "till": 7}]


def test_a_dry_run_shows_masked_text_and_stores_nothing(tmp_path):
    pl.DataFrame([CLEAN[0] | {"context": "电话13800138000", "Shop": "a"}]).write_parquet(tmp_path / "a.parquet")
    shown = cli("ingest", tmp_path / "a.parquet", "--dry-run")
    assert all(part in shown for part in ("1 text_correction", "[PHONE_1]", "kept as a column of your own"))
    assert not (tmp_path / "default-home").exists()


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        (
            "Opened,Draft,comment\n2026-09-14 09:00,Hi,Fine\n",
            "timestamp is missing",
            "'Opened' → kept as a column of your own",
        ),
        ("timestamp,Draft,comment\n03/04/2026 09:00,Hi,Fine\n", "is ambiguous", "'timestamp' → timestamp"),
    ],
)
def test_a_dry_run_lists_the_columns_of_a_file_that_it_cannot_read_yet(tmp_path, capsys, text, message, line):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        app(["ingest", str(tmp_path / "a.csv"), "--dry-run"], standalone_mode=False)
    listed = [" ".join(printed.split()) for printed in capsys.readouterr().out.splitlines()[1:]]
    assert listed == [line, "'Draft' → kept as a column of your own", "'comment' → comment"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--map", "fix=editted"], "must be YOURS=COLUMN"),
        (["--map", "edited=Sent Reply"], 'Did you mean --map "Sent Reply=edited"'),
        (["--map", "fix=comment"], "--map names fix"),
        (["--timezone", "CST8"], "is not a time zone"),
        (["--encoding", "nope"], "is not a text encoding"),
    ],
)
def test_a_mistaken_option_is_named(home, tmp_path, option, message):
    with pytest.raises(UserError, match=message):
        cli("ingest", write_events(tmp_path / "a.jsonl", CLEAN), *option, home=home)


def test_csv_output_holds_no_formula(home):
    assert cli("sql", "select '=1+1' as a, -1 as b", "--csv", home=home).splitlines() == ["a,b", "'=1+1,-1"]


def test_day_numbers_are_times_and_a_missing_number_is_empty_however_it_is_written(home, tmp_path):
    (tmp_path / "a.csv").write_text("timestamp,user_id,dwell_ms,rating,submitted\n46272.5,NA,NaN,#N/A,NULL\n")
    cli("ingest", tmp_path / "a.csv", home=home)
    assert stored(home).select("timestamp", "user_id", "dwell_ms", "rating", "submitted").rows() == [
        (at(12), "NA", None, None, None)
    ]


@pytest.mark.parametrize("written", ["1,200.5", "1.200,5", "1 200,5", "1200,5", "１２００．５"])
def test_a_number_is_read_with_its_separators(written):
    assert raw_frame([{"timestamp": at(0), "dwell_ms": written}])["dwell_ms"].item() == 1200.5
