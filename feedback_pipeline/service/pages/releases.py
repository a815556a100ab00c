"""Releases: what is live, in test and waiting, the evidence over time, and a named person's approval or rollback."""

from fastapi import APIRouter, BackgroundTasks, HTTPException, Response

from feedback_pipeline.errors import Conflict, UserError
from feedback_pipeline.events import buffer
from feedback_pipeline.home.assembly import alerts_of, deployment_of
from feedback_pipeline.rollout import gate, log, promotion, rule_sets, stages
from feedback_pipeline.rollout.log import State
from feedback_pipeline.service.progress import interval_charts, release_cards
from feedback_pipeline.service.rendering import url
from feedback_pipeline.service.visit import Form, Posted, Visit, Visiting
from feedback_pipeline.training.tracking import ui_url

router = APIRouter()


@router.get("/releases")
def releases_page(visit: Visiting) -> Response:
    states = log.states(visit.home.decisions)
    cards = {agent: release_cards(agent, state, visit.home.settings.rollout) for agent, state in states.items()}
    return visit.page("releases.html", states=states, cards=cards)


def _release_page(
    visit: Visit, agent: str, release_id: str, reason: str = "", refusal: UserError | None = None
) -> Response:
    home, deployment = visit.home, deployment_of(visit.home)
    state = log.read(home.decisions, agent)
    card = next((card for card in release_cards(agent, state, home.settings.rollout) if card.name == release_id), None)
    if card is None:
        raise HTTPException(404, "There is no such release.")
    is_next = card.stage in ("canary", "trial") or (card.stage == "waiting" and not state.testing)
    return visit.page(
        "release.html",
        refusal,
        card=card,
        state=state,
        reason=reason,
        charts=interval_charts(log.looks(home.decisions, agent, release_id), card.metric),
        history=[change for change in state.changes if change.candidate.release.release_id == release_id],
        withdrawn=rule_sets.withdrawn(deployment, agent),
        is_next=is_next,
        obstacle=promotion.obstacle(deployment, state) if is_next else None,
        forecast=promotion.forecast(deployment, agent) if is_next and card.stage == "waiting" else None,
        mlflow=ui_url(home.models),
    )


@router.get("/release")
def release_page(visit: Visiting, agent: str, name: str) -> Response:
    return _release_page(visit, agent, name)


def _require_seen(state: State, seen: str) -> None:
    if state.changes and seen != str(len(state.changes)):
        last = state.changes[-1]
        became = f"{last.candidate.release.release_id} became {last.stage.replace('_', ' ')}, by {last.actor}"
        raise Conflict(f"Since you opened this page, {became}. Nothing was done.")


def _act(visit: Visit, agent: str, name: str, form: Posted) -> str:
    deployment, person, reason = deployment_of(visit.home), visit.reviewer.name, form["reason"].strip()
    if form["action"] == "check":
        return " ".join(stages.check(deployment, agent).reasons[:1]) or "There is nothing to judge."
    if form["action"] not in ("approve", "override", "rollback"):
        raise UserError("That is no action of this page.")
    with deployment.decisions.lock:
        if form["action"] == "rollback":
            if not reason:
                raise UserError("A rollback needs a reason, which is recorded with your name.")
            _require_seen(log.read(deployment.decisions, agent), form["seen"])
            promotion.roll_back(deployment, agent, person, reason, release_id=name)
            return f"{name} is rolled back."
        gate.offer_rules(deployment, agent)  # as approving does, and that can change what waits
        _require_seen(state := log.read(deployment.decisions, agent), form["seen"])
        candidate = state.testing.candidate if state.testing else state.waiting
        if candidate is None or candidate.release.release_id != name:
            raise UserError(f"{name} isn't next to be approved.")
        change = promotion.approve(deployment, agent, person, reason or None, override=form["action"] == "override")
        return f"{name} is live." if change.stage == "live" else f"The canary of {name} has started."


@router.post("/release")
def decide(visit: Visiting, form: Form, later: BackgroundTasks, agent: str, name: str) -> Response:
    if form["action"] != "rollback":  # which must work even while the event log takes nothing
        buffer.drain(visit.home.events)
    try:
        notice = _act(visit, agent, name, form)
    except UserError as refusal:
        return _release_page(visit, agent, name, form["reason"], refusal)
    visit.home.publish_views()
    later.add_task(alerts_of(visit.home).deliver)
    return visit.go(url("/release", agent=agent, name=name), notice)
