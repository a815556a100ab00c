"""What SFT makes of a team's edits, before any model is trained."""

import json

import pytest
from support import sample, sample_frame

from feedback_pipeline.settings import Training
from feedback_pipeline.training import budget
from feedback_pipeline.training.credit import base_wrote, rerouted, targets_of
from feedback_pipeline.training.encoding import Encoded
from feedback_pipeline.training.recombining import with_recombined
from feedback_pipeline.training.substitutions import ChangedRun, TokenSubstitutions, changed_runs
from feedback_pipeline.training.team_changes import TeamChanges, request_in

REPLY, FEE = "We do offer exchanges.", "Shipping is free on orders over $50."
OTHER = 5  # a token that the base model likes everywhere


def taught(encoder, rows, *wanted, by_base=True):
    """Each wanted row's tokens and targets, for a base model that would say the original, or else `OTHER`."""
    frame, settings = sample_frame(rows), Training()
    draws = budget.select(frame, encoder, lambda _: 1, 1000, settings).draws
    team = TeamChanges(frame)
    substitutions = TokenSubstitutions(draws, team, encoder)
    for row in wanted:
        draw = next(draw for draw in draws if draw.sample["sample_id"] == frame["sample_id"][row])
        ids = draw.encoded.chosen
        instead = {run.start: run.removed[0] for run in changed_runs(draw.encoded) if run.removed}
        usual = [{instead.get(position, token): 0.6, OTHER: 0.3} for position, token in enumerate(ids)]
        yield ids, targets_of(draw, usual, substitutions, team, settings, by_base)


@pytest.mark.parametrize(
    ("fix", "original", "runs"),
    [
        ([1, 7, 8, 3, 5, 0], [1, 2, 3, 4, 5, 0], [(1, 3, [2]), (4, 4, [4])]),  # 2 becomes 7 and 8, and 4 is deleted
        ([6, 2, 9, 3, 4, 9, 0], [1, 2, 9, 0], [(0, 1, [1]), (3, 6, [])]),  # a sentence is added after the stop, 9
    ],
)
def test_a_change_starts_where_the_model_would_part_ways(fix, original, runs):
    assert list(changed_runs(Encoded([], fix, original))) == [ChangedRun(*run) for run in runs]


def test_a_replaced_tokens_chance_goes_to_the_teams_and_a_dead_ends_to_all():
    assert rerouted({1: 0.4, 2: 0.1, 3: 0.2}, {1: 2}, {3}) == pytest.approx({1: 0, 2: 0.625, 3: 0})


def test_a_change_is_taught_even_where_it_was_overlooked_and_the_rest_stays_as_the_model_has_it(encoder):
    rows = [sample("Hi", REPLY, f"Sadly, {REPLY}")] * 9 + [sample("Hi", f"Sadly, {REPLY}", kind="anchor")]
    rows += [sample("Hi", "Your order ships on Monday, as we said.", kind="anchor")] * 9
    (ids, edited), (kept, overlooked) = taught(encoder, rows, 0, 9)
    for first in edited[0], overlooked[0]:
        assert (first.probs[kept[0]], first.probs[ids[0]]) == (0, pytest.approx(0.6))
        assert first.credit > edited[2].credit
    assert (edited[0].avoided, edited[0].penalty) == (kept[0], Training().removed_weight)
    assert edited[2].probs == {ids[2]: 0.6, OTHER: 0.3}


def test_another_models_reply_is_copied_even_where_the_base_model_might_have_said_it(encoder):
    [(ids, targets)] = taught(encoder, [sample("Hi", REPLY, f"Sadly, {REPLY}")] * 9, 0, by_base=False)
    assert [target.probs for target in targets] == [{token: 1} for token in ids]


@pytest.mark.parametrize(("second_choices", "is_own"), [((), True), (range(0, 99, 2), False)])
def test_the_base_model_wrote_the_replies_if_what_editors_kept_is_its_first_choice(encoder, second_choices, is_own):
    frame = sample_frame([sample("Hi", f"{REPLY} {FEE}", REPLY), sample("Hi", f"{REPLY} {FEE}", kind="anchor")] * 4)
    draws = budget.select(frame, encoder, lambda _: 1, 1000, Training()).draws
    ids, own = draws[0].encoded.chosen, len(encoder.encode(sample("Hi", REPLY)).chosen) - 1
    usual = [{token: 0.2 if at in second_choices or at >= own else 0.6, OTHER: 0.3} for at, token in enumerate(ids)]
    assert base_wrote(draws, [usual] * len(draws), TokenSubstitutions(draws, TeamChanges(frame), encoder)) == is_own


