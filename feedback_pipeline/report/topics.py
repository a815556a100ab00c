"""Each reply's topic: the value of a team's own column, or else the cluster of its conversation's opening."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.asking import MAX_CHARS, key_words, without_ids
from feedback_pipeline.encoders.running import Vectors, embed
from feedback_pipeline.hashing import digest
from feedback_pipeline.masking.ownership import MANY
from feedback_pipeline.masking.people import CUSTOMER
from feedback_pipeline.report import clustering
from feedback_pipeline.report.clustering import NO_TOPIC, Topic
from feedback_pipeline.schemas.report import TOPICS
from feedback_pipeline.settings import Report
from feedback_pipeline.text.scripts import has_han

USUAL_COLUMNS = ("topic", "category", "主题", "分类", "类别")
MAX_EMBEDDED = 1000
"""The most distinct requests of a week to embed. The rest go by their words, to the topics of those."""

_MAX_TOKENS = 48
_EXCHANGE = pl.Struct({"request": pl.String, "answer": pl.String})
_GREETING_BYTES = 16
_NAME_WORDS = 3


class Topics(NamedTuple):
    topics: pl.DataFrame
    replies: pl.DataFrame
    """The `reply_id`, `content_hash` and `topic_id` of each reply that has a topic."""
    column: str | None


def opening_exchange(event: dict[str, str | None]) -> dict[str, str]:
    """The first request that is more than a hello, without its ids, and the answer. A later turn is often a "yes"."""
    request, answer = "", event["original"]
    for message in chat.messages_of(event["context"]):
        has_asked = len(request.encode()) > _GREETING_BYTES
        if message["role"] == "user" and not has_asked:
            request = without_ids(f"{request} {chat.text_of(message)[:MAX_CHARS]}")
        elif message["role"] == "assistant" and has_asked and (text := chat.text_of(message)):
            answer = text
            break
    return {"request": request, "answer": (answer or request)[:MAX_CHARS]}


def _topic_id(origin: object) -> str:
    return f"t{digest(origin, length=10)}"


def _names(requests: pl.DataFrame) -> dict[int, str]:
    """The words that are commonest in each cluster, for how common they are in all. None is one person's."""
    people = requests["label", "request", "users", "customers"].rows()
    rows = [(label, key_words(text), who) for label, text, *who in people]
    overall, names = Counter(word for _, words, _ in rows for word in words), {}
    for label in {label for label, _, _ in rows} - {NO_TOPIC}:
        in_topic = [(words, who) for other, words, who in rows if other == label]
        counts = Counter(word for words, _ in in_topic for word in words)
        ranked = sorted(counts, key=lambda w: (-counts[w] * math.sqrt(counts[w] / overall[w]), w))
        chosen: list[str] = []
        for word in ranked[: 5 * _NAME_WORDS]:
            users, customers = zip(*(who for words, who in in_topic if word in words), strict=True)
            is_shared = min(len(set().union(*users)), len(set().union(*customers))) >= MANY
            if is_shared and not any(word[:5] in other or other[:5] in word for other in chosen):
                chosen.append(word)
        names[label] = ", ".join(chosen[:_NAME_WORDS])
    return names


def _by_words(embedded: pl.DataFrame, rest: pl.Series) -> Iterable[int]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import RidgeClassifier
    from sklearn.pipeline import make_pipeline

    if rest.is_empty() or embedded["label"].n_unique() == 1:
        return [embedded["label"][0]] * len(rest)
    model = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3)), RidgeClassifier())
    model.fit(embedded["request"], embedded["label"])
    return [
        int(label) for start in range(0, len(rest), 20_000) for label in model.predict(rest[start : start + 20_000])
    ]


def _distinct_requests(replies: pl.DataFrame) -> pl.DataFrame:
    """The commonest first, and then in an order that has nothing to do with time or topic."""
    return (
        replies.group_by("request")
        .agg(
            pl.first("answer"),
            talks=pl.coalesce("session_id", "reply_id").n_unique(),
            users=pl.coalesce("user_id", "session_id", "reply_id").unique(maintain_order=True).head(MANY),
            customers=pl.col("customer").unique(maintain_order=True).head(MANY),
        )
        .sort("talks", pl.col("request").map_elements(digest, pl.String), descending=True)
    )


def _vectors(requests: pl.DataFrame, encoder: str) -> Vectors:
    """Requests alone cluster by the product that they name. The answer says what was wanted of it."""
    halves = [embed(encoder, requests[side].to_list(), _MAX_TOKENS) for side in ("request", "answer")]
    return np.hstack(halves) * np.float32(0.5**0.5)


