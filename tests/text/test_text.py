import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedback_pipeline.text.numerals import numbers_in, quantity
from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.text.words import subjects, word_spans


@pytest.mark.parametrize(
    ("text", "count"),
    [("Ask Dr. Lee at 3.30 pm. It is free.", 2), ("有货。明天到！好吗？", 3), ("1. Pack it\n2. Post it", 2)],
)
def test_sentences_are_counted_as_a_reader_would(text, count):
    assert len(sentences(text)) == count


@given(st.text("ab .!?\n。，你1“”", max_size=40))
@settings(derandomize=True, max_examples=200, deadline=None)
def test_sentences_lose_no_character(text):
    assert "".join(sentences(text)) == text


@pytest.mark.parametrize(("one", "other"), [("48 hours", "two days"), ("两年", "24个月"), ("十五", "15")])
def test_a_quantity_is_the_same_however_it_is_written(one, other):
    first, second = ([quantity(text, figure) for figure in numbers_in(text)] for text in (one, other))
    assert first == second != []


def test_words_are_whole_and_subjects_are_stems():
    assert next(word_spans("母亲有货")) == (0, 2)
    assert subjects("The refunds were delayed") == subjects("a refund delay") == {"refund", "delay"}
