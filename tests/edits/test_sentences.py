import numpy as np

from feedback_pipeline.edits.lexicon import ENCODER
from feedback_pipeline.edits.sentences import sentence_vectors
from feedback_pipeline.home.models import embed


def test_the_numpy_encoder_agrees_with_sentence_transformers():
    texts = ["How long do I have to return it?", "这个台灯多久内能退？", "Très bien 👍", "It goes on and on. " * 60]
    assert np.vecdot(sentence_vectors(texts), embed(ENCODER, texts)).min() > 0.999
