"""What the `patterns` table says of a finding or of some remarks, apart from its id and its week's counts."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import scipy

from feedback_pipeline.edits.mining.desks import Mined
from feedback_pipeline.edits.mining.evidence import Seen, support
from feedback_pipeline.edits.mining.findings import Finding, Kind
from feedback_pipeline.edits.mining.members import Member
from feedback_pipeline.patterns.fixes import proposed
from feedback_pipeline.patterns.remarks import Remarks
from feedback_pipeline.patterns.writer import Wording, worded
from feedback_pipeline.settings import Patterns
from feedback_pipeline.text.scripts import has_han

Cause = Literal["system_prompt", "tool_use", "retrieval", "reasoning", "misread_context"]

_CAUSES: dict[Kind, Cause] = {"wording": "system_prompt", "judgement": "system_prompt", "invented": "system_prompt"}
_CAUSES |= {"missing": "retrieval", "wrong": "retrieval", "outdated": "retrieval", "misread": "misread_context"}
_CURES = {
    "system_prompt": "A rule: nothing in the prompt asks for this.",
    "tool_use": "The tools' descriptions, or a rule.",
    "retrieval": "The knowledge base: the assistant wasn't given this. A rule can state it meanwhile.",
    "reasoning": "Training, or a tool that works it out.",
    "misread_context": "A rule, or training: the assistant had what it needed.",
}
_EXAMPLES, _EXAMPLE_CHARS = 5, 240


class Found(NamedTuple):
    key: str
    """What it is known by once its edits have left the window."""
    members: dict[str, list[int]]
    """The numbers of its changes, by `content_hash`."""
    examples: dict[str, str]
    columns: dict[str, Any]


def _columns(wording: Wording, cause: str, edits: int, settings: Patterns) -> dict[str, Any]:
    why = None
    if edits < settings.min_records:
        why = f"It has {edits} edits, and a draft needs patterns.min_records ({settings.min_records})."
    elif not wording.instruction:
        why = "No sentence of its editors' could be an instruction. Read its examples, and write one with `rules add`."
    intent = "" if why else wording.instruction
    return {
        "name": wording.name,
        "intent": intent,
        "why_no_draft": why,
        "cause": cause,
        "fix_in": _CURES[cause],
        "edits": edits,
    }


def _example(member: Member) -> str:
    sides = (
        member.swaps[0]
        if member.swaps
        else (" ".join(own.text for own in member.said or member.changed), " ".join(member.carrying or member.written))
    )
    return " → ".join(f"“{side[:_EXAMPLE_CHARS]}”" for side in sides)


def of_finding(finding: Finding, mined: Mined, settings: Patterns) -> Found:
    pattern, habit = finding.pattern, finding.pattern.habit
    members = {own.content_hash: own.numbers for own in mined.members if own.finding is finding}
    fixes = proposed(finding, mined.desk)
    columns = _columns(worded(finding, mined.desk, fixes), _CAUSES[finding.kind], len(members), settings)
    if finding.source == "system_prompt":
        columns |= {
            "cause": "system_prompt",
            "fix_in": "The system prompt, which editors correct. The dataset has a rewrite of it.",
        }
    elif finding.says:
        columns["fix_in"] = f"The source “{finding.source}”, which editors correct. A rule can overrule it meanwhile."
    made = {member.reply for member in pattern.members}
    occasions = sum(reply in made or habit.is_needed(reply.had, reply.asked) for reply in mined.desk.replies)
    interval = scipy.stats.binomtest(len(made), occasions).proportion_ci(method="wilson")
    columns |= {"kind": finding.kind, "source": finding.source, "says": finding.says, "should_say": finding.should_say}
    columns |= {"occasions": occasions, "share_low": round(interval.low, 3), "share_high": round(interval.high, 3)}
    columns |= {
        "editors": len({own.reply.editor for own in pattern.members if not pattern.is_dissent(own)}),
        "customers": len({reply.customer for reply in made}),
        "goes": habit.goes,
        "comes": habit.comes,
        "signs": json.dumps([sign[:3] for sign in habit.signs], ensure_ascii=False),
        "proposed_fixes": [fix.model_dump_json(exclude_defaults=False) for fix in fixes],
    }
    # The plainest edits first, and one of each editor's.
    plainest = sorted(pattern.agreeing, key=lambda own: set(own.swaps).isdisjoint(pattern.swaps[:1]))
    shown = sorted({own.reply.editor: own for own in reversed(plainest)}.values(), key=plainest.index)
    examples = {own.reply.content_hash: _example(own) for own in shown[:_EXAMPLES]}
    key = f"{habit.signs[0][:2]} {has_han(pattern.members[-1].reply.draft)}"
    return Found(key, members, examples, columns)


def of_remarks(groups: Sequence[Remarks], settings: Patterns) -> list[Found]:
    found = []
    for key, events, examples, wording, cause, tool_step in groups:
        seen = [Seen(event["user_id"], event["customer"], trust=event["trust"]) for event in events]
        if support(seen) >= settings.min_users:
            hashes = [event["content_hash"] for event in events]
            columns = _columns(wording, cause, len(events), settings) | {"kind": "remark", "tool_step": tool_step}
            columns |= {"editors": len({own.editor for own in seen}), "customers": len({own.customer for own in seen})}
            shown = dict(zip(hashes[-_EXAMPLES:], examples[-_EXAMPLES:], strict=True))
            found.append(Found(key, {content_hash: [] for content_hash in hashes}, shown, columns))
    return found
