"""The weekly stage that matches edits to known patterns, and finds new ones among the rest."""

from datetime import date

import numpy as np
import polars as pl

from feedback_pipeline.edits.settle import VOTER
from feedback_pipeline.home import checks, state, tables
from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.models import Vectors
from feedback_pipeline.home.receipts import Report
from feedback_pipeline.home.schemas import EDITS, PATTERN_MEMBERS, PATTERNS
from feedback_pipeline.patterns import cluster

_KNOWN = {"pattern_id": pl.String, "first_week": pl.String}


def _known(home: Home, agent: str) -> tuple[pl.DataFrame, Vectors]:
    with state.transaction(home) as db:
        rows = db.execute(
            "SELECT 'p' || number, first_week, centre FROM patterns WHERE agent_id = ? AND encoder = ?",
            (agent, home.settings.patterns.encoder),
        ).fetchall()
    centres = np.array([np.frombuffer(row[2], dtype=np.float32) for row in rows], dtype=np.float32)
    return pl.DataFrame([row[:2] for row in rows], schema=_KNOWN, orient="row"), centres


def _assign(home: Home, week: date, agent: str, edits: pl.DataFrame) -> pl.DataFrame:
    settings = home.settings.patterns
    vectors = cluster.embed_changes(edits, settings)
    strays = np.flatnonzero(cluster.nearest(vectors, _known(home, agent)[1], settings) == cluster.STRAY)
    users = edits["voter"].gather(strays).to_list()
    with state.transaction(home) as db:
        for centre in cluster.discover(vectors[strays], users, settings):
            db.execute(
                "INSERT INTO patterns (agent_id, encoder, first_week, centre) VALUES (?, ?, ?, ?)",
                (agent, settings.encoder, str(week), centre.tobytes()),
            )
    known, centres = _known(home, agent)
    index = cluster.nearest(vectors, centres, settings)
    rows = np.flatnonzero(index != cluster.STRAY)
    closeness = [float(vectors[row] @ centres[index[row]]) for row in rows]
    return edits[rows].hstack(known[index[rows]]).with_columns(closeness=pl.Series(closeness, dtype=pl.Float64))


def cluster_week(home: Home, week: date) -> Report:
    edits = (
        tables.scan(home, EDITS, [week])
        .filter(pl.col("drop_reason").is_null(), pl.col("signal").is_not_null())
        .select(
            "week",
            "content_hash",
            "event_id",
            "agent_id",
            VOTER.alias("voter"),
            "reward",
            *cluster.main_change(pl.col("spans")),
        )
        .collect()
    )
    members, patterns = PATTERN_MEMBERS.empty(), PATTERNS.empty()
    if edits.height:
        with home.lock("patterns"):
            found = pl.concat(
                _assign(home, week, agent, rows) for (agent,), rows in edits.group_by("agent_id", maintain_order=True)
            )
        members = found.select(*PATTERN_MEMBERS.columns)
        patterns = (
            found.group_by("week", "agent_id", "pattern_id", maintain_order=True)
            .agg(
                # From this week's masked text: a stored name would outlive a change of the masking settings.
                name=pl.format("“{}” → “{}”", "removed", "added").get(pl.col("closeness").arg_max()),
                status=pl.when(pl.first("first_week") == str(week)).then(pl.lit("new")).otherwise(pl.lit("known")),
                size=pl.len().cast(pl.Int64),
                users=pl.n_unique("voter").cast(pl.Int64),
                mean_reward=pl.mean("reward"),
                example_event_ids=pl.col("event_id").top_k_by("closeness", 3),
            )
            .select(*PATTERNS.columns)
        )
    report = Report(
        {"rows": patterns.height, "edits": edits.height, "edits_in_patterns": members.height},
        [checks.schema(patterns, PATTERNS)],
    )
    if not report.failures:
        tables.write(home, PATTERN_MEMBERS, week, members)
        tables.write(home, PATTERNS, week, patterns)
    return report
