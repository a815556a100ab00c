import json
import random
import re
from datetime import timedelta

import polars as pl
import pytest
from support import (
    PUBLIC_DATA,
    add,
    at,
    build,
    build_data,
    build_rules,
    cli,
    current_versions,
    make_home,
    needs_public_data,
    query,
    stored,
)

from feedback_pipeline.events.versions import week_versions

ASKED = "When does the gym open?"
DRAFT = "We open at 7 on weekdays. Bring a padlock for the lockers.\n\nTowels are free at the front desk."
FIRST, SECOND, THIRD = re.split(r"(?<=\.)\s+", DRAFT)


def minute(number):
    return at(number / 60)


def draft(when, text=DRAFT, **more):
    shown = {"feedback_type": "shown", "agent_id": "gym", "session_id": "t1", "context": ASKED, "original": text}
    return shown | {"timestamp": minute(when)} | more


def sent(when, text, **more):
    return {
        "feedback_type": "sent",
        "timestamp": minute(when),
        "session_id": "t1",
        "user_id": "ana",
        "edited": text,
    } | more


def outcomes(home):
    return [row["outcome"] for row in query(home, "select outcome from replies order by replied_at")]


def share(home):
    return [tuple(row.values()) for row in query(home, "select agent_id, undrafted, draft_share from weekly_totals")]


OTHER = "Our doors open early, at seven, from Monday to Friday."
CASES = {
    "in three messages": ([draft(0), sent(1, FIRST), sent(2, SECOND), sent(3, THIRD)], ["accepted"], 0),
    "stamped alike": ([draft(0), sent(0, THIRD), sent(0, FIRST), sent(0, SECOND)], ["accepted"], 0),
    "with a fix": ([draft(0), sent(1, FIRST.replace("7", "6")), sent(2, f"{SECOND}\n\n{THIRD}")], ["edited"], 0),
    "in other words": ([draft(0), sent(1, OTHER)], ["rewritten"], 0),
    "round a note and a bot": (
        [
            *(draft(0), sent(1, "Ben, is this right?", private=True), sent(2, FIRST)),
            *(sent(2.5, "Rate this chat!", user_id="b", user_role="Bot"), sent(3, f"{SECOND}\n\n{THIRD}")),
        ],
        ["accepted"],
        0,
    ),
    "a note alone": (
        [draft(0), sent(1, DRAFT, private="true"), draft(9, session_id="t2"), sent(10, DRAFT, session_id="t2")],
        [None, "accepted"],
        0,
    ),
    "a customer ends it": (
        [draft(0), sent(1, DRAFT), sent(2, "And on Sunday?", user_id="c", user_role="end-user"), sent(3, "At 9.")],
        ["accepted"],
        1,
    ),
    "a customer with no role": (
        [sent(0, ASKED, user_id="c"), draft(1), sent(2, "Hello?", user_id="c"), sent(3, DRAFT)],
        ["accepted"],
        0,
    ),
    "a later message": ([draft(0), sent(1, DRAFT), sent(90, "Did that help?"), sent(91, "Just ask.")], ["accepted"], 1),
    "a colleague's": ([draft(0), sent(1, DRAFT), sent(2, "I'll take it from here.", user_id="ben")], ["accepted"], 1),
    "after a holding message": ([draft(0), sent(1, "One moment, please."), sent(30, DRAFT)], ["accepted"], 1),
    "before any draft": ([sent(0, "Welcome!"), draft(1), sent(2, DRAFT)], ["accepted"], 1),
    "drafted again": ([draft(0, OTHER), draft(1), sent(2, DRAFT)], ["regenerated", "accepted"], 0),
    "the first after all": ([draft(0), draft(1, OTHER), sent(2, DRAFT)], ["accepted", "discarded"], 0),
    "asked again": ([draft(0, OTHER, context="Hi"), draft(1), sent(2, DRAFT)], ["discarded", "accepted"], 0),
    "an empty draft": ([draft(0, " "), sent(1, DRAFT), draft(9), sent(10, DRAFT)], ["failed", "accepted"], 1),
    "the first after all, signed": (
        [draft(0), draft(1, OTHER), sent(2, f"Hi Tom,\n\n{DRAFT}\n\nBest,\nAna")],
        ["accepted", "discarded"],
        0,
    ),
    "round a customer's OK": (
        [draft(0), sent(1, FIRST), sent(2, "OK", user_id="c", user_role="customer"), sent(3, f"{SECOND} {THIRD}")],
        ["accepted"],
        0,
    ),
    "stamped to the minute": (
        [draft(0.2), sent(0, DRAFT), draft(0.7, OTHER, context="And so early?"), sent(0, OTHER)],
        ["accepted", "accepted"],
        0,
    ),
    "the last turn's, in the next one's minute": (
        [draft(0.2), sent(1, DRAFT), draft(1.7, OTHER, context="And so early?"), sent(2, OTHER)],
        ["accepted", "accepted"],
        0,
    ),
    "roles of the desk's own": (
        [
            draft(0),
            sent(1, "We got your mail.", user_id="x", user_role="Auto-reply"),
            sent(2, DRAFT, user_role="Tier 2"),
        ],
        ["accepted"],
        0,
    ),
    "changed in the desk": (
        [draft(0, message_id="m"), sent(1, OTHER, event_id="9"), sent(2, DRAFT, event_id="9", message_id="9")],
        ["accepted"],
        0,
    ),
}


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    """Each case is an agent's ticket."""
    events = [
        event | {"agent_id": name, "session_id": f"{name} {event['session_id']}"}
        for name, (own, _, _) in CASES.items()
        for event in own
    ]
    return build_data(make_home(tmp_path_factory.mktemp("tickets") / "home"), events, "edits")


