"""What kind of pattern each habit is, which says where its cure lies."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from feedback_pipeline.edits.context import Context, SourceKind
from feedback_pipeline.edits.entities import denies
from feedback_pipeline.edits.kinds import ChangeKind, Owner, Shape, SourceVerdict
from feedback_pipeline.edits.mining.evidence import NEARLY_ALL, USUAL, Desk, Effect, support
from feedback_pipeline.edits.mining.habits import MOST, Habit, habits_of
from feedback_pipeline.edits.mining.members import Member, Swap
from feedback_pipeline.edits.mining.patterns import Pattern, members_of, mostly
from feedback_pipeline.edits.mining.quoting import breadth, shared_words
from feedback_pipeline.edits.mining.replies import QUESTION, MinedReply
from feedback_pipeline.edits.mining.terms import MISREAD, WHOLE, is_figure, says_something, stated, terms_of
from feedback_pipeline.edits.sources import with_swap
from feedback_pipeline.edits.support import WRITER, states_more
from feedback_pipeline.text.numerals import UNIT
from feedback_pipeline.text.scripts import has_han
from feedback_pipeline.text.words import DENIAL, subjects


class FindingKind(StrEnum):
    """From the least severe. docs/patterns.md says what each is."""

    WORDING = "wording"
    JUDGEMENT = "judgement"
    MISSING = "missing"
    INVENTED = "invented"
    MISREAD = "misread"
    WRONG = "wrong"
    OUTDATED = "outdated"


GAP_KINDS = (FindingKind.MISSING, FindingKind.WRONG, FindingKind.OUTDATED)
"""Those whose cure is a source."""

_RESTATED = 2  # the most lines that state one fact. A word of more lines is the desk's vocabulary.


@dataclass(frozen=True, eq=False)
class Finding:
    pattern: Pattern
    kind: FindingKind
    source: str | None = None
    says: str | None = None
    should_say: str | None = None
    """What could be pasted into the source."""

    def supports(self, member: Member) -> bool:
        """A corrected fact vouches for no other figure, and for no statement on another subject."""
        said = subjects(" ".join(sentence.text for sentence in member.changed))
        about = subjects(self.says) if self.says else self.pattern.subjects if self.kind == FindingKind.WRONG else None
        is_translated = self.says and self.pattern.has_its_figures(member)
        is_elsewhere = said and about and said.isdisjoint(about) and not is_translated
        return not is_elsewhere and not self.pattern.is_dissent(member)


def _flips(member: Member) -> bool:
    said = " ".join(sentence.text for sentence in member.changed)
    return bool(said and member.written) and denies(said) != denies(" ".join(member.written))


def _is_read_as_fact(member: Member) -> bool:
    return any(
        change["kind"] in (ChangeKind.FACTUAL, ChangeKind.INTRODUCED_ERROR, ChangeKind.CASE)
        for change in member.changes
    )


def _is_one_statement(pattern: Pattern) -> bool:
    """A fact belongs to one statement. A word that is replaced wherever it stands is the desk's vocabulary."""
    members, old = pattern.recent, subjects(pattern.swaps[0].old)
    was, now = pattern.swaps[0]
    if not mostly(members, _is_read_as_fact) and not states_more(now, was, was, Context("", "")):
        return False  # synonyms
    having = pattern.lines_with(old)
    if having and (having > _RESTATED or not pattern.line):
        return False
    if having and len(old | subjects(now)) > 2:
        return True
    shared = shared_words([(member.reply, [sentence.text for sentence in member.changed]) for member in members])
    around = [count for word, count in shared.items() if word not in old]
    return (
        sum(count for count in around if count >= MOST * breadth(member.reply for member in members)) >= sum(around) / 2
    )


def _is_given(pattern: Pattern) -> bool:
    """The assistant had a line with all that editors bring in, and didn't use it."""
    gains = Counter(term for member in pattern.recent for term in member.gained)
    usual = {term for term in pattern.habit.comes if gains[term] >= USUAL * len(pattern.recent)}
    return bool(usual) and mostly(
        pattern.recent, lambda member: any(usual <= terms_of(line.text).keys() for _, line in member.lines)
    )


