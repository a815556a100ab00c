"""Rules: the evidence beside the decision. Every action is on the rule as the reviewer saw it, or on nothing."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from feedback_pipeline.client.fixing import Fixed, Fixer
from feedback_pipeline.contract.event import Event
from feedback_pipeline.contract.fix import Fix
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.assembly import deployment_of, feedback_of
from feedback_pipeline.rollout import log, rule_changes, rule_sets
from feedback_pipeline.rollout.waiting import waits_for
from feedback_pipeline.rules import evidence, review, store
from feedback_pipeline.rules.conflicts import conflicts
from feedback_pipeline.rules.evidence import Feedback
from feedback_pipeline.rules.fixes.backtest import backtest, harmed
from feedback_pipeline.rules.fixes.rewording import UnclearRewording, reworded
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
_EXAMPLES, _HARMED = 4, 30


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
        conflicts=conflicts(rules),
        waits={rule.rule_id: waits_for(deployment, rule) for rule in shown},
        has_agents=len({rule.agent_id for rule in rules}) > 1,
    )


def _merge_page(
    visit: Visit, rule_ids: list[str], back: str, text: str = "", refusal: UserError | None = None
) -> Response:
    rules = [_rule(visit, rule_id) for rule_id in dict.fromkeys(rule_ids)]
    if len(rules) < 2:
        return visit.go(back, "Tick two or more rules to merge them.")
    return visit.page("merge.html", refusal, rules=rules, back=back, text=text or review.merged_text(rules))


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


def _ticked(form: Posted, offered: list[Fix]) -> list[Fix]:
    return [fix for number, fix in enumerate(offered) if form[f"fix_{number}"]]


def _rule_page(
    visit: Visit, rule_id: str, back: str, form: Posted | None = None, refusal: UserError | None = None
) -> Response:
    home, rule = visit.home, _rule(visit, rule_id)
    rules, feedback = store.read(home.decisions, rule.agent_id), feedback_of(home)
    offered = review.offered_fixes(home.decisions, rule)
    reentered = form if form and "text" in form.fields and form["seen"] == rule.revision else None
    replays, waiting = visit.request.app.state.replays, log.read(home.decisions, rule.agent_id).waiting
    # After a conflict, a box that the reviewer never touched mustn't bring an earlier wording back.
    typed = form["text"] if form and digest(" ".join(form["text"].split())) != form["shown"] else ""
    return visit.page(
        "rule.html",
        refusal,
        rule=rule,
        shown=digest(rule.text),
        typed=typed,
        reason=form["reason"] if form else "",
        offered=offered,
        ticked=_ticked(reentered, offered) if reentered else rule.fixes,
        in_prompt=bool(reentered["in_prompt"]) if reentered else rule.in_prompt,
        is_question=isinstance(refusal, UnclearRewording),
        is_replaying=replays.is_running and rule.status == RuleStatus.APPROVED,
        replay_failure=replays.failure,
        waiting=waiting if rule_id in rule_sets.rule_ids(waiting) else None,
        examples=_examples(feedback, rule),
        conflicts=conflicts(rules)[rule_id],
        effect=evidence.effect(feedback, rule),
        waits=waits_for(deployment_of(home), rule),
        next_draft=_next_draft(rules, rule),
        back=own_path(back, "/rules"),
    )


@router.get("/rules/{rule_id}")
def rule_page(visit: Visiting, rule_id: str, back: str = "") -> Response:
    return _rule_page(visit, rule_id, back)


@router.get("/rules/{rule_id}/fixes/{number}")
def harm_page(visit: Visiting, rule_id: str, number: int) -> Response:
    rule = _rule(visit, rule_id)
    if not 0 <= number < len(offered := review.offered_fixes(visit.home.decisions, rule)):
        raise HTTPException(404, "There is no such fix.")
    fix, replies = offered[number], evidence.recent_replies(feedback_of(visit.home), rule.agent_id)
    found = {"saving": backtest([fix], replies), "harmed": harmed([fix], replies)[:_HARMED]}
    return visit.page("harm.html", rule=rule, fix=fix, **found)


def _approve(visit: Visit, rule: RuleRecord, form: Posted, replaces: list[str], fixes_follow: bool) -> None:
    home, text = visit.home, form["text"] if "text" in form.fields else rule.text
    offered = review.offered_fixes(home.decisions, rule)
    fixes, in_prompt = _ticked(form, offered), bool(form["in_prompt"]) or not offered
    if not (fixes or in_prompt):
        raise UserError("Tick the wording, or at least one fix.")
    review.approve(
        *(home.decisions, feedback_of(home), home.settings.rules, rule.rule_id, visit.reviewer.name, text),
        replaces=replaces,
        fixes=reworded(fixes, rule.text, text) if fixes_follow else fixes,
        only="both" if in_prompt else "fixes",
    )


def _act(visit: Visit, rule: RuleRecord, form: Posted) -> str:
    """Returns the id of the rule to show next."""
    home, person, reason = visit.home, visit.reviewer.name, form["reason"].strip() or None
    deployment, rule_id = deployment_of(home), rule.rule_id
    match form["action"].split():
        case ["approve" | "approve_as_ticked" as action, *replaces]:
            _approve(visit, rule, form, replaces, fixes_follow=action == "approve")
        case ["replay"]:
            visit.request.app.state.replays.start(home)
        case ["skip_replay"]:
            review.skip_replay(home.decisions, rule_id, person)
        case ["revise"]:
            return review.revise(home.decisions, rule_id, person).rule_id
        case ["reject"]:
            return rule_changes.reject(deployment, rule_id, person, reason).rule_id
        case ["retire"]:
            if not reason:
                raise UserError("Retiring a rule needs a reason, which is recorded with your name.")
            return rule_changes.retire(deployment, rule_id, person, reason).rule_id
        case ["restore"]:
            rule_changes.restore(deployment, rule_id, person, reason)
        case _:
            raise UserError("That is no action of this page.")
    rule_changes.follow(deployment, rule.agent_id)
    return rule_id


@router.post("/rules/{rule_id}")
def decide(visit: Visiting, form: Form, rule_id: str, back: str = "") -> Response:
    try:
        with visit.home.decisions.lock:
            review.require_seen(rule := _rule(visit, rule_id), form["seen"])
            rule = _rule(visit, _act(visit, rule, form))
    except UserError as refusal:
        return _rule_page(visit, rule_id, back, form, refusal)
    visit.home.publish_views()
    notice = "" if form["action"] == "replay" else f"{rule.rule_id} is {rule.status.replace('_', ' ')}."
    return visit.go(url(f"/rules/{rule.rule_id}", back=back), notice)
