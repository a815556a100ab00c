"""A dataset version in other trainers' formats, as JSON Lines."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.chat import Message
from feedback_pipeline.contract.tools import openai_turns
from feedback_pipeline.datasets.conversation import IMITATED, SampleKind, prompt_of, reply_of
from feedback_pipeline.storage.files import replacing, write_text

Sample = dict[str, Any]
Line = dict[str, Any]


class Unfit(ValueError):
    """Why a format can't hold a sample."""


def _with_tools(sample: Sample, line: Line) -> Line:
    return line | {"tools": json.loads(sample["tools"])} if sample["tools"] else line


def _trl(use: str, sample: Sample) -> Line:
    prompt, good, bad = prompt_of(sample), reply_of(sample, "chosen"), reply_of(sample, "rejected")
    if use == "prompt_rewrite":
        parts = {"target": "target_prompt_type", "old": "rejected", "feedback": "comment", "new": "chosen"}
        return {name: sample[column] for name, column in parts.items()}
    if use == "preference":
        return _with_tools(sample, {"prompt": prompt, "chosen": [good], "rejected": [bad]})
    label = {"label": good is not None} if use == "unpaired" else {}
    return _with_tools(sample, {"prompt": prompt, "completion": [good or bad], **label})


def _openai(use: str, sample: Sample) -> Line:
    if use not in ("sft", "preference"):
        raise Unfit(f"the format has no {use} samples")
    prompt = prompt_of(sample)

    def ending_with(side: str) -> list[Message]:
        return list(openai_turns([*prompt, reply_of(sample, side) or {}]))

    *turns, good = ending_with("chosen")
    if any(turn["role"] == "tool" and "tool_call_id" not in turn for turn in turns):
        raise Unfit("a tool result has no call")
    if use == "preference":
        outputs = {"preferred_output": [good], "non_preferred_output": ending_with("rejected")[-1:]}
        return {"input": _with_tools(sample, {"messages": turns}), **outputs}
    # Nobody vouched for the assistant's earlier turns, so they aren't trained on.
    turns = [turn | {"weight": 0} if turn["role"] == "assistant" else turn for turn in turns]
    return _with_tools(sample, {"messages": [*turns, good | {"weight": 1}]})


def _sharegpt_turn(turn: Message) -> dict[str, str]:
    if calls := [call["function"] for call in turn.get("tool_calls", [])]:
        if not all(isinstance(call["arguments"], dict) for call in calls):
            raise Unfit("a call's arguments aren't a JSON object")
        return {"from": "function_call", "value": chat.to_json(calls[0] if len(calls) == 1 else calls)}
    speakers = {"assistant": "gpt", "tool": "observation", "function": "observation"}
    return {"from": speakers.get(turn["role"], "human"), "value": turn["content"]}


def _llama_factory(use: str, sample: Sample) -> Line:
    if use == "prompt_rewrite":
        raise Unfit("the format has no prompt_rewrite samples")
    prompt = prompt_of(sample)
    if sample["kind"] == SampleKind.CRITIQUE:
        # Unless `mask_history` is set, every assistant turn is trained on, so the rejected reply mustn't be one.
        prompt[-2] = {"role": "user", "content": "\n".join(f"> {line}" for line in prompt[-2]["content"].splitlines())}
    turns: list[dict[str, str]] = []
    for turn in (_sharegpt_turn(turn) for turn in prompt if turn["role"] != "system"):
        if turns and turns[-1]["from"] == turn["from"] != "function_call":
            turns[-1]["value"] += "\n" + turn["value"]
        else:
            turns.append(turn)
    asks = [turn["from"] in ("human", "observation") for turn in turns]
    if asks != [index % 2 == 0 for index in range(len(turns))] or len(turns) % 2 == 0:
        raise Unfit("its turns don't alternate")
    good, bad = (
        reply and _sharegpt_turn(reply) for reply in (reply_of(sample, "chosen"), reply_of(sample, "rejected"))
    )
    tools = [tool["function"] for tool in json.loads(sample["tools"] or "[]")]
    line = {
        "system": "\n\n".join(turn["content"] for turn in prompt if turn["role"] == "system"),
        "tools": chat.to_json(tools) if tools else "",
    }
    if use == "preference":
        return {"conversations": turns, "chosen": good, "rejected": bad, **line}
    label = {"kto_tag": good is not None} if use == "unpaired" else {}
    return {"conversations": [*turns, good or bad], **label, **line}


FORMATS: dict[str, Callable[[str, Sample], Line]] = {"trl": _trl, "openai": _openai, "llama-factory": _llama_factory}


