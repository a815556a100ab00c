import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from feedback_pipeline.edits.lexicon import ENCODER
from feedback_pipeline.encoders import exports
from feedback_pipeline.encoders.pinned import NAMES_MODEL, REVISIONS
from feedback_pipeline.encoders.running import embed
from feedback_pipeline.errors import UserError
from feedback_pipeline.settings import Settings

TEXTS = ["How do I return a lamp?", "签收后30天内可以申请退货。", "", "word " * 5000]


def test_the_export_agrees_with_the_model_that_it_came_from():
    from sentence_transformers import SentenceTransformer

    exact = SentenceTransformer(ENCODER).encode(TEXTS, normalize_embeddings=True)
    assert np.vecdot(embed(ENCODER, TEXTS), exact).min() > 0.97


def test_a_text_has_the_same_vector_alone_and_among_many():
    texts = [f"Order {number % 70} came with {'no ' * (number % 7)}lamp" for number in range(80)]
    alone = [embed(ENCODER, [text], max_tokens=100)[0] for text in texts]  # another limit, so that none is remembered
    assert np.array_equal(embed(ENCODER, texts), alone)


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


def test_every_default_model_is_pinned():
    settings = Settings()
    assert {settings.patterns.encoder, settings.masking.names_model, settings.training.base_model} <= REVISIONS.keys()


def link_files(source, target):
    target.mkdir(parents=True)
    for file in source.iterdir():
        if file.suffix != ".lock":
            (target / file.name).symlink_to(file)


def tag_with_read_only(hf_home, user_cache):
    """Tags a name in a process without a network, which mode bits bind even if it is root's."""
    subprocess.run(["chmod", "-R", "a-w", hf_home], check=True)
    unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.getuid() == 0 else []
    code = f"""
import os
from feedback_pipeline.encoders.running import tagged_words
assert not os.access(os.environ["HF_HOME"], os.W_OK)
print(tagged_words({NAMES_MODEL!r}, "I spoke to Maria today")[3])
"""
    others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment = others | {"HF_HOME": str(hf_home), "HF_HUB_OFFLINE": "1", "XDG_CACHE_HOME": str(user_cache)}
    return subprocess.run([*unprivileged, sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def test_a_read_only_hf_home_serves_the_exports_that_it_has(tmp_path):
    exported = exports.tagger(NAMES_MODEL)
    link_files(exported, tmp_path / "hf" / Path("assets", *exported.parts[-3:]))
    done = tag_with_read_only(tmp_path / "hf", tmp_path / "cache")
    assert done.stdout == "(11, 16, 'B-PER')\n", done.stderr
    assert not list(tmp_path.glob("cache/feedback-pipeline"))


@pytest.mark.slow
def test_a_read_only_hf_home_that_has_only_the_pinned_commit_is_exported_to_the_users_cache(tmp_path):
    exports.tagger(NAMES_MODEL)
    snapshot = Path(hf_hub_download(NAMES_MODEL, "config.json", revision=REVISIONS[NAMES_MODEL])).parent
    link_files(snapshot, tmp_path / "hf" / Path("hub", *snapshot.parts[-3:]))  # and no `main`
    done = tag_with_read_only(tmp_path / "hf", tmp_path / "cache")
    assert done.stdout == "(11, 16, 'B-PER')\n", done.stderr
    assert len(list(tmp_path.glob("cache/feedback-pipeline/encoders/*/model.onnx"))) == 1


def test_with_nowhere_to_keep_an_export_the_error_names_the_cure(tmp_path):
    (tmp_path / "hf").mkdir()
    done = tag_with_read_only(tmp_path / "hf", tmp_path / "hf" / "cache")
    assert done.stderr.endswith("can be written. Set HF_ASSETS_CACHE to a folder that can.\n")


def test_lightgbm_without_openmp_names_the_package(tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: @rpath/libomp.dylib')")
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); from feedback_pipeline.edits import classifier"
    done = subprocess.run([sys.executable, "-c", f"{code}; classifier.load()"], capture_output=True, text=True)
    assert "UserError: LightGBM can't be loaded: Library not loaded" in done.stderr
    assert "brew install libomp" in done.stderr
