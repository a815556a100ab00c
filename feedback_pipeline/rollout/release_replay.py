"""Replaying a release that was made elsewhere: the newest requests, answered by it and by what is live.

What editors sent is the live release's own wording, put right, so another model's is always further from it letter by
letter. An answer is worse only if it says something else: it is far off in meaning, has lost a figure, or is empty.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import binomtest

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.release import Release
from feedback_pipeline.datasets.conversation import prompt_of
from feedback_pipeline.edits import classifier
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.edits.stages import label_alone
from feedback_pipeline.encoders.running import Vectors, embed
from feedback_pipeline.errors import UserError
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.rules import llm
from feedback_pipeline.schemas import EDITS
from feedback_pipeline.settings import Llm, Settings

_FAR_OFF = 0.25  # in cosine
_ALPHA = 0.05
_EVENTS_A_REQUEST = 20  # most aren't outcomes, or repeat a request
_COLUMNS = ("context", "retrieved", "original", "target")


@dataclass(frozen=True)
class Replayed:
    finding: str
    has_failed: bool = False


def _turns(case: dict[str, str], release: Release | None) -> list[chat.Message]:
    turns = prompt_of({"prompt": case["context"]})
    if release and release.system_prompt:
        turns = [{"role": "system", "content": release.system_prompt}, *(t for t in turns if t["role"] != "system")]
    return chat.with_passages(turns, chat.passages_of(case["retrieved"]))


def _answers(cases: list[dict[str, str]], release: Release | None, models: ModelStore, settings: Settings) -> list[str]:
    assistant = settings.rules.assistant
    if release and release.adapter and not assistant.url:
        complete = llm.local(str(assistant.model), adapter=models.adapter_folder(release))
    else:
        complete = llm.connect(assistant.model_copy(update={"model": (release and release.model) or assistant.model}))
    return complete([_turns(case, release) for case in cases], settings.evaluation.max_new_tokens)


def why_not(assistant: Llm, release: Release, has_new_adapter: bool) -> str | None:
    if not assistant.model:
        return "rules.assistant isn't set"
    if has_new_adapter and assistant.url and not release.model:
        return "rules.assistant is an endpoint, and no --model says under which name it serves the adapter"
    if release.model and not assistant.url:
        return "rules.assistant has no url at which to call the model"
    return None


def newest_edits(events: pl.LazyFrame, agent: str, settings: Settings) -> pl.DataFrame:
    """The `edits` rows of the newest replies among these raw events. It needs no weekly run."""
    newest = events.top_k(
        _EVENTS_A_REQUEST * settings.rules.replay_requests, by=["timestamp", "content_hash"]
    ).collect()
    related = events.filter(pl.col("message_id").is_in(newest["message_id"].drop_nulls().implode())).collect()
    if (raw := pl.concat([newest, related]).unique("content_hash")).is_empty():
        return EDITS.empty()
    return label_alone(raw, settings, classifier.load()).filter(agent_id=agent).sort("timestamp", "content_hash")


def _closeness(answers: list[str], wanted: list[str], wanted_vectors: Vectors, encoder: str) -> NDArray[np.float64]:
    """Each answer's cosine to the wanted one. An empty answer has -1, and a missing figure counts as far off."""
    cosines = np.where(list(map(bool, answers)), np.vecdot(embed(encoder, answers), wanted_vectors), -1)
    lacks_figure = [
        not set(figures(text)) <= set(figures(answer)) for text, answer in zip(wanted, answers, strict=True)
    ]
    return np.asarray(cosines - np.where(lacks_figure, 2 * _FAR_OFF, 0.0), dtype=np.float64)


def replay(
    edits: pl.DataFrame, live: Release | None, candidate: Release, models: ModelStore, settings: Settings
) -> Replayed:
    """`edits` are masked rows of that view, oldest first. It fails if a sign test shows more answers to be worse."""
    is_outcome = pl.col("feedback_type").is_in(["accepted", "text_correction"])
    usable = edits.filter(is_outcome, pl.col("drop_reason").is_null()).drop_nulls(["context", "original"])
    newest = usable.unique("context", keep="last", maintain_order=True).tail(2 * settings.rules.replay_requests)
    if not (cases := newest.select(_COLUMNS).to_dicts()):
        return Replayed("It wasn't replayed: no request has been logged with its `context` and an outcome.")
    new, old = _answers(cases, candidate, models, settings), _answers(cases, live, models, settings)
    if not any(old + new):
        raise UserError(
            "Every answer was empty or cut off. Raise evaluation.max_new_tokens, or rules.assistant.reasoning_tokens."
        )
    wanted = [case["target"] or case["original"] for case in cases]
    sent = embed(settings.patterns.encoder, wanted)
    before, after = (_closeness(answers, wanted, sent, settings.patterns.encoder) for answers in (old, new))
    better, worse = int((after - before > _FAR_OFF).sum()), int((before - after > _FAR_OFF).sum())
    has_failed = worse > 0 and binomtest(worse, better + worse, alternative="greater").pvalue < _ALPHA
    empty = f", {new.count('')} of them empty" if "" in new else ""
    return Replayed(
        f"Replayed on the {len(cases)} newest requests: beside the live release's, {better} of its answers are "
        f"nearer to what editors sent and {worse} further{empty}.",
        bool(has_failed),
    )
