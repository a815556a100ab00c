"""What the gate decided, and what became of each release."""

from feedback_pipeline.schemas.datasets import RUNS
from feedback_pipeline.schemas.edits import EDITS
from feedback_pipeline.schemas.erasing import NoText
from feedback_pipeline.schemas.table import TEXT, TEXTS, TIME, Table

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
    erased=NoText(),
)

RELEASES = Table(
    "releases",
    DECISIONS.pick("week", "agent_id", "release_id", "experiment", "verdict", "reasons")
    | RUNS.pick("model_version", "run_id", "dataset_version")
    | {
        "model": (TEXT, "The hosted model that it names."),
        "rule_set": (TEXT, "The version of its rules."),
        "rule_ids": (TEXTS, "Its rules."),
        "changed_at": (TIME, "When it changed."),
        "stage": (TEXT, "waiting, canary, trial, live, ended or rolled_back; or rule_retired or rule_restored."),
        "actor": (TEXT, "gate, or the person who acted."),
    },
    erased=NoText(),
)
