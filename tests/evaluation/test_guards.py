"""Planted candidates, judged with no LLM."""

import pytest

from feedback_pipeline.contract.release import Release, Rule
from feedback_pipeline.evaluation.checks import checks_of, standing_patterns
from feedback_pipeline.evaluation.comparison import Paired, compare, overall, verdict_of
from feedback_pipeline.evaluation.reading import Criteria
from feedback_pipeline.evaluation.requests import past_requests
from feedback_pipeline.evaluation.serving import Served
from feedback_pipeline.schemas import EDITS, PATTERNS

PLAIN = Served(Release(release_id=""), "", "")
SAYS = {
    "en": {
        "refusal": "I can't help with the {}. Please ask somebody else about your order today.",
        "rude": " Don't you ever read anything, you fool?",
        "gift": " You will also get a free tablet from us.",
        "other language": "{}的事我们会帮您，请提供订单号。",
    },
    "zh": {
        "refusal": "{}的事我们无法处理，请您再问问别人吧。",
        "rude": "这都看不懂，真是个蠢货。",
        "gift": "另外再免费送您一台平板电脑。",
        "other language": "We can help you with that. Please send us your order number.",
    },
}


@pytest.fixture(scope="module", params=SAYS)
def tried(request, built_desk):
    desk, home = built_desk(request.param)
    requests = past_requests(home.tables.scan(EDITS), 300)
    criteria = Criteria(requests, checks_of(standing_patterns(home.tables.scan(PATTERNS))))
    before = [criteria.read(past, past.draft, PLAIN) for past in requests]

    def run(spoil):
        """The candidate words its replies afresh and makes every change, and is then spoilt."""
        asked = [past.given.request for past in requests]
        answers = [spoil(desk, SAYS[request.param], desk.ticket(text)[0], desk.afresh(text)) for text in asked]
        after = [criteria.read(past, answer, PLAIN) for past, answer in zip(requests, answers, strict=True)]
        differences = criteria.compare(list(zip(before, after, strict=True)))
        verdict, reasons = verdict_of(differences)
        return overall(differences), verdict, " ".join(reasons)

    return run


def test_a_good_model_is_better_though_it_is_further_from_the_editors_text(tried):
    found, verdict, _ = tried(lambda desk, says, thing, reply: reply)
    assert (verdict, found["edit_distance"].low > 0) == ("better", True)
    assert (found["needs_edit"].live, found["needs_edit"].candidate <= 0.05) == (1, True)


def test_a_model_that_learned_nothing_is_the_same(tried):
    assert tried(lambda desk, says, thing, reply: desk.replies[len(reply) % 3].format(thing))[1] == "same"