@pytest.mark.parametrize("name", CASES)
def test_what_became_of_a_tickets_drafts(tickets, name):
    [found] = query(
        tickets,
        "select list(outcome order by replied_at) as outcomes, any_value(undrafted) as undrafted "
        f"from replies join weekly_totals using (agent_id) where agent_id = $${name}$$",
    )
    assert (found["outcomes"], found["undrafted"]) == CASES[name][1:]


def test_a_note_reaches_no_table_and_messages_sent_apart_are_no_change_of_format(tickets):
    assert query(tickets, "from events where edited like '%Ben%' or edited like '%Sunday%'") == []
    assert query(tickets, "select removed, added from changes where agent_id = 'with a fix'") == [
        {"removed": "7", "added": "6"}
    ]


def test_chinese_messages_are_joined_as_the_draft_joins_them(home):
    parts = ["您好，工作日7点开门", "请自带挂锁，", "毛巾在前台免费领取。"]
    shown = draft(0, "您好，工作日7点开门。请自带挂锁，毛巾在前台免费领取。")
    build_data(home, [shown, *(sent(1 + n, part) for n, part in enumerate(parts))], "edits")
    assert query(home, "select outcome, edited, sent_messages from replies") == [
        {"outcome": "accepted", "edited": False, "sent_messages": 3}
    ]


@pytest.mark.parametrize("ids", [{}, {"message_id": "m"}])
def test_a_reply_is_paired_across_a_weeks_end_whichever_log_comes_first(tmp_path, ids):
    end = 7 * 24 * 60
    drafts = [draft(end - 3, **ids), draft(end + 60, session_id="t2")]
    messages = [sent(end - 1, FIRST.replace("7", "6")), sent(end + 1, f"{SECOND}\n\n{THIRD}")]
    versions = []
    for number, logs in enumerate(((drafts, messages), (messages, drafts))):
        home = make_home(tmp_path / str(number) / "home")
        add(home, logs[0])
        before = week_versions(home.events)
        add(home, logs[1][:1])
        if logs[1] is drafts:  # the later week borrows the draft
            assert all(before[week] != now for week, now in week_versions(home.events).items())
        build_data(home, logs[1])
        assert outcomes(home) == ["edited", None]
        assert query(home, "select edited from edits where changes is not null and drop_reason is null") == [
            {"edited": DRAFT.replace("7", "6")}
        ]
        build(home, "patterns", "knowledge_gaps", "topics", "release_savings")
        assert "1 of 1 drafts had a team change or weren't used; 1 had a fact" in cli(
            "report", "--week", "2026-09-07", home=home
        )
        versions.append(current_versions(home))
    assert versions[0] == versions[1]


