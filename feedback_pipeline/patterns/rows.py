"""What the `patterns` table says of a finding or of some remarks, apart from its id and its week's counts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import scipy

from feedback_pipeline.edits.mining.desks import Mined
from feedback_pipeline.edits.mining.evidence import Seen, support
from feedback_pipeline.edits.mining.findings import Finding, FindingKind
from feedback_pipeline.edits.mining.members import Member
from feedback_pipeline.patterns.examples import ChangeExample
from feedback_pipeline.patterns.fixes import proposed
from feedback_pipeline.patterns.remarks import Remarks
from feedback_pipeline.patterns.writer import Wording, worded
from feedback_pipeline.settings import Patterns
from feedback_pipeline.text.scripts import has_han

Cause = Literal["system_prompt", "tool_use", "retrieval", "reasoning", "misread_context"]

_CAUSES: dict[FindingKind, Cause] = {
    FindingKind.WORDING: "system_prompt",
    FindingKind.JUDGEMENT: "system_prompt",
    FindingKind.INVENTED: "system_prompt",
    FindingKind.MISSING: "retrieval",
    FindingKind.WRONG: "retrieval",
    FindingKind.OUTDATED: "retrieval",
    FindingKind.MISREAD: "misread_context",
}
_CURES = {
    "system_prompt": "A rule: nothing in the prompt asks for this.",
    "tool_use": "The tools' descriptions, or a rule.",
    "retrieval": "The knowledge base: the assistant wasn't given this. A rule can state it meanwhile.",
    "reasoning": "Training, or a tool that works it out.",
    "misread_context": "A rule, or training: the assistant had what it needed.",
}
_EXAMPLES, _EXAMPLE_CHARS = 5, 240


@dataclass(frozen=True)
class PatternRow:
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
    if member.swaps:
        old, new = member.swaps[0]
    else:
        old = " ".join(sentence.text for sentence in member.said or member.changed)
        new = " ".join(member.carrying or member.written)
    return str(ChangeExample(old[:_EXAMPLE_CHARS], new[:_EXAMPLE_CHARS]))


def of_finding(finding: Finding, mined: Mined, settings: Patterns) -> PatternRow:
    pattern, habit = finding.pattern, finding.pattern.habit
    members = {member.content_hash: member.numbers for member in mined.members if member.finding is finding}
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
        "editors": len({member.reply.editor for member in pattern.members if not pattern.is_dissent(member)}),
        "customers": len({reply.customer for reply in made}),
        "goes": habit.goes,
        "comes": habit.comes,
        "signs": json.dumps([(sign.term, sign.goes, sign.cues) for sign in habit.signs], ensure_ascii=False),
        "proposed_fixes": [fix.model_dump_json(exclude_defaults=False) for fix in fixes],
    }
    # The plainest edits first, and one of each editor's.
    plainest = sorted(pattern.agreeing, key=lambda member: set(member.swaps).isdisjoint(pattern.swaps[:1]))
    shown = sorted({member.reply.editor: member for member in reversed(plainest)}.values(), key=plainest.index)
    examples = {member.reply.content_hash: _example(member) for member in shown[:_EXAMPLES]}
    lead = habit.signs[0]
    key = f"{(lead.term, lead.goes)} {has_han(pattern.members[-1].reply.draft)}"
    return PatternRow(key, members, examples, columns)


def of_remarks(groups: Sequence[Remarks], settings: Patterns) -> list[PatternRow]:
    found = []
    for group in groups:
        events = group.events
        seen = [Seen(event["user_id"], event["customer"], trust=event["trust"]) for event in events]
        if support(seen) >= settings.min_users:
            hashes = [event["content_hash"] for event in events]
            columns = _columns(group.wording, group.cause, len(events), settings)
            columns |= {"kind": "remark", "tool_step": group.tool_step}
            columns |= {
                "editors": len({reply.editor for reply in seen}),
                "customers": len({reply.customer for reply in seen}),
            }
            shown = dict(zip(hashes[-_EXAMPLES:], group.examples[-_EXAMPLES:], strict=True))
            found.append(PatternRow(group.key, {content_hash: [] for content_hash in hashes}, shown, columns))
    return found
