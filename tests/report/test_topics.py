import json

import polars as pl
import pytest

from feedback_pipeline.report import topics
from feedback_pipeline.schemas.report import TOPICS
from feedback_pipeline.settings import Report, Settings

ITEMS = (("lamp", "台灯"), ("chair", "椅子"), ("kettle", "水壶"), ("tent", "帐篷"))
EXCHANGES = {
    "refund": ("Can I get a refund for the {}?", "We refund within 14 days.", "我想给{}申请退款", "14天内可以退款。"),
    "parcel": (
        "Where is the parcel with my {}?",
        "The courier brings it soon.",
        "我的{}快递到哪了",
        "快递员很快送到。",
    ),
    "login": (
        "I forgot my password, buying a {}.",
        "Reset your password here.",
        "买{}时忘记密码了",
        "请在这里重置密码。",
    ),
}


def week_of(*kinds):
    rows = []
    for kind, item, language in ((k, item, n) for k in kinds for item in ITEMS for n in (0, 1)):
        request, answer = EXCHANGES[kind][2 * language :][:2]
        turns = [("user", "Hi"), ("assistant", "Hello!"), ("user", request.format(item[language]))]
        turns += [("assistant", answer), ("user", "Yes")]
        context = json.dumps([{"role": role, "content": text} for role, text in turns])
        rows.append({"kind": kind, "context": context, "original": "Done."})
    ids = dict.fromkeys(
        ("reply_id", "content_hash", "user_id", "session_id", "customer_key"), pl.row_index().cast(pl.String)
    )
    return pl.DataFrame(rows).with_columns(**ids, extra=pl.lit(None, pl.String))


def find(events, earlier=None, column=None):
    earlier = TOPICS.empty() if earlier is None else earlier.topics
    found = topics.find_topics(events.lazy(), earlier, Report(topic_column=column), Settings().patterns.encoder)
    placed = events.join(found.replies.select("reply_id", "topic_id"), on="reply_id", how="left")
    return found, dict(placed.group_by("kind").agg(pl.col("topic_id").unique()).rows())


@pytest.mark.parametrize("embedded", [1000, 14])
def test_both_languages_share_a_topic_that_keeps_its_id_when_another_appears(embedded, monkeypatch):
    first, before = find(week_of("refund", "parcel"))
    monkeypatch.setattr(topics, "MAX_EMBEDDED", embedded)
    second, after = find(week_of("login", "refund"), first)
    assert after["refund"] == before["refund"]
    assert len({*before["refund"], *before["parcel"], *after["login"]} - {None}) == second.topics.height == 3
    name = first.topics.filter(topic_id=before["refund"][0])["topic"].item()
    assert ("refund" in name, "退款" in name) == (True, True)


@pytest.mark.parametrize("person", ["user_id", "customer_key"])
def test_a_name_quotes_no_one_person(person):
    found, _ = find(week_of("refund", "parcel").with_columns(pl.lit("alone").alias(person)))
    assert found.topics["topic"].str.contains(r"^(Unnamed topic|未命名主题) \d$").to_list() == [True, True]


def test_a_column_on_few_replies_is_used_only_when_it_is_named():
    events = week_of("refund", "parcel").with_columns(
        extra=pl.when(pl.row_index() < 2).then(pl.lit('{"CATEGORY": ["Rude", "Slow"]}'))
    )
    assert (find(events)[0].column, find(events, column="Queue")[0].column) == (None, None)
    assert find(events, column="category")[0].topics["topic"].to_list() == ["Rude"]


def test_a_help_desks_messages_without_a_draft_need_no_topic():
    drafts = week_of("refund").with_columns(extra=pl.lit('{"category": "Returns"}'))
    messages = week_of("parcel", "refund").with_columns(
        reply_id="m" + pl.col("reply_id"), original=pl.lit(None, pl.String)
    )
    assert find(pl.concat([drafts, messages]))[0].column == "category"


def test_too_few_requests_have_no_topic():
    assert find(week_of("refund").head(1))[1] == {"refund": [None]}
    assert find(week_of("refund").with_columns(context=pl.lit(None, pl.String)))[1] == {"refund": [None]}