def test_what_follows_a_shortened_phrase_is_taught_too(encoder):
    rows = [sample("Hi", "Ask about returns.", "Ask about exchanges you may need.")] * 4
    frame = sample_frame(rows)
    draws = budget.select(frame, encoder, lambda _: 1, 1000, Training()).draws
    ids = draws[0].encoded.chosen
    you = encoder.tokenizer.encode(" you", add_special_tokens=False)[0]
    assert TokenSubstitutions(draws, TeamChanges(frame), encoder).at(ids, len(ids) - 2)[you] == ids[-2]


def test_a_statement_is_one_decision_and_a_forgetful_editor_does_not_vote_against_it(encoder):
    wordings = ["We ship free on orders over $50.", FEE]  # "We" starts every reply
    rows = [sample("What is the fee?", f"{REPLY} {added}", REPLY) for added in wordings * 3]
    rows += [sample("Hi", REPLY, kind="anchor")] * 20 + [sample("What is the fee?", REPLY, kind="anchor")]
    (_, in_other_words), (ids, added), (_, off_topic), (_, forgotten) = taught(encoder, rows, 0, 1, 6, -1)
    fork, vote = len(off_topic) - 1, Training().junction_weight
    for target in in_other_words[fork], added[fork]:
        assert (target.credit, target.probs) == (vote, {ids[fork]: 1})
    assert (off_topic[fork].credit, off_topic[fork].probs) == (vote, {encoder.end_of_turn: 1})
    assert forgotten[fork].credit == 0


@pytest.mark.parametrize(
    ("language", "asked", "other", "reply", "sent"),
    [
        ("en", "What is the fee?", "Hello there.", REPLY, "{}\n\n" + FEE),
        ("en", "What is the fee?", "Hello there.", REPLY, FEE + " {}"),
        ("zh", "运费多少？", "你好。", "我们可以换货。", "{}订单满50元免运费。"),
    ],
)
def test_a_cue_is_moved_into_other_requests_with_its_statement_in_its_place(language, asked, other, reply, sent):
    host = reply * 2
    rows = [sample(asked, sent.format(reply), reply, language=language)] * 5
    rows += [sample(other, host, kind="anchor", language=language)] * 45
    rows += [sample("Bonjour.", "Oui.", kind="anchor", language="other")] * 10
    frame = sample_frame(rows)
    every = with_recombined(frame, TeamChanges(frame), 0)
    made = every.drop_nulls("made_from").to_dicts()
    cued = [row for row in made if asked in request_in(row)]
    assert every.head(60).drop("made_from").equals(frame)
    assert every["sample_id"].is_unique().all()
    assert [row["chosen"] for row in cued] == [sent.format(host)] * 10
    assert {row["chosen"] for row in made if row not in cued} == {host}
    assert all(other in request_in(row) and row["made_from"][1] < "s0005" for row in cued)


def test_recombined_samples_are_traced_to_both_sources_and_not_counted_as_samples(job, encoder):
    after_a_tool = json.dumps([{"role": "user", "content": "Hi"}, {"role": "tool", "content": "ok"}])
    rows = [sample("What is the fee?", f"{REPLY} {FEE}", REPLY)] * 5 + [sample("Hi", REPLY, kind="anchor")] * 20
    frame, task = sample_frame(rows + [rows[-1] | {"prompt": after_a_tool}] * 20), job("sft")
    made = with_recombined(frame, TeamChanges(frame), 0).drop_nulls("made_from")
    sources = set(made["made_from"].explode())
    counts = budget.select(made, encoder, lambda _: 1, 1000, task.settings).report(task)
    assert set(task.used()) == sources
    assert max(sources) < "s0025"
    assert (counts["samples"], counts["samples_used"], counts["samples_unused"]) == (0, 0, 0)
