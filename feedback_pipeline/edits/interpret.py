"""Labelling the changes that no rule settles, and checking every fix against what the assistant was given."""

from dataclasses import dataclass
from functools import cached_property

from feedback_pipeline.edits import sources
from feedback_pipeline.edits.changes import Change, applied, labelled
from feedback_pipeline.edits.classifier import Matrix
from feedback_pipeline.edits.context import Context, SourceKind
from feedback_pipeline.edits.entities import EntityKind, entity_changes, figures
from feedback_pipeline.edits.features import EditFeatures, read_sentences
from feedback_pipeline.edits.kinds import CLASSES, SIGNALS, ChangeKind, LabelledBy, Shape, Signal, SourceVerdict

# Calling a change noise throws it away, so that takes twice the evidence. Most of the additions that the model
# was fitted on are writers' flourishes, so it is slow to see that one informs.
_SIGNAL_WEIGHTS = {Signal.NOISE: 0.5, Signal.COVERAGE_GAP: 4}
_SURE_NOISE = 0.8  # what it takes to call one change noise beside others that mend
_MIN_NOVELTY = 0.25  # how far a sentence's words must be from those of the rest of the reply
_MAX_VALUES = 64


@dataclass(frozen=True)
class IsolatedChange:
    """One change, read in its own sentence as if the editor had made no other."""

    change: Change
    original: str
    context: Context

    @cached_property
    def said(self) -> str:
        return self.original[self.change["sentence_start"] : self.change["sentence_end"]].strip()

    @cached_property
    def written(self) -> str:
        start, end = self.change["sentence_start"], self.change["sentence_end"]
        inside = [patch for patch in self.change["patches"] if start <= patch["start"] <= patch["end"] <= end]
        shifted = self.change.copy()
        shifted["patches"] = [
            patch | {"start": patch["start"] - start, "end": patch["end"] - start} for patch in inside
        ]
        return applied(self.original[start:end], [shifted]).strip()

    @cached_property
    def contradiction(self) -> sources.Contradiction | None:
        return sources.contradicted_line(self.change, self.said, self.written, self.context)

    @cached_property
    def reading(self) -> EditFeatures:
        """A source that backs the reply may be the very thing that is wrong, so then the context is no evidence."""
        context = Context(self.context.request, self.context.request) if self.contradiction else self.context
        rest = self.original[: self.change["sentence_start"]] + self.original[self.change["sentence_end"] :]
        return read_sentences(self.said, self.written, "" if self.said and self.written else rest, context)


def classified(isolated: IsolatedChange, probabilities: Matrix, by: str, is_alone: bool) -> Change:
    probability = dict(zip(CLASSES, probabilities.tolist(), strict=True))
    # Whose a change is depends on who makes it. To the model, a matter of taste is wording.
    probability[ChangeKind.WORDING] += probability.pop(ChangeKind.PERSONAL)
    if isolated.written and not isolated.said and isolated.reading.features["added_novelty"] >= _MIN_NOVELTY:
        # Writers add sentences for the sound of them. An editor who adds news to a reply thought it was missing.
        for other in (ChangeKind.FACTUAL, ChangeKind.GRAMMAR, ChangeKind.WORDING, ChangeKind.IRRELEVANT):
            probability[ChangeKind.COVERAGE] += probability.pop(other)
    by_signal = {signal: sum(p for c, p in probability.items() if SIGNALS[c] == signal) for signal in SIGNALS.values()}
    if not is_alone and by_signal[Signal.NOISE] < _SURE_NOISE:
        del by_signal[Signal.NOISE]  # someone who is mending a reply is seldom spoiling it too
    signal = max(by_signal, key=lambda name: by_signal[name] * _SIGNAL_WEIGHTS.get(name, 1))
    if by_signal[Signal.HARD_ERROR] == max(by_signal.values()):
        signal = Signal.HARD_ERROR
    kind = max((name for name in probability if SIGNALS[name] == signal), key=probability.__getitem__)
    return labelled(isolated.change, ChangeKind(kind), by, by_signal[signal])


def with_source(change: Change, isolated: IsolatedChange) -> Change:
    """Until other editors or a reviewer say otherwise, a figure from a passage or a tool stands."""
    if not (found := isolated.contradiction):
        return change
    change = change | {
        "source": found.source.name,
        "source_says": found.says,
        "source_should_say": found.should_say,
        "claim_key": found.claim_key,
    }
    if change["signal"] != Signal.HARD_ERROR:
        return (
            change | {"source_verdict": SourceVerdict.OPEN}
            if set(figures(isolated.said)) - set(figures(isolated.written))
            else change
        )
    if found.is_figure and found.source.kind != SourceKind.SYSTEM_PROMPT:
        why = "Replaces a figure that the assistant's sources give"
        return labelled(change, ChangeKind.INTRODUCED_ERROR, LabelledBy.RULE, 0.7, why) | {
            "source_verdict": SourceVerdict.UPHELD
        }
    return change | {"source_verdict": SourceVerdict.OPEN}


def with_new_values(change: Change, isolated: IsolatedChange, translated: bool) -> Change:
    """With `new_values`: the entities that it adds and that neither the context nor the reply has.

    A translation spells its source's names and small numbers differently, so there only long numbers count.
    """
    if change["source_verdict"] or change["shape"] in (Shape.FORMAT, Shape.MOVE) or not change["added"]:
        return change
    reply = Context("", isolated.original)
    gained = (
        entity_changes(isolated.said, isolated.written)[1]
        if change["shape"] == Shape.VALUE
        else isolated.reading.gained
    )
    values = {
        entity.value
        for entity in gained[:_MAX_VALUES]
        if entity.kind != EntityKind.NEGATION and entity.value[0].isalnum()
        if change["signal"] != Signal.SOFT_PREFERENCE or entity.value[0].isdigit()
        if not translated or (entity.value[:3].isdigit() and len(entity.value) >= 3)
        if not isolated.context.supports(entity) and not reply.supports(entity)
    }
    return change | {"new_values": sorted(values)}
