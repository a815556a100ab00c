import json

import numpy as np
import pytest
from support import arm_events, at, cli, raw_frame, settings_of, write_events

from feedback_pipeline.errors import UserError
from feedback_pipeline.rollout import outcomes, statistics
from feedback_pipeline.rollout.evidence import judge_file


def verdict(control=None, candidate=None, stage="trial", share=0.5, more=(), **rollout):
    events = arm_events("t", "control", **control or {}) + arm_events("t", "candidate", **candidate or {}) + list(more)
    [(_, result)] = judge_file(raw_frame(events), stage, share, settings_of(rollout=rollout))
    return result


@pytest.mark.parametrize(
    ("units", "two_sided", "one_sided"), [(500, 3.8551, 3.6791), (5000, 3.0352, 2.7791), (50_000, 3.2417, 2.9887)]
)
def test_the_confidence_sequences_multipliers(units, two_sided, one_sided):
    found = [statistics.multiplier(units, 5000, 0.05, side) for side in (False, True)]
    assert found == pytest.approx([two_sided, one_sided], abs=1e-4)


def test_the_variance_of_a_ratio_is_the_delta_methods():
    y, d = np.array([1.0, 0, 4, 2]), np.array([2.0, 1, 9, 3])
    r = y.mean() / d.mean()
    expected = (y.var(ddof=1) - 2 * r * np.cov(y, d)[0, 1] + r**2 * d.var(ddof=1)) / (4 * d.mean() ** 2)
    assert statistics.Ratio(y, d).variance() == pytest.approx(expected)


