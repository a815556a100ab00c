"""What the whole desk says of each change: whose it is, and whether a source or an editor is wrong.

A pattern outranks the classifier, and a person's label outranks both.
"""

from collections.abc import Iterable, Mapping, Sequence

from feedback_pipeline.edits.changes import Change, kind_if_taught, labelled
from feedback_pipeline.edits.entities import denies, figures
from feedback_pipeline.edits.kinds import ChangeKind, LabelledBy, Owner, Signal, SourceVerdict
from feedback_pipeline.edits.mining.evidence import USUAL, Effect
from feedback_pipeline.edits.mining.findings import GAP_KINDS, Finding, FindingKind
from feedback_pipeline.edits.mining.lessons import is_all_the_patterns, lesson_of
from feedback_pipeline.edits.mining.members import Member
from feedback_pipeline.edits.mining.patterns import Pattern
from feedback_pipeline.edits.mining.replies import MinedReply
from feedback_pipeline.edits.mining.terms import WHOLE, says_something, stated
from feedback_pipeline.edits.support import unsupported_figures
from feedback_pipeline.hashing import digest
from feedback_pipeline.text.words import subjects

_LABELS: dict[FindingKind, tuple[ChangeKind, str]] = {
    FindingKind.WORDING: (ChangeKind.WORDING, "The desk's wording"),
    FindingKind.JUDGEMENT: (ChangeKind.COVERAGE, "Adds what the desk says in such a case"),
    FindingKind.MISSING: (ChangeKind.COVERAGE, "Adds what no source says"),
    FindingKind.INVENTED: (ChangeKind.FACTUAL, "Takes out what no source says"),
    FindingKind.MISREAD: (ChangeKind.FACTUAL, "Corrects a figure from the sources"),
    FindingKind.WRONG: (ChangeKind.FACTUAL, "Corrects a fact"),
    FindingKind.OUTDATED: (ChangeKind.FACTUAL, "Corrects a source that is out of date"),
}
_SURE = 0.95  # the confidence of a label that other editors' edits give


def _is_unreviewed(change: Change) -> bool:
    return change["labelled_by"] not in (LabelledBy.REVIEWER, LabelledBy.REFIT)


def _by_consensus(change: Change, kind: ChangeKind, why: str) -> Change:
    return labelled(change, kind, LabelledBy.DESK, _SURE, why) | {"source_verdict": None}


def _words(reply: MinedReply, change: Change) -> list[tuple[str, bool]]:
    """Each single term that the change takes out or brings in, and which of those it does."""
    sides = ((reply.lost, True), (reply.gained, False))
    return [
        (term, goes) for terms, goes in sides for term in terms if change["number"] in terms[term] and " " not in term
    ]


def _is_no_more_than(words: list[tuple[str, bool]], known: Iterable[tuple[str, bool]]) -> bool:
    informative = [word for word in words if says_something(word[0])] or words
    known = {(part, goes) for term, goes in known for part in term.split(" ")}
    return bool(informative) and sum(word in known for word in informative) >= USUAL * len(informative)


def _is_its_wording(change: Change, pattern: Pattern, reply: MinedReply) -> bool:
    """What reads as a fact is wording only if it writes the pattern's words, and does more than deny or affirm."""
    if change["signal"] == Signal.SOFT_PREFERENCE:
        return False  # its own label says more
    is_fact = change["signal"] == Signal.HARD_ERROR and not pattern.cuts_sentences
    old, new = change["removed"], change["added"]
    if is_fact and denies(old) != denies(new) and subjects(new) <= subjects(old):
        return False
    if any(swap in pattern.swaps for swap in Member(reply, pattern.habit, frozenset([change["number"]])).swaps):
        return True
    is_other = is_fact and not stated(new) <= set(pattern.habit.comes)
    return not is_other and _is_no_more_than(
        _words(reply, change), ((effect.term, effect.goes) for effect in pattern.habit.effects)
    )


