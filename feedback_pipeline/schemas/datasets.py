"""Samples, dataset versions and the runs that trained on them."""

from feedback_pipeline.schemas.edits import EDITS
from feedback_pipeline.schemas.erasing import BySample, NoText
from feedback_pipeline.schemas.table import FLAG, NUMBER, TEXT, TEXTS, TIME, WEEK, Table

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
    | EDITS.pick("tools", "comment", "target_prompt_type", "signal", "reward", "user_role")
    | {"patterns": (TEXT, "As JSON, the checks of the training rows' patterns that its edit is a case of.")},
    required=("sample_id", "event_id", "timestamp", "agent_id", "kind", "split", "weight", "prompt"),
    erased=BySample(),
)

SPLITS = Table(
    "splits",
    WEEK
    | VERSION.columns
    | EDITS.pick("content_hash", "reply_id", "session_id")
    | {"drop_reason": (TEXT, "Why the sample is set aside; null when it is in the dataset.")},
    required=("week", "sample_id", "event_id", "timestamp", "agent_id", "kind", "weight"),
    erased=BySample(),
)

SAMPLES = Table(
    "samples",
    WEEK | {"dataset_version": (TEXT, "The version's id, a hash of its rows.")} | VERSION.columns,
    required=("week", "dataset_version", *VERSION.required),
    erased=BySample(),
)

# A rerun replaces a week's `samples`. These two keep the lineage of every version and run, without the text.
VERSION_MEMBERS = Table(
    "version_members",
    SAMPLES.pick("dataset_version", "agent_id", "sample_id", "event_id", "event_ids", "kind", "split", "language"),
    erased=BySample(),
)
TRAINED_SAMPLES = Table(
    "trained_samples",
    {"run_id": (TEXT, "The run. It has the samples of the runs that it started from too.")}
    | {name: column for name, column in VERSION_MEMBERS.columns.items() if name != "split"},
    erased=BySample(),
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
    erased=NoText(),
)
