"""A candidate that was made elsewhere: a hosted model, a system prompt, an adapter, or several at once."""

import codecs
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl
from safetensors import SafetensorError, safe_open

from feedback_pipeline.contract.event import MAX_ID_CHARS, MAX_REPLY_CHARS
from feedback_pipeline.contract.release import Release
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest, file_digest
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.rollout import gate, log, release_replay, serving
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.kinds import Stage, VerdictKind
from feedback_pipeline.rollout.log import Candidate, Decision
from feedback_pipeline.rollout.release_replay import Replayed

_CONFIG = "adapter_config.json"


def model_part(model: str) -> dict[str, Any]:
    if not re.fullmatch(r"\S+", model := model.strip()) or not model.isprintable() or len(model) > MAX_ID_CHARS:
        raise UserError("--model takes a model's id as its provider gives it, with no spaces.")
    return {"model": model}


def prompt_part(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as opened:
            data = opened.read(4 * MAX_REPLY_CHARS + 4)
    except OSError as error:
        raise UserError(f"--system-prompt takes a file, and {file} can't be read: {error.strerror}.") from None
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace").replace("\r\n", "\n")
    if len(text) > MAX_REPLY_CHARS:
        raise UserError(f"A system prompt can have {MAX_REPLY_CHARS:,} characters, and {file} has more.")
    if "\ufffd" in text or "\0" in text:
        raise UserError(f"{file} isn't plain text in UTF-8. Save it as that.")
    if not text.strip():
        raise UserError(f"{file} is empty.")
    return {"system_prompt": text.strip()}


def adapter_part(folder: Path, models: ModelStore) -> dict[str, Any]:
    """The home keeps a copy, so that what was tested is what is served."""
    try:
        config = json.loads((folder / _CONFIG).read_bytes())
        with safe_open(folder / serving.WEIGHTS, "numpy"):
            base = {"base_model": config.get("base_model_name_or_path"), "base_revision": config.get("revision")}
    except (OSError, ValueError, AttributeError, SafetensorError) as error:
        raise UserError(f"{folder} isn't a peft adapter, which has {_CONFIG} and {serving.WEIGHTS}: {error}.") from None
    folder_name = f"added-{digest(file_digest(folder / serving.WEIGHTS), config)}"
    for name in (_CONFIG, serving.WEIGHTS):
        models.place.write_file(folder / name, models.location(folder_name) / name)
    return {"adapter": serving.stored_adapter(models, folder_name), **base}


def _candidate(deployment: Deployment, state: log.State, parts: dict[str, Any]) -> Candidate:
    """With the number of tests so far in its id, a release that was rolled back can be added and tested again."""
    given = tuple(name for name in log.PARTS if name in parts)
    release, tests = Release(release_id="", **parts), len(state.served)
    name = f"{given[0].rpartition('_')[2]}-{digest(release.model_dump(), tests, length=6)}"
    candidate = Candidate(
        release=release.model_copy(update={"release_id": name}), week=deployment.calendar().current, given=given
    )
    return candidate.built_on(state.live)


def add(
    deployment: Deployment,
    agent: str,
    parts: dict[str, Any],
    person: str,
    newest_edits: Callable[[], pl.DataFrame] | None,
) -> Candidate:
    """Replay it, unless there are no `newest_edits` to ask for, and make it the candidate that waits."""
    state = log.read(deployment.decisions, agent)
    candidate, live = _candidate(deployment, state, parts), state.live.release if state.live else None
    for where, other in (("live", state.live), ("in test", state.testing and state.testing.candidate)):
        if other and other.parts == candidate.parts:
            raise UserError(f"That is {other.release.release_id}, which is {where} already.")
    obstacle = release_replay.why_not(deployment.settings.rules.assistant, candidate.release, "adapter" in parts)
    if newest_edits and not obstacle:
        replayed = release_replay.replay(
            newest_edits(), live, candidate.release, deployment.models, deployment.settings
        )
    else:
        replayed = Replayed(f"It wasn't replayed: {obstacle or f'{person} skipped that'}.")
    if replayed.has_failed:
        subject = {"week": candidate.week, "release_id": candidate.release.release_id}
        refusal = Decision(
            stage=Stage.OFFLINE, verdict=VerdictKind.HOLD, reasons=[replayed.finding, "It wasn't added."], **subject
        )
        gate.record(deployment.decisions, agent, refusal)
        log.snapshot(deployment.decisions)
        raise UserError(f"{replayed.finding} That is worse, so it isn't added. To test it anyway, pass --skip-replay.")
    candidate = candidate.model_copy(update={"replay": replayed.finding, "added_by": person})
    with deployment.decisions.lock:
        gate.offer_parts(deployment, agent, candidate, [replayed.finding], person)
        serving.publish(deployment, agent)
        log.snapshot(deployment.decisions)
        return log.read(deployment.decisions, agent).waiting or candidate
