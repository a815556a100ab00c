"""The declared columns of every table. Storage, the schema check, the views and the UI all read these."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

Column = tuple[pl.DataType, str]

TEXT = pl.String()
TEXTS = pl.List(TEXT)
NUMBER = pl.Float64()
COUNT = pl.Int64()
FLAG = pl.Boolean()
TIME = pl.Datetime("us", "UTC")
SPANS = pl.List(
    pl.Struct(
        {
            "op": TEXT,
            "original_start": COUNT,
            "original_end": COUNT,
            "edited_start": COUNT,
            "edited_end": COUNT,
            "removed": TEXT,
            "added": TEXT,
        }
    )
)


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, Column]
    required: tuple[str, ...] = ()

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema({name: dtype for name, (dtype, _) in self.columns.items()})

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.schema)

    def pick(self, *names: str) -> dict[str, Column]:
        return {name: self.columns[name] for name in names}


CONTRACT: dict[str, Column] = {
    "event_id": (TEXT, "The event's id, or a hash of its content."),
    "timestamp": (TIME, "When it happened."),
    "feedback_type": (TEXT, "What happened to the reply."),
    "agent_id": (TEXT, "The assistant that replied."),
    "session_id": (TEXT, "The conversation."),
    "message_id": (TEXT, "The reply."),
    "user_id": (TEXT, "The user, as a keyed pseudonym."),
    "context": (TEXT, "The chat messages before the reply, as JSON."),
    "retrieved": (TEXT, "The passages that the assistant was given, as JSON."),
    "original": (TEXT, "The reply as shown."),
    "edited": (TEXT, "The reply after the edit."),
    "edit_ops": (TEXT, "Null once applied to make `edited`: masking can't see across keystrokes."),
    "edit_ops_unit": (TEXT, "What the operations counted in: code_points or utf16."),
    "submitted": (FLAG, "Whether the edit was kept."),
    "dwell_ms": (NUMBER, "Reading time before the edit began."),
    "rating": (NUMBER, "A vote (1 or -1) or stars (1 to 5)."),
    "rating_scale": (TEXT, "vote or stars."),
    "tags": (TEXTS, "Issue tags."),
    "comment": (TEXT, "The user's own words about the reply."),
    "source": (TEXT, "human, auto_validator, exemplar or judge."),
    "user_role": (TEXT, "The team's name for the user's role."),
    "tools": (TEXT, "The tools on offer, as JSON."),
    "original_tool_calls": (TEXT, "The calls made, as JSON."),
    "corrected_tool_calls": (TEXT, "The calls that should have been made, as JSON."),
    "suggested_prompt": (TEXT, "A rewrite of a prompt."),
    "target_prompt_type": (TEXT, "The prompt that the rewrite replaces."),
    "alternative": (TEXT, "The other reply of a comparison."),
    "preferred": (TEXT, "original, alternative or tie."),
    "experiment": (TEXT, "The test that the reply was part of."),
    "arm": (TEXT, "control or candidate."),
    "model_version": (TEXT, "The model that replied."),
    "rule_ids": (TEXTS, "The rules in its prompt."),
}
_EXTRA = {"extra": (TEXT, "Columns outside the contract, as a JSON object.")}
_HASH = {"content_hash": (TEXT, "A hash of the event as received. It identifies the row.")}
_WEEK = {"week": (pl.Date(), "The Monday that starts the week.")}

RAW = Table("raw", CONTRACT | _EXTRA | _HASH)

REJECTED = Table(
    "rejected",
    {
        "file": (TEXT, "The file's name."),
        "row": (COUNT, "The row, counted from 1; the line in JSON Lines."),
        "reason": (TEXT, "Why it couldn't be read."),
    },
)

EVENTS = Table(
    "events",
    _WEEK
    | RAW.columns
    | {
        "reply_id": (TEXT, "The message id, or a stand-in for an event that is a reply of its own."),
        "replied_at": (TIME, "The time of the reply's first event."),
        "trust": (NUMBER, "The weight of this user's vote."),
        "fault": (TEXT, "Why the event can't be understood, if it can't."),
    },
    required=("week", "event_id", "timestamp", "feedback_type", "agent_id", "content_hash", "reply_id"),
)

LABELS = Table(
    "labels",
    _HASH
    | {
        "language": (TEXT, "zh, en, mixed or other."),
        "signal": (TEXT, "hard_error, coverage_gap, soft_preference or noise; null when not edited."),
        "edit_types": (TEXTS, "The kinds of edit that apply."),
        "confidence": (NUMBER, "The calibrated probability that the signal is right."),
        "reason": (TEXT, "Why it was labelled so."),
        "off_topic": (FLAG, "The reply answered another question."),
        "spans": (SPANS, "The changes, as code point offsets into both texts."),
        "insertions": (COUNT, "Words or Chinese characters added."),
        "deletions": (COUNT, "Words or Chinese characters removed."),
        "replacements": (COUNT, "Words or Chinese characters replaced."),
        "edit_share": (NUMBER, "Those three over the longer text's length, from 0 to 1."),
        "reordering": (NUMBER, "The share of the change that only moved."),
        "diff_ratio": (NUMBER, "Character similarity, from 0 to 1."),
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
        "fact_key": (TEXT, "Equal for fixes that are worded alike apart from their values."),
        "sentence_keys": (TEXTS, "Hashes of the sentences that a user wrote or accepted."),
        "removed_phrases": (TEXTS, "The phrases that the edit took out."),
    },
    required=("content_hash", "language", "off_topic"),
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
    },
    required=(*EVENTS.required, "language", "weight"),
)

# What a week's events change about earlier weeks' rows. The `edits` view lays these over those rows.
AMENDED = ("drop_reason", "reward_acceptance", "reward", "weight")
AMENDMENTS = Table("amendments", _WEEK | _HASH | EDITS.pick(*AMENDED), required=("week", "content_hash"))

REVIEWS = Table(
    "reviews",
    _WEEK
    | _HASH
    | {
        "reviewer": (TEXT, "Who judged the row."),
        "reviewed_at": (TIME, "When."),
        "keep": (FLAG, "Whether it should be kept. Null where they agreed with the cleaning."),
        "kind": (TEXT, "The kind of edit that it is. Null where they agreed with the label."),
        "reward": (NUMBER, "The reply's reward. Null where they agreed with it."),
    },
)

PATTERN_MEMBERS = Table(
    "pattern_members",
    _WEEK
    | _HASH
    | {
        "pattern_id": (TEXT, "The recurring mistake that the feedback is about."),
        "is_main": (FLAG, "One edit can fix several mistakes. This is its largest."),
    },
)

PATTERNS = Table(
    "patterns",
    EDITS.pick("week", "agent_id")
    | PATTERN_MEMBERS.pick("pattern_id")
    | {
        "name": (TEXT, "What the assistant does wrong."),
        "status": (TEXT, "Its trend: new, growing, steady, fading, gone or back_again."),
        "size": (COUNT, "The records that joined it this week."),
        "users": (COUNT, "The users who made them."),
        "replies": (COUNT, "The agent's replies this week."),
        "rate": (NUMBER, "Size over replies."),
        "severity": (NUMBER, "How bad a reply with this mistake is, from 0 to 1."),
        "mean_reward": (NUMBER, "The mean reward of the replies that had it."),
        "intent": (TEXT, "What the users want instead."),
        "cause": (TEXT, "system_prompt, tool_use, retrieval, reasoning or misread_context."),
        "fix_in": (TEXT, "Where to fix it."),
        "tool_step": (TEXT, "The tool call that went wrong, if one did."),
        "examples": (TEXTS, "Its most typical changes."),
        "example_event_ids": (TEXTS, "The events that those come from."),
    },
)

RULES = Table(
    "rules",
    PATTERNS.pick("week", "agent_id", "pattern_id", "intent", "cause", "fix_in")
    | {
        "rule_id": (TEXT, "The rule's id."),
        "status": (TEXT, "draft, approved, rejected, in_test, active or retired."),
        "text": (TEXT, "The instruction."),
        "description": (TEXT, "The mistake that it prevents."),
        "author": (TEXT, "A person, llm:MODEL, or evidence for a draft that no LLM wrote."),
        "reviewer": (TEXT, "Who last approved, rejected or retired it."),
        "priority": (COUNT, "Higher goes first."),
        "scope": (TEXT, "The requests that it applies to."),
        "evidence": (TEXTS, "Events that it was drafted from."),
        "replay": (TEXT, "What replaying it showed."),
        "resolved_until": (TIME, "Its pattern's feedback up to this time counts as resolved."),
    },
)

# A dataset version holds these columns, and its id is their hash: no pseudonym or pattern id belongs here.
VERSION = Table(
    "version",
    {"sample_id": (TEXT, "A hash of the sample's kind and event.")}
    | EDITS.pick("event_id", "timestamp", "agent_id", "language")
    | {
        "event_ids": (TEXTS, "Every event that the sample was made from."),
        "kind": (TEXT, "sft, preference, unpaired, critique, prompt_rewrite, off_topic or anchor."),
        "split": (TEXT, "train, validation or test."),
        "weight": (NUMBER, "How much the sample counts in the loss."),
        "prompt": (TEXT, "The chat messages to answer, as JSON."),
        "chosen": (TEXT, "The good reply."),
        "rejected": (TEXT, "The bad reply."),
        "chosen_tool_calls": (TEXT, "The good reply's tool calls, as JSON."),
        "rejected_tool_calls": (TEXT, "The bad reply's tool calls, as JSON."),
        "tool_error": (TEXT, "wrong_tool, wrong_arguments or wrong_order."),
        "entity_fix": (FLAG, "The fix changed a name, place, date, amount, number or negation."),
        "retrieval_gap": (FLAG, "The fix needs a value that the context lacks, so it is no target."),
    }
    | EDITS.pick("tools", "comment", "target_prompt_type", "signal", "reward", "user_role"),
    required=("sample_id", "event_id", "timestamp", "agent_id", "kind", "split", "weight", "prompt"),
)

SPLITS = Table(
    "splits",
    _WEEK
    | VERSION.columns
    | EDITS.pick("content_hash", "reply_id", "session_id")
    | {"drop_reason": (TEXT, "Why the sample is set aside; null when it is in the dataset.")},
    required=("week", "sample_id", "event_id", "timestamp", "agent_id", "kind", "weight"),
)

SAMPLES = Table(
    "samples",
    _WEEK | {"dataset_version": (TEXT, "The version's id, a hash of its rows.")} | VERSION.columns,
    required=("week", "dataset_version", *VERSION.required),
)

# A rerun replaces a week's `samples`. These two keep the lineage of every version and run, without the text.
VERSION_MEMBERS = Table(
    "version_members",
    SAMPLES.pick("dataset_version", "agent_id", "sample_id", "event_id", "event_ids", "kind", "split", "language"),
)
TRAINED_SAMPLES = Table(
    "trained_samples",
    {"run_id": (TEXT, "The run. It has the samples of the runs that it started from too.")}
    | {name: column for name, column in VERSION_MEMBERS.columns.items() if name != "split"},
)

RUNS = Table(
    "runs",
    SAMPLES.pick("week", "agent_id", "dataset_version")
    | {
        "run_id": (TEXT, "MLflow's id for the run."),
        "method": (TEXT, "sft, dpo, kto, reward_model or ppo."),
        "status": (TEXT, "MLflow's status."),
        "started_at": (TIME, "When it started."),
        "base_model": (TEXT, "The model that it adapts."),
        "model_version": (TEXT, "The registered model, as name/version."),
        "metrics": (TEXT, "The last value of each metric, as JSON."),
    },
)

DECISIONS = Table(
    "decisions",
    EDITS.pick("week", "agent_id")
    | {
        "decided_at": (TIME, "When the gate looked."),
        "release_id": (TEXT, "The release that it judged."),
        "experiment": (TEXT, "The test's name; null before one starts."),
        "stage": (TEXT, "offline, canary or trial."),
        "verdict": (TEXT, "advance, hold, rollback or invalid."),
        "reasons": (TEXTS, "The verdict's reasons, in words."),
        "metrics": (TEXT, "The evidence, as JSON."),
    },
)

RELEASES = Table(
    "releases",
    DECISIONS.pick("week", "agent_id", "release_id", "experiment", "verdict", "reasons")
    | RUNS.pick("model_version", "run_id", "dataset_version")
    | {
        "rule_set": (TEXT, "The version of its rules."),
        "rule_ids": (TEXTS, "Its rules."),
        "changed_at": (TIME, "When it changed."),
        "stage": (TEXT, "What the release became: waiting, canary, trial, live, ended, rolled_back or rule_retired."),
        "actor": (TEXT, "gate, or the person who acted."),
    },
)
