"""What SFT makes of a team's edits, before any model is trained."""

import pytest
from support import sample, sample_frame

from feedback_pipeline.datasets.sample_patterns import SamplePatterns, signs_in
from feedback_pipeline.edits.mining.evidence import Effect
from feedback_pipeline.patterns.signs import Signs
from feedback_pipeline.settings import Training
from feedback_pipeline.training import budget
from feedback_pipeline.training.credit import ChangedRun, Credit, changed_runs
from feedback_pipeline.training.encoding import Encoded
from feedback_pipeline.training.statements import statements_of
from feedback_pipeline.training.unwanted import UnwantedPhrases

REPLY, FEE = "We do offer exchanges.", "Shipping is free on orders over $50."
OTHER = 5  # a token that the base model likes everywhere


def case_of(term, goes, *cues):
    return SamplePatterns(cases=(Signs(effects=(Effect(term, goes, cues),), is_addition=not goes),)).model_dump_json()


ADDS_FEE = case_of("#50", False, "asked:fee", "asked:运费")


@pytest.fixture
def taught(encoder, job):
    def targets(rows, *wanted, by_base=True):
        """Each wanted row's tokens and targets, for a base model that would say the original, or else `OTHER`."""
        frame, settings = sample_frame(rows), job("sft", junction_weight=12).settings
        draws, patterns = budget.select(frame, encoder, lambda *_: 1, 1000, settings).draws, signs_in(frame)
        statements = list(statements_of(patterns, frame.to_dicts()))
        credit = Credit(settings, encoder, statements, UnwantedPhrases(patterns, draws, encoder))
        for row in wanted:
            draw = next(draw for draw in draws if draw.sample["sample_id"] == frame["sample_id"][row])
            usual = [{token: 0.6, OTHER: 0.3} for token in draw.encoded.chosen]
            yield draw.encoded.chosen, credit.targets(draw, usual if by_base else [])

    return targets


@pytest.mark.parametrize(
    ("fix", "original", "runs"),
    [
        ([1, 7, 8, 3, 5, 0], [1, 2, 3, 4, 5, 0], [(1, 3, [2]), (4, 4, [4])]),  # 2 becomes 7 and 8, and 4 is deleted
        ([6, 2, 9, 3, 4, 9, 0], [1, 2, 9, 0], [(0, 1, [1]), (3, 6, [])]),  # a sentence is added after the stop, 9
    ],
)
def test_a_change_starts_where_the_model_would_part_ways(fix, original, runs):
    assert list(changed_runs(Encoded([], fix, original))) == [ChangedRun(*run) for run in runs]


def test_an_unwanted_word_is_banned_even_where_it_was_overlooked_and_the_rest_stays_as_the_model_has_it(taught):
    rows = [sample("Hi", "We offer exchanges.", "We lamp offer exchanges.", patterns=case_of("lamp", True))] * 9
    rows += [sample("Hi", "We lamp offer exchanges.", kind="anchor"), sample("Hi", "Hello there.", kind="anchor")]
    (ids, edited), (kept, overlooked), (_, elsewhere) = taught(rows, 0, 9, 10)
    assert all(kept[1] in target.avoided and target.penalty == 12 for target in edited + overlooked + elsewhere)
    assert (overlooked[1].credit, overlooked[1].probs) == (0, {OTHER: pytest.approx(0.75)})
    assert (edited[1].credit, edited[1].probs) == (Training().added_weight, {ids[1]: 1})
    assert edited[2].probs == {ids[2]: 0.6, OTHER: 0.3}


def test_a_token_that_starts_other_words_too_is_not_banned(taught):
    rows = [sample("Hi", "We offer it.", "We lampshade offer it.", patterns=case_of("lampshade", True))] * 9
    [(_, targets)] = taught([*rows, sample("Hi", "It is a lamp.", kind="anchor")], 9)
    assert not any(target.avoided for target in targets)


def test_a_denial_of_an_invented_claim_is_taught(taught):
    claim = SamplePatterns(cases=(Signs(effects=(Effect("lamp", True),), may_be_denied=True),)).model_dump_json()
    [(ids, targets)] = taught([sample("Hi", "It is not a lamp.", "It is a lamp.", patterns=claim)] * 4, 0)
    assert all(
        target.credit and token in target.probs and token not in target.avoided
        for token, target in zip(ids, targets, strict=True)
    )


def test_a_statement_opens_in_the_language_of_its_reply():
    rows = [sample("What is the fee?", f"{REPLY} {FEE}", REPLY, patterns=ADDS_FEE)] * 3
    rows += [sample("运费多少？", "可以换货。满50元包邮。", "可以换货。", language="zh", patterns=ADDS_FEE)] * 3
    frame = sample_frame(rows)
    statements = list(statements_of(signs_in(frame), frame.to_dicts()))
    assert [[one.usual for one in statements if one.span_in(row)] for row in (rows[0], rows[-1])] == [
        [FEE],
        ["满50元包邮。"],
    ]


def test_another_models_reply_is_copied_even_where_the_base_model_might_have_said_it(taught):
    [(ids, targets)] = taught([sample("Hi", REPLY, f"Sadly, {REPLY}")] * 9, 0, by_base=False)
    assert [target.probs for target in targets] == [{token: 1} for token in ids]


def test_a_statement_is_one_decision_and_a_forgetful_editor_does_not_vote_against_it(taught, encoder):
    wordings = ["We ship free on orders over $50.", FEE]  # "We" starts every reply
    rows = [sample("What is the fee?", f"{REPLY} {added}", REPLY, patterns=ADDS_FEE) for added in wordings * 3]
    rows += [sample("Hi", REPLY, kind="anchor")] * 20 + [sample("What is the fee?", REPLY, kind="anchor")]
    (_, in_other_words), (ids, added), (_, off_topic), (_, forgotten) = taught(rows, 0, 1, 6, -1)
    fork, vote = len(off_topic) - 1, Training().junction_weight
    for target in in_other_words[fork], added[fork]:
        assert (target.credit, target.probs) == (vote, {ids[fork]: 1})
    assert (off_topic[fork].credit, off_topic[fork].probs) == (vote, {encoder.end_of_turn: 1})
    assert forgotten[fork].credit == 0
