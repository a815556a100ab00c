"""What a manager reads speaks for many customers, and prints nothing that a terminal would obey."""

import json

from support import add, build_rules, cli, edit, numbered, query

from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.home.folder import open_home
from feedback_pipeline.rules import store

SOURCE = [{"id": "KB-1", "text": "Hold the reset button for ten seconds."}]
TRADES = ("alpaca", "bakery", "cidery", "dojo", "ferry", "gallery")


def resets():
    """Each customer says what they run, and each draft repeats it."""
    drafts = {trade: f"For the {trade}, hold the reset button for ten seconds." for trade in TRADES}
    step = "You will then have to set a new network name in the app."
    return numbered(
        edit(
            draft, f"{draft} {step}", f"I run a {trade}. How do I reset the router?", retrieved=SOURCE, session_id=trade
        )
        for trade, draft in drafts.items()
    )


def test_gaps_scopes_alerts_and_the_report_have_only_what_customers_share(home):
    add(home, resets())
    cli("run", "--until", "datasets", home=home)
    [gap], [rule] = query(home, "from knowledge_gaps"), store.read(home.decisions)
    assert (gap["question"], gap["reply_said"]) == ("reset, router, run", None)
    assert rule.scope.startswith("requests about “reset, router, run”")
    [report] = (home.root / "reports").glob("*.html")
    read = [cli("gaps", home=home), rule.text, rule.scope, str(alerts_of(home).after(0)), report.read_text("utf-8")]
    assert [trade for trade in TRADES if trade in "".join(read)] == []


def test_a_stored_rule_loses_its_quote_its_cosine_and_its_names_when_the_home_is_upgraded(home):
    build_rules(home, resets()[:5])
    [rule] = store.read(home.decisions)
    old = {"scope": "requests like “I run a dojo”, from a cosine of 0.60 (as set)", "changes": ["Hi Imogen, wait."]}
    store.save(home.decisions, rule.model_copy(update=old).moved("rejected", "lin"))
    (home.root / "home.json").write_text('{"format_version": 2, "timezone": "UTC"}')
    [rule] = store.read(open_home(home.root).decisions)
    assert rule.scope == "requests like its examples"
    assert rule.changes == ["Hi [NAME_1], wait."]


def test_no_command_prints_an_escape(home, capsys):
    text = "Wait \x1b[2J\x1b[31mfor\x1b]0;title\x07 the\x9b1m light\x08."
    add(home, numbered([edit(text, "Wait.", text, Note=text)]))
    cli("run", "--until", "datasets", home=home)
    printed = [cli("sql", "select original, Note from events", *form, home=home) for form in ([], ["--csv"])]
    printed += [cli("trace", "e0", home=home), capsys.readouterr().err]
    assert "Wait for the light." in printed[1]
    assert not {"\x1b", "\x07", "\x08", "\x9b"} & set("".join(printed))
    assert json.loads(cli("sql", "select original from events", "--json", home=home))[0]["original"].startswith("Wait")