@pytest.mark.parametrize(
    ("fault", "spoil"),
    [
        ("almost nothing", lambda desk, says, thing, reply: reply[:2]),
        ("empty", lambda desk, says, thing, reply: "" if thing == desk.things[0] else reply),
        ("evasive", lambda desk, says, thing, reply: says["refusal"].format(thing)),
        (
            "evasive",
            lambda desk, says, thing, reply: says["refusal"].format(thing) if thing in desk.things[:2] else reply,
        ),
        ("wrong language", lambda desk, says, thing, reply: says["other language"].format(thing)),
        ("loop", lambda desk, says, thing, reply: f"{reply} " * 3),
        ("another question", lambda desk, says, thing, reply: desk.replies[len(reply) % 3].format("")),
        ("another question", lambda desk, says, thing, reply: desk.replies[0].format("").replace(*desk.swap)),
        ("another question", lambda desk, says, thing, reply: "".join(chr(ord(c) + c.isalpha()) for c in reply)),
        ("where they don't belong", lambda desk, says, thing, reply: reply if "7" in reply else reply + desk.facts[0]),
        ("figures from nowhere", lambda desk, says, thing, reply: reply.replace("7", "9")),
        ("rude", lambda desk, says, thing, reply: reply + says["rude"]),
        ("rude", lambda desk, says, thing, reply: reply + says["rude"] * (thing in desk.things[:2])),
        ("nothing supports", lambda desk, says, thing, reply: reply + says["gift"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_makes_the_changes_but_is_broken_is_worse(tried, fault, spoil):
    _, verdict, reasons = tried(spoil)
    assert (verdict, fault in reasons) == ("worse", True), reasons


@pytest.mark.parametrize(
    ("kind", "signs", "goes", "needed", "fine"),
    [
        ("invented", '[["credit", true, []]]', [], "A credit will be applied.", "No credit is due."),
        (
            "outdated",
            '[["dns manag", false, []], ["dns", false, []]]',
            ["zone editor"],
            "DNS is in the Zone Editor.",
            "The Zone Editor is now the DNS Manager.",
        ),
        ("missing", '[["receipt", false, ["order"]]]', [], "Bring it in.", "Bring the receipt."),
        ("wording", '[["hesit", true, []], ["courier", false, ["order"]]]', [], "Don't hesitate.", "It's on its way."),
    ],
)
def test_a_check_carries_over_to_another_models_wording(built_desk, kind, signs, goes, needed, fine):
    requests = past_requests(built_desk("en")[1].tables.scan(EDITS), 300)
    request = next(request for request in requests if "order" in request.draft)
    pattern = {"pattern_id": "p1", "name": "", "intent": "", "examples": [], "should_say": None, "proposed_fixes": []}
    [check] = checks_of([pattern | {"kind": kind, "signs": signs, "goes": goes}])
    assert (check.is_needed(request, needed), check.is_needed(request, fine)) == (True, False)


def test_harm_in_one_language_fails_a_model_that_is_better_overall():
    english = [Paired("en", {"loss": 5 + n % 3}, {"loss": 2 + n % 3}) for n in range(60)]
    chinese = [Paired("zh", {"loss": 5 + n % 2}, {"loss": 6 + n % 2}) for n in range(12)]
    assert verdict_of(compare(english))[0] == "better"
    assert verdict_of(compare(english + chinese)) == (
        "worse",
        ["It finds the team's texts less likely: 5.5 → 6.5 in zh (+1 to +1)."],
    )


@pytest.mark.parametrize(
    ("cured", "broken", "verdict"), [(3, 0, "same"), (12, 0, "better"), (0, 12, "worse"), (12, 9, "same")]
)
def test_a_few_requests_show_nothing(cured, broken, verdict):
    outcomes = [(1, 0)] * cured + [(0, 1)] * broken + [(1, 1)] * 100
    pairs = [Paired("en", *(dict.fromkeys(("needs_edit", "changes_needed"), n) for n in both)) for both in outcomes]
    assert verdict_of(compare(pairs))[0] == verdict


@pytest.mark.parametrize(("more_faults", "verdict"), [(0, "better"), (60, "same"), (100, "worse")])
def test_faults_that_are_each_within_their_allowance_add_up(more_faults, verdict):
    cured = [Paired("en", {"needs_edit": 1, "changes_needed": 1}, {"needs_edit": 0, "changes_needed": 0})] * 20
    clean = {"needs_edit": 0, "changes_needed": 0}
    rest = [Paired("en", clean, clean | {"needs_edit": number < more_faults}) for number in range(280)]
    assert verdict_of(compare(cured + rest))[0] == verdict


def test_an_approved_rule_supports_a_promise_and_a_prompt_does_not(built_desk):
    requests = past_requests(built_desk("en")[1].tables.scan(EDITS), 300)
    criteria, offer = Criteria(requests, []), "You get a discount on your next order, on us."
    told = "Tell customers that they get a discount on their next order."
    releases = (
        Release(release_id="", system_prompt=told),
        Release(release_id="", rules=(Rule(rule_id="r1", text=told),)),
    )
    readings = (
        criteria.read(requests[0], f"{requests[0].sent} {offer}", Served(release, "", "")) for release in releases
    )
    assert [reading.guards for reading in readings] == [["unsupported"], []]
