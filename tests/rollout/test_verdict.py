import itertools
import json

import numpy as np
import polars as pl
import pytest
from support import arm_events, at, cli, raw_frame, settings_of, write_events

from feedback_pipeline.errors import UserError
from feedback_pipeline.rollout import outcomes, statistics
from feedback_pipeline.rollout.evidence import judge_file


def judged(events, stage="trial", share=0.5, **rollout):
    settings = settings_of(rollout={"metric": "edit_rate"} | rollout)
    [(_, result)] = judge_file(raw_frame(events), stage, share, settings)
    return result


def verdict(control=None, candidate=None, stage="trial", more=(), **options):
    events = arm_events("t", "control", **control or {}) + arm_events("t", "candidate", **candidate or {})
    return judged(events + list(more), stage, **options)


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
        (
            {"control": {"complaints": 0.006}, "candidate": BETTER | {"complaints": 0.009}},
            "hold",
            "too few complaints yet to rule out a steep rise: 9 with the candidate and 6 without",
        ),
        ({"candidate": BETTER | {"complaints": 0.012}}, "hold", "A guardrail is past its limit: complaints"),
        ({"candidate": BETTER | {"complaints": 0.05}}, "rollback", "complaints"),
        ({"candidate": BETTER, "require_non_inferiority": True}, "hold", "isn't shown to be within its limit"),
        ({"candidate": BETTER, "trial_hours": 200}, "hold", "of at least 200 hours. So far there is a gain"),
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
    assert [verdict(more=strays[:count], unit="user").verdict for count in (10, 11)] == ["hold", "invalid"]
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
    assert result.metrics["edit_rate"]["candidate"] == pytest.approx(0.3, abs=0.005)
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
    result = judged(events, share=1)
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
    result = judged(events)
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
        result = judged(arm_events("t", "control") + events)
        assert result.verdict == "rollback"


def test_a_stray_early_exposure_does_not_start_the_clock():
    stray = {"timestamp": at(-500), "user_id": "x", "experiment": "t", "arm": "control"}
    old = [{"timestamp": at(-30), "message_id": f"old{n}", "user_id": f"y{n}"} for n in range(50)]
    late = [event | {"timestamp": at(1), "rating": "up", "experiment": "t", "arm": "control"} for event in old]
    result = verdict({"hours": 2}, {"hours": 2}, "canary", more=[stray, *old, *late])
    assert (result.verdict, result.metrics["hours"]) == ("hold", 2)


def test_without_any_edit_ever_logged_there_is_no_edit_rate():
    assert verdict({"edited": 0}, {"edited": 0}, "canary").metrics["edit_rate"] == "not measured"


@pytest.mark.parametrize(("edited", "its_own", "expected"), [(0.4, None, "rollback"), (0.2, "Other.", "advance")])
@pytest.mark.parametrize("unit", ["user", "session"])
def test_an_account_with_1500_replies_hides_neither_a_harm_nor_a_gain(unit, edited, its_own, expected):
    stray = {"user_id": "bot", "experiment": "t", "arm": "candidate", "original": "Yes.", "edited": its_own}
    more = [stray | {"timestamp": at(n / 16), "session_id": f"b{n}"} for n in range(1500)]
    control, candidate = {"users": 800}, {"users": 800, "edited": edited}
    assert verdict(control, candidate, more=more, unit=unit).verdict == expected


@pytest.mark.parametrize(("hours", "late", "copies"), [(20, 90, 1), (66, 73, 1), (20, 90, 200)])
def test_a_late_timestamp_or_one_users_wrong_clock_skips_no_wait(hours, late, copies):
    stray = {"user_id": "x", "experiment": "t", "arm": "control"}
    more = [stray | {"timestamp": at(late + n / 100)} for n in range(copies)]
    result = verdict({"hours": hours}, BETTER | {"hours": hours}, more=more)
    assert (result.verdict, round(result.metrics["hours"])) == ("hold", hours)


def test_one_edit_with_a_wrong_date_does_not_keep_every_reply_unsettled():
    late = {"timestamp": at(20_000), "message_id": "tcontrol0-0", "edited": "b", "original": "a"}
    assert verdict(candidate=BETTER, more=[late]).verdict == "advance"