def _by_pattern(change: Change, finding: Finding, member: Member) -> Change:
    pattern, reply, (kind, why) = finding.pattern, member.reply, _LABELS[finding.kind]
    is_whole = pattern.habit.signs[0].term.startswith(WHOLE)
    if change["owner"] != Owner.TEAM or change["lesson"]:
        alone = Member(reply, pattern.habit, frozenset([change["number"]]))
        is_cut = not alone.written and alone.changed == alone.said
        if change["lesson"] or not (is_whole or is_cut or is_all_the_patterns(finding, alone)):
            if not (lesson := lesson_of(finding, alone, change)):
                return change
            change = change | {"lesson": (change["lesson"] or []) + lesson}
    elif finding.kind == FindingKind.WORDING and not _is_its_wording(change, pattern, reply):
        return change
    elif kind == ChangeKind.COVERAGE and change["signal"] == Signal.HARD_ERROR and subjects(change["removed"]):
        kind, why = _LABELS[FindingKind.WRONG]  # what was missing takes the place of something false
    foreign = unsupported_figures(change["added"], reply.draft, reply.context) - pattern.vocabulary
    has_agreed_figures = pattern.has_its_figures(member)
    change = _by_consensus(change, kind, why) | {
        "new_values": [] if change["lesson"] or has_agreed_figures else sorted(foreign)
    }
    if not finding.says:
        return change
    change |= {"source": finding.source, "source_says": finding.says, "source_should_say": finding.should_say}
    return change | {"claim_key": digest(finding.says), "source_verdict": SourceVerdict.OUTDATED}


def _follows(change: Change, findings: Iterable[Finding]) -> bool:
    """Whether a figure moved by a multiple of a corrected one's change, as a total does with a price."""

    def step(old: str, new: str) -> float | None:
        values = [[float(v) for v in figures(side) if v.replace(".", "", 1).isdigit()] for side in (old, new)]
        return values[1][0] - values[0][0] if len(values[0]) == len(values[1]) == 1 else None

    moved_by = step(change["removed"], change["added"])
    steps = (step(*swap) for finding in findings for swap in finding.pattern.swaps[:1] if finding.pattern.figures)
    return any(moved_by and other and round(moved_by / other, 6) % 1 == 0 and moved_by / other > 0 for other in steps)


def _vouched(change: Change) -> Change:
    if change["owner"] == Owner.CASE:
        return _by_consensus(change, kind_if_taught(change), "A trusted editor's correction")
    return change | {"new_values": []} if change["new_values"] else change


def consensus_labels(
    reply: MinedReply, cases: Sequence[tuple[Finding, Member]], quirks: Mapping[str | None, Sequence[Effect]]
) -> list[Change]:
    """The reply's changes. `cases` are its places in patterns, and `quirks` are those of each editor."""
    changes, placed = list(reply.changes), set[int]()
    agreeing = [(finding, member) for finding, member in cases if finding.supports(member)]
    if reply.vouches:
        changes = [_vouched(change) if _is_unreviewed(change) else change for change in changes]
    for finding, member in sorted(agreeing, key=lambda case: list(FindingKind).index(case[0].kind)):
        is_taught = False
        for number in sorted(member.numbers):
            if _is_unreviewed(change := changes[number - 1]):
                new = _by_pattern(change, finding, member)
                # One sentence of the pattern's is enough, however many of the editor's it stands for.
                adds = any(patch["text"] and patch["start"] == patch["end"] for patch in new["lesson"] or ())
                changes[number - 1] = change if adds and is_taught and not change["lesson"] else new
                is_taught |= new["owner"] == Owner.TEAM and bool(new["added"])
        placed |= member.numbers
    facts = [finding for finding, _ in agreeing if finding.kind in GAP_KINDS]
    habits = [(effect.term, effect.goes) for effect in quirks.get(reply.editor, ())]
    for at, change in enumerate(changes):
        is_settled = change["number"] in placed or not _is_unreviewed(change) or reply.vouches
        if is_settled or change["owner"] not in (Owner.TEAM, Owner.CASE):
            continue
        is_claim = change["signal"] == Signal.HARD_ERROR or change["source_verdict"] is not None
        if is_claim and not change["source_verdict"] and _follows(change, facts):
            changes[at] = _by_consensus(change, ChangeKind.FACTUAL, "Follows from a corrected figure") | {
                "new_values": []
            }
        elif facts and (change["new_values"] or change["source_verdict"] == SourceVerdict.OPEN):
            changes[at] = _by_consensus(change, ChangeKind.CASE, "Nothing supports what it states")
        elif habits and not is_claim and _is_no_more_than(_words(reply, change), habits):
            changes[at] = _by_consensus(change, ChangeKind.PERSONAL, "A habit of this editor's, which few others have")
    return changes
