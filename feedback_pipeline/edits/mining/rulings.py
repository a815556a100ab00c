"""What the whole desk says of each change: whose it is, and whether a source or an editor is wrong.

A pattern outranks the classifier, and a person's label outranks both.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from feedback_pipeline.edits.changes import NOISE_REASONS, Change, labelled
from feedback_pipeline.edits.entities import denies, figures
from feedback_pipeline.edits.mining.evidence import USUAL, Effect
from feedback_pipeline.edits.mining.findings import GAP_KINDS, Finding, Kind
from feedback_pipeline.edits.mining.lessons import is_all_the_patterns, lesson_of
from feedback_pipeline.edits.mining.members import Member
from feedback_pipeline.edits.mining.patterns import Pattern
from feedback_pipeline.edits.mining.replies import Reply
from feedback_pipeline.edits.mining.terms import WHOLE, says_something, stated
from feedback_pipeline.edits.support import unsupported_figures
from feedback_pipeline.hashing import digest
from feedback_pipeline.text.words import subjects

_LABELS: dict[Kind, tuple[str, str]] = {
    "wording": ("wording", "The desk's wording"),
    "judgement": ("coverage", "Adds what the desk says in such a case"),
    "missing": ("coverage", "Adds what no source says"),
    "invented": ("factual", "Takes out what no source says"),
    "misread": ("factual", "Corrects a figure from the sources"),
    "wrong": ("factual", "Corrects a fact"),
    "outdated": ("factual", "Corrects a source that is out of date"),
}
_SURE = 0.95  # the confidence of a label that other editors' edits give


def _is_open(change: Change) -> bool:
    return change["labelled_by"] not in ("reviewer", "refit")


def _ruled(change: Change, kind: str, why: str) -> Change:
    return labelled(change, kind, "desk", _SURE, why) | {"source_verdict": None}


def _words(reply: Reply, change: Change) -> list[tuple[str, bool]]:
    """Each single term that the change takes out or brings in, and which of those it does."""
    sides = ((reply.lost, True), (reply.gained, False))
    return [(term, goes) for own, goes in sides for term in own if change["number"] in own[term] and " " not in term]


def _is_no_more_than(words: list[tuple[str, bool]], known: Iterable[tuple[str, bool]]) -> bool:
    telling = [word for word in words if says_something(word[0])] or words
    known = {(part, goes) for term, goes in known for part in term.split(" ")}
    return bool(telling) and sum(word in known for word in telling) >= USUAL * len(telling)


def _is_its_wording(change: Change, pattern: Pattern, reply: Reply) -> bool:
    """What reads as a fact is wording only if it writes the pattern's words, and does more than deny or affirm."""
    if change["signal"] == "soft_preference":
        return False  # its own label says more
    is_fact = change["signal"] == "hard_error" and not pattern.cuts_sentences
    old, new = change["removed"], change["added"]
    if is_fact and denies(old) != denies(new) and subjects(new) <= subjects(old):
        return False
    if any(swap in pattern.swaps for swap in Member(reply, pattern.habit, frozenset([change["number"]])).swaps):
        return True
    is_other = is_fact and not stated(new) <= set(pattern.habit.comes)
    return not is_other and _is_no_more_than(_words(reply, change), (own[:2] for own in pattern.habit.effects))


