"""Grouping changes into recurring mistakes, with the number of groups left to the data."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.cluster import AgglomerativeClustering

from feedback_pipeline.home.models import Vectors, embed
from feedback_pipeline.home.settings import Patterns

MAX_CLUSTERED = 4000
"""Clustering is quadratic, so it takes this many changes. The rest join the nearest pattern."""

STRAY = -1


def main_change(spans: pl.Expr) -> list[pl.Expr]:
    """What an edit's largest change removed and added. Replies cluster by topic, but changes by mistake."""
    size = pl.element().struct.field("removed").str.len_bytes() + pl.element().struct.field("added").str.len_bytes()
    largest = spans.list.get(spans.list.eval(size).list.arg_max())
    return [
        largest.struct.field(side).str.strip_chars().str.replace_all(r"\d{5,}", "#").str.slice(0, 200).alias(side)
        for side in ("removed", "added")
    ]


def embed_changes(changes: pl.DataFrame, settings: Patterns) -> Vectors:
    """The two sides' embeddings end to end, so that A → B is far from B → A."""
    sides = [embed(settings.encoder, changes[side].to_list()) for side in ("removed", "added")]
    return np.hstack(sides) / np.float32(np.sqrt(2))


def nearest(vectors: Vectors, centres: Vectors, settings: Patterns) -> NDArray[np.int64]:
    if not len(centres):
        return np.full(len(vectors), STRAY)
    cosines = vectors @ centres.T
    return np.where(cosines.max(axis=1) >= 1 - settings.max_distance, cosines.argmax(axis=1), STRAY)


def discover(vectors: Vectors, users: list[str], settings: Patterns) -> list[Vectors]:
    """The centres of the groups that have enough records and users."""
    if len(vectors) < settings.min_records:
        return []
    chosen = np.random.default_rng(0).permutation(len(vectors))[:MAX_CLUSTERED]
    clustering = AgglomerativeClustering(
        n_clusters=None, distance_threshold=settings.max_distance, metric="cosine", linkage="average"
    )
    groups = clustering.fit_predict(vectors[chosen])
    centres = []
    for group in np.unique(groups):
        members = chosen[groups == group]
        if len(members) >= settings.min_records and len({users[row] for row in members}) >= settings.min_users:
            centres.append(vectors[members].mean(axis=0))
    return centres