def kind_of(pattern: Pattern) -> FindingKind:
    members, lead = pattern.recent, pattern.habit.signs[0].term
    if lead.startswith(WHOLE):
        return FindingKind.MISREAD if lead == MISREAD else FindingKind.WORDING
    corrects: FindingKind = FindingKind.OUTDATED if pattern.line else FindingKind.WRONG
    old, new = pattern.swaps[0] if pattern.is_swap else ("", "")
    lost = Counter(term for member in members for term in member.lost if is_figure(term))
    if pattern.figures and (old or max(lost.values(), default=0) >= MOST * len(members)):
        return corrects
    if pattern.is_swap and mostly(members, _flips, MOST):
        return corrects
    if old or (new and len(subjects(new)) < 2 and not pattern.figures):
        return corrects if subjects(old) and subjects(new) and _is_one_statement(pattern) else FindingKind.WORDING
    if mostly(members, lambda member: member.reply.is_task):  # no source could have what a task's text lacks
        return FindingKind.WORDING
    if pattern.brings and (pattern.line or not pattern.habit.signs[0].goes):
        return _kind_of_addition(pattern)
    is_stock = mostly(
        members, lambda member: any(change["shape"] == Shape.COURTESY for change in member.changes), 1 - MOST
    )
    said = [term for term in pattern.usual_losses if not DENIAL.fullmatch(term)]
    is_claim = len(said) > 1 or any(map(is_figure, said))
    if pattern.line and is_claim and not is_stock and mostly(members, lambda member: member.written, MOST):
        return FindingKind.OUTDATED  # the line goes, and each editor puts it right in other words
    if is_stock or pattern.line or not is_claim:  # the sentences of an opener share a word at most
        return FindingKind.WORDING
    if mostly(members, lambda member: member.reply.context.sources):
        return FindingKind.INVENTED if pattern.cuts_sentences or pattern.brings else FindingKind.WORDING
    return FindingKind.WRONG if pattern.brings else FindingKind.WORDING


def _kind_of_addition(pattern: Pattern) -> FindingKind:
    # An editor who asks, or offers to act, states nothing that an article could.
    if mostly(
        pattern.recent, lambda member: any(QUESTION.search(text) or WRITER.search(text) for text in member.carrying)
    ):
        return FindingKind.JUDGEMENT
    gone = pattern.usual_losses
    is_term = 0 < len(gone) == len(pattern.usual_gains) <= 2 and mostly(
        pattern.recent, lambda member: member.said, MOST
    )
    if is_term and not pattern.figures and not 0 < pattern.lines_with(gone) <= _RESTATED:
        return FindingKind.WORDING  # one term for another, however the sentence is then turned
    if pattern.line:
        return FindingKind.OUTDATED
    if mostly(pattern.recent, lambda member: all(change["shape"] == Shape.COURTESY for change in member.changes)):
        return FindingKind.WORDING
    return (
        FindingKind.JUDGEMENT if _is_given(pattern) or QUESTION.search(pattern.sentence or "") else FindingKind.MISSING
    )


def _is_looked_up_name(pattern: Pattern) -> bool:
    """One name or day goes, and each editor writes another. Those who rename a term agree on its new name."""
    if not (pattern.habit.signs[0].goes and pattern.is_swap) or pattern.brings or pattern.line:
        return False
    members, commonest = pattern.recent, pattern.swaps[0]
    is_agreed = mostly(members, lambda member: commonest in member.swaps, 1 - MOST)
    is_other = bool(stated(commonest.new) - stated(commonest.old))
    return is_other and not is_agreed and mostly(members, _is_read_as_fact, MOST)


def _is_the_cases(pattern: Pattern) -> bool:
    """What differs from reply to reply, though a term of it recurs; or a holding macro."""
    members = pattern.recent
    if not pattern.figures and mostly(members, lambda member: member.figures and member.new_figures, MOST):
        return True  # a figure that each editor looks up
    if _is_looked_up_name(pattern):
        return True
    if mostly(members, lambda member: member.reply.is_task) and not pattern.habit.signs[0].goes:
        return True  # a word that the task's own text calls for
    if not pattern.brings:  # what only ever makes way for such things
        return mostly(
            members, lambda member: any(change["owner"] == Owner.CASE for change in member.changes), NEARLY_ALL
        )
    # A macro is one text that replaces whole drafts, and says nothing of what they were about.
    is_instead = mostly(members, lambda member: len(member.reply.lost) >= MOST * len(member.reply.had), MOST)
    text, uses = Counter(" ".join(member.written) for member in members).most_common(1)[0]
    is_apart = subjects(text).isdisjoint(pattern.topic) and not QUESTION.search(text)
    return is_instead and uses >= USUAL * len(members) and is_apart


