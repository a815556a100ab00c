import pytest
from support import MONDAY, add, at, build_data, cli, edit, numbered, query, with_settings

from feedback_pipeline.audit import reviews
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import audit_of

TYPOS = [edit("We recieved it.", "We received it.", f"Did parcel {n} come?") for n in range(30)]


@pytest.fixture
def built(home):
    spaces = [edit("Fine.", "Fine. ", f"And {n}?") for n in range(10)]
    return build_data(with_settings(home, audit={"sample_size": 20}), numbered(TYPOS + spaces))


def hash_of(home, event_id):
    return query(home, f"select content_hash from edits where event_id = '{event_id}'")[0]["content_hash"]


def test_the_random_sample_has_dropped_rows_and_the_other_queues_are_apart(built):
    flagged = [{"timestamp": at(9 + n), "original": "Mix them.", "tags": ["Unsafe"]} for n in range(8)]
    queues = audit_of(build_data(built, flagged, "edits")).queues(MONDAY)
    rows = {row["content_hash"]: row for row in query(built, "select content_hash, drop_reason, tags from edits")}
    assert len(queues["random"]) == 20
    assert {rows[key]["drop_reason"] for key in queues["random"]} == {None, "whitespace_only"}
    assert set(queues["safety"]) == {key for key, row in rows.items() if row["tags"]} - set(queues["random"]) != set()
    assert sum(map(len, queues.values())) == len({key for keys in queues.values() for key in keys})


def test_corrections_outlive_reruns_and_reach_the_dataset(built):
    reviews.record(built.decisions, MONDAY, hash_of(built, "e0"), "ana", keep=False)
    reviews.record(built.decisions, MONDAY, hash_of(built, "e1"), "ana", kind="factual", reward=-0.9)
    for late in ([], [{"timestamp": at(90)}]):
        build_data(built, late)
        assert query(built, "select drop_reason from edits where event_id = 'e0'") == [{"drop_reason": "reviewer"}]
        found = query(
            built, "select distinct event_id, signal, reward from current_samples where event_id in ('e0', 'e1')"
        )
        assert found == [{"event_id": "e1", "signal": "hard_error", "reward": -0.9}]


@pytest.mark.parametrize(("wrong", "blocks"), [(2, False), (3, True)])
def test_agreement_under_90_percent_blocks_training_until_someone_lifts_it(built, wrong, blocks):
    for n, key in enumerate(audit_of(built).random_sample(MONDAY)):
        reviews.record(built.decisions, MONDAY, key, "ana", reward=0.1 if n < wrong else None)
    assert ("It blocks training" in cli("audit", "status", home=built)) == blocks
    if blocks:
        with pytest.raises(UserError, match=r"training for the week .* Training is blocked.*85\.0% agreement"):
            cli("run", home=built)
        assert "Lifted by bo: Rewards only." in cli(
            "audit", "resolve", "--by", "bo", "--reason", "Rewards only.", home=built
        )
    assert audit_of(built).blocking(built.window(MONDAY)) == []


def test_an_unfinished_audit_blocks_only_by_setting(built):
    assert audit_of(built).blocking(built.window(MONDAY)) == []
    with pytest.raises(UserError, match=r"0 of 20 rows judged.*audit\.required"):
        audit_of(with_settings(built, audit={"required": True})).require_passed([MONDAY])


def test_audited_labels_refit_the_classifier(home):
    signed = [edit(f"Parcel {n} left.", f"Parcel {n} left. Thanks!", f"Has {n} left?") for n in range(20)]
    add(home, numbered(TYPOS[:20] + signed))
    build_data(home, until="edits")
    for row in query(home, "select content_hash, edited from edits"):
        reviews.record(
            home.decisions, MONDAY, row["content_hash"], "ana", kind="coverage" if "Thanks" in row["edited"] else None
        )
    assert "50% agreed before" in cli("refit", home=home)
    build_data(home, [edit("Parcel 9 left.", "Parcel 9 left. Thanks!", event_id="new", timestamp=at(9))], "edits")
    assert query(home, "select signal from edits where event_id = 'new'") == [{"signal": "coverage_gap"}]


def test_the_first_queue_has_one_edit_for_each_doubtful_change_and_cannot_fail_the_audit_alone(home):
    nouns = ["depot", "warehouse", "store", "shop", "outlet", "branch"]
    doubtful = [edit(f"It is at the {a}.", f"It is at the {b}.", f"{n}?") for a in nouns for b in nouns for n in (1, 2)]
    doubtful = [event | {"user_id": "one"} for event in doubtful]  # or they would be patterns, and in no doubt
    build_data(home, numbered(doubtful + TYPOS), "edits")
    first, *_ = audit_of(home).queues(MONDAY).values()
    rows = {row["content_hash"]: row for row in query(home, "select content_hash, change_key, confidence from changes")}
    assert len({rows[key]["change_key"] for key in first}) == len(first) > 5
    assert max(rows[key]["confidence"] for key in first) < 0.85

    rest = [key for key in audit_of(home).random_sample(MONDAY) if key not in first]
    for n, key in enumerate(first[:5] + rest[:20]):
        reviews.record(home.decisions, MONDAY, key, "ana", kind="coverage" if n < 5 else None)
    assert not audit_of(home).standing(MONDAY).is_failing
