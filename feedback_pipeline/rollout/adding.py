"""A candidate that was made elsewhere: a hosted model, a system prompt, an adapter, or several at once."""

import codecs
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from feedback_pipeline.contract.event import MAX_ID_CHARS, MAX_REPLY_CHARS
from feedback_pipeline.contract.release import Adapter, Release
from feedback_pipeline.errors import UserError
from feedback_pipeline.evaluation.comparison import Verdict
from feedback_pipeline.hashing import digest, file_digest
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.rollout import gate, log, rule_sets, serving
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.kinds import Stage, VerdictKind
from feedback_pipeline.rollout.log import Candidate, Decision
from feedback_pipeline.rollout.trying import Desk

NO_REQUESTS = "no held-out request has been logged with its `context` and the reply that went out"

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


def adapter_part(folder: Path, models: ModelStore | None = None) -> dict[str, Any]:
    """With `models`, the home keeps a copy, so that what was tested is what is served."""
    try:
        config = json.loads((folder / _CONFIG).read_bytes())
        with safe_open(folder / serving.WEIGHTS, "numpy"):
            base = {"base_model": config.get("base_model_name_or_path"), "base_revision": config.get("revision")}
    except (OSError, ValueError, AttributeError, SafetensorError) as error:
        raise UserError(f"{folder} isn't a peft adapter, which has {_CONFIG} and {serving.WEIGHTS}: {error}.") from None
    weights = file_digest(folder / serving.WEIGHTS)
    if models is None:
        return {"adapter": Adapter(location=str(folder.resolve()), sha256=weights), **base}
    folder_name = f"added-{digest(weights, config)}"
    for name in (_CONFIG, serving.WEIGHTS):
        models.place.write_file(folder / name, models.location(folder_name) / name)
    return {"adapter": serving.stored_adapter(models, folder_name), **base}


def candidate_of(deployment: Deployment, agent: str, parts: dict[str, Any]) -> Candidate:
    """With the number of tests so far in its id, a release that was rolled back can be added and tested again."""
    state, given = log.read(deployment.decisions, agent), tuple(name for name in log.PARTS if name in parts)
    release, tests = Release(release_id="", **parts), len(state.served)
    name = f"{given[0].rpartition('_')[2]}-{digest(release.model_dump(), tests, length=6)}"
    candidate = Candidate(
        release=release.model_copy(update={"release_id": name}), week=deployment.calendar().current, given=given
    )
    return candidate.built_on(state.live)


def as_served(deployment: Deployment, agent: str, candidate: Candidate) -> Release:
    """With the rules that would go out beside it."""
    rules = (rule.released() for rule in rule_sets.ready_rules(deployment, agent))
    return rule_sets.with_rules(deployment, candidate.release, rules)


def offer(deployment: Deployment, agent: str, candidate: Candidate, finding: str, person: str) -> Candidate:
    """Make it the candidate that waits."""
    candidate = candidate.model_copy(update={"replay": finding, "added_by": None if person == log.GATE else person})
    with deployment.decisions.lock:
        gate.offer_parts(deployment, agent, candidate, [finding], person)
        serving.publish(deployment, agent)
        log.snapshot(deployment.decisions)
        return log.read(deployment.decisions, agent).waiting or candidate


def _obstacle(deployment: Deployment, release: Release, live: Release | None) -> str | None:
    """Why it can't be tried. An adapter's base model is loaded unasked only if this home runs it anyway."""
    settings, models = deployment.settings, deployment.models
    assistant, training = settings.assistant_llm, settings.training
    if release.model or not release.adapter:
        can_answer = assistant.url or (assistant.model and not release.model)
        return None if can_answer else "no endpoint is set under [llm]"
    run_here = [
        live and live.base_model,
        assistant.model,
        models.model_name(training.base_model) if training.recipe else None,
    ]
    return (
        None
        if release.base_model and release.base_model in run_here
        else "`release try --adapter` would load its base model"
    )


def add(
    deployment: Deployment, agent: str, parts: dict[str, Any], person: str, desk: Callable[[], Desk] | None
) -> Candidate:
    """Try it, unless there is no `desk` to ask for, and offer it unless it is worse."""
    state, candidate = log.read(deployment.decisions, agent), candidate_of(deployment, agent, parts)
    for where, other in (("live", state.live), ("in test", state.testing and state.testing.candidate)):
        if other and other.parts == candidate.parts:
            raise UserError(f"That is {other.release.release_id}, which is {where} already.")
    obstacle = _obstacle(deployment, candidate.release, state.live.release if state.live else None)
    if obstacle or not desk:
        return offer(deployment, agent, candidate, f"It wasn't tried: {obstacle or f'{person} skipped that'}.", person)
    if not (results := desk().try_releases([as_served(deployment, agent, candidate)])):
        return offer(deployment, agent, candidate, f"It wasn't tried: {NO_REQUESTS}.", person)
    [tried] = results
    if tried.verdict != Verdict.WORSE:
        return offer(deployment, agent, candidate, tried.finding, person)
    subject = {"week": candidate.week, "release_id": candidate.release.release_id}
    refusal = Decision(
        stage=Stage.OFFLINE, verdict=VerdictKind.HOLD, reasons=[tried.finding, "It wasn't added."], **subject
    )
    gate.record(deployment.decisions, agent, refusal)
    log.snapshot(deployment.decisions)
    raise UserError(f"{tried.finding} So it isn't added. To test it anyway, pass --skip-replay.")
