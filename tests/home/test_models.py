import logging

import numpy as np
import pytest

from feedback_pipeline.edits.lexicon import ENCODER
from feedback_pipeline.encoders import exports
from feedback_pipeline.encoders.running import embed
from feedback_pipeline.errors import UserError

TEXTS = ["How do I return a lamp?", "签收后30天内可以申请退货。", "", "word " * 5000]


def test_the_export_agrees_with_the_model_that_it_came_from():
    from sentence_transformers import SentenceTransformer

    exact = SentenceTransformer(ENCODER).encode(TEXTS, normalize_embeddings=True)
    assert np.vecdot(embed(ENCODER, TEXTS), exact).min() > 0.97


def test_an_export_leaves_no_handler_that_would_print_every_librarys_debug_lines(tiny_model, tmp_path, monkeypatch):
    import torch
    from transformers import AutoTokenizer

    model = torch.nn.Sequential(torch.nn.Embedding(8, 4), torch.nn.Linear(4, 4))
    model.device = "cpu"
    monkeypatch.setattr(logging.root, "handlers", [])
    tokenizer, target = AutoTokenizer.from_pretrained(tiny_model), tmp_path / exports.WEIGHTS
    exports._export(model, lambda ids, mask: model(ids * mask), tokenizer, target)
    assert target.exists()
    assert logging.root.handlers == []


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(UserError, match=r"no such folder.*patterns\.encoder"):
        embed(str(tmp_path / "gone"), TEXTS)
