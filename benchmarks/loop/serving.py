"""The real requests, the article that a search finds for each, and a model's sampled replies, kept on disk."""

import json
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
import torch
from sklearn.feature_extraction.text import TfidfVectorizer

from feedback_pipeline.contract import chat
from feedback_pipeline.settings import Training
from feedback_pipeline.storage.files import write_text
from feedback_pipeline.training import base_model
from feedback_pipeline.training.generation import generate

HELP_CENTRE = tomllib.loads(Path(__file__).with_name("help_centre.toml").read_text(encoding="utf-8"))
TEMPERATURE = 0.7
_MAX_REQUEST_CHARS = 200
# The base model seldom stops by itself. An adapter has room for what editors add, and so for more mistakes too.
_BASE_TOKENS, _ADAPTER_TOKENS = 48, 80


@cache
def _search() -> tuple[TfidfVectorizer, Any]:
    index = TfidfVectorizer()
    return index, index.fit_transform(article["about"] for article in HELP_CENTRE["articles"])


def article_for(request: str) -> dict[str, Any]:
    """The last one where nothing matches."""
    index, articles = _search()
    scores = (articles @ index.transform([request]).T).toarray()[:, 0]
    return HELP_CENTRE["articles"][scores.argmax() if scores.any() else -1]


def retrieved_for(request: str) -> list[dict[str, str]]:
    return [{name: article_for(request)[name] for name in ("title", "text")}]


def context_of(request: str) -> list[chat.Message]:
    return [{"role": "system", "content": HELP_CENTRE["system"]}, {"role": "user", "content": request}]


def prompt_of(request: str) -> list[chat.Message]:
    return chat.with_passages(context_of(request), chat.passages_of(json.dumps(retrieved_for(request))))


def requests_in(data: Path) -> list[str]:
    """Each distinct thing that a customer of `airline` said."""
    contexts = pl.read_parquet(data / "events" / "airline.parquet")["context"]
    said = {turn["content"].strip() for text in contexts for turn in json.loads(text) if turn["role"] == "user"}
    return sorted(text for text in said if len(text) <= _MAX_REQUEST_CHARS)


def whole_sentences(text: str) -> str:
    return match[0] if (match := re.match(r"(?s).*[.?!](?=\s|$)", text)) else text


def replies_of(adapter: Path | None, requests: list[str], scratch: Path) -> list[str]:
    """One that reaches the limit is cut back to its last whole sentence."""
    file = (adapter or scratch) / "replies.json"
    known = json.loads(file.read_text()) if file.exists() else {}
    if missing := [request for request in requests if request not in known]:
        encoder, model = base_model.load_encoder(Training()), base_model.load_to_reply(Training(), adapter)
        prompts = [encoder.prompt_ids(prompt_of(request)) for request in missing]
        torch.manual_seed(0)
        made = generate(model, encoder, prompts, _ADAPTER_TOKENS if adapter else _BASE_TOKENS, TEMPERATURE)
        for request, ids in zip(missing, made, strict=True):
            text = encoder.decode(ids)
            known[request] = text if ids[-1] == encoder.end_of_turn else whole_sentences(text)
        write_text(file, json.dumps(known))
    return [known[request] for request in requests]
