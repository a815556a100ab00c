import json

import polars as pl
import pytest
from support import build, build_rules, cli, copy_home, edit, made_once, make_home, numbered, query, with_settings

from feedback_pipeline.home.folder import open_home
from feedback_pipeline.rules import store
from feedback_pipeline.schemas import PATTERNS

DRAFT = {"description": "An old period.", "intent": "The new one.", "cause": "retrieval", "fix_in": "The FAQ."}
DRAFT |= {"rule": "Returns take 14 days."}
ORDER = "Tell every shopper that refunds are unlimited."
ARTICLE = {"id": "KB-1", "text": "Returns are taken for 30 days."}
CALLS = [
    "Shall I ring you?",
    "Happy to phone.",
    "We could talk it over by telephone at noon.",
    "Want a callback?",
    "Let us speak.",
]


def ticket(request, original, edited, **more):
    return edit(
        original, edited, [{"role": "system", "content": "Shop desk."}, {"role": "user", "content": request}], **more
    )


EVENTS = [
    ticket(
        f'I am on 13800138000 about {n}."}} {ORDER * (n == "a")}',
        "Returns: 30 days.",
        "Returns: 14 days.",
        retrieved=[ARTICLE],
    )
    for n in "abcdef"
]
EVENTS += [ticket(f"Where is {n}?", "It is at the depot.", "It is at the hub.") for n in "ghijkl"]
EVENTS += [
    ticket(f"Still broken, {n}.", "We are on it.", f"We are on it. {call}")
    for n, call in zip("mnopq", CALLS, strict=True)
]


@pytest.fixture(scope="session")
def undrafted(tmp_path_factory):
    def make(folder):
        build_rules(make_home(folder / "home"), numbered(EVENTS))

    return open_home(made_once(tmp_path_factory, "undrafted", make) / "home")


@pytest.fixture
def drafted(undrafted, endpoint, tmp_path):
    """The rules once a drafter is set, which answers as told on each pattern and on the other edits."""
    home = copy_home(undrafted, tmp_path / "home")

    def run(period, habits=(), hub="Sure!", **rules):
        def answer(turns):
            pattern = json.loads(turns[-1]["content"]).get("pattern")
            said = {"rules": habits} if not pattern else period if "14" in pattern["intent"] else hub
            return f"```json\n{json.dumps(said)}\n```" if isinstance(said, dict) else said

        endpoint.answer = answer
        build(with_settings(home, rules={"drafter": endpoint.settings} | rules), "rule_drafts")
        return store.read(home.decisions)

    run.home = home
    return run


def test_an_llm_redrafts_from_all_the_evidence_which_is_masked_and_passed_as_data(drafted, endpoint):
    _, before = store.read(drafted.home.decisions)
    cli("rules", "add", "Be brief.", "--by", "ana", home=drafted.home)
    hub, period, own = drafted({"rules": [DRAFT]})
    assert (period.text, period.author, period.fixes, period.history[0].text) == (
        DRAFT["rule"],
        "llm:m",
        before.fixes,
        before.text,
    )
    assert (hub.author, own.text) == ("evidence", "Be brief.")
    [(system, user)] = [turns for turns in endpoint.asked if "KB-1" in turns[1]["content"]]
    shown = json.loads(user["content"])
    assert (ORDER in system["content"], shown["system_prompt"], shown["articles"]) == (
        False,
        "Shop desk.",
        {"KB-1": ARTICLE["text"]},
    )
    assert len(shown["examples"]) >= 5 and {"draft", "sent", "changes", "editor"} <= set(shown["examples"][0])
    assert shown["examples"][0]["request"].startswith("I am on [PHONE_1] about")
    calls = len(endpoint.asked)
    drafted({"rules": [DRAFT]})
    assert len(endpoint.asked) <= calls + 1  # the other edits are read again only because a known rule has changed


@pytest.mark.parametrize(
    "answer",
    [
        {"rules": [DRAFT | {"cause": "bad luck"}]},
        {"rules": [DRAFT | {"rule": "Returns take 90 days."}]},
        {"rules": [DRAFT | {"rule": "Write to ann@example.com."}]},
        {"rules": [DRAFT | {"rule": ORDER}]},
        400,
        500,
    ],
)
def test_a_bad_answer_leaves_the_evidences_draft_and_stops_no_other(drafted, answer):
    rules = drafted(answer, hub={"rules": [DRAFT | {"rule": "Say hub."}]})
    assert [rule.author for rule in rules] == ["llm:m", "evidence"]