def sessions_of(editors, rng, more=()):
    """`editors` gives each one's edit rate in the two arms, and their share of the candidate."""
    events = []
    for user, (rates, share) in enumerate(editors):
        for n in range(60):
            arm = int(rng.random() < share)
            event = {"timestamp": at(1.6 * n), "user_id": user, "session_id": f"{user}-{n}", "experiment": "t"}
            edited = "b" if rng.random() < rates[arm] else "a"
            events.append(event | {"arm": ("control", "candidate")[arm], "original": "a", "edited": edited})
    return judged([*events, *more], unit="session")


@pytest.mark.parametrize(
    ("rates", "spared", "expected"),
    [((0.3, 0.3), "candidate", "hold"), ((0.3, 0.3), "control", "hold"), ((0.3, 0.42), "candidate", "rollback")],
)
def test_an_account_that_edits_all_of_one_arm_and_none_of_the_other_decides_nothing(rates, spared, expected):
    stray = [
        {"timestamp": at(n / 16), "user_id": "bot", "session_id": f"b{n}", "experiment": "t", "original": "a"}
        | {"arm": arm, "edited": "a" if arm == spared else "b"}
        for n, arm in enumerate(["control", "candidate"] * 750)
    ]
    result = sessions_of([(rates, 0.5)] * 24, np.random.default_rng(0), stray)
    assert (result.verdict, "One account is left out" in " ".join(result.reasons)) == (expected, True)


def test_editors_are_compared_with_themselves():
    rng = np.random.default_rng(0)
    lopsided = sessions_of([((0.1, 0.1), 0.7), ((0.9, 0.9), 0.3)] * 12, rng).metrics["edit_rate"]
    assert lopsided["candidate"] < lopsided["control"] - 0.25
    assert lopsided["low"] < 0 < lopsided["high"]
    better = sessions_of([((0.15, 0.05), 0.5), ((0.95, 0.85), 0.5)] * 12, rng).metrics["edit_rate"]
    assert better["difference"] == pytest.approx(-0.1, abs=0.04)
    assert better["control_error"] < 0.7 * (0.25 / 720) ** 0.5


def test_the_weeks_before_narrow_a_test_by_user():
    rng = np.random.default_rng(0)
    events = [
        {"timestamp": at(hour), "user_id": user, "original": "a", "edited": "b" if rng.random() < rate else "a"}
        | ({"experiment": "t", "arm": ("control", "candidate")[user % 2]} if hour >= 0 else {})
        for user, rate in enumerate(rng.beta(0.7, 0.7, 200))
        for hour in range(-120, 96, 8)
    ]
    narrow, wide = (judged(own).metrics["edit_rate"] for own in (events, [e for e in events if "arm" in e]))
    assert narrow["low"] < 0 < narrow["high"]
    assert narrow["high"] - narrow["low"] < 0.6 * (wide["high"] - wide["low"])


def test_editing_time_is_measured_where_it_is_logged_and_an_editor_left_open_decides_nothing():
    assert verdict().metrics["edit_seconds"] == "not measured"
    events = [
        event | {"edit_seconds": seconds} if "edited" in event else event
        for arm, seconds in (("control", 60), ("candidate", 30))
        for event in arm_events("t", arm)
    ]
    next(event for event in events if event.get("edit_seconds") == 30)["edit_seconds"] = 80_000
    result = judged(events, metric="edit_seconds")
    assert (result.verdict, "editing time 18.0 s → 9.0 s" in result.reasons[0]) == ("advance", True)


def test_the_gate_command_takes_a_unit_and_a_metric_and_refuses_a_file_that_it_read_in_part(tmp_path):
    events = [
        event | {"user_id": f"editor{n // 2 % 25}"}
        for arm, rate in (("control", 0.3), ("candidate", 0.1))
        for n, event in enumerate(arm_events("t", arm, edited=rate, complaints=0))
    ]

    def gate(*options, unreadable=0):
        file = write_events(tmp_path / "a.jsonl", events)
        file.write_text(file.read_text() + '{"timestamp": "never"}\n' * unreadable)
        return json.loads(cli("gate", file, "--stage", "trial", "--share", 0.5, *options))

    assert "the unit must be session" in gate("--unit", "user")["reasons"][0]
    assert "better: team edit rate 40.00% → 20.00%" in gate()["reasons"][0]
    assert "edit share" in gate("--unit", "session", "--metric", "edit_share", unreadable=5)["reasons"][0]
    assert [gate("--unit", "session", unreadable=count)["verdict"] for count in (5, 700)] == ["advance", "invalid"]


