"""The stages that draft rules for a week's patterns, and that replay the approved ones."""

from datetime import date
from itertools import islice
from typing import Any

import polars as pl

from feedback_pipeline.contract.release import Release
from feedback_pipeline.errors import UserError
from feedback_pipeline.home import tables
from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.receipts import Report
from feedback_pipeline.home.schemas import PATTERNS
from feedback_pipeline.rules import evidence, llm, scope, store
from feedback_pipeline.rules.drafting import Drafter
from feedback_pipeline.rules.replay import Replayer
from feedback_pipeline.rules.store import Record, Step

_MAX_HELD_OUT = 40


def _draft(home: Home, week: date, pattern: dict[str, Any], drafter: Drafter, traffic: list[str]) -> Record:
    members = evidence.newest_members(home, pattern["pattern_id"], week, 4 * scope.MAX_REQUESTS)
    newest = members[len(members) - min(_MAX_HELD_OUT, len(members) // 4) :]
    held_out = [event["event_id"] for event in newest if event["event_id"] not in pattern["example_event_ids"]]
    requests = [evidence.request_of(event) for event in reversed(members) if event["event_id"] not in held_out]
    settings, found = home.settings, scope.Calibration(None, "every request: its feedback names no request")
    if requests := list(filter(None, requests)):
        own = {evidence.request_of(event) for event in members}  # the held-out ones are no counter-examples
        others = [request for request in traffic if request not in own]
        found = scope.calibrate(settings.patterns.encoder, requests, others, settings.rules.threshold)
    draft, author = drafter.draft(pattern, evidence.events(home, pattern["example_event_ids"]))
    return Record(
        **draft.model_dump(exclude={"rule"}),
        agent_id=pattern["agent_id"],
        pattern_id=pattern["pattern_id"],
        week=week,
        text=" ".join(draft.rule.split()),
        author=author,
        priority=round(10 * pattern["severity"]),
        scopes=(found.scope,) if found.scope else (),
        scope=found.description,
        encoder=settings.patterns.encoder,
        evidence=pattern["example_event_ids"],
        changes=pattern["examples"],
        held_out=held_out,
        history=[Step(status="draft", actor=author)],
    )


def _wanting_rules(home: Home, week: date, agent: str) -> list[dict[str, Any]]:
    """Patterns that no rule covers, or that are back after theirs was retired. A rejection stands."""
    rules, limits = store.read(home, agent), home.settings.patterns
    patterns = tables.read(home, PATTERNS, week).filter(
        pl.col("size") >= limits.min_records,
        pl.col("users") >= limits.min_users,
        pl.col("intent") != "",
        agent_id=agent,
    )
    everywhere = {rule.text for rule in rules if not rule.scopes and rule.status != "retired"}
    wanting = [
        pattern
        for pattern in patterns.iter_rows(named=True)
        if pattern["intent"] not in everywhere
        if all(
            rule.status == "retired" and pattern["status"] == "back_again" and rule.week != week
            for rule in rules
            if rule.pattern_id == pattern["pattern_id"]
        )
    ]
    room = max(0, home.settings.rules.max_drafts - sum(rule.status == "draft" for rule in rules))
    return list(islice((p for p in wanting if not evidence.is_minority_view(home, p["pattern_id"], week)), room))


def draft_week(home: Home, week: date) -> Report:
    drafter, drafted = Drafter(home), []
    with home.lock("drafts"):
        for agent in tables.read(home, PATTERNS, week)["agent_id"].unique(maintain_order=True):
            if patterns := _wanting_rules(home, week, agent):
                traffic = [evidence.request_of(e) for e in evidence.traffic(home, agent, week, scope.MAX_OTHERS)]
                drafts = [_draft(home, week, pattern, drafter, traffic) for pattern in patterns]
                with home.lock("releases"):
                    drafted += [rule.rule_id for rule in store.save(home, *drafts)]
    waiting = sum(rule.status == "draft" for rule in store.read(home))
    return Report({"drafted": drafted, "waiting": waiting, "notes": drafter.notes[:3]})


def awaiting_replay(home: Home) -> list[Record]:
    return [rule for rule in store.read(home) if rule.status == "approved" and rule.replay is None]


def replayer_for(home: Home, live: Release | None) -> Replayer:
    hosted, training = home.settings.rules.assistant, home.settings.training
    if hosted.model:
        return Replayer(home, hosted.model, llm.connect(hosted))
    if live and live.base_model:
        return Replayer(home, live.release_id, llm.local(live.base_model, live.base_revision, live.adapter_folder))
    if not training.recipe:
        raise UserError("With training off, rules are replayed on your assistant. Set rules.assistant.url and .model.")
    return Replayer(home, training.base_model, llm.local(home.model_name(training.base_model), training.base_revision))


def replay_approved(home: Home, agent: str, live: Release | None) -> dict[str, str]:
    """One that fails goes back to being a draft, for a person to reword or reject."""
    outcomes, replayer = {}, None
    for rule in (rule for rule in awaiting_replay(home) if rule.agent_id == agent):
        replayer = replayer or replayer_for(home, live)
        done = rule.model_copy(update={"replay": (result := replayer.replay(rule))})
        with home.lock("releases"):
            if store.get(home, rule.rule_id) == rule:  # nobody has reworded it meanwhile
                store.save(home, done if result.passed else done.moved("draft", "replay", "It made replies worse."))
                outcomes[rule.rule_id] = "passed" if result.passed else "failed"
    return outcomes
