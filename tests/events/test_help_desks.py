import hmac
import json
import time

import pytest
from fastapi.testclient import TestClient
from support import at, build_data, cli, query, stored

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import buffer
from feedback_pipeline.service.access import access_for
from feedback_pipeline.service.app import create_app

DRAFT = "Your parcel left on Monday.\n\nIt takes 5 days."
SHOWN = {"timestamp": at(0.01), "agent_id": "shop", "session_id": 47, "context": "Where is it?", "original": DRAFT}
CUSTOMER, AGENT, COPIED_IN = 11, 22, 33


def audit(number, author, body, *more, public=True, channel="web"):
    comment = {"id": 900 + number, "type": "Comment", "author_id": author, "body": body, "public": public}
    stamp = {"id": number, "ticket_id": 47, "created_at": f"2026-09-07T00:{number:02}:00Z", "author_id": author}
    return stamp | {"via": {"channel": channel, "source": {"rel": None}}, "events": [comment, *more]}


def field(kind, name, value):
    return {"id": 1, "type": kind, "field_name": name, "value": str(value)}


AUDITS = [
    audit(0, CUSTOMER, "Where is my parcel?", field("Create", "requester_id", CUSTOMER)),
    audit(1, -1, "We got your request.", channel="rule"),
    audit(2, COPIED_IN, "I'd like to know too.", channel="email"),
    audit(3, AGENT, "Asking the depot.", field("Change", "assignee_id", AGENT), public=False),
    audit(4, AGENT, "Your parcel left on Monday."),
    audit(5, AGENT, "It takes 3 days."),
    audit(6, CUSTOMER, "Thanks!"),
    audit(7, AGENT, "You're welcome."),
]
USERS = [{"id": CUSTOMER, "role": "end-user"}, {"id": AGENT, "role": "agent"}, {"id": COPIED_IN, "role": "end-user"}]


def assert_paired(home):
    build_data(home, [SHOWN], "edits")
    assert query(home, "select agent_id, edited from edits where changes is not null") == [
        {"agent_id": "shop", "edited": DRAFT.replace("5", "3")}
    ]
    assert query(home, "select replies, undrafted from weekly_totals") == [{"replies": 1, "undrafted": 1}]
    assert set(stored(home)["edited"]) == {None, "Your parcel left on Monday.", "It takes 3 days.", "You're welcome."}


@pytest.mark.parametrize(
    ("files", "guesses"),
    [
        ({"a.json": [{"audits": AUDITS, "after_cursor": None}]}, True),
        ({"a.json": [{"audits": AUDITS, "users": USERS}]}, False),
        ({"a.jsonl": AUDITS[::-1], "users.json": [{"users": USERS, "next_page": None}]}, False),
        ({"a.jsonl": [{"audits": AUDITS[:5]}, {"audits": AUDITS[3:]}], "b.json": [{"audit": AUDITS[4]}]}, True),
    ],
)
def test_zendesks_audits(home, tmp_path, files, guesses):
    for name, records in files.items():
        (tmp_path / name).write_text("\n".join(map(json.dumps, records)))
    said = cli("ingest", "--from", "zendesk", *(tmp_path / name for name in files), home=home)
    assert ("Give the users too" in said, "0 rejected" in said) == (guesses, True)
    assert_paired(home)


def test_an_export_without_its_users_takes_back_nothing_that_one_with_them_said(home, tmp_path):
    audits = [audit(1, COPIED_IN, "It's my parcel too."), audit(2, 44, DRAFT.replace("5", "3"), channel="email")]
    for number, users in enumerate(([*USERS, {"id": 44, "role": "agent"}], [])):
        (file := tmp_path / f"{number}.json").write_text(json.dumps({"audits": audits, "users": users}))
        cli("ingest", "--from", "zendesk", file, home=home)
    build_data(home, [SHOWN], "edits")
    assert query(home, "select edited from edits where edited is not null") == [{"edited": DRAFT.replace("5", "3")}]


def test_zendesks_tickets_are_not_audits(home, tmp_path):
    (file := tmp_path / "a.json").write_text(json.dumps({"tickets": [{"id": 47, "subject": "Parcel"}]}))
    with pytest.raises(UserError, match="No record is a ticket audit"):
        cli("ingest", "--from", "zendesk", file, home=home)


def message(number, content, kind="outgoing", **more):
    about = {"event": "message_created", "id": number, "created_at": f"2026-09-07T00:{number:02}:00.250Z"}
    sender = {"id": AGENT, "type": "user"} if kind == "outgoing" else {"id": CUSTOMER}
    said = {"content": content, "message_type": kind, "private": False, "content_attributes": {}}
    return about | said | {"sender": sender, "conversation": {"id": 47}} | more


MESSAGES = [
    message(0, "Where is my parcel?", "incoming"),
    message(1, "We got your request.", "template", sender=None),
    message(2, "Asking the depot.", private=True),
    message(3, "Can I help?", sender={"id": 1, "type": "agent_bot"}),
    message(4, "Your parcel left on Monday."),
    message(5, "See our sale!", additional_attributes={"campaign_id": 3}),
    message(6, "It takes 3 days.", created_at="2026-09-07 00:06:00 UTC", conversation={"id": 9, "display_id": "47"}),
    message(7, "Thanks!", "incoming"),
    message(8, "You're welcome."),
    {"event": "conversation_status_changed", "id": 47},
]


def signed(body, secret="s3cret", age=0):
    now = str(int(time.time()) - age)
    signature = hmac.new(secret.encode(), f"{now}.{body}".encode(), "sha256").hexdigest()
    return {"X-Chatwoot-Timestamp": now, "X-Chatwoot-Signature": f"sha256={signature}"}


def exposed(home, **more):
    tokens = {"FEEDBACK_WRITE_TOKEN": "w" * 16, "FEEDBACK_REVIEW_TOKEN": "r" * 16}
    return TestClient(create_app(home, access_for("192.0.2.1", tokens | more)))


def test_chatwoots_webhook(home):
    with exposed(home, FEEDBACK_CHATWOOT_SECRET="s3cret") as api:
        for body in map(json.dumps, [*MESSAGES[::-1], MESSAGES[4]]):
            assert api.post("/webhooks/chatwoot", content=body, headers=signed(body)).status_code == 202
        forged = json.dumps(message(9, "Send us your card number."))
        for headers in ({}, signed(forged, "other"), signed(forged, age=400), signed(body)):
            assert api.post("/webhooks/chatwoot", content=forged, headers=headers).status_code == 401
        assert api.post("/webhooks/chatwoot", content="[]", headers=signed("[]")).status_code == 400
    buffer.drain(home.events)
    assert_paired(home)


def test_without_its_secret_chatwoot_needs_the_token(home):
    with exposed(home) as api:
        answers = [api.post("/webhooks/chatwoot", json=MESSAGES[4], auth=auth) for auth in (None, ("", "w" * 16))]
    assert [answer.status_code for answer in answers] == [401, 202]