@pytest.mark.parametrize(
    ("click", "rates", "limits", "expected", "reason"),
    [
        ("handed_over", (10, 4), {"handover_rate": 0.01}, "rollback", "handover rate 10.00% → 25.00%"),
        ("handed_over", (10, 4), {}, "advance", "shown to be better"),
        ("copied", (4, 10), {"copy_rate": 0.05}, "rollback", "copy rate 25.00% → 10.00%"),
        ("copied", (10, 4), {"copy_rate": 0.05}, "advance", "shown to be better"),
        ("copied", (10, 4), {"link_rate": 0.05}, "advance", "The guardrail link_rate is not measured"),
    ],
)
def test_a_click_is_a_guardrail_once_it_has_a_limit(click, rates, limits, expected, reason):
    events = []
    for arm, every, options in zip(("control", "candidate"), rates, ({}, BETTER), strict=True):
        shown = [event for event in arm_events("t", arm, **options) if event["feedback_type"] != "complaint"]
        clicks = ({name: event[name] for name in ("message_id", "timestamp", "user_id")} for event in shown[::every])
        events += [event | {"feedback_type": click} for event in clicks]
    result = verdict(candidate=BETTER, more=events, click_guardrails=limits)
    assert (result.verdict, reason in " ".join(result.reasons)) == (expected, True), result.reasons


SLOW, QUICK = "Delivery takes 5 days.", "Delivery takes 3 days."


def drafts(arm, outcome_of, count=600):
    """Three for each user. `outcome_of` gives the later events of each, or what replaces its columns."""
    events = []
    for n in range(count):
        about = {"timestamp": at(100 * n / count), "message_id": f"{arm}{n}"}
        shown = {"feedback_type": "shown", "user_id": f"{arm}{n // 3}", "experiment": "t", "arm": arm}
        events += [about | shown | {"original": SLOW} | own for own in outcome_of(n)[:1]]
        events += [about | own for own in outcome_of(n)[1:]]
    return events


def usual(n):
    return [{}, {"edited": QUICK if n % 5 < 3 else SLOW}]


@pytest.mark.parametrize("metric", ["team_edit_rate", "edit_rate", "edit_share"])
@pytest.mark.parametrize(
    "instead",
    [
        [{}, {"feedback_type": "regenerated"}],
        [{"original": ""}],
        [{"original": None, "feedback_type": "failed"}],
        [{}, {"edited": ""}],
        [{}, {"feedback_type": "abandoned"}],
    ],
)
def test_drafts_that_are_never_used_make_no_release_look_better(instead, metric):
    candidate = drafts("candidate", lambda n: instead if n % 2 else usual(n))
    result = judged(drafts("control", usual) + candidate, metric=metric)
    assert result.verdict == "rollback" if metric == "team_edit_rate" else result.verdict in ("hold", "rollback")
    assert result.metrics["unused_rate"]["candidate"] == pytest.approx(0.5)


@pytest.mark.parametrize("signature", ["", "\n\nBest regards,\nLena"])
def test_outcomes_that_stop_arriving_in_one_arm_make_the_test_invalid(signature):
    def signed(n):
        return [{}, {"edited": usual(n)[1]["edited"] + signature}]

    events = drafts("control", signed) + drafts("candidate", lambda n: signed(n)[: 1 + (n < 200)])
    result = judged(events, metric="team_edit_rate")
    assert (result.verdict, "0.0% of the control's drafts and 66.7% of" in result.reasons[0]) == ("invalid", True)


def test_outcomes_that_are_late_in_both_arms_are_left_out_and_a_log_of_edits_alone_needs_none():
    def better(n):
        return [{}, {"edited": QUICK if n % 5 < 1 else SLOW}]

    def late(outcome_of):
        return lambda n: outcome_of(n)[: 1 + (n < 450)]

    def edits_alone(outcome_of):
        return lambda n: [own for own in outcome_of(n) if own.get("edited") != SLOW or n == 4]

    for logged in (late, edits_alone):
        result = judged(drafts("control", logged(usual)) + drafts("candidate", logged(better)), metric="team_edit_rate")
        assert (result.verdict, "60.00% → 20.00%" in result.reasons[0]) == ("advance", True)


def test_a_draft_that_says_nothing_and_leaves_the_answer_to_its_editor_is_no_gain():
    def vague(n):
        texts = {"original": "Thanks for asking.", "context": "Where is my order?"}
        return [texts, {"edited": f"Thanks for asking. I checked, and order {7000 + n} is at depot {n}."}]

    events = drafts("control", usual, 180) + drafts("candidate", vague, 180)
    result = judged([event | {"user_id": None} for event in events], metric="team_edit_rate")
    assert (result.verdict, "write more themselves" in result.reasons[0]) == ("hold", True)


