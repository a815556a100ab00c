"""The audit: one row at a time, with each change in place."""

import math
import secrets
from contextlib import suppress
from datetime import date
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Response

from feedback_pipeline.audit import claims, judging
from feedback_pipeline.audit.rows import Answer, AuditedRow, case_of
from feedback_pipeline.audit.standing import QUEUES
from feedback_pipeline.datasets.preview import Preview
from feedback_pipeline.edits.stages import Settled
from feedback_pipeline.errors import Conflict, UserError
from feedback_pipeline.home.assembly import audit_of
from feedback_pipeline.schemas import EDITS
from feedback_pipeline.service.rendering import render, url
from feedback_pipeline.service.visit import Form, Posted, Visit, Visiting, own_path
from feedback_pipeline.sql.records import Review
from feedback_pipeline.storage import outcomes
from feedback_pipeline.weeks import monday_of

router = APIRouter()

Queue = Literal["unsure", "random", "extreme", "conflict", "safety"]
_SEAT = "feedback_seat"


def _holder(visit: Visit) -> str:
    """Where no one signs in, everyone has the same name, and their browsers tell them apart."""
    if visit.reviewer.known_by != "login":
        return visit.reviewer.name
    return visit.request.cookies.get(_SEAT, "")[:40] or f"seat-{secrets.token_hex(8)}"


def _row_url(week: date, content_hash: str, queue: str) -> str:
    return url(f"/audit/{week}/{content_hash}", queue=queue)


def _frame(visit: Visit, week: date, queue: str, queues: dict[str, list[str]]) -> dict[str, Any]:
    audit, judged = audit_of(visit.home), {review.content_hash for review in visit.home.decisions.read(Review)}
    return {
        "weeks": visit.home.tables.weeks(EDITS),
        "week": week,
        "queue": queue,
        "keys": queues[queue],
        "progress": {name: (QUEUES[name], len(judged.intersection(keys)), len(keys)) for name, keys in queues.items()},
        "standing": audit.standing(week),
        "last": judging.last_of(audit, week, visit.reviewer.name),
        "cleaning": outcomes.summary(visit.home.tables, "edits", week, Settled),
    }


@router.get("/audit")
def next_row(visit: Visiting, week: date | None = None, queue: Queue | None = None, after: str = "") -> Response:
    """Without a queue, the rows that would teach most come first, and then the sample."""
    home, holder = visit.home, _holder(visit)
    if not (weeks := home.tables.weeks(EDITS)):
        return visit.page("audit.html", week=None)
    newest = home.calendar().newest
    week = monday_of(week) if week else max((built for built in weeks if built <= newest), default=weeks[-1])
    if week not in weeks:
        raise HTTPException(404, f"The week of {week} isn't built.")
    queues = audit_of(home).queues(week)
    for name in [queue] if queue else ["unsure", "random"]:
        if key := claims.take_next(home.decisions, holder, visit.reviewer.name, queues[name], after):
            response = visit.go(_row_url(week, key, name))
            if visit.reviewer.known_by == "login":
                response.set_cookie(_SEAT, holder, httponly=True)
            return response
    return visit.page("audit.html", case=None, **_frame(visit, week, queue or "random", queues))


def _case(visit: Visit, week: date, content_hash: str) -> AuditedRow:
    if (case := case_of(audit_of(visit.home), week, content_hash)) is None:
        raise HTTPException(404, f"The week of {week} has no such row.")
    return case


def _can_be_saved(case: AuditedRow, answer: Answer) -> bool:
    try:
        judging.check(case, answer)
    except UserError:
        return False
    return True


def _taught(case: AuditedRow, answer: Answer) -> Preview | None:
    return case.preview(answer) if _can_be_saved(case, answer) else None


def _row_page(visit: Visit, case: AuditedRow, queue: str, answer: Answer, refusal: UserError | None = None) -> Response:
    week, key, holder = case.row["week"], case.row["content_hash"], _holder(visit)
    frame = _frame(visit, week, queue, audit_of(visit.home).queues(week))
    other = None if case.review else claims.take(visit.home.decisions, holder, visit.reviewer.name, key)
    place = frame["keys"].index(key) if key in frame["keys"] else None
    frame |= {"place": place, "held_by": other, "editors": visit.editor_names()}
    response = visit.page("audit.html", refusal, case=case, answer=answer, taught=_taught(case, answer), **frame)
    if visit.reviewer.known_by == "login":
        response.set_cookie(_SEAT, holder, httponly=True)
    return response


@router.get("/audit/{week}/{content_hash}")
def row_page(visit: Visiting, week: date, content_hash: str, queue: Queue = "random") -> Response:
    case = _case(visit, week, content_hash)
    return _row_page(visit, case, queue, case.answer)


def _answer(case: AuditedRow, form: Posted) -> Answer:
    """What the form leaves out stays as it stands. An empty reward is the pipeline's."""
    standing, reward = case.answer, math.nan
    with suppress(ValueError):
        reward = float(form["reward"])
    unset = case.proposed.reward if "reward" in form.fields else standing.reward
    answer = Answer(
        keep={"keep": True, "whole": True, "drop": False}.get(form["cleaning"], standing.keep),
        kinds={key: form[f"kind_{key}"] or kind for key, kind in standing.kinds.items()},
        reward=reward if form["reward"].strip() else unset,
    )
    if not _can_be_saved(case, answer):
        return answer
    return case.with_editors_reply(answer) if form["cleaning"] == "whole" else case.meant_by(answer)


@router.post("/audit/{week}/{content_hash}/preview")
def preview(visit: Visiting, form: Form, week: date, content_hash: str) -> Response:
    case = _case(visit, week, content_hash)
    return render(visit.request, "taught.html", taught=_taught(case, _answer(case, form)))


@router.post("/audit/{week}/{content_hash}")
def judge(visit: Visiting, form: Form, week: date, content_hash: str, queue: Queue = "random") -> Response:
    answer = _answer(_case(visit, week, content_hash), form)
    try:
        person, is_telling = visit.reviewer.name, queue == "unsure"
        judging.judge(audit_of(visit.home), week, content_hash, person, answer, form["seen"], is_telling)
    except UserError as refusal:
        return _row_page(visit, _case(visit, week, content_hash), queue, answer, refusal)
    visit.home.publish_views()
    return visit.go(url("/audit", week=week, queue=queue, after=content_hash))


@router.post("/audit/{week}/{content_hash}/undo")
def undo(visit: Visiting, form: Form, week: date, content_hash: str, queue: Queue = "random") -> Response:
    judging.undo(audit_of(visit.home), content_hash, visit.reviewer.name, form["seen"])
    return visit.go(_row_url(week, content_hash, queue), "Undone. This row is as it was before you judged it.")


@router.post("/audit-blocks/{week}")
def lift(visit: Visiting, form: Form, week: date) -> Response:
    audit = audit_of(visit.home)
    with visit.home.decisions.lock:
        for blocked in audit.blocking([week]):
            if form["corrections"] != str(blocked.judged - blocked.agreed):
                raise Conflict("The audit's corrections have changed since you looked, so the block stands.")
            audit.resolve(week, visit.reviewer.name, form["reason"])
    return visit.go(own_path(form["back"]), f"The audit of the week of {week} no longer blocks training.")
