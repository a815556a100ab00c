"""Labelling the changes that no rule settles, and checking every fix against what the assistant was given."""

from dataclasses import dataclass
from functools import cached_property

from feedback_pipeline.edits import sources
from feedback_pipeline.edits.changes import Change, applied, labelled
from feedback_pipeline.edits.classifier import Matrix
from feedback_pipeline.edits.context import Context
from feedback_pipeline.edits.entities import entity_changes, figures
from feedback_pipeline.edits.features import Reading, read_sentences
from feedback_pipeline.edits.kinds import CLASSES, SIGNALS

# Calling a change noise throws it away, so that takes twice the evidence. Most of the additions that the model
# was fitted on are writers' flourishes, so it is slow to see that one informs.
_READINESS = {"noise": 0.5, "coverage_gap": 4}
_SURE_NOISE = 0.8  # what it takes to call one change noise beside others that mend
_NEWS = 0.25  # how far a sentence's words must be from those of the rest of the reply
_MAX_VALUES = 64


@dataclass(frozen=True)
class Case:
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
    def against(self) -> sources.Against | None:
        return sources.against(self.change, self.said, self.written, self.context)

    @cached_property
    def reading(self) -> Reading:
        """A source that backs the reply may be the very thing that is wrong, so then the context is no evidence."""
        context = Context(self.context.request, self.context.request) if self.against else self.context
        rest = self.original[: self.change["sentence_start"]] + self.original[self.change["sentence_end"] :]
        return read_sentences(self.said, self.written, "" if self.said and self.written else rest, context)


def classified(case: Case, probabilities: Matrix, by: str, is_alone: bool) -> Change:
    chance = dict(zip(CLASSES, probabilities.tolist(), strict=True))
    # Whose a change is depends on who makes it. To the model, a matter of taste is wording.
    chance["wording"] += chance.pop("personal")
    if case.written and not case.said and case.reading.features["added_novelty"] >= _NEWS:
        # Writers add sentences for the sound of them. An editor who adds news to a reply thought it was missing.
        for other in ("factual", "grammar", "wording", "irrelevant"):
            chance["coverage"] += chance.pop(other)
    by_signal = {signal: sum(p for c, p in chance.items() if SIGNALS[c] == signal) for signal in SIGNALS.values()}
    if not is_alone and by_signal["noise"] < _SURE_NOISE:
        del by_signal["noise"]  # someone who is mending a reply is seldom spoiling it too
    signal = max(by_signal, key=lambda name: by_signal[name] * _READINESS.get(name, 1))
    signal = "hard_error" if by_signal["hard_error"] == max(by_signal.values()) else signal
    kind = max((name for name in chance if SIGNALS[name] == signal), key=chance.__getitem__)
    return labelled(case.change, kind, by, by_signal[signal])


def with_source(change: Change, case: Case) -> Change:
    """Until other editors or a reviewer say otherwise, a figure from a passage or a tool stands."""
    if not (found := case.against):
        return change
    change = change | {
        "source": found.source.name,
        "source_says": found.says,
        "source_should_say": found.should_say,
        "claim_key": found.claim_key,
    }
    if change["signal"] != "hard_error":
        return change | {"source_verdict": "open"} if set(figures(case.said)) - set(figures(case.written)) else change
    if found.is_figure and found.source.kind != "system_prompt":
        why = "Replaces a figure that the assistant's sources give"
        return labelled(change, "introduced_error", "rule", 0.7, why) | {"source_verdict": "upheld"}
    return change | {"source_verdict": "open"}


def with_new_values(change: Change, case: Case, translated: bool) -> Change:
    """With the values that it brings in from nowhere.

    A translation spells its source's names and small numbers differently, so there only long numbers count.
    """
    if change["source_verdict"] or change["shape"] in ("format", "move") or not change["added"]:
        return change
    reply = Context("", case.original)
    gained = entity_changes(case.said, case.written)[1] if change["shape"] == "value" else case.reading.gained
    values = {
        entity.value
        for entity in gained[:_MAX_VALUES]
        if entity.kind != "negation" and entity.value[0].isalnum()
        if change["signal"] != "soft_preference" or entity.value[0].isdigit()
        if not translated or (entity.value[:3].isdigit() and len(entity.value) >= 3)
        if not case.context.supports(entity) and not reply.supports(entity)
    }
    return change | {"new_values": sorted(values)}