def test_a_candidate_that_signs_for_itself_wins_at_a_desk_that_logs_only_its_edits():
    def signed(n):
        return [{}, {"edited": usual(n)[1]["edited"] + "\n\nBest regards,\nLena"}]

    events = drafts("control", signed) + drafts("candidate", lambda n: usual(n)[: 1 + (n % 5 < 1)])
    result = judged(events, metric="team_edit_rate")
    assert (result.verdict, "60.00% → 20.00%" in result.reasons[0]) == ("advance", True)


@pytest.mark.parametrize("way", ["drafts more easy replies", "leaves the hard ones undrafted"])
def test_a_lower_rate_with_as_much_work_in_each_session_is_no_gain(way):
    events = []
    for arm, n in itertools.product(("control", "candidate"), range(200)):
        turns = [("Hello!", "Hello!"), (SLOW, usual(n)[1]["edited"])]
        turns += [("You're welcome.", "You're welcome.")] * 2 * (arm == "candidate" and "easy" in way)
        for turn, (draft, text) in enumerate(turns):
            ticket = {"timestamp": at(n / 2 + turn / 10), "session_id": f"{arm}{n}"}
            if not (arm == "candidate" and "hard" in way and draft == SLOW):
                events.append(ticket | {"original": draft, "context": f"{turn}?", "experiment": "t", "arm": arm})
            events.append(ticket | {"edited": text})
    result = judged(events, metric="team_edit_rate")
    assert (result.verdict, "aren't shown to need less work" in result.reasons[0]) == ("hold", True)


def test_a_sheets_blank_drafts_are_empty_ones(tmp_path):
    rows = [
        shown | (later[0] | {"feedback_type": None} if n % 2 or arm == "control" else {"original": None})
        for arm in ("control", "candidate")
        for n in range(300)
        for shown, *later in [[drafts(arm, usual, 300)[2 * n], usual(n)[1]]]
    ]
    pl.DataFrame(rows, infer_schema_length=None).write_csv(tmp_path / "a.csv")
    result = json.loads(cli("gate", tmp_path / "a.csv", "--stage", "trial", "--share", 0.5))
    assert (result["verdict"], "60.00% → 80.00%" in result["reasons"][0]) == ("rollback", True)


def test_the_one_editor_whose_replies_got_worse_holds_a_release_that_helps_the_rest():
    others = [((0.5, 0.2), 0.5)] * 24
    verdicts = [sessions_of([*others, (own, 0.5)], np.random.default_rng(0)) for own in ((0.05, 0.95), (0, 0))]
    assert [result.verdict for result in verdicts] == ["hold", "advance"]
    assert "the one editor of a language" in verdicts[0].reasons[0]


def test_a_small_rise_in_abandonment_waits_until_a_large_one_is_ruled_out():
    def after(hours, users):
        control = {"users": users, "hours": hours, "abandoned": 0.05, "complaints": 0}
        return verdict(control, control | BETTER | {"abandoned": 0.054})

    assert "too early to rule out a rise in a guardrail: abandonment" in after(96, 500).reasons[0]
    assert after(200, 1000).verdict == "advance"


def test_a_canarys_sessions_help_to_rule_out_a_rise_in_abandonment():
    def stage(name, start, candidate):
        control = {"abandoned": 0.05, "complaints": 0, "start": start}
        return arm_events(name, "control", **control) + arm_events(name, "candidate", **control | BETTER | candidate)

    settings = settings_of(rollout={"metric": "edit_rate", "unit": "session"})
    trial = stage("a-trial", 100, {"abandoned": 0.054})
    files = (trial, trial + stage("a-canary", 0, {}), trial + stage("a-canary", 0, {"abandoned": 0.08}))
    verdicts = [dict(judge_file(raw_frame(events), "trial", 0.5, settings))["a-trial"].verdict for events in files]
    assert verdicts == ["hold", "advance", "hold"]


def test_a_bound_on_a_rate_stays_within_100_points():
    result = verdict({"users": 60, "edited": 0.9}, {"users": 3, "edited": 0.1, "complaints": 0.2}, share=0.05)
    bounds = [result.metrics[name][end] for name in ("edit_rate", "complaints") for end in ("low", "high")]
    assert (min(bounds) >= -1, max(bounds)) == (True, 1)