def _dataset_info(files: list[str]) -> dict[str, Any]:
    extra_columns = {"preference": ("chosen", "rejected"), "unpaired": ("kto_tag",)}
    info = {}
    for file in files:
        use = file.partition(".")[0]
        columns = {"messages": "conversations"} | {
            name: name for name in ("system", "tools", *extra_columns.get(use, ()))
        }
        entry = {"file_name": file, "formatting": "sharegpt", "ranking": use == "preference", "columns": columns}
        info[file.removesuffix(".jsonl").replace(".", "_")] = entry
    return info


def _llama_factory_arguments(files: list[str]) -> dict[str, Any]:
    """Nobody vouched for the assistant's earlier turns, and only an argument of the run can leave them out."""
    named = {"dataset": "sft.train.jsonl", "eval_dataset": "sft.validation.jsonl"}
    datasets = {key: file.removesuffix(".jsonl").replace(".", "_") for key, file in named.items() if file in files}
    return {"stage": "sft", "dataset_dir": ".", **datasets, "mask_history": True}


def _dataset_card(files: list[str]) -> str:
    """Declares the columns, so that `load_dataset(FOLDER, USE)` needn't guess them from the first rows of one split."""
    turns, text = {"list": "json"}, {"dtype": "string"}
    sft = {"prompt": turns, "completion": turns, "tools": turns}
    columns = {
        "sft": sft,
        "unpaired": sft | {"label": {"dtype": "bool"}},
        "preference": dict.fromkeys(("prompt", "chosen", "rejected", "tools"), turns),
        "prompt_rewrite": dict.fromkeys(("target", "old", "feedback", "new"), text),
    }
    configs, infos = [], []
    for use, its_files in groupby(files, lambda file: file.partition(".")[0]):
        configs.append({"config_name": use, "data_files": [{"split": f.split(".")[1], "path": f} for f in its_files]})
        infos.append({"config_name": use, "features": [{"name": name, **kind} for name, kind in columns[use].items()]})
    header = yaml.safe_dump(json.loads(json.dumps({"configs": configs, "dataset_info": infos})), sort_keys=False)
    return f"---\n{header}---\nLoad these with `datasets.load_dataset(FOLDER, USE)`, where USE is such as sft.\n"


def _shape(value: Any, path: str = "") -> set[str]:
    """The path and type of every value inside."""
    if isinstance(value, dict):
        return {f"{path}{{{','.join(sorted(value))}}}"}.union(*(_shape(value[key], f"{path}.{key}") for key in value))
    if isinstance(value, list):
        return set().union(*(_shape(inner, f"{path}[]") for inner in value))
    return {f"{path}:{type(value).__name__}"}


def _write(lines: Iterator[Line], path: Path) -> int:
    """A JSON loader fixes its schema on a file's first rows, so each row of a new shape goes to the front."""
    shapes, count = set[str](), 0
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8") as file,
        tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent) as rest,
    ):
        for line in lines:
            shape = _shape(line)
            (rest if shape <= shapes else file).write(chat.to_json(line) + "\n")
            shapes |= shape
            count += 1
        rest.seek(0)
        shutil.copyfileobj(rest, file)
    return count


def export(samples: pl.DataFrame, format_name: str, folder: Path) -> tuple[Counter[str], Counter[str]]:
    """Write USE.SPLIT.jsonl files. Returns the lines in each, and the samples left out for each reason."""
    written: Counter[str] = Counter()
    left_out: Counter[str] = Counter()

    def lines_of(use: str, rows: pl.DataFrame) -> Iterator[Line]:
        for sample in rows.iter_rows(named=True):
            try:
                yield FORMATS[format_name](use, sample)
            except Unfit as reason:
                left_out[str(reason)] += 1

    uses = samples.with_columns(use=pl.when(pl.col("kind").is_in(IMITATED)).then(pl.lit("sft")).otherwise("kind"))
    for (use, split), rows in uses.group_by("use", "split", maintain_order=True):
        lines, name = lines_of(use, rows), f"{use}.{split}.jsonl"
        if first := next(lines, None):
            written[name] = _write(chain([first], lines), folder / name)
    files = sorted(written)
    if format_name == "trl":
        if not (card := folder / "README.md").exists():  # it may be the user's own
            write_text(card, _dataset_card(files))
    elif format_name == "llama-factory":
        write_text(folder / "dataset_info.json", json.dumps(_dataset_info(files), indent=2))
        write_text(folder / "sft.yaml", yaml.safe_dump(_llama_factory_arguments(files), sort_keys=False))
    return written, left_out
