"""What is taught of a rewrite that also says things of its own: the draft with its pattern's change, and no more."""

from collections.abc import Iterator

from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.contract.fix import MAX_PHRASE_CHARS, Replace
from feedback_pipeline.edits.changes import Change, Patch
from feedback_pipeline.edits.diff import diff
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.edits.mining.findings import Finding, FindingKind
from feedback_pipeline.edits.mining.members import Member, PlacedSentence
from feedback_pipeline.edits.support import states_more
from feedback_pipeline.text.scripts import has_han


def _patch(start: int, end: int, text: str, change: Change) -> Patch:
    return Patch(start=start, end=end, text=text, edited_start=change["edited_start"])


def _is_supported(text: str, finding: Finding, member: Member) -> bool:
    return not states_more(text, "", member.reply.draft, member.reply.context, finding.pattern.vocabulary)


def is_all_the_patterns(finding: Finding, member: Member) -> bool:
    """Whether the member's changes say nothing that the pattern doesn't, and drop no sentence but for its sake."""
    return (
        finding.pattern.brings and not member.drops_others and _is_supported(" ".join(member.written), finding, member)
    )


def _swapped(finding: Finding, member: Member, change: Change) -> Iterator[Patch]:
    draft, firsts = member.reply.draft, {swap.old.lower(): swap for swap in reversed(finding.pattern.swaps)}
    usable = (swap for swap in firsts.values() if swap.old and max(map(len, swap)) <= MAX_PHRASE_CHARS)
    fixer = [("", Replace(old=(old, old.lower()), new=new)) for old, new in usable]
    for sentence in member.changed:
        text = draft[sentence.start : sentence.end]
        for span in diff(text, Fixer(fixer, "").whole(text).text).spans:
            yield _patch(sentence.start + span.original_start, sentence.start + span.original_end, span.added, change)


def _without(sentence: PlacedSentence, draft: str, change: Change) -> Patch:
    """With the space after it, or before it where that keeps a paragraph's break."""
    start, end = sentence.start, sentence.start + len(draft[sentence.start : sentence.end].rstrip())
    if draft[:start][-1:] not in ("\n", "") and draft[end : sentence.end] != " ":
        return _patch(len(draft[:start].rstrip(" ")), end, "", change)
    return _patch(start, sentence.end, "", change)


def lesson_of(finding: Finding, member: Member, change: Change) -> list[Patch]:
    """None where the draft can't be put right, as when it works out another figure from the one that changed."""
    pattern, draft, context = finding.pattern, member.reply.draft, member.reply.context
    if (
        pattern.figures
        and set(figures(" ".join(sentence.text for sentence in member.changed))) - context.values
        and finding.says
    ):
        return []
    if not pattern.cuts_sentences and (patches := list(_swapped(finding, member, change))):
        return patches
    wrong = member.said if pattern.cuts_sentences or finding.kind in (FindingKind.WRONG, FindingKind.OUTDATED) else []
    if pattern.cuts_sentences:
        return (
            [_without(supported, draft, change) for supported in wrong]
            if len(wrong) < len(member.reply.sentences)
            else []
        )
    sentence = [text for text in member.carrying if _is_supported(text, finding, member) and not text[-1].isalnum()]
    if finding.kind == FindingKind.WORDING or not (
        text := sentence[0] if sentence and not finding.says else pattern.sentence
    ):
        return []
    if wrong:
        end = wrong[0].start + len(draft[wrong[0].start : wrong[0].end].rstrip())
        return [_patch(wrong[0].start, end, text, change), *(_without(other, draft, change) for other in wrong[1:])]
    at = len(draft[: member.changed[-1].end if member.changed else change["patches"][0]["start"]].rstrip())
    gap = "" if has_han(text) else " "
    return [_patch(at, at, gap + text if at else text + gap, change)]
