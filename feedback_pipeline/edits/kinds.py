"""The kinds of edit that the classifier and a reviewer choose among."""

# The classes that the model tells apart, and the signal of each.
SIGNALS = {
    "factual": "hard_error",
    "coverage": "coverage_gap",
    "grammar": "soft_preference",
    "wording": "soft_preference",
    "personal": "soft_preference",  # but a personal change has no signal, since it isn't the team's
    "irrelevant": "soft_preference",
    "introduced_error": "noise",
    "noise": "noise",
}
CLASSES = list(SIGNALS)

# The edit type of each. Wording is conciseness, elaboration or style, by its length.
TYPES = {
    "factual": "factual_correction",
    "coverage": "elaboration",
    "grammar": "grammar_fix",
    "personal": "personal_preference",
    "irrelevant": "irrelevant_deletion",
    "introduced_error": "introduced_error",
}
PHRASES = {
    "factual": "Corrects a fact",
    "coverage": "Adds what was missing",
    "grammar": "Fixes grammar, spelling or punctuation",
    "wording": "Rewords without changing the meaning",
    "personal": "Greets, signs or is this editor's own way",
    "case": "Was looked up, done or granted for this customer",
    "irrelevant": "Removes something irrelevant",
    "introduced_error": "Makes the reply worse",
    "noise": "Adds nothing that can be read",
}
