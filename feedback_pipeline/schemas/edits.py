"""Events with their labels and rewards, and what reviewers made of those."""

import polars as pl

from feedback_pipeline.schemas.erasing import ByEvent, Elsewhere
from feedback_pipeline.schemas.events import EVENTS
from feedback_pipeline.schemas.table import COUNT, FLAG, HASH, NUMBER, SPANS, TEXT, TEXTS, TIME, WEEK, Table

_PATCHES = pl.List(pl.Struct({"start": COUNT, "end": COUNT, "text": TEXT, "edited_start": COUNT}))
CHANGE = Table(
    "changes",
    {
        "number": (COUNT, "Its place among the edit's changes, from 1."),
        "owner": (TEXT, "software, personal, case or team."),
        "kind": (TEXT, "What a reviewer would call it; null for the software's."),
        "signal": (TEXT, "hard_error, coverage_gap, soft_preference or noise; null unless it is the team's."),
        "edit_type": (TEXT, "The kind of edit, as in `edit_types`."),
        "confidence": (NUMBER, "The probability that the label is right."),
        "reason": (TEXT, "Why it was labelled so."),
        "labelled_by": (TEXT, "rule, model, comment, desk, reviewer, refit, or llm: and the judge's name."),
        "shape": (TEXT, "What it does to the text: value, words, rewrite, sentence, format, signature and so on."),
        "removed": (TEXT, "What the reply said. For a change made in several places, the first."),
        "added": (TEXT, "What was sent instead."),
        "original_start": (COUNT, "Where `removed` starts in `original`, in code points."),
        "original_end": (COUNT, "Where it ends."),
        "edited_start": (COUNT, "Where `added` starts in `edited`."),
        "edited_end": (COUNT, "Where it ends."),
        "sentence_start": (COUNT, "Where its sentence starts in `original`."),
        "sentence_end": (COUNT, "Where that ends."),
        "patches": (_PATCHES, "Every stretch of `original` that it replaces, and with what."),
        "lesson": (_PATCHES, "Where only a pattern in it is the team's: what the target gets instead of `patches`."),
        "change_key": (TEXT, "Equal for the same change in any reply."),
        "new_values": (TEXTS, "Values that it brings in and no source had."),
        "source": (TEXT, "What it goes against: a passage's id, title or first words, system_prompt, or a tool."),
        "source_says": (TEXT, "The line of that source."),
        "source_should_say": (TEXT, "That line, corrected."),
        "claim_key": (TEXT, "Equal for changes that say the same against the same line."),
        "source_verdict": (TEXT, "outdated if editors agree, upheld if the editor is wrong, or open."),
    },
    erased=Elsewhere("the `changes` column of `edits`"),
)

LABELS = Table(
    "labels",
    HASH
    | {
        "language": (TEXT, "zh, en, mixed or other."),
        "signal": (TEXT, "hard_error, coverage_gap, soft_preference or noise; null without a team change."),
        "changes": (pl.List(pl.Struct(CHANGE.schema)), "The edit's changes, as in the view of that name."),
        "team_changes": (COUNT, "How many of those are the team's; null when not edited."),
        "target": (TEXT, "The reply with its team changes alone. Samples teach this."),
        "edit_types": (TEXTS, "The kinds of edit that apply."),
        "confidence": (NUMBER, "The calibrated probability that the signal is right."),
        "reason": (TEXT, "Why it was labelled so."),
        "off_topic": (FLAG, "The reply answered another question."),
        "spans": (SPANS, "Every difference, whoever made it, as code point offsets into both texts."),
        "insertions": (COUNT, "Words or Chinese characters added."),
        "deletions": (COUNT, "Words or Chinese characters removed."),
        "replacements": (COUNT, "Words or Chinese characters replaced."),
        "edit_share": (NUMBER, "Those three over the longer text's length, from 0 to 1."),
        "kept_share": (NUMBER, "The share of the reply's words that the team's and the case's changes leave."),
        "reordering": (NUMBER, "The share of the change that only moved."),
        "diff_ratio": (NUMBER, "Character similarity, from 0 to 1."),
        "target_ratio": (NUMBER, "The same for the team's changes alone."),
        "similarity": (NUMBER, "Semantic similarity of the changed sentences."),
        "entity_changes": (TEXTS, "Which of name, place, date, amount, number and negation changed."),
        "new_values": (TEXTS, "Values that the fix brings in and the context lacks."),
        "severity": (NUMBER, "How much the edit changed, from 0 to 1, whatever the reply's length."),
        "edit_value": (NUMBER, "What the edit teaches."),
        "screen_reason": (TEXT, "The cleaning rule that the event fails on its own."),
        "request_key": (TEXT, "A hash of the context, ignoring case, spaces and punctuation."),
        "exact_key": (TEXT, "Equal for the same feedback on the same reply to the same request."),
        "near_key": (TEXT, "Equal for one user's same change to nearly the same reply and request."),
        "question_key": (TEXT, "Equal for events that settle the same point of one request."),
        "answer_key": (TEXT, "Equal for those that settle it the same way."),
        "sentence_keys": (TEXTS, "Hashes of the sentences that a user wrote or accepted."),
        "removed_phrases": (TEXTS, "The phrases that the edit took out."),
    },
    required=("content_hash", "language", "off_topic"),
    erased=ByEvent(),
)

EDITS = Table(
    "edits",
    EVENTS.columns
    | LABELS.columns
    | {
        "drop_reason": (TEXT, "Why the row is set aside; null when it is kept."),
        "reward_correction": (NUMBER, "The reward's part for how much was wrong, from -1 to 1."),
        "reward_acceptance": (NUMBER, "Its part for whether people took the reply, from -1 to 1."),
        "reward_phrasing": (NUMBER, "Its part for phrasing that keeps getting edited, from -1 to 0."),
        "reward": (NUMBER, "The original reply's score, from -1 to 1; null for silence."),
        "weight": (NUMBER, "How much the row counts in training."),
        "before_audit": (TEXT, "Where the audit corrected the row: what the pipeline had proposed, as JSON."),
    },
    required=(*EVENTS.required, "language", "weight"),
    erased=ByEvent(borrows=True),
)

# What a week's events change about earlier weeks' rows. The `edits` view lays these over those rows.
AMENDED = ("drop_reason", "reward_acceptance", "reward", "weight")
# These only where an amendment has `changes`.
RELABELLED = (
    *("changes", "team_changes", "target", "signal", "edit_types", "confidence", "reason", "new_values"),
    *("edit_value", "screen_reason", "reward_correction"),
)
AMENDMENTS = Table(
    "amendments",
    WEEK | HASH | EDITS.pick(*AMENDED, *RELABELLED),
    required=("week", "content_hash"),
    erased=ByEvent(borrows=True),
)

REVIEWS = Table(
    "reviews",
    WEEK
    | HASH
    | {
        "reviewer": (TEXT, "Who judged the row."),
        "reviewed_at": (TIME, "When."),
        "keep": (FLAG, "Whether it should be kept. Null where they left that to the cleaning."),
        "kind": (TEXT, "The kind of edit that it is. Null where they agreed with the label."),
        "reward": (NUMBER, "The reply's reward. Null where they agreed with it."),
        "change_kinds": (TEXT, "The kinds that they gave single changes, as JSON by `change_key`."),
        "proposed": (TEXT, "What the pipeline had proposed, as JSON."),
    },
    erased=ByEvent(),
)
