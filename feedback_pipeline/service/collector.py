"""The routes that assistants call."""

import asyncio
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import orjson
import polars as pl
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from feedback_pipeline.client.sources import ENCODER_FILES
from feedback_pipeline.contract.event import CHOICES, MAX_BATCH
from feedback_pipeline.contract.release import ReleaseFile
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import bodies, buffer
from feedback_pipeline.events.buffer import Entry
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.importers import chatwoot
from feedback_pipeline.home.folder import Home
from feedback_pipeline.schemas import CONTRACT
from feedback_pipeline.schemas.events import USAGE
from feedback_pipeline.service.access import Access
from feedback_pipeline.service.intake import Intake
from feedback_pipeline.sql.engines import DatabaseError

_SHOWN_FAULTS = 100
_INLINE_BYTES = 8192  # reading this much takes less than handing it to a thread
_JSON_TYPES: dict[object, dict[str, Any]] = {
    pl.Boolean: {"type": "boolean"},
    pl.List: {"type": "array", "items": {"type": "string"}},
}


def _documented(example: dict[str, Any], batch: bool = False) -> dict[str, Any]:
    """The body is read by the code that reads files, so its schema is given here."""
    properties = {
        name: {"description": about.replace(", as a keyed pseudonym", "").replace(", as JSON", "")}
        | _JSON_TYPES.get(dtype.base_type(), {})
        | ({"enum": list(CHOICES[name])} if name in CHOICES else {})
        for name, (dtype, about) in (CONTRACT | USAGE).items()
    }
    properties["edit_ops"] = {"description": "In place of `edited`: ordered {op: insert|delete, at, text|length}."}
    event = {"type": "object", "title": "Event", "properties": properties}
    schema = {"oneOf": [event, {"type": "array", "items": event, "maxItems": MAX_BATCH}]} if batch else event
    refusals = {400: "Not JSON.", 401: "No valid token.", 413: "Too large.", 422: "Invalid: `detail` names the field."}
    return {
        "status_code": 202,
        "response_description": "Every event is on disk. `event_ids` has their ids, in order.",
        "responses": {status: {"description": text} for status, text in refusals.items()},
        "openapi_extra": {
            "requestBody": {"required": True, "content": {"application/json": {"schema": schema, "example": example}}}
        },
    }


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except bodies.BadBody as error:
        raise HTTPException(413 if isinstance(error, bodies.TooLarge) else 400, str(error)) from None


async def read_body(request: Request) -> bytes:
    body = bytearray()
    with _refusing():
        bodies.require_size(int(request.headers.get("content-length", 0)))
        async for chunk in request.stream():
            body += chunk
            bodies.require_size(len(body))
    return bytes(body)


def entries_of(rows: list[Any], zone: ZoneInfo) -> list[Entry]:
    """All of them or, if any is invalid, a refusal that names each one's position and field."""
    entries, faults = [], []
    for index, row in enumerate(rows):
        try:
            entries.append(bodies.entry_of(row, zone, datetime.now(UTC)))
        except BadRow as error:
            faults.append({"index": index, "field": error.field, "message": str(error)})
    if faults:
        raise HTTPException(422, faults[:_SHOWN_FAULTS])
    return entries


async def _validated(request: Request, entries_in: Callable[[Any], list[Entry]]) -> list[Entry]:
    """Off the event loop, so that a large body holds up no other request."""
    with _refusing():
        if len(body := await read_body(request)) <= _INLINE_BYTES:
            return entries_in(bodies.parse(body))
        return await run_in_threadpool(lambda: entries_in(bodies.parse(body)))


