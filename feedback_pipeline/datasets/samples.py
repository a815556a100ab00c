"""From settled feedback to training samples."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.tools import calls_of, tools_of
from feedback_pipeline.datasets import tool_calls
from feedback_pipeline.datasets.conversation import SampleKind
from feedback_pipeline.edits.changes import Change, as_seen
from feedback_pipeline.edits.cross_row import IS_REVIEW
from feedback_pipeline.edits.entities import entities
from feedback_pipeline.edits.kinds import Signal, SourceVerdict
from feedback_pipeline.hashing import digest
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.schemas import SPLITS

Row = dict[str, Any]

FEEDBACK_TYPES = (
    "text_correction",
    "exemplar",
    "preference",
    "rating",
    "issue_tag",
    "prompt_rewrite",
    "tool_correction",
)
TEXT_COLUMNS = ("prompt", "tools", "rejected", "rejected_tool_calls", "chosen", "chosen_tool_calls", "comment")
_COPIED = (
    *("event_id", "timestamp", "agent_id", "language", "weight", "signal", "reward", "user_role"),
    *("content_hash", "reply_id", "session_id", "patterns"),
)
_NAME = re.compile(r"\[NAME_\d+\](?: ?\[NAME_\d+\])*")
_IS_DISPUTED = (pl.element().struct.field("source_verdict") == "open") & (pl.element().struct.field("owner") == "team")


def build(rows: pl.DataFrame) -> pl.DataFrame:
    """The samples of one split's rows. One that mustn't be taught is there too, with its `drop_reason`."""
    # A value from nowhere, or a lone word against a source, would teach a model to say what its context doesn't.
    is_disputed = pl.col("changes").list.eval(_IS_DISPUTED).list.any()
    rows = rows.with_columns(retrieval_gap=((pl.col("new_values").list.len() > 0) | is_disputed).fill_null(False))
    good_replies = _good_replies(rows)
    frames = [SPLITS.empty()]
    for batch in rows.iter_slices(10_000):
        samples = [sample for row in batch.iter_rows(named=True) for sample in _samples(row, good_replies)]
        frames.append(pl.from_dicts(samples, schema=SPLITS.schema))
    return pl.concat([*frames, pl.from_dicts(_prompt_fixes(rows), schema=SPLITS.schema)])


def _outdated_lines(changes: list[Change]) -> dict[str, Change]:
    """By what they say, the lines of the sources that the team agrees are out of date."""
    agreed = (
        change
        for change in changes
        if change["source_verdict"] == SourceVerdict.OUTDATED and change["source_should_say"]
    )
    return {str(change["source_says"]): change for change in agreed}


def _prompt_fixes(rows: pl.DataFrame) -> list[Row]:
    """A rewrite of the system prompt for each of its lines that is out of date."""
    fixes: defaultdict[tuple[str, str], list[tuple[Row, Change]]] = defaultdict(list)
    is_against = pl.col("changes").list.eval(pl.element().struct.field("source") == "system_prompt").list.any()
    for row in rows.filter(is_against, ~IS_REVIEW).iter_rows(named=True):
        prompt = chat.system_prompt_of(chat.messages_of(row["context"]))
        for says, change in _outdated_lines(row["changes"]).items():
            if change["source"] == "system_prompt" and says in prompt:
                fixes[prompt, says].append((row, change))
    made = []
    for (prompt, says), corrections in fixes.items():
        row, change = corrections[-1]
        last = row | {
            "suggested_prompt": prompt.replace(says, str(change["source_should_say"])),
            "target_prompt_type": None,
        }
        sample = _from_prompt_rewrite(last | {"retrieval_gap": False}, chat.messages_of(last["context"]))
        ids = {"sample_id": digest(sample["sample_id"], says, length=20)}
        made.append(sample | ids | {"event_ids": [row["event_id"] for row, _ in corrections]})
    return made


def _good_replies(rows: pl.DataFrame) -> dict[tuple[str, str], list[tuple[str, str]]]:
    """For each request with a bad vote, the latest replies that someone praised or wrote, with their events."""
    written = pl.col("signal").is_not_null() & ~pl.col("retrieval_gap")
    praised = (pl.col("feedback_type") == "exemplar") | ((pl.col("feedback_type") == "rating") & (pl.col("reward") > 0))
    blamed = rows.filter(pl.col("signal").is_null(), pl.col("reward") < 0)["request_key"].implode()
    # What a reviewer wrote or vouched for is right for that customer, and may be about them.
    is_vouched = pl.col("changes").list.eval(pl.element().struct.field("labelled_by") == "reviewer").list.any()
    rows = rows.filter(~IS_REVIEW, ~is_vouched.fill_null(False))
    good = rows.filter(written | praised, pl.col("weight") > 0, pl.col("request_key").is_in(blamed)).select(
        "agent_id", "request_key", pl.coalesce("target", "edited", "original"), "event_id"
    )
    replies: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for agent, request, text, event_id in good.drop_nulls().iter_rows():
        replies[agent, request] = [(text, event_id), *replies[agent, request][:4]]
    return replies


def _with_names(prompt: list[chat.Message], target: str) -> list[chat.Message]:
    """A name that the logged request lacks is added to it, or a model would learn to invent names."""
    names = dict.fromkeys(_NAME.findall(target))
    given = chat.to_json(prompt) if names else ""
    if not (unseen := [name for name in names if any(part not in given for part in name.split())]):
        return prompt
    return chat.with_passages(prompt, [f"Names: {', '.join(unseen)}"])


def _sample(row: Row, kind: SampleKind, prompt: list[chat.Message], **parts: Any) -> Row:
    if kind != SampleKind.PROMPT_REWRITE:
        prompt = _with_names(prompt, parts.get("chosen") or "")
    sample = {name: row[name] for name in _COPIED} | {
        "sample_id": digest(kind, row["content_hash"], length=20),
        "event_ids": [row["event_id"]],
        "kind": kind,
        "prompt": chat.to_json(prompt),
        "tools": chat.to_json(tools_of(row["tools"])) if row["tools"] else None,
        "entity_fix": row["signal"] == Signal.HARD_ERROR and bool(row["entity_changes"]),
        "retrieval_gap": row["retrieval_gap"],
    }
    sample |= parts
    return sample | {"drop_reason": sample.get("drop_reason") or _fault(sample, prompt)}


def _fault(sample: Row, prompt: list[chat.Message]) -> str | None:
    if not any(message["role"] != "system" for message in prompt) and sample["kind"] != SampleKind.PROMPT_REWRITE:
        return "no_context"
    if any(message["role"] == "user" and not chat.text_of(message).strip() for message in prompt):
        return "no_context"
    if not any(sample.get(side + part) is not None for side in ("chosen", "rejected") for part in ("", "_tool_calls")):
        return "missing_original"
    target = (sample.get("chosen") or "") + (sample.get("chosen_tool_calls") or "")
    given = sample["prompt"] + (sample["tools"] or "")
    if any(match[0] not in given for match in PLACEHOLDER.finditer(target)):
        return "unseen_placeholder"
    return "zero_weight" if sample["weight"] <= 0 else None


def _samples(row: Row, good_replies: dict[tuple[str, str], list[tuple[str, str]]]) -> Iterator[Row]:
    kind = row["feedback_type"]
    prompt = chat.with_passages(chat.messages_of(row["context"]), chat.passages_of(row["retrieved"]))
    if row["changes"]:
        row = row | {"original": as_seen(row["original"], row["changes"])}
    original, edited = row["original"], row["edited"]
    if row["signal"]:
        yield from _from_edit(row, _with_sources_corrected(prompt, row["changes"]))
    elif kind == "text_correction" and row["changes"]:
        yield _sample(row, SampleKind.SFT, prompt, rejected=original, drop_reason="case")
    elif kind == "accepted":
        yield _sample(row, SampleKind.ANCHOR, prompt, chosen=original)
    elif kind == "exemplar":
        yield _sample(row, SampleKind.SFT, prompt, chosen=original if edited is None else edited)
    elif kind == "tool_correction":
        yield from _from_tool_correction(row, prompt)
    elif kind == "prompt_rewrite":
        yield _from_prompt_rewrite(row, prompt)
    elif kind == "preference":
        sides = [original, row["alternative"]]
        chosen, rejected = reversed(sides) if row["preferred"] == "alternative" else sides
        reason = "no_preference" if row["preferred"] == "tie" or chosen == rejected else None
        reason = "missing_original" if original is None else reason
        yield _sample(row, SampleKind.PREFERENCE, prompt, chosen=chosen, rejected=rejected, drop_reason=reason)
    elif (row["reward"] or 0) >= 0:
        yield _sample(
            row, SampleKind.UNPAIRED, prompt, chosen=original, drop_reason=None if row["reward"] else "no_preference"
        )
    else:
        yield _sample(row, SampleKind.UNPAIRED, prompt, rejected=original)
        better = [good for good in good_replies.get((row["agent_id"], row["request_key"]), []) if good[0] != original]
        if better and original is not None:
            text, event_id = better[0]
            yield _sample(
                row,
                SampleKind.PREFERENCE,
                prompt,
                chosen=text,
                rejected=original,
                event_ids=[row["event_id"], event_id],
            )


def _values(text: str) -> set[str]:
    return {entity.value for entity in entities(text)}


def _with_sources_corrected(prompt: list[chat.Message], changes: list[Change]) -> list[chat.Message]:
    """A fix against a source is taught beside the source as it should be, or a model would learn to ignore its own.

    The system prompt's mere wording stays as it was served: a model that only learned to echo it would cure nothing.
    """
    lines = {
        says: str(change["source_should_say"])
        for says, change in _outdated_lines(changes).items()
        if change["source"] != "system_prompt" or _values(says) != _values(str(change["source_should_say"]))
    }
    if not lines:
        return prompt

    def corrected(message: chat.Message) -> chat.Message:
        text = chat.text_of(message)
        for says, should_say in lines.items():
            for write in (str, lambda line: chat.to_json(line)[1:-1]):  # a record or a tool's result is JSON
                if write(says) in text:
                    text = text.replace(write(says), write(should_say))
                    break
        return message if text == chat.text_of(message) else message | {"content": text}

    return [message if message["role"] in ("user", "assistant") else corrected(message) for message in prompt]


def _from_edit(row: Row, prompt: list[chat.Message]) -> Iterator[Row]:
    pair = {"chosen": row["target"], "rejected": row["original"]}
    if row["target"] == row["original"]:  # a reviewer's label, on an edit with nothing of the team's
        yield _sample(row, SampleKind.SFT, prompt, **pair, drop_reason="no_change")
        return
    if row["off_topic"]:
        yield _sample(
            row, SampleKind.OFF_TOPIC, prompt, **pair, drop_reason="retrieval_gap" if row["retrieval_gap"] else None
        )
    elif row["retrieval_gap"]:
        # Preferring the fix would teach the invention as surely as imitating it, so only the blame is kept.
        yield _sample(row, SampleKind.SFT, prompt, **pair, drop_reason="retrieval_gap")
        yield _sample(row, SampleKind.UNPAIRED, prompt, rejected=row["original"])
    else:
        yield _sample(row, SampleKind.SFT, prompt, **pair)
        yield _sample(row, SampleKind.PREFERENCE, prompt, **pair)
    if row["comment"]:
        turns = [{"role": "assistant", "content": row["original"]}, {"role": "user", "content": row["comment"]}]
        said = row["comment"].lower()
        invents = row["retrieval_gap"] and not all(value in said for value in row["new_values"])
        parts = {
            "comment": row["comment"],
            "retrieval_gap": invents,
            "drop_reason": "retrieval_gap" if invents else None,
        }
        yield _sample(row, SampleKind.CRITIQUE, prompt + turns, **pair, **parts)


def _from_tool_correction(row: Row, prompt: list[chat.Message]) -> Iterator[Row]:
    original, corrected = calls_of(row["original_tool_calls"]), calls_of(row["corrected_tool_calls"])
    error = tool_calls.tool_error(original, corrected)
    reason = tool_calls.fault(corrected, tools_of(row["tools"])) if error else "no_change"
    parts = {
        "chosen": row["edited"] if not corrected else None,
        "chosen_tool_calls": chat.to_json([call.as_openai() for call in corrected]) if corrected else None,
        "rejected": row["original"] if not original else None,
        "rejected_tool_calls": chat.to_json([call.as_openai() for call in original]) if original else None,
        "tool_error": error,
        "drop_reason": reason or (None if corrected or row["edited"] else "no_target"),
    }
    prompt = _before_calls(prompt, row)
    if not parts["drop_reason"] and tool_calls.invents(corrected, chat.to_json([prompt, row["tools"]])):
        yield _sample(row, SampleKind.SFT, prompt, **parts | {"drop_reason": "retrieval_gap", "retrieval_gap": True})
        yield _sample(row, SampleKind.UNPAIRED, prompt, **parts | {"chosen_tool_calls": None, "retrieval_gap": True})
        return
    yield _sample(row, SampleKind.SFT, prompt, **parts)
    if original or row["original"]:
        yield _sample(row, SampleKind.PREFERENCE, prompt, **parts)


def _before_calls(prompt: list[chat.Message], row: Row) -> list[chat.Message]:
    """A correction of a middle step sees the turns up to that step, and not what came of it."""
    corrected_step = calls_of(row["original_tool_calls"])
    for index in reversed(range(len(prompt))):
        made = prompt[index].get("tool_calls")
        if corrected_step and isinstance(made, list) and calls_of(json.dumps(made)) == corrected_step:
            return prompt[:index]
    return prompt


def _from_prompt_rewrite(row: Row, prompt: list[chat.Message]) -> Row:
    target = row["target_prompt_type"] or "system_prompt"
    messages = chat.messages_of(row["context"])
    old = {
        "system_prompt": chat.system_prompt_of(chat.messages_of(row["context"])),
        "user_prompt": chat.request_of(messages),
        "tool_instruction": "\n".join(str(tool["function"].get("description", "")) for tool in tools_of(row["tools"])),
    }[target]
    parts = {"chosen": row["suggested_prompt"], "rejected": old or None, "comment": row["comment"]}
    return _sample(row, SampleKind.PROMPT_REWRITE, prompt, target_prompt_type=target, **parts)