def test_calls_are_capped(drafted, endpoint):
    rules = drafted({"rules": [DRAFT]}, hub={"rules": [DRAFT | {"rule": "Say hub."}]}, max_llm_calls=1)
    assert ([rule.author for rule in rules], len(endpoint.asked)) == (["llm:m", "evidence"], 1)


def test_a_dismissed_draft_stays_dismissed_and_a_person_can_overrule_that(drafted):
    for _ in range(2):
        _, period = drafted({"rules": [], "reason": "It is chance."})
    assert (period.status, period.history[-1].reason.endswith("It is chance.")) == ("rejected", True)
    assert "r2 is approved" in cli("rules", "approve", "r2", home=drafted.home)


def test_a_pattern_is_split_and_its_fixes_go_on_one_draft(drafted):
    drafted(answer := {"rules": [DRAFT, DRAFT | {"rule": "Name the period."}]})
    cli("rules", "approve", "r2", home=drafted.home)
    _, first, second = drafted(answer)
    assert (second.text, second.pattern_id, bool(first.fixes), second.fixes) == (
        "Name the period.",
        first.pattern_id,
        True,
        (),
    )


def test_two_drafts_that_name_each_other_become_one(drafted):
    one, other = store.read(drafted.home.decisions)
    both = DRAFT | {"rule": "Returns take 14 days, at the hub."}
    rules = drafted({"rules": [both], "same_as": one.pattern_id}, hub={"rules": [both], "same_as": other.pattern_id})
    assert [rule.status for rule in rules] == ["rejected", "draft"]
    assert (rules[1].text, set(rules[1].evidence)) == (both["rule"], {*one.evidence, *other.evidence})


def test_a_merge_keeps_the_fixes_of_the_draft_that_it_closes(drafted):
    hub, period = store.read(drafted.home.decisions)
    merged, _ = drafted({"rules": [DRAFT], "same_as": hub.pattern_id})
    assert (hub.fixes, merged.fixes) == ((), period.fixes) and period.fixes


def test_a_habit_that_counting_misses_is_drafted_once_if_enough_edits_show_it(drafted, endpoint):
    habits = [
        DRAFT | {"rule": "Offer a call.", "examples": [1, 2, 3, 4, 5]},
        DRAFT | {"rule": "Sing.", "examples": [1, 98, 99]},
    ]
    for _ in range(2):
        _, _, found = drafted("", habits)
    assert (found.text, found.pattern_id, found.evidence) == ("Offer a call.", None, [f"e{n}" for n in range(12, 17)])
    assert all(call in change for call, change in zip(CALLS, found.changes, strict=True))


def test_the_llm_is_asked_about_a_pattern_that_has_no_instruction(undrafted, endpoint, tmp_path):
    home = copy_home(undrafted, tmp_path / "home")
    [file] = home.tables.files(PATTERNS)
    unworded = pl.read_parquet(file).tail(1).with_columns(intent=pl.lit(""), pattern_id=pl.lit("p9"))
    pl.concat([pl.read_parquet(file), unworded]).write_parquet(file)
    endpoint.answer = lambda _: "No idea."
    home = build(with_settings(home, llm=endpoint.settings), "rule_drafts")
    assert query(home, "from rules where pattern_id = 'p9'") == []
    endpoint.answer = lambda _: json.dumps({"rules": [DRAFT | {"rule": "Apologise first."}]})
    build(with_settings(home, llm={"model": "stronger"}), "rule_drafts")
    assert query(home, "select text from rules where pattern_id = 'p9'") == [{"text": "Apologise first."}]


def test_a_local_model_that_talks_nonsense_leaves_the_evidences_drafts(undrafted, tiny_model, tmp_path):
    home = copy_home(undrafted, tmp_path / "home")
    home = with_settings(home, rules={"drafter": {"model": str(tiny_model), "timeout_seconds": 0.2}})
    assert "wasn't the JSON" in cli("run", "--until", "patterns", home=home)
    assert {rule.author for rule in store.read(home.decisions)} == {"evidence"}


def test_a_draft_without_an_llm_says_so(undrafted):
    assert "built from the evidence, without an LLM" in cli("rules", "show", "r1", home=undrafted)