def test_a_plain_csv_of_messages_and_the_share_that_began_from_a_draft(home, tmp_path):
    rows = [
        ("When", "Ticket", "Author", "Type", "Internal", "Body"),
        (minute(0), "t1", "c1", "Customer", "FALSE", ASKED),
        (minute(2), "t1", "ana", "Agent", "TRUE", "Checking the hours."),
        (minute(3), "t1", "ana", "Agent", "FALSE", DRAFT),
        (minute(4), "t1", "ana", "Agent", "FALSE", ""),
        (minute(5), "t2", "ana", "Agent", "FALSE", "Your card is ready."),
    ]
    pl.DataFrame([list(map(str, row)) for row in rows[1:]], rows[0], orient="row").write_csv(
        file := tmp_path / "desk.csv"
    )
    ours = ("timestamp", "session_id", "user_id", "user_role", "private", "edited")
    said = cli("ingest", file, *(f"--map={a}={b}" for a, b in zip(rows[0], ours, strict=True)), home=home)
    assert "tickets that have no draft yet" in said
    build(build_rules(home, [draft(1)]), "knowledge_gaps", "topics", "release_savings", "weekly_report")
    assert (outcomes(home), share(home)) == (["accepted"], [("gym", 1, 0.5)])
    assert "Began from a draft<b>50%" in next(home.root.glob("reports/*.html")).read_text(encoding="utf-8")


def test_a_message_that_is_not_public_is_a_note(home):
    build_data(home, [draft(0), sent(1, "Checking.", Public="false"), sent(2, DRAFT, Public="true")], "edits")
    assert outcomes(home) == ["accepted"]


def test_each_message_logged_as_an_edit_of_the_whole_draft_is_a_part_and_a_second_version_is_not(home):
    def edits(name, *texts):
        about = {"message_id": name, "user_id": name, "context": ASKED, "original": DRAFT}
        return [about | {"timestamp": minute(n), "edited": text} for n, text in enumerate(texts)]

    six, eight = (DRAFT.replace("7", hour) for hour in "68")
    events = edits("parts", FIRST.replace("7", "6"), SECOND, THIRD) + edits("again", six, eight)
    build_data(home, events + edits("slip", "asdf", six), "edits")
    found = query(home, "select reply_id, edited from edits where drop_reason is distinct from 'superseded'")
    assert {row["reply_id"]: row["edited"] for row in found} == {"parts": six, "again": eight, "slip": six}


def test_a_draft_that_is_made_again_under_one_id_is_another_draft_in_the_same_arm(home):
    again = {"feedback_type": "shown", "timestamp": minute(1), "message_id": "m", "original": DRAFT}
    final = {"timestamp": minute(2), "message_id": "m", "edited": DRAFT}
    build_data(home, [draft(0, OTHER, message_id="m", arm="candidate"), again, final], "edits")
    assert query(home, "select outcome, arm from replies order by replied_at") == [
        {"outcome": outcome, "arm": "candidate"} for outcome in ("regenerated", "accepted")
    ]


def export(path, status, sent_texts):
    rows = [
        {"timestamp": at(n), "session_id": n, "context": ASKED, "original": DRAFT, "edited": text, "Status": status}
        for n, text in enumerate(sent_texts)
    ]
    pl.DataFrame(rows).write_csv(path)
    return path


def test_an_export_that_overlaps_yesterdays_counts_once_with_todays_columns(tmp_path):
    fixed = DRAFT.replace("7", "6")
    monday = export(tmp_path / "mon.csv", "open", [DRAFT, DRAFT, fixed, None])
    tuesday = export(tmp_path / "tue.csv", "solved", [DRAFT, DRAFT, fixed, DRAFT, None])
    home, other = (make_home(tmp_path / name / "home") for name in "ab")
    cli("ingest", monday, home=home)
    cli("run", "--until", "edits", home=home)
    assert outcomes(home) == ["accepted", "accepted", "edited", "discarded"]
    assert "2 accepted, 3 duplicate" in cli("ingest", tuesday, home=home)
    cli("ingest", monday, home=home)
    assert outcomes(build_data(home)) == ["accepted", "accepted", "edited", "accepted", "discarded"]
    assert query(home, "select distinct Status from replies where edited") == [{"Status": "solved"}]
    cli("ingest", tuesday, monday, home=other)
    assert current_versions(build_data(other)) == current_versions(home)


