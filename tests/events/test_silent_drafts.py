"""A draft with no later event is unknown where outcomes are logged, and accepted where only edits are."""

import pytest
from support import at, build_data, make_home, query

DRAFT = "We open at 7 on weekdays."
KINDS = {
    "silent": {"feedback_type": "shown"},
    "accepted": {"feedback_type": "accepted"},
    "regenerated": {"feedback_type": "regenerated"},
    "edited": {"edited": DRAFT.replace("7", "6")},
    "signed": {"edited": f"{DRAFT}\n\nBest,\nAna"},
}


def drafts(week, arm=None, **counts):
    about = {"timestamp": at(168 * week + 1), "original": DRAFT, "user_id": "ana", "arm": arm}
    return [about | KINDS[kind] | {"kind": kind} for kind, count in counts.items() for _ in range(count)]


EXPORT = drafts(0, accepted=12, signed=12, edited=5)
CASES = {
    "edits alone": (drafts(1, edited=5, silent=20), "accepted"),
    "edits and a stray save": (drafts(1, edited=5, accepted=1, silent=20), "accepted"),
    "outcomes": (drafts(1, edited=5, accepted=5, silent=20), None),
    "an export, then drafts": (EXPORT + drafts(1, silent=20), None),
    "an export, then drafts and clicks": (EXPORT + drafts(1, regenerated=5, silent=20), None),
    "an export, then drafts and a stray edit": (EXPORT + drafts(1, edited=1, silent=20), None),
    "an export, then edits alone": (EXPORT + drafts(1, edited=5, signed=5, silent=20), "accepted"),
    "an export, and a test with edits alone": (EXPORT + drafts(0, "control", edited=5, silent=20), "accepted"),
    "one arm loses its outcomes": (
        drafts(1, "control", accepted=20) + drafts(1, "candidate", edited=5, silent=20),
        None,
    ),
}


@pytest.fixture(scope="module")
def desks(tmp_path_factory):
    """Each case is an agent."""
    events = [
        event | {"agent_id": name, "message_id": f"{event['kind']} {number}", "context": f"Question {number}"}
        for name, (own, _) in CASES.items()
        for number, event in enumerate(own)
    ]
    return build_data(make_home(tmp_path_factory.mktemp("desks") / "home"), events, "edits")


@pytest.mark.parametrize("name", CASES)
def test_what_a_silent_draft_counts_as(desks, name):
    silent = f"agent_id = $${name}$$ and reply_id like 'silent%'"
    found = query(desks, f"select outcome, count(*) as drafts from replies where {silent} group by all")
    assert found == [{"outcome": CASES[name][1], "drafts": 20}]
