"""What replies are about, and what each release saved."""

import polars as pl

from feedback_pipeline.schemas.erasing import ByEvent, NoText, Quoting
from feedback_pipeline.schemas.events import EVENTS
from feedback_pipeline.schemas.table import COUNT, HASH, NUMBER, TEXT, Table

TOPICS = Table(
    "topics",
    EVENTS.pick("week", "agent_id")
    | {
        "topic_id": (TEXT, "The same from week to week."),
        "topic": (TEXT, "The value of the team's column, or the words that set a cluster of requests apart."),
        "from_column": (TEXT, "The team's column. Null for a cluster."),
        "requests": (COUNT, "The conversations that the cluster has had, in this week and before."),
        "centre": (pl.List(NUMBER), "The mean of their opening requests' vectors."),
        "reach": (NUMBER, "The mean cosine distance within which a request joins it."),
        "encoder": (TEXT, "The model behind the vectors."),
    },
    required=("week", "agent_id", "topic_id", "topic"),
    erased=Quoting(("topic",)),
)

REPLY_TOPICS = Table(
    "reply_topics", EVENTS.pick("week", "agent_id", "reply_id") | HASH | TOPICS.pick("topic_id"), erased=ByEvent()
)

RELEASE_SAVINGS = Table(
    "release_savings",
    EVENTS.pick("week", "agent_id")
    | {
        "release_id": (TEXT, "A release that has served replies by the end of this week."),
        "experiment": (TEXT, "The stage of its test that the rates come from. Null if it had no control arm."),
        "control_rate": (NUMBER, "The share of replies with a team change, without it."),
        "candidate_rate": (NUMBER, "The same, with it."),
        "replies": (COUNT, "The replies that it has served, in its test and live."),
        "edits_saved": (NUMBER, "Those replies times the fall in the rate. Negative if it made more work."),
        "edits_saved_low": (NUMBER, "The same at the gate's lower bound."),
        "edits_saved_high": (NUMBER, "The same at its upper bound."),
        "seconds_saved": (NUMBER, "Those replies times the fall in editing time, where both arms log it."),
    },
    required=("week", "agent_id", "release_id", "replies"),
    erased=NoText(),
)
