"""Rules: the evidence beside the decision. Every action is on the rule as the reviewer saw it, or on nothing."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from feedback_pipeline.client.fixing import Fixed, Fixer
from feedback_pipeline.contract.event import Event
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.assembly import deployment_of, feedback_of
from feedback_pipeline.rollout import promotion
from feedback_pipeline.rollout.waiting import waits_for
from feedback_pipeline.rules import evidence, review, store
from feedback_pipeline.rules.evidence import Feedback
from feedback_pipeline.rules.fixes.wording import described
from feedback_pipeline.rules.store import IN_FORCE, RuleRecord, RuleStatus
from feedback_pipeline.service.rendering import url
from feedback_pipeline.service.visit import Form, Posted, Visit, Visiting, own_path

router = APIRouter()

Tab = Literal["open", "draft", "in_force", "closed"]
_TABS: dict[Tab, tuple[str, tuple[str, ...]]] = {
    "open": ("All open", ("draft", *IN_FORCE)),
    "draft": ("Drafts", ("draft",)),
    "in_force": ("Approved", IN_FORCE),
    "closed": ("Rejected or retired", ("rejected", "retired")),
}
_EXAMPLES = 4
_ONLY: dict[str, review.Only] = {"prompt": "prompt", "fixes": "fixes"}


def _rule(visit: Visit, rule_id: str) -> RuleRecord:
    try:
        return store.get(visit.home.decisions, rule_id)
    except UserError:
        raise HTTPException(404, "There is no such rule.") from None


@router.get("/rules")
def rules_page(visit: Visiting, show: Tab = "open") -> Response:
    rules, deployment = store.read(visit.home.decisions), deployment_of(visit.home)
    statuses = _TABS[show][1]
    shown = sorted((r for r in rules if r.status in statuses), key=lambda r: (statuses.index(r.status), -r.priority))
    return visit.page(
        "rules.html",
        rules=shown,
        show=show,
        tabs={key: (name, sum(rule.status in included for rule in rules)) for key, (name, included) in _TABS.items()},
        conflicts=review.conflicts(rules),
        waits={rule.rule_id: waits_for(deployment, rule) for rule in shown},
        has_agents=len({rule.agent_id for rule in rules}) > 1,
    )


def _merge_page(
    visit: Visit, rule_ids: list[str], back: str, text: str = "", refusal: UserError | None = None
) -> Response:
    rules = [_rule(visit, rule_id) for rule_id in dict.fromkeys(rule_ids)]
    if len(rules) < 2:
        return visit.go(back, "Tick two or more rules to merge them.")
    values = {"text": text or review.merged_text(rules), "described": described}
    return visit.page("merge.html", refusal, rules=rules, back=back, **values)


@router.get("/rules/merge")
def merge_page(
    visit: Visiting, rule: Annotated[list[str] | None, Query(max_length=50)] = None, back: str = ""
) -> Response:
    return _merge_page(visit, rule or [], own_path(back, "/rules"))


@router.post("/rules/merge")
def merge(visit: Visiting, form: Form, back: str = "") -> Response:
    home, rule_ids, back = visit.home, form.all("rule"), own_path(back, "/rules")
    try:
        with home.decisions.lock:
            for rule_id in rule_ids:
                review.require_seen(store.get(home.decisions, rule_id), form[f"seen_{rule_id}"])
            merged = review.merge(
                home.decisions, feedback_of(home), home.settings.rules, rule_ids, visit.reviewer.name, form["text"]
            )
    except UserError as refusal:
        return _merge_page(visit, rule_ids, back, form["text"], refusal)
    home.publish_views()
    return visit.go(url(f"/rules/{merged.rule_id}", back=back), f"Merged into the draft {merged.rule_id}.")


def _examples(feedback: Feedback, rule: RuleRecord) -> list[tuple[Event, Fixed, list[int] | None]]:
    """Each edit behind the rule, its reply as the fixes would leave it, and which of its changes the rule is for."""
    members = feedback.members.filter(pattern_id=rule.pattern_id or "").select("content_hash", "change_numbers")
    numbers, fixes = dict(members.collect().iter_rows()), [("", fix) for fix in rule.fixes]
    newest = [event["event_id"] for event in evidence.newest_members(feedback, rule.pattern_id, _EXAMPLES)]
    shown = list(dict.fromkeys([*rule.evidence, *newest]))[: max(_EXAMPLES, len(rule.evidence))]
    return [
        (e, Fixer(fixes, evidence.request_of(e)).whole(e["original"] or ""), numbers.get(e["content_hash"]))
        for e in evidence.events(feedback, shown)
    ]


def _next_draft(rules: list[RuleRecord], rule: RuleRecord) -> RuleRecord | None:
    """In the list's order, going round."""
    ranked = sorted(rules, key=lambda other: -other.priority)
    place = [other.rule_id for other in ranked].index(rule.rule_id)
    return next((other for other in ranked[place + 1 :] + ranked[:place] if other.status == RuleStatus.DRAFT), None)


def _rule_page(
    visit: Visit, rule_id: str, back: str, form: Posted | None = None, refusal: UserError | None = None
) -> Response:
    home, rule = visit.home, _rule(visit, rule_id)
    rules, feedback = store.read(home.decisions, rule.agent_id), feedback_of(home)
    # After a conflict, a box that the reviewer never touched mustn't bring an earlier wording back.
    typed = form["text"] if form and digest(" ".join(form["text"].split())) != form["shown"] else ""
    return visit.page(
        "rule.html",
        refusal,
        rule=rule,
        shown=digest(rule.text),
        typed=typed,
        reason=form["reason"] if form else "",
        only=form["only"] if form else "",
        examples=_examples(feedback, rule),
        conflicts=review.conflicts(rules)[rule_id],
        effect=evidence.effect(feedback, rule),
        waits=waits_for(deployment_of(home), rule),
        next_draft=_next_draft(rules, rule),
        described=described,
        back=own_path(back, "/rules"),
    )


@router.get("/rules/{rule_id}")
def rule_page(visit: Visiting, rule_id: str, back: str = "") -> Response:
    return _rule_page(visit, rule_id, back)


def _act(visit: Visit, rule_id: str, form: Posted) -> None:
    home, person, reason = visit.home, visit.reviewer.name, form["reason"].strip() or None
    match form["action"].split():
        case ["approve", *replaced]:
            review.approve(
                *(home.decisions, feedback_of(home), home.settings.rules, rule_id, person),
                text=form["text"] if "text" in form.fields else None,
                replaces=replaced,
                only=_ONLY.get(form["only"]),
            )
        case ["reject"]:
            review.reject(home.decisions, rule_id, person, reason)
        case ["retire"]:
            promotion.retire_rule(deployment_of(home), rule_id, person, reason)
        case _:
            raise UserError("The action must be approve, reject or retire.")


@router.post("/rules/{rule_id}")
def decide(visit: Visiting, form: Form, rule_id: str, back: str = "") -> Response:
    try:
        with visit.home.decisions.lock:
            review.require_seen(_rule(visit, rule_id), form["seen"])
            _act(visit, rule_id, form)
    except UserError as refusal:
        return _rule_page(visit, rule_id, back, form, refusal)
    visit.home.publish_views()
    return visit.go(url(f"/rules/{rule_id}", back=back), f"{rule_id} is {_rule(visit, rule_id).status}.")
