"""The values that tables store, in a manager's words."""

LABELS = {
    "factual": "team · fact",
    "coverage": "team · addition",
    "grammar": "team · grammar",
    "wording": "team · wording",
    "personal": "personal",
    "case": "this case",
    "irrelevant": "team · cut",
    "introduced_error": "team · worse",
    "noise": "team · noise",
    "software": "software",
    "unconfirmed": "team · in part",
}
"""A change's owner and kind."""

WHY_SET_ASIDE = {
    "reviewer": "a reviewer sets it aside",
    "overruled": "a reviewer has corrected or flagged the reply",
    "superseded": "a later event replaces it",
    "excluded": "someone has excluded it",
    "case": "what the editor wrote concerns this customer alone",
    "retrieval_gap": "it states something that no source or other editor bears out",
    "unseen_placeholder": "it has a personal detail that the conversation lacks",
    "no_context": "its request wasn't logged",
    "missing_original": "its draft wasn't logged",
    "no_change": "it has no change of the team's",
    "whitespace_only": "only spacing was changed",
    "duplicate": "this editor made the same edit before",
    "near_duplicate": "this editor made nearly the same edit before",
    "flood": "this editor sent far more feedback than the others",
    "outvoted": "other editors disagree",
    "tied_vote": "editors disagree, with no majority",
    "off_topic": "the draft answered another question",
    "unsettled": "it may yet be edited",
    "unsubmitted": "it was never sent",
    "spam": "it has nothing to do with the conversation",
    "lazy_cut": "what is left doesn't answer",
    "truncated": "the logged draft was cut short",
    "noise": "it can't be read",
    "introduced_error": "it makes the reply worse",
    "bad_edit_ops": "its edit can't be read",
    "ambiguous_rating": "its rating has no known scale",
    "no_preference": "it prefers neither side",
    "no_draft": "the message had no draft",
    "not_a_reply": "it is no reply to the customer",
    "no_target": "it doesn't say what would be right",
    "no_sample": "no one has edited or judged it",
}

EVENTS = {
    "text_correction": "edit",
    "accepted": "accepted",
    "shown": "shown",
    "sent": "sent",
    "abandoned": "discarded",
    "regenerated": "drafted again",
    "failed": "failed",
    "rating": "rating",
    "preference": "preference",
    "issue_tag": "tag or comment",
    "tool_correction": "corrected tool call",
    "prompt_rewrite": "suggested prompt",
    "exemplar": "exemplar",
    "complaint": "complaint",
    "follow_up": "follow-up question",
}

CAUSES = {
    "system_prompt": "The system prompt",
    "tool_use": "Its use of tools",
    "retrieval": "What it was given to read",
    "reasoning": "Its reasoning",
    "misread_context": "It misread what it was given",
}

MEASURES = {
    "needs_edit": "Would need any change",
    "empty": "Empty, refused or cut off",
    "too_short": "Says almost nothing",
    "evasive": "Evasive",
    "off_topic": "Answers another question",
    "invents": "Has a figure from nowhere",
    "unsupported": "Claims what nothing supports",
    "rude": "Rude",
    "misplaced": "Adds the team's text where it doesn't belong",
    "garbled": "Loops, or is in the wrong language",
    "length": "Words or Chinese characters in an answer",
    "cost": "Cost of an answer",
    "seconds": "Seconds for an answer",
}
"""Those of a try that a manager is shown, besides the patterns."""

ACTORS = {"gate": "the gate", "evidence": "a run", "replay": "its replay", "erasure": "an erasure"}
"""Those in a log that are no person."""

LANGUAGES = {"en": "English", "zh": "Chinese", "mixed": "Mixed", "other": "Other"}

TERMS = {
    "label": LABELS,
    "why": WHY_SET_ASIDE,
    "event": EVENTS,
    "cause": CAUSES,
    "measure": MEASURES,
    "language": LANGUAGES,
}
