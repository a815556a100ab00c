import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import edit, label

from feedback_pipeline.edits.reward import edit_value, with_rewards
from feedback_pipeline.schemas import EDITS
from feedback_pipeline.settings import EditValues, Reward

GOOD = "You can return it within 14 days. Bring the receipt to any of our shops."
WRONG = GOOD.replace("14", "30")
FILLERS = st.lists(
    st.sampled_from(["We value your custom.", "感谢您的咨询。", "Our team is glad to help, day or night."]),
    min_size=1,
    max_size=6,
)


def rewards(*events, **sections):
    return [row["reward"] for row in label(*events, **sections)]


def test_replies_are_ordered():
    accepted, reworded, incomplete, wrong, abandoned, silence = rewards(
        edit(GOOD, GOOD),
        edit(GOOD.replace("Bring", "Take"), GOOD),
        edit("You can return it within 14 days.", GOOD, retrieved=GOOD),
        edit(WRONG, GOOD),
        {"original": GOOD, "feedback_type": "abandoned"},
        {"original": GOOD},
    )
    assert 1 == accepted > reworded > incomplete > wrong >= -1
    assert abandoned < accepted
    assert silence is None


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans(), st.floats(-1, 0)), min_size=3, max_size=3))
def test_the_order_holds_whatever_the_other_parts(parts):
    rows = pl.DataFrame(parts, ["severity", "confirmed", "reward_phrasing"], orient="row")
    rows = rows.with_columns(
        signal=pl.Series(["soft_preference", "coverage_gap", "hard_error"]), feedback_type=pl.lit("text_correction")
    ).with_columns(review_reward=pl.lit(None, pl.Float64), outcome=pl.lit("edited"))
    reworded, incomplete, wrong = with_rewards(pl.concat([EDITS.empty(), rows], how="diagonal"), Reward())["reward"]
    assert 1 > reworded > incomplete > wrong >= -1


@settings(max_examples=15)
@given(FILLERS, st.sampled_from([WRONG, GOOD.replace("receipt", "reciept")]))
def test_padding_does_not_raise_the_reward(fillers, original):
    padding = " " + " ".join(fillers)
    plain, padded, trimmed = rewards(
        edit(original, GOOD),
        edit(original + padding, GOOD + padding, "How long do I have to return it? "),
        edit(original + padding, GOOD),
    )
    assert padded <= plain
    assert trimmed <= plain


def test_saying_less_does_not_raise_the_reward():
    drafts = GOOD.replace(" to any of our shops", ""), "You can.", "I don't know."
    most, little, nothing = rewards(*(edit(text, GOOD, retrieved=GOOD) for text in drafts))
    assert most >= max(little, nothing)


@pytest.mark.parametrize(
    ("types", "ratio", "value"),
    [
        (["factual_correction"], 0.98, 2.9),
        (["grammar_fix"], 0.9, 1),
        (["conciseness"], 0.5, -1.2),
        (["style", "grammar_fix"], 1, 1.4),
        (["introduced_error", "style"], 1, -5.1),
    ],
)
def test_edit_value(types, ratio, value):
    assert edit_value(types, ratio, EditValues()) == value


def test_what_an_edit_teaches_sets_its_weight_and_never_the_reward():
    usual, own = label(
        edit(WRONG, GOOD),
        edit(WRONG, GOOD, agent_id="legal"),
        reward={"agent_values": {"legal": {"factual_correction": 6}}},
    )
    assert (usual["edit_value"], own["edit_value"]) == (2.5, 5.5)
    assert own["weight"] == pytest.approx(2 * usual["weight"], abs=1e-3)
    assert own["reward"] == usual["reward"] < 0


def test_entity_fixes_weigh_three_times_and_quick_edits_are_surer():
    quick, middling, slow = (
        row["weight"] for row in label(*(edit(WRONG, GOOD, dwell_ms=ms) for ms in (2000, 10_000, 40_000)))
    )
    [unweighted] = label(edit(WRONG, GOOD), reward={"entity_weight": 1})
    assert quick > middling > slow > 0
    assert quick == pytest.approx(3 * unweighted["weight"], abs=1e-3)


def test_a_team_can_switch_style_off():
    style = edit("We will assist you to purchase it.", "We will help you to buy it.")
    assert label(style)[0]["weight"] > 0
    assert label(style, reward={"style_weight": 0})[0]["weight"] == 0


def test_a_later_accepted_reply_that_uses_the_fix_confirms_it():
    used = edit(GOOD, GOOD, "What's the returns period?")
    assert rewards(edit(WRONG, GOOD), used)[0] < rewards(used, edit(WRONG, GOOD))[1] == rewards(edit(WRONG, GOOD))[0]


def test_phrasing_that_many_users_remove_is_penalised():
    wordy = edit("It is worth noting that returns are free.", "Returns are free.")
    [alone], crowd = label(wordy), label(*[wordy] * 10)
    assert (alone["reward_phrasing"], crowd[0]["reward_phrasing"]) == (0, -1)
    assert crowd[0]["reward"] == pytest.approx(alone["reward"] - 0.05)


def test_ratings_tags_follow_ups_and_validators_count():
    kinds = [
        {"rating": 5},
        {"rating": 2},
        {"feedback_type": "follow_up"},
        {"tags": ["unhelpful"]},
        {"tags": ["bad_date"], "source": "auto_validator"},
    ]
    assert rewards(*({"original": f"Reply {n}"} | kind for n, kind in enumerate(kinds))) == [
        1,
        -0.5,
        -0.25,
        -0.5,
        pytest.approx(-0.656, abs=1e-3),
    ]


def test_a_bare_one_follows_the_agents_scale():
    def first(*ratings):
        row = label(*({"original": f"Reply {n}", "rating": rating} for n, rating in enumerate(ratings)))[0]
        return row["reward"], row["drop_reason"]

    assert [first(1, -1), first(1, 4), first(1, 4, -1)] == [(1, None), (-1, None), (None, "ambiguous_rating")]


def test_each_click_has_its_weight_and_a_repeated_one_counts_once():
    shown = {"message_id": "m", "user_id": "u", "original": GOOD}
    kinds = ["copied", "copied", "inserted", "link_followed", "regenerated", "handed_over"]
    clicks = [{"message_id": "m", "user_id": "u", "feedback_type": kind} for kind in kinds]
    _, repeated, *rows = label(shown, *clicks, reward={"clicks": {"handed_over": 0}})
    assert (repeated["drop_reason"], repeated["weight"]) == ("superseded", 0)
    assert [row["reward_acceptance"] for row in rows] == [0.5, 0.75, 0.25, -0.75, 0]
    assert {row["drop_reason"] for row in rows} == {None}
