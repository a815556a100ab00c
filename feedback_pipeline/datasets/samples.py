"""From settled feedback to training samples."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.tools import calls_of, tools_of
from feedback_pipeline.datasets import tool_calls
from feedback_pipeline.edits.detect import PLACEHOLDER
from feedback_pipeline.edits.settle import VOTER, vote_weight
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.schemas import SPLITS
from feedback_pipeline.home.settings import Datasets
from feedback_pipeline.patterns.faulty_prompt import rewritten_prompt, system_prompt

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
    *("content_hash", "reply_id", "session_id"),
)
_CLAIM = ("content_hash", "week", "agent_id", "user_id", "reply_id", "trust", "fact_key", "question_key", "new_values")
_AGREEMENT = 2 / 3


def build(rows: pl.DataFrame, earlier: list[pl.DataFrame], settings: Datasets) -> pl.DataFrame:
    """The samples of one split's rows. One that mustn't be taught is there too, with its `drop_reason`.

    The `earlier` splits only help to tell general facts.
    """
    rows = _with_retrieval_gaps(rows, earlier, settings)
    good_replies = _good_replies(rows)
    frames = [SPLITS.empty()]
    for batch in rows.iter_slices(10_000):
        samples = [sample for row in batch.iter_rows(named=True) for sample in _samples(row, good_replies)]
        frames.append(pl.from_dicts(samples, schema=SPLITS.schema))
    return pl.concat([*frames, pl.from_dicts(_prompt_fixes(rows, settings), schema=SPLITS.schema)])


def _edits_what_context_says(rows: pl.DataFrame) -> pl.Expr:
    """A quick test that leaves few rows for Python: the edit removed something that its context has too."""
    spans = (
        rows.lazy().filter(pl.col("signal").is_not_null()).select("content_hash", "context", "spans").explode("spans")
    )
    removed = pl.col("spans").struct.field("removed").str.strip_chars().str.extract(r'^([^"\\\n]{2,})')
    found = spans.filter(pl.col("context").str.contains(removed, literal=True)).select("content_hash")
    return pl.col("content_hash").is_in(found.collect().to_series().implode())


def _prompt_fixes(rows: pl.DataFrame, settings: Datasets) -> list[Row]:
    """A rewrite of the system prompt, where enough users correct what it says in the same way."""
    fixes: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows.filter(_edits_what_context_says(rows)).with_columns(voter=VOTER).iter_rows(named=True):
        if rewritten := rewritten_prompt(row):
            fixes[system_prompt(row["context"]), rewritten].append(row)
    return [
        _from_prompt_rewrite(
            own[-1] | {"suggested_prompt": new, "target_prompt_type": None, "retrieval_gap": False},
            chat.messages_of(own[-1]["context"]),
        )
        | {"event_ids": [row["event_id"] for row in own]}
        for (_, new), own in fixes.items()
        if len({row["voter"] for row in own}) >= settings.general_fact_users
    ]


def _with_retrieval_gaps(rows: pl.DataFrame, earlier: list[pl.DataFrame], settings: Datasets) -> pl.DataFrame:
    """A value from nowhere is a general fact if enough users bring it in, and most who fix that point agree.

    Delivery dates differ from customer to customer, so they never get there. A returns period does.
    """
    adds_values = pl.col("signal").is_in(["hard_error", "coverage_gap"]) & (pl.col("new_values").list.len() > 0)
    claims = pl.concat(part.filter(adds_values).select(_CLAIM) for part in [*earlier, rows])
    claims = claims.with_columns(values=pl.col("new_values").list.join("|"))
    general = [pl.Series(dtype=pl.String)]
    for key in ("fact_key", "question_key"):
        point = ["agent_id", key]
        agreed = (
            claims.drop_nulls(key)
            .with_columns(voter=VOTER)
            .unique([*point, "voter"], keep="last", maintain_order=True)
            .with_columns(votes=vote_weight().over(point))
            .group_by(*point, "values")
            .agg(pl.sum("votes"), pl.sum("trust"))
            .filter(
                pl.col("trust") >= settings.general_fact_users,
                (pl.col("votes") / pl.sum("votes").over(point)).round(9) >= round(_AGREEMENT, 9),
            )
        )
        general.append(claims.join(agreed, on=[*point, "values"], how="semi")["content_hash"])
    is_general = pl.col("content_hash").is_in(pl.concat(general).implode())
    return rows.with_columns(retrieval_gap=(adds_values & ~is_general).fill_null(False))


def _good_replies(rows: pl.DataFrame) -> dict[tuple[str, str], list[tuple[str, str]]]:
    """For each request with a bad vote, the latest replies that someone praised or wrote, with their events."""
    written = pl.col("signal").is_not_null() & ~pl.col("retrieval_gap")
    praised = (pl.col("feedback_type") == "exemplar") | ((pl.col("feedback_type") == "rating") & (pl.col("reward") > 0))
    blamed = rows.filter(pl.col("signal").is_null(), pl.col("reward") < 0)["request_key"].implode()
    good = rows.filter(written | praised, pl.col("weight") > 0, pl.col("request_key").is_in(blamed)).select(
        "agent_id", "request_key", pl.coalesce("edited", "original"), "event_id"
    )
    replies: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for agent, request, text, event_id in good.drop_nulls().iter_rows():
        replies[agent, request] = [(text, event_id), *replies[agent, request][:4]]
    return replies


def _sample(row: Row, kind: str, prompt: list[chat.Message], **parts: Any) -> Row:
    sample = {name: row[name] for name in _COPIED} | {
        "sample_id": digest(kind, row["content_hash"], length=20),
        "event_ids": [row["event_id"]],
        "kind": kind,
        "prompt": chat.to_json(prompt),
        "tools": chat.to_json(tools_of(row["tools"])) if row["tools"] else None,
        "entity_fix": row["signal"] == "hard_error" and bool(row["entity_changes"]),
        "retrieval_gap": row["retrieval_gap"],
    }
    sample |= parts
    return sample | {"drop_reason": sample.get("drop_reason") or _fault(sample, prompt)}


def _fault(sample: Row, prompt: list[chat.Message]) -> str | None:
    if not any(message["role"] != "system" for message in prompt) and sample["kind"] != "prompt_rewrite":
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
    original, edited = row["original"], row["edited"]
    if row["signal"]:
        yield from _from_edit(row, prompt)
    elif kind == "accepted":
        yield _sample(row, "anchor", prompt, chosen=original)
    elif kind == "exemplar":
        yield _sample(row, "sft", prompt, chosen=original if edited is None else edited)
    elif kind == "tool_correction":
        yield from _from_tool_correction(row, prompt)
    elif kind == "prompt_rewrite":
        yield _from_prompt_rewrite(row, prompt)
    elif kind == "preference":
        sides = [original, row["alternative"]]
        chosen, rejected = reversed(sides) if row["preferred"] == "alternative" else sides
        reason = "no_preference" if row["preferred"] == "tie" or chosen == rejected else None
        reason = "missing_original" if original is None else reason
        yield _sample(row, "preference", prompt, chosen=chosen, rejected=rejected, drop_reason=reason)
    elif (row["reward"] or 0) >= 0:
        yield _sample(row, "unpaired", prompt, chosen=original, drop_reason=None if row["reward"] else "no_preference")
    else:
        yield _sample(row, "unpaired", prompt, rejected=original)
        better = [good for good in good_replies.get((row["agent_id"], row["request_key"]), []) if good[0] != original]
        if better and original is not None:
            text, event_id = better[0]
            yield _sample(
                row, "preference", prompt, chosen=text, rejected=original, event_ids=[row["event_id"], event_id]
            )


def _from_edit(row: Row, prompt: list[chat.Message]) -> Iterator[Row]:
    pair = {"chosen": row["edited"], "rejected": row["original"]}
    if row["off_topic"]:
        yield _sample(row, "off_topic", prompt, **pair, drop_reason="retrieval_gap" if row["retrieval_gap"] else None)
    elif row["retrieval_gap"]:
        # Preferring the fix would teach the invention as surely as imitating it, so only the blame is kept.
        yield _sample(row, "sft", prompt, **pair, drop_reason="retrieval_gap")
        yield _sample(row, "unpaired", prompt, rejected=row["original"])
    else:
        yield _sample(row, "sft", prompt, **pair)
        yield _sample(row, "preference", prompt, **pair)
    if row["comment"]:
        turns = [{"role": "assistant", "content": row["original"]}, {"role": "user", "content": row["comment"]}]
        said = row["comment"].lower()
        invents = row["retrieval_gap"] and not all(value in said for value in row["new_values"])
        parts = {
            "comment": row["comment"],
            "retrieval_gap": invents,
            "drop_reason": "retrieval_gap" if invents else None,
        }
        yield _sample(row, "critique", prompt + turns, **pair, **parts)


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
        yield _sample(row, "sft", prompt, **parts | {"drop_reason": "retrieval_gap", "retrieval_gap": True})
        yield _sample(row, "unpaired", prompt, **parts | {"chosen_tool_calls": None, "retrieval_gap": True})
        return
    yield _sample(row, "sft", prompt, **parts)
    if original or row["original"]:
        yield _sample(row, "preference", prompt, **parts)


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
        "system_prompt": system_prompt(row["context"]),
        "user_prompt": chat.request_of(messages),
        "tool_instruction": "\n".join(str(tool["function"].get("description", "")) for tool in tools_of(row["tools"])),
    }[target]
    parts = {"chosen": row["suggested_prompt"], "rejected": old or None, "comment": row["comment"]}
    return _sample(row, "prompt_rewrite", prompt, target_prompt_type=target, **parts)