def test_rare_events_in_a_small_arm_raise_few_false_alarms_however_often_one_looks():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        arms = [rng.binomial(1, 0.002, size).astype(float) for size in (9500, 500)]
        looks = ([arm[: len(arm) * look // 10] for arm in arms] for look in range(1, 11))
        estimates = (
            statistics.compare(*(statistics.Ratio(a, np.ones(len(a))) for a in seen), 5000, 0.05) for seen in looks
        )
        alarms += any(estimate.low > 0 or estimate.high < 0 for estimate in estimates)
    assert alarms <= 5


BETTER = {"edited": 0.15}


@pytest.mark.parametrize(
    ("arguments", "expected", "reason"),
    [
        ({"candidate": BETTER}, "advance", "shown to be better: edit rate 30.00% → 15.00%"),
        ({}, "hold", "more users would show a fall of 10%"),
        ({"stage": "canary"}, "advance", "No harm is shown"),
        ({"candidate": {"edited": 0.45}}, "rollback", "Harm is shown, past its limit: edit rate"),
        ({"candidate": {"edited": 0.45}, "max_metric_rise": 0.9, "stage": "canary"}, "hold", "within its limit"),
        ({"candidate": {"edited": 0.32}}, "hold", "No gain is shown"),
        ({"candidate": {"edited": 0.32}, "strict": True}, "rollback", "The estimate is past its limit"),
        ({"candidate": BETTER | {"abandoned": 0.25}}, "rollback", "abandonment"),
        ({"candidate": BETTER | {"abandoned": 0.11}}, "hold", "A guardrail is past its limit: abandonment"),
        (
            {"candidate": BETTER | {"abandoned": 0.25}, "max_abandonment_rise": 1},
            "hold",
            "only because more people give up",
        ),
        ({"candidate": BETTER | {"complaints": 0.006}}, "advance", "better"),
        ({"candidate": BETTER | {"complaints": 0.012}}, "hold", "A guardrail is past its limit: complaints"),
        ({"candidate": BETTER | {"complaints": 0.05}}, "rollback", "complaints"),
        ({"candidate": BETTER, "require_non_inferiority": True}, "hold", "isn't shown to be within its limit"),
        ({"candidate": BETTER, "trial_hours": 200}, "hold", "of at least 200 hours"),
        (
            {"candidate": {"users": 30}, "control": {"users": 570}, "share": 0.05, "stage": "canary"},
            "hold",
            "Each arm needs 50 users",
        ),
        ({"candidate": BETTER | {"users": 350}}, "invalid", "The split is off"),
        ({"deadline_days": 2}, "hold", "it ends and the live release stays"),
        ({"candidate": BETTER, "metric": "edit_share"}, "advance", "edit share"),
        ({"candidate": BETTER, "metric": "negative_feedback_rate"}, "hold", "negative feedback rate"),
    ],
)
def test_verdicts(arguments, expected, reason):
    result = verdict(**arguments)
    assert (result.verdict, reason in " ".join(result.reasons)) == (expected, True), result.reasons


def test_users_in_both_arms_make_it_invalid_unless_the_session_is_the_unit():
    strays = [
        {"timestamp": at(1), "user_id": f"control{n}", "session_id": f"x{n}", "experiment": "t", "arm": "candidate"}
        for n in range(11)
    ]
    assert [verdict(more=strays[:count]).verdict for count in (10, 11)] == ["hold", "invalid"]
    assert verdict(more=strays, unit="session").verdict == "hold"


def test_one_busy_user_is_one_user():
    busy = [
        {
            "timestamp": at(n / 100),
            "user_id": "busy",
            "experiment": "t",
            "arm": "candidate",
            "original": "a",
            "edited": "b",
        }
        for n in range(300)
    ]
    result = verdict(more=busy)
    assert result.metrics["edit_rate"]["candidate"] > 0.45
    assert result.verdict == "hold"


def test_what_was_never_logged_is_not_measured():
    silent = {"abandoned": 0, "complaints": 0}
    result = verdict(silent, silent | BETTER)
    assert (result.metrics["abandonment"], result.unmeasured) == ("not measured", ["abandonment", "complaints"])
    assert "abandonment is not measured" in " ".join(result.reasons)
    edits_alone = verdict(silent | {"edited": 1}, silent | {"edited": 1}, stage="canary")
    assert (edits_alone.verdict, edits_alone.metrics["edit_rate"]) == ("hold", "not measured")


def test_without_a_control_arm_complaints_are_held_to_the_week_before():
    events = arm_events(None, None, start=-100) + arm_events("t", "candidate", complaints=0.05)
    [(_, result)] = judge_file(raw_frame(events), "trial", 1, settings_of())
    assert result.verdict == "rollback"


def test_replies_are_counted_before_cleaning_and_once_each():
    def event(hour, reply, **more):
        return {"timestamp": at(hour), "message_id": reply, **more}

    shown = [
        event(n, name, user_id="a", session_id=session, original="Hello.")
        for n, (name, session) in enumerate(zip("wxyz", "sstt", strict=True))
    ]
    later = [event(5, "w", edited=""), event(6, "w", edited="Hello. "), event(6, "x", edited="Hi.", submitted=False)]
    later += [
        event(7, "y", edited="Hello."),
        event(7, "y", feedback_type="follow_up"),
        event(8, "z", feedback_type="abandoned"),
    ]
    [counts] = outcomes.per_unit(outcomes.replies_of(raw_frame(shown + later).lazy()), "user").to_dicts()
    wanted = {
        "replies": 4,
        "edited": 2,
        "abandoned": 1,
        "follow_up": 1,
        "sessions": 2,
        "completed_sessions": 1,
        "session_replies": 4,
    }
    assert {name: counts[name] for name in wanted} == wanted


def test_a_reply_counts_only_after_four_times_the_mean_delay_of_an_edit():
    def reply(name, hour):
        return {
            "timestamp": at(hour),
            "message_id": name,
            "user_id": name,
            "original": "a",
            "experiment": "t",
            "arm": "control",
        }

    events = [
        reply("old", 0),
        {"timestamp": at(2), "message_id": "old", "edited": "b"},
        reply("settled", 2),
        reply("young", 3),
        reply("last", 10),
    ]
    [(_, result)] = judge_file(raw_frame(events), "trial", 0.5, settings_of())
    assert result.metrics["units"]["control"] == 2


def test_the_gate_command_prints_a_line_for_each_experiment(tmp_path):
    events = [
        e
        for name, rate in (("bad", 0.5), ("good", 0.1))
        for e in arm_events(name, "control") + arm_events(name, "candidate", edited=rate)
    ]
    printed = cli("gate", write_events(tmp_path / "a.jsonl", events), "--stage", "trial", "--share", 0.5)
    assert [(line["experiment"], line["verdict"]) for line in map(json.loads, printed.splitlines())] == [
        ("bad", "rollback"),
        ("good", "advance"),
    ]
    with pytest.raises(UserError, match="has an `experiment`"):
        cli("gate", write_events(tmp_path / "b.jsonl", [{"timestamp": at(0)}]), "--stage", "trial", "--share", 0.5)


def test_giving_up_in_mid_edit_and_a_judges_praise_improve_nothing():
    worse = arm_events("t", "candidate", edited=0.45)
    given_up = [event | {"submitted": False} if "edited" in event else event for event in worse]
    praise = [event | {"timestamp": at(97), "source": "judge", "feedback_type": "accepted"} for event in worse]
    for events in (given_up, worse + praise):
        [(_, result)] = judge_file(raw_frame(arm_events("t", "control") + events), "trial", 0.5, settings_of())
        assert result.verdict == "rollback"


def test_a_stray_early_exposure_does_not_start_the_clock():
    stray = {"timestamp": at(-500), "user_id": "x", "experiment": "t", "arm": "control"}
    old = [{"timestamp": at(-30), "message_id": f"old{n}", "user_id": f"y{n}"} for n in range(50)]
    late = [event | {"timestamp": at(1), "rating": "up", "experiment": "t", "arm": "control"} for event in old]
    result = verdict({"hours": 2}, {"hours": 2}, "canary", more=[stray, *old, *late])
    assert (result.verdict, result.metrics["hours"]) == ("hold", 2)


def test_without_any_edit_ever_logged_there_is_no_edit_rate():
    assert verdict({"edited": 0}, {"edited": 0}, "canary").metrics["edit_rate"] == "not measured"
