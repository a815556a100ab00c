"""`rules`: reviewing the instructions that go into the assistant's prompt."""

import getpass
from typing import TYPE_CHECKING, Annotated

import typer

from feedback_pipeline.cli.options import AgentOption, HomeOption, Person, existing_home, one_agent

if TYPE_CHECKING:
    from feedback_pipeline.home.folder import Home
    from feedback_pipeline.rules.store import Record

app = typer.Typer(help="Review the rules that prevent recurring mistakes.", no_args_is_help=True, rich_markup_mode=None)

Reason = Annotated[str | None, typer.Option(help="Recorded with your name.")]
Text = Annotated[str | None, typer.Option(help="Your own wording.")]


def replay_lines(rule: "Record") -> list[str]:
    if rule.replay is None:
        return []
    outcome = "passed" if rule.replay.passed else "failed"
    return [f"{rule.rule_id} {outcome} its replay on {rule.replay.model}", *(f"  {f}" for f in rule.replay.findings)]


def _changed(home: "Home", rule: "Record", next_step: str = "") -> None:
    from feedback_pipeline.home import views
    from feedback_pipeline.rules import review, store

    views.publish(home)
    print(f"{rule.rule_id} is {rule.status}: {rule.text}")
    for conflict in review.conflicts(store.read(home, rule.agent_id))[rule.rule_id]:
        print(conflict.advice(rule))
    if next_step:
        print(f"Next: {next_step}")


@app.command("list")
def list_rules(
    status: Annotated[str | None, typer.Option(help="Only rules with this status.")] = None,
    agent: AgentOption = None,
    home: HomeOption = None,
) -> None:
    """Every rule, with its status and any clash with another."""
    from feedback_pipeline.rules import review, store

    rules = store.read(existing_home(home), agent)
    clashes, shown = review.conflicts(rules), [rule for rule in rules if status in (None, rule.status)]
    for rule in shown:
        print(f"{rule.rule_id:<5} {rule.status:<9} {rule.agent_id}  {rule.pattern_id or '':<5} {rule.text}")
        for conflict in clashes[rule.rule_id]:
            print(f"      ! {conflict.kind} {conflict.other.rule_id}")
    if not shown:
        print("There are no such rules. `feedback-pipeline run` drafts one for each recurring mistake.")


@app.command()
def show(rule_id: str, home: HomeOption = None) -> None:
    """One rule with its evidence, scope, replay, history and effect."""
    from feedback_pipeline.rules import evidence, review, store

    folder = existing_home(home)
    rule = store.get(folder, rule_id)
    author = "built from the evidence, without an LLM" if rule.author == store.EVIDENCE else rule.author
    facts = {
        "agent": rule.agent_id, "pattern": rule.pattern_id, "mistake": rule.description, "users want": rule.intent,
        "likely cause": rule.cause, "fix in": rule.fix_in, "applies to": rule.scope, "priority": str(rule.priority),
        "author": author, "replaces": ", ".join(rule.replaces), "effect": evidence.effect(folder, rule),
    }  # fmt: skip
    lines = [f"{rule.rule_id} ({rule.status}): {rule.text}", *(f"  {k:<13} {v}" for k, v in facts.items() if v)]
    lines += [
        f"  {'evidence':<13} {event}: {change}" for event, change in zip(rule.evidence, rule.changes, strict=False)
    ]
    lines += [f"  {step.at:%Y-%m-%d %H:%M} {step.status} by {step.actor}. {step.reason or ''}" for step in rule.history]
    lines += [conflict.advice(rule) for conflict in review.conflicts(store.read(folder, rule.agent_id))[rule_id]]
    print("\n".join(lines + replay_lines(rule)))


@app.command()
def add(
    text: str,
    request: Annotated[list[str] | None, typer.Option(help="An example request. With none, it applies to all.")] = None,
    priority: Annotated[int, typer.Option(help="Higher goes first. Drafts get from 0 to 10.")] = 5,
    by: Person = None,
    agent: AgentOption = None,
    home: HomeOption = None,
) -> None:
    """Draft a rule of your own."""
    from feedback_pipeline.contract.event import DEFAULT_AGENT
    from feedback_pipeline.events.store import agents
    from feedback_pipeline.home.folder import ensure_home, locate
    from feedback_pipeline.rules import review

    folder = ensure_home(locate(home))
    agent = agent or one_agent(None, agents(folder) or [DEFAULT_AGENT], "events")
    rule = review.add(folder, agent, text, by or getpass.getuser(), request or [], priority)
    _changed(folder, rule, f"feedback-pipeline rules approve {rule.rule_id}")


@app.command()
def approve(
    rule_id: str,
    text: Text = None,
    priority: Annotated[int | None, typer.Option(help="Higher goes first.")] = None,
    replaces: Annotated[list[str] | None, typer.Option(help="A rule that retires when this one goes live.")] = None,
    by: Person = None,
    home: HomeOption = None,
) -> None:
    """Approve a rule, as it is or reworded. It is then replayed, and tested like a model."""
    from feedback_pipeline.rules import review

    folder = existing_home(home)
    rule = review.approve(folder, rule_id, by or getpass.getuser(), text, priority, replaces)
    _changed(folder, rule, "`feedback-pipeline run` replays it, and `release approve` starts its test.")


@app.command()
def reject(rule_id: str, reason: Reason = None, by: Person = None, home: HomeOption = None) -> None:
    """Turn a draft down. Its pattern gets no other."""
    from feedback_pipeline.rules import review

    folder = existing_home(home)
    _changed(folder, review.reject(folder, rule_id, by or getpass.getuser(), reason))


@app.command()
def retire(rule_id: str, reason: Reason = None, by: Person = None, home: HomeOption = None) -> None:
    """Take a rule out of every prompt, at once."""
    from feedback_pipeline.rollout import promotion
    from feedback_pipeline.rules import store

    folder = existing_home(home)
    promotion.retire_rule(folder, rule_id, by or getpass.getuser(), reason)
    _changed(folder, store.get(folder, rule_id))


@app.command()
def merge(rule_ids: list[str], text: Text = None, by: Person = None, home: HomeOption = None) -> None:
    """Draft one rule in the place of several."""
    from feedback_pipeline.rules import review

    folder = existing_home(home)
    rule = review.merge(folder, rule_ids, by or getpass.getuser(), text)
    _changed(folder, rule, f"feedback-pipeline rules approve {rule.rule_id}")


@app.command()
def export(
    everything: Annotated[bool, typer.Option("--all", help="Drafts, rejected and retired rules too.")] = False,
    agent: AgentOption = None,
    home: HomeOption = None,
) -> None:
    """Print the approved, tested and active rules as Markdown."""
    from feedback_pipeline.rules import store
    from feedback_pipeline.rules.markdown import markdown

    rules = [rule for rule in store.read(existing_home(home), agent) if everything or rule.status in store.IN_FORCE]
    print(markdown(rules) or "No rule is approved.")
