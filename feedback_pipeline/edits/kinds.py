"""The words that a change is labelled with. Tables store their values, so a label that is read back is a `str`."""

from enum import StrEnum


class Owner(StrEnum):
    """Whose change it is. Only the team's are learned."""

    SOFTWARE = "software"
    PERSONAL = "personal"
    CASE = "case"
    TEAM = "team"


class ChangeKind(StrEnum):
    """What the classifier and a reviewer choose among. `software` is for rules alone, and is stored as null."""

    FACTUAL = "factual"
    COVERAGE = "coverage"
    GRAMMAR = "grammar"
    WORDING = "wording"
    PERSONAL = "personal"
    CASE = "case"
    IRRELEVANT = "irrelevant"
    INTRODUCED_ERROR = "introduced_error"
    NOISE = "noise"
    SOFTWARE = "software"


class Signal(StrEnum):
    """What a team change says of the reply."""

    HARD_ERROR = "hard_error"
    COVERAGE_GAP = "coverage_gap"
    SOFT_PREFERENCE = "soft_preference"
    NOISE = "noise"


class Shape(StrEnum):
    """What a change does to the text."""

    VALUE = "value"
    LINK = "link"
    NOTATION = "notation"
    WORDS = "words"
    SPELLING = "spelling"
    REWRITE = "rewrite"
    SENTENCE = "sentence"
    BLOCK = "block"
    MOVE = "move"
    FORMAT = "format"
    LINE_BREAK = "line_break"
    GREETING = "greeting"
    SIGNATURE = "signature"
    NAME = "name"
    COURTESY = "courtesy"
    FOOTER = "footer"
    FORM = "form"
    REASONING = "reasoning"
    THREAD = "thread"
    LINK_MARKUP = "link_markup"
    VARIABLE = "variable"
    REDACTION = "redaction"
    TRANSLATION = "translation"
    LENGTH = "length"


class SourceVerdict(StrEnum):
    """Where a change goes against a source: the source is outdated, it is upheld, or no one knows yet."""

    OUTDATED = "outdated"
    UPHELD = "upheld"
    OPEN = "open"


class LabelledBy(StrEnum):
    """Who labelled a change. A team's judge is `llm:` and its name."""

    RULE = "rule"
    MODEL = "model"
    COMMENT = "comment"
    DESK = "desk"
    REVIEWER = "reviewer"
    REFIT = "refit"


# The classes that the model tells apart, and the signal of each.
SIGNALS: dict[str, Signal] = {
    ChangeKind.FACTUAL: Signal.HARD_ERROR,
    ChangeKind.COVERAGE: Signal.COVERAGE_GAP,
    ChangeKind.GRAMMAR: Signal.SOFT_PREFERENCE,
    ChangeKind.WORDING: Signal.SOFT_PREFERENCE,
    ChangeKind.PERSONAL: Signal.SOFT_PREFERENCE,  # but a personal change has no signal, since it isn't the team's
    ChangeKind.IRRELEVANT: Signal.SOFT_PREFERENCE,
    ChangeKind.INTRODUCED_ERROR: Signal.NOISE,
    ChangeKind.NOISE: Signal.NOISE,
}
CLASSES = list(SIGNALS)

# The edit type of each. Wording is conciseness, elaboration or style, by its length.
TYPES: dict[str, str] = {
    ChangeKind.FACTUAL: "factual_correction",
    ChangeKind.COVERAGE: "elaboration",
    ChangeKind.GRAMMAR: "grammar_fix",
    ChangeKind.PERSONAL: "personal_preference",
    ChangeKind.IRRELEVANT: "irrelevant_deletion",
    ChangeKind.INTRODUCED_ERROR: "introduced_error",
}
PHRASES: dict[str, str] = {
    ChangeKind.FACTUAL: "Corrects a fact",
    ChangeKind.COVERAGE: "Adds what was missing",
    ChangeKind.GRAMMAR: "Fixes grammar, spelling or punctuation",
    ChangeKind.WORDING: "Rewords without changing the meaning",
    ChangeKind.PERSONAL: "Greets, signs or is this editor's own way",
    ChangeKind.CASE: "Was looked up, done or granted for this customer",
    ChangeKind.IRRELEVANT: "Removes something irrelevant",
    ChangeKind.INTRODUCED_ERROR: "Makes the reply worse",
    ChangeKind.NOISE: "Adds nothing that can be read",
}