def _described(topics: list[Topic], requests: pl.DataFrame, encoder: str) -> pl.DataFrame:
    """A topic is named again only by a week that has more of it than all the weeks before."""
    names, rows = _names(requests), []
    for label, topic in enumerate(topics):
        members = requests.filter(label=label)
        topic_id = topic.topic_id or _topic_id(members["request"].to_list())
        name = names.get(label) if 2 * members["talks"].sum() > topic.requests else None
        unnamed = "未命名主题" if any(map(has_han, members["request"].head(1))) else "Unnamed topic"
        row = {"topic_id": topic_id, "topic": name or topic.name or f"{unnamed} {label + 1}", "encoder": encoder}
        rows.append(row | {"centre": topic.centre.tolist(), "requests": topic.requests, "reach": topic.reach})
    return pl.from_dicts(rows, schema=TOPICS.schema)


def _clustered(events: pl.LazyFrame, earlier: pl.DataFrame, encoder: str) -> Topics:
    exchange = pl.struct("context", "original").map_elements(opening_exchange, _EXCHANGE)
    replies = (
        events.filter(pl.col("context").is_not_null())
        .filter(pl.col("reply_id").is_first_distinct())
        .select("reply_id", "content_hash", "session_id", "user_id", CUSTOMER, exchange.struct.unnest())
        .filter(pl.col("request").str.contains(r"\p{L}"))
        .collect()
    )
    requests, earlier = _distinct_requests(replies), earlier.filter(encoder=encoder)
    if requests.is_empty():
        return Topics(earlier, replies.with_columns(topic_id=pl.lit(None, pl.String)), None)
    stored = earlier["centre", "reach", "requests", "topic_id", "topic"].rows()
    known = [Topic(np.array(centre, dtype=np.float32), *rest) for centre, *rest in stored]
    embedded = requests.head(MAX_EMBEDDED)
    labels, topics = clustering.cluster(_vectors(embedded, encoder), embedded["talks"].to_numpy(), known)
    embedded = embedded.with_columns(label=pl.Series(labels))
    described = _described(topics, embedded, encoder)
    ids = dict(enumerate(described["topic_id"]))
    every = [ids.get(label) for label in (*labels.tolist(), *_by_words(embedded, requests["request"][MAX_EMBEDDED:]))]
    placed = requests.select("request", topic_id=pl.Series(every, dtype=pl.String))
    return Topics(described, replies.join(placed, on="request", maintain_order="left").drop_nulls("topic_id"), None)


def _own_value(column: str, extra: str) -> str | None:
    """Of a list of tags, the first."""
    for name, value in json.loads(extra).items():
        value = next(iter(value), None) if isinstance(value, list) else value
        if name.casefold() == column.casefold() and value is not None and (text := " ".join(str(value).split())):
            return text[:MAX_CHARS]
    return None


def _from_column(events: pl.LazyFrame, column: str) -> Topics:
    value = pl.col("extra").map_elements(lambda extra: _own_value(column, extra), pl.String)
    replies = (
        events.filter(pl.col("extra").str.to_lowercase().str.contains(chat.to_json(column.lower()), literal=True))
        .select("reply_id", "content_hash", topic=value)
        .drop_nulls("topic")
        .unique("reply_id", keep="last", maintain_order=True)
        .with_columns(topic_id=pl.col("topic").map_elements(lambda name: _topic_id(name.casefold()), pl.String))
        .collect()
    )
    names = replies.group_by("topic_id").agg(pl.col("topic").mode().min(), from_column=pl.lit(column))
    return Topics(pl.from_dicts(names.sort("topic_id").to_dicts(), schema=TOPICS.schema), replies, column)


def find_topics(events: pl.LazyFrame, earlier: pl.DataFrame, settings: Report, encoder: str) -> Topics:
    """For one agent's week. `earlier` has its topics as they last stood.

    A column that nobody named must cover half the replies: a `category` on complaints alone is not their topic.
    """
    drafts = events.drop_nulls("original").select(pl.n_unique("reply_id")).collect().item()
    needed = 1 if settings.topic_column else max(1, drafts / 2)
    for column in [settings.topic_column] if settings.topic_column else USUAL_COLUMNS:
        if (found := _from_column(events, column)).replies.height >= needed:
            return found
    return _clustered(events, earlier, encoder)