def test_a_change_to_own_columns_alone_makes_the_week_stale_even_where_the_stored_hash_covers_them(home, tmp_path):
    cli("ingest", export(tmp_path / "mon.csv", "open", [DRAFT]), home=home)
    [file] = home.events.files(home.events.weeks()[0])
    stored(home).with_columns(content_hash=pl.lit("0" * 32), event_id=pl.lit("0" * 32)).write_parquet(file)
    before = week_versions(home.events)
    assert "0 accepted, 1 duplicate" in cli("ingest", export(tmp_path / "tue.csv", "solved", [DRAFT]), home=home)
    assert stored(home).select("content_hash", "extra").rows() == [("0" * 32, '{"Status": "solved"}')]
    assert week_versions(home.events) != before


def test_a_blank_edit_is_no_edit_in_a_sheet_that_never_repeats_a_draft(home, tmp_path):
    cli("ingest", export(tmp_path / "a.csv", "open", [None, None, DRAFT.replace("7", "6")]), home=home)
    assert outcomes(build_data(home, until="edits")) == ["accepted", "accepted", "edited"]


def test_forgetting_a_customer_takes_the_messages_of_their_ticket(home):
    events = [draft(0, context=f"{ASKED} Write to kim@example.com."), sent(1, f"{DRAFT} Your locker is 41.")]
    build_data(home, [*events, draft(5, session_id="t2"), sent(6, DRAFT, session_id="t2")], "edits")
    cli("forget", "--email", "kim@example.com", "--yes", home=home)
    add(home, events[1:])
    assert set(stored(home)["session_id"]) == {row["session_id"] for row in query(home, "from edits")} == {"t2"}


def as_two_logs(rows, rng):
    """The assistant's drafts, some made twice, and the desk's messages, with bubbles, notes and customers' words."""
    drafts, messages = [], []
    for row in rows:
        shown = {name: row[name] for name in ("agent_id", "session_id", "context", "retrieved", "original")}
        times = (row["timestamp"] + timedelta(seconds=10 * n) for n in range(-6, 100))
        ticket = {"feedback_type": "sent", "session_id": row["session_id"], "user_id": row["user_id"]}
        request = json.loads(row["context"])[-1]["content"]
        messages.append(ticket | {"timestamp": next(times), "user_id": "c", "user_role": "customer", "edited": request})
        if rng.random() < 0.2:
            drafts.append(shown | {"timestamp": next(times), "original": rng.choice(rows)["original"] + " "})
        drafts.append(shown | {"timestamp": next(times)})
        bubbles = re.split(r"\n\n|(?<=[。！？])", row["edited"], maxsplit=rng.choice([1, 2, 4]))
        for text in filter(str.strip, bubbles if rng.random() < 0.5 else [row["edited"]]):
            if rng.random() < 0.2:
                messages.append(ticket | {"timestamp": next(times), "private": True, "edited": "Lee, is this right?"})
            messages.append(ticket | {"timestamp": next(times), "edited": text})
    return drafts, messages


@pytest.mark.slow
@needs_public_data
@pytest.mark.parametrize("desk", ["hosting", "appliances_zh"])
def test_a_written_desk_gives_the_same_from_two_logs_as_from_paired_rows(tmp_path, desk):
    rows = pl.read_parquet(PUBLIC_DATA / "events" / f"{desk}.parquet").to_dicts()
    drafts, messages = as_two_logs(rows, random.Random(0))
    found = []
    for number, events in enumerate((rows, messages + drafts)):
        home = build(build_rules(make_home(tmp_path / str(number) / "home"), events), "knowledge_gaps")
        queries = (
            "select name, kind, size from patterns order by all",
            "select source, says, should_say, edits from knowledge_gaps order by all",
            "select session_id, outcome from replies where outcome <> 'regenerated' order by all",
        )
        found.append([query(home, text) for text in queries])
    assert all(found[0])
    assert found[0] == found[1]