def _by_pattern(change: Change, finding: Finding, member: Member) -> Change:
    pattern, reply, (kind, why) = finding.pattern, member.reply, _LABELS[finding.kind]
    is_whole = pattern.habit.signs[0].term.startswith(WHOLE)
    if change["owner"] != "team" or change["lesson"]:
        own = Member(reply, pattern.habit, frozenset([change["number"]]))
        is_cut = not own.written and own.changed == own.said
        if change["lesson"] or not (is_whole or is_cut or is_all_the_patterns(finding, own)):
            if not (lesson := lesson_of(finding, own, change)):
                return change
            change = change | {"lesson": (change["lesson"] or []) + lesson}
    elif finding.kind == "wording" and not _is_its_wording(change, pattern, reply):
        return change
    elif kind == "coverage" and change["signal"] == "hard_error" and subjects(change["removed"]):
        kind, why = _LABELS["wrong"]  # what was missing takes the place of something false
    foreign = unsupported_figures(change["added"], reply.draft, reply.context) - pattern.vocabulary
    is_own_figure = pattern.has_its_figures(member)
    change = _ruled(change, kind, why) | {"new_values": [] if change["lesson"] or is_own_figure else sorted(foreign)}
    if not finding.says:
        return change
    change |= {"source": finding.source, "source_says": finding.says, "source_should_say": finding.should_say}
    return change | {"claim_key": digest(finding.says), "source_verdict": "outdated"}


def _follows(change: Change, findings: Iterable[Finding]) -> bool:
    """Whether a figure moved by a multiple of a corrected one's change, as a total does with a price."""

    def step(old: str, new: str) -> float | None:
        values = [[float(v) for v in figures(side) if v.replace(".", "", 1).isdigit()] for side in (old, new)]
        return values[1][0] - values[0][0] if len(values[0]) == len(values[1]) == 1 else None

    own = step(change["removed"], change["added"])
    steps = (step(*swap) for finding in findings for swap in finding.pattern.swaps[:1] if finding.pattern.figures)
    return any(own and other and round(own / other, 6) % 1 == 0 and own / other > 0 for other in steps)


def _vouched(change: Change, is_reviewer: bool) -> Change:
    why = "A reviewer's correction" if is_reviewer else "A trusted editor's correction"
    if change["owner"] == "case":
        kind = "wording" if not change["added"] else "factual" if change["removed"] else "coverage"
        return _ruled(change, kind, why)
    if is_reviewer and change["kind"] in NOISE_REASONS and not change["source_verdict"]:
        return _ruled(change, "wording", why)
    return change | {"new_values": []} if change["new_values"] else change


def ruled(
    reply: Reply, cases: Sequence[tuple[Finding, Member]], quirks: Mapping[str | None, Sequence[Effect]]
) -> list[Change]:
    """The reply's changes. `cases` are its places in patterns, and `quirks` are those of each editor."""
    changes, placed = list(reply.changes), set[int]()
    agreeing = [(finding, member) for finding, member in cases if finding.supports(member)]
    if reply.vouches:
        changes = [_vouched(change, reply.is_reviewers) if _is_open(change) else change for change in changes]
    for finding, member in sorted(agreeing, key=lambda case: get_args(Kind).index(case[0].kind)):
        is_taught = False
        for number in sorted(member.numbers):
            if _is_open(change := changes[number - 1]):
                new = _by_pattern(change, finding, member)
                # One sentence of the pattern's is enough, however many of the editor's it stands for.
                adds = any(patch["text"] and patch["start"] == patch["end"] for patch in new["lesson"] or ())
                changes[number - 1] = change if adds and is_taught and not change["lesson"] else new
                is_taught |= new["owner"] == "team" and bool(new["added"])
        placed |= member.numbers
    facts = [finding for finding, _ in agreeing if finding.kind in GAP_KINDS]
    habits = [(effect.term, effect.goes) for effect in quirks.get(reply.editor, ())]
    for at, change in enumerate(changes):
        is_settled = change["number"] in placed or not _is_open(change) or reply.vouches
        if is_settled or change["owner"] not in ("team", "case"):
            continue
        is_claim = change["signal"] == "hard_error" or change["source_verdict"] is not None
        if is_claim and not change["source_verdict"] and _follows(change, facts):
            changes[at] = _ruled(change, "factual", "Follows from a corrected figure") | {"new_values": []}
        elif facts and (change["new_values"] or change["source_verdict"] == "open"):
            changes[at] = _ruled(change, "case", "Nothing supports what it states")
        elif habits and not is_claim and _is_no_more_than(_words(reply, change), habits):
            changes[at] = _ruled(change, "personal", "A habit of this editor's, which few others have")
    return changes