def collector_routes(home: Home, access: Access, intake: Intake) -> APIRouter:
    router, zone = APIRouter(), ZoneInfo(home.settings.timezone)

    async def accepted(entries: list[Entry]) -> Response:
        try:
            await intake.accept(entries)
        except (DatabaseError, OSError, UserError):
            raise HTTPException(503, "The events couldn't be stored. Send them again.", {"Retry-After": "5"}) from None
        answer = {"accepted": len(entries), "event_ids": [event["event_id"] for event, _ in entries]}
        return Response(orjson.dumps(answer), 202, media_type="application/json")

    async def about_a_reply(request: Request, source: str) -> Response:
        access.require(request, "write")
        [entry] = await _validated(
            request, lambda row: entries_of([row | {"source": source} if isinstance(row, dict) else row], zone)
        )
        message_id = entry.event.get("message_id")
        if message_id is None:
            raise HTTPException(422, [{"index": 0, "field": "message_id", "message": "message_id is missing"}])
        if "original" not in entry.event and not await asyncio.to_thread(buffer.knows_reply, home.events, message_id):
            raise HTTPException(
                404, [{"index": 0, "field": "message_id", "message": "no captured reply has this message_id"}]
            )
        return await accepted([entry])

    shown = {"message_id": "m1", "user_id": "u1", "context": "Can I return it?", "original": "Within 30 days."}

    @router.post("/feedback", **_documented(shown, batch=True))
    async def feedback(request: Request) -> Response:
        """One event, or an array of them that is taken whole or not at all. A missing id or time is filled in."""
        access.require(request, "write")
        return await accepted(await _validated(request, lambda body: entries_of(bodies.rows_of(body), zone)))

    @router.post("/api/feedback/manual", **_documented({"message_id": "m1", "edited": "Within 14 days."}))
    async def manual(request: Request) -> Response:
        """A person's feedback on the captured reply that `message_id` names. 404 if there is none."""
        return await about_a_reply(request, "human")

    @router.post("/api/feedback/auto", **_documented({"message_id": "m1", "tags": ["date_format"]}))
    async def auto(request: Request) -> Response:
        """A validator's finding on the captured reply that `message_id` names. 404 if there is none."""
        return await about_a_reply(request, "auto_validator")

    @router.post("/webhooks/chatwoot", status_code=202)
    async def from_chatwoot(request: Request, agent_id: str | None = None) -> Response:
        """Chatwoot's `message_created`. Its signature is checked where the secret is set, and a token otherwise."""
        if not access.chatwoot_secret:
            access.require(request, "write")
        body = await read_body(request)
        if access.chatwoot_secret and not chatwoot.is_signed(
            access.chatwoot_secret, request.headers, body, time.time()
        ):
            raise HTTPException(401, f"It isn't signed with {chatwoot.SECRET_VARIABLE}, within 5 minutes of now.")
        try:
            with _refusing():
                rows = list(chatwoot.events_of(await run_in_threadpool(bodies.parse, body)))
        except (AttributeError, LookupError, TypeError):
            raise HTTPException(400, "The body isn't shaped like one of Chatwoot's webhooks.") from None
        return await accepted(entries_of([row | {"agent_id": agent_id} for row in rows], zone))

    @router.get("/releases/encoders/{version}/{name}", response_class=FileResponse)
    def encoder(request: Request, version: str, name: str) -> Response:
        """A file of the encoder that a release names."""
        access.require(request, "write")
        if name in ENCODER_FILES and re.fullmatch("[0-9a-f]+", version):
            file = home.place.on_disk(home.root / "releases" / "encoders" / version / name)
            if file.is_file():
                return FileResponse(file)
        raise HTTPException(404, "There is no such encoder file.")

    @router.get("/releases/{agent:path}.json", response_model=ReleaseFile)
    def release(request: Request, agent: str) -> Response:
        """The agent's release file. Before its first release, nothing is live."""
        access.require(request, "write")
        stored = home.place.read(home.models.release_file(agent))
        body = ReleaseFile(agent_id=agent).model_dump_json() if stored is None else stored
        return Response(body, media_type="application/json")

    @router.get("/health")
    async def health() -> Response:
        """200 while events can be stored, and 503 with what is failing otherwise."""
        return JSONResponse(
            {"status": "failing" if intake.faults else "ok"} | intake.faults, 503 if intake.faults else 200
        )

    @router.get("/metrics", response_class=Response)
    def metrics(request: Request) -> Response:
        """Counts for Prometheus. Either token will do."""
        access.require(request, "write", "review")
        return Response(generate_latest(intake.registry), media_type=CONTENT_TYPE_LATEST)

    return router