def _usual_source(pattern: Pattern) -> str | None:
    """The passage that most of its drafts drew on."""
    names = Counter[str]()
    for member in pattern.recent:
        words, passages = (
            subjects(member.reply.draft),
            (pair for pair in member.lines if pair[0].kind == SourceKind.PASSAGE),
        )
        pair = max(passages, key=lambda pair: pair[1].nearness(words), default=None)
        if pair and len(pair[1].words & words) > 1:
            names[pair[0].name] += 1
    return next((name for name, count in names.most_common(1) if 2 * count >= len(pattern.recent)), None)


def _finding(pattern: Pattern) -> Finding:
    if (kind := kind_of(pattern)) not in GAP_KINDS:
        return Finding(pattern, kind)
    if kind == FindingKind.OUTDATED and pattern.line:
        source, line = pattern.line
        bare = (
            Swap(UNIT.sub("", old), UNIT.sub("", new)) for old, new in pattern.swaps if source.kind == SourceKind.TOOL
        )
        swapped = (with_swap(line.text, *swap) for swap in (*pattern.swaps, *bare))
        return Finding(pattern, kind, source.name, line.text, next(filter(None, swapped), pattern.sentence))
    return Finding(pattern, kind, _usual_source(pattern), None, pattern.sentence or pattern.corrected)


def _with_whole_lines(findings: list[Finding]) -> Iterator[Finding]:
    """A line that is wrong in two ways has both of them put right."""
    for finding in findings:
        line = finding.should_say
        if finding.says and line:
            for other in findings:
                if other.says == finding.says and other is not finding:
                    swapped = (with_swap(str(line), *swap) for swap in other.pattern.swaps)
                    line = next(filter(None, swapped), line)
        yield replace(finding, should_say=line)


def _by_language(habit: Habit, members: list[Member], least: int) -> list[list[Member]]:
    """A figure is the same term in both languages, but each has its own sources and sentences."""
    parts = [[member for member in members if has_han(member.reply.draft) == flag] for flag in (False, True)]
    is_apart = says_something(habit.signs[0].term) and not habit.signs[0].term.startswith(WHOLE)
    return parts if is_apart and all(support(member.reply for member in part) >= least for part in parts) else [members]


def _vouched(replies: Sequence[MinedReply], found: list[Finding], least: int) -> Iterator[Finding]:
    """A reviewer's or a trusted editor's word against a line of a source needs no seconding."""
    claims = defaultdict(list)
    for reply in replies:
        for change in (change for change in reply.changes if change["source_verdict"]):
            claims[str(change["claim_key"])].append((reply, change))
    for key, claimed in claims.items():
        reply, change = claimed[-1]
        is_vouched = any(
            reply.vouches or change["source_verdict"] == SourceVerdict.OUTDATED for reply, change in claimed
        )
        if is_vouched and all(finding.says != change["source_says"] for finding in found):
            habit = Habit([Effect(WHOLE + key, False)])
            pattern = Pattern(habit, [Member(reply, habit, frozenset([c["number"]])) for reply, c in claimed], least)
            yield Finding(
                pattern, FindingKind.OUTDATED, change["source"], change["source_says"], change["source_should_say"]
            )


def _merged(patterns: Iterable[Pattern], replies: Sequence[MinedReply]) -> list[Pattern]:
    """Habits of wording that come to the same swap or cut the same sentence are one, whichever terms showed them."""
    found: dict[object, Pattern] = {}
    for pattern in patterns:
        key = pattern.unwanted if pattern.cuts_sentences else pattern.is_swap and pattern.swaps[0]
        if not key or kind_of(pattern) != FindingKind.WORDING:
            found[pattern] = pattern
        elif (first := found.setdefault(key, pattern)) is not pattern:
            habit = Habit(first.habit.signs + pattern.habit.signs, first.habit.effects + pattern.habit.effects)
            found[key] = Pattern(habit, members_of(habit, replies), pattern.least)
    return list(found.values())


def findings_of(desk: Desk, replies: Sequence[MinedReply]) -> list[Finding]:
    """The desk's habits that are the team's to learn, strongest first."""
    patterns = (
        Pattern(habit, members, desk.least)
        for habit in habits_of(desk)
        for members in _by_language(habit, members_of(habit, replies), desk.least)
    )
    teams = _merged((pattern for pattern in patterns if not _is_the_cases(pattern)), replies)
    found = list(_with_whole_lines([_finding(pattern) for pattern in teams]))
    return found + list(_vouched(replies, found, desk.least))
