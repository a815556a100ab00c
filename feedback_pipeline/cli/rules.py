"""`rules`: reviewing the instructions that go into the assistant's prompt."""

import getpass
import json
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from feedback_pipeline.cli.backtest import backtest
from feedback_pipeline.cli.options import AgentOption, HomeOption, Person, Reason, existing_home, one_agent

if TYPE_CHECKING:
    from feedback_pipeline.contract.fix import Fix
    from feedback_pipeline.home.folder import Home
    from feedback_pipeline.rules.store import RuleRecord

app = typer.Typer(help="Review the rules that prevent recurring mistakes.", no_args_is_help=True, rich_markup_mode=None)
app.command()(backtest)

Text = Annotated[str | None, typer.Option(help="Your own wording.")]
Fixes = Annotated[list[str] | None, typer.Option("--fix", help="A fix as JSON, in the form that `rules show` prints.")]


def replay_lines(rule: "RuleRecord") -> list[str]:
    if (replay := rule.replay) is None:
        return [f"{rule.rule_id} was not tested, and waits: {rule.obstacle}"] if rule.obstacle else []
    outcome = "was not tested in" if replay.outcome == "not tested" else replay.outcome
    lines = [f"{rule.rule_id} {outcome} its replay on {replay.model}", *(f"  {line}" for line in replay.lines)]
    if replay.outcome == "failed" and rule.in_prompt and rule.fixes:
        lines.append("  `rules approve --only fixes` or `--only prompt` takes one part without the other.")
    return lines


def _fix_lines(rule: "RuleRecord") -> list[str]:
    from feedback_pipeline.rules.fixes.wording import described

    said = [f"fix: {text}" for text in map(described, rule.fixes) if text not in rule.text]
    if figure := rule.backtest and rule.backtest.saving:
        said.append(
            f"as a fix, saves {figure.saved_share:.1%} of editing; {figure.better} better, {figure.worse} worse"
        )
    return said


def _changed(home: "Home", rule: "RuleRecord", next_step: str = "") -> None:
    from feedback_pipeline.rules import store
    from feedback_pipeline.rules.conflicts import conflicts

    home.publish_views()
    print(f"{rule.rule_id} is {rule.status}: {rule.text}")
    print("".join(f"  {line}\n" for line in _fix_lines(rule)), end="")
    for conflict in conflicts(store.read(home.decisions, rule.agent_id))[rule.rule_id]:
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
    from feedback_pipeline.home.assembly import deployment_of
    from feedback_pipeline.rollout.waiting import waits_for
    from feedback_pipeline.rules import store
    from feedback_pipeline.rules.conflicts import conflicts

    folder = existing_home(home)
    rules = store.read(folder.decisions, agent)
    clashes, shown = conflicts(rules), [rule for rule in rules if status in (None, rule.status)]
    for rule in shown:
        print(f"{rule.rule_id:<5} {rule.status:<9} {rule.agent_id}  {rule.pattern_id or '':<5} {rule.text}")
        notes = _fix_lines(rule) if rule.status not in ("rejected", "retired") else []
        if (reach := rule.reach) and reach.reached < reach.requests and rule.status not in ("rejected", "retired"):
            notes.append(f"in the prompt, reaches {reach.reached} of the {reach.requests} requests that it is for")
        if reason := waits_for(deployment_of(folder), rule):
            notes.append(f"waits for: {reason}")
        print("".join(f"      {note}\n" for note in notes), end="")
        for conflict in clashes[rule.rule_id]:
            print(f"      ! {conflict.kind} {conflict.other.rule_id}")
    if not shown:
        print("There are no such rules. `feedback-pipeline run` drafts one for each recurring mistake.")


def _history_lines(rule: "RuleRecord") -> list[str]:
    """Each wording and each set of fixes, under the step that brought it."""
    from feedback_pipeline.rules.fixes.wording import described

    lines = []
    for before, step in zip([None, *rule.history], rule.history, strict=False):
        lines.append(f"  {step.at:%Y-%m-%d %H:%M} {step.status} by {step.actor}. {step.reason or ''}".rstrip())
        if step.text and step.text != (before and before.text):
            lines.append(f"      {step.text}")
        if step.fixes != (before.fixes if before else ()):
            lines += [f"      fix: {described(fix)}" for fix in step.fixes]
    return lines


@app.command()
def show(rule_id: str, home: HomeOption = None) -> None:
    """One rule with its fixes, evidence, reach, replay, history and effect."""
    from feedback_pipeline.home.assembly import deployment_of, feedback_of
    from feedback_pipeline.rollout.waiting import waits_for
    from feedback_pipeline.rules import evidence, store
    from feedback_pipeline.rules.conflicts import conflicts
    from feedback_pipeline.rules.fixes.wording import described

    folder = existing_home(home)
    rule = store.get(folder.decisions, rule_id)
    author = "built from the evidence, without an LLM" if rule.author == store.EVIDENCE else rule.author
    facts: list[tuple[str, object]] = [
        ("waits for", waits_for(deployment_of(folder), rule)),
        ("agent", rule.agent_id),
        ("pattern", rule.pattern_id),
        ("mistake", rule.description),
        ("users want", rule.intent),
        ("likely cause", rule.cause),
        ("fix in", rule.fix_in),
    ]
    if rule.in_prompt:
        cosines = ", ".join(f"{scope.threshold:.2f}" for scope in rule.scopes)
        facts += [
            ("applies to", rule.scope),
            ("from a cosine", cosines),
            ("reach", rule.reach),
            ("priority", str(rule.priority)),
        ]
    else:
        facts.append(("applies", "as fixes alone, not in the prompt"))
    facts += [("fix", f"{described(fix)}\n{'':<16}{_json(fix)}") for fix in rule.fixes]
    facts += [("backtest", rule.backtest), ("author", author), ("replaces", ", ".join(rule.replaces))]
    facts += [("effect", line) for line in evidence.effect(feedback_of(folder), rule)]
    facts += [("evidence", f"{event}: {change}") for event, change in zip(rule.evidence, rule.changes, strict=False)]
    lines = [f"{rule.rule_id} ({rule.status}): {rule.text}", *(f"  {k:<13} {v}" for k, v in facts if v)]
    lines += _history_lines(rule)
    lines += [conflict.advice(rule) for conflict in conflicts(store.read(folder.decisions, rule.agent_id))[rule_id]]
    print("\n".join(lines + replay_lines(rule)))


def _json(fix: "Fix") -> str:
    return json.dumps({"op": fix.op} | fix.model_dump(exclude_defaults=True), ensure_ascii=False)


@app.command()
def add(
    text: str,
    request: Annotated[list[str] | None, typer.Option(help="An example request. With none, it applies to all.")] = None,
    priority: Annotated[int, typer.Option(help="Higher goes first. Drafts get from 0 to 10.")] = 5,
    fixes: Fixes = None,
    by: Person = None,
    agent: AgentOption = None,
    home: HomeOption = None,
) -> None:
    """Draft a rule of your own."""
    from feedback_pipeline.contract.event import DEFAULT_AGENT
    from feedback_pipeline.events.store import agents
    from feedback_pipeline.home.assembly import feedback_of
    from feedback_pipeline.home.folder import ensure_home, locate
    from feedback_pipeline.rules import review

    folder = ensure_home(locate(home))
    agent = agent or one_agent(None, agents(folder.events) or [DEFAULT_AGENT], "events")
    rule = review.add(
        folder.decisions,
        feedback_of(folder),
        folder.settings,
        agent,
        text,
        by or getpass.getuser(),
        request or [],
        priority,
        review.read_fixes(fixes or []),
    )
    _changed(folder, rule, f"feedback-pipeline rules approve {rule.rule_id}")


@app.command()
def approve(
    rule_id: str,
    text: Text = None,
    priority: Annotated[int | None, typer.Option(help="Higher goes first.")] = None,
    replaces: Annotated[list[str] | None, typer.Option(help="A rule that retires when this one goes live.")] = None,
    by: Person = None,
    home: HomeOption = None,
    fixes: Fixes = None,
    only: Annotated[
        Literal["prompt", "fixes"] | None, typer.Option(help="Its wording without its fixes, or the reverse.")
    ] = None,
    everywhere: Annotated[bool, typer.Option("--everywhere", help="For every request, whatever its scope.")] = False,
    skip_replay: Annotated[bool, typer.Option("--skip-replay", help="If you have no model to replay it on.")] = False,
) -> None:
    """Approve a rule, as it is or reworded. It is then replayed, and tested like a model."""
    from feedback_pipeline.errors import UserError
    from feedback_pipeline.home.assembly import deployment_of, feedback_of
    from feedback_pipeline.rollout import rule_changes
    from feedback_pipeline.rules import review
    from feedback_pipeline.rules.fixes.rewording import UnclearRewording

    folder, person = existing_home(home), by or getpass.getuser()
    try:
        rule = review.approve(
            *(folder.decisions, feedback_of(folder), folder.settings.rules, rule_id, person, text, priority, replaces),
            fixes=review.read_fixes(fixes) if fixes else None,
            only=only,
            everywhere=everywhere,
        )
    except UnclearRewording as question:
        raise UserError(f"{question} Give the fixes that it should have with --fix, or pass --only prompt.") from None
    replays = "`feedback-pipeline run` replays it, and "
    if skip_replay:
        rule, replays = review.skip_replay(folder.decisions, rule_id, person), ""
    rule_changes.follow(deployment_of(folder), rule.agent_id)
    _changed(folder, rule, f"{replays}`release approve` starts its test.")


@app.command()
def reject(rule_id: str, reason: Reason = None, by: Person = None, home: HomeOption = None) -> None:
    """Turn a draft down. Its pattern gets no other."""
    from feedback_pipeline.home.assembly import deployment_of
    from feedback_pipeline.rollout import rule_changes

    folder = existing_home(home)
    _changed(folder, rule_changes.reject(deployment_of(folder), rule_id, by or getpass.getuser(), reason))


@app.command()
def retire(rule_id: str, reason: Reason = None, by: Person = None, home: HomeOption = None) -> None:
    """Take a rule and its fixes out of service, at once."""
    from feedback_pipeline.home.assembly import deployment_of
    from feedback_pipeline.rollout import rule_changes
    from feedback_pipeline.rules import store

    folder = existing_home(home)
    tested = [rule.rule_id for rule in store.read(folder.decisions) if rule.status == "in_test"]
    _changed(folder, rule_changes.retire(deployment_of(folder), rule_id, by or getpass.getuser(), reason))
    if others := [other for other in tested if store.get(folder.decisions, other).status == "approved"]:
        print(f"Its test has ended. Still approved: {', '.join(others)}. `release approve` starts a test without it.")


@app.command()
def restore(rule_id: str, reason: Reason = None, by: Person = None, home: HomeOption = None) -> None:
    """Undo `retire`. A rule of the live release is served again, and any other is approved again."""
    from feedback_pipeline.home.assembly import deployment_of
    from feedback_pipeline.rollout import rule_changes

    folder = existing_home(home)
    _changed(folder, rule_changes.restore(deployment_of(folder), rule_id, by or getpass.getuser(), reason))


@app.command()
def revise(rule_id: str, by: Person = None, home: HomeOption = None) -> None:
    """Draft a copy of a tested or live rule, to approve with other wording or fixes in its place."""
    from feedback_pipeline.rules import review

    folder = existing_home(home)
    rule = review.revise(folder.decisions, rule_id, by or getpass.getuser())
    _changed(folder, rule, f"feedback-pipeline rules approve {rule.rule_id}")


@app.command()
def merge(rule_ids: list[str], text: Text = None, by: Person = None, home: HomeOption = None) -> None:
    """Draft one rule in the place of several."""
    from feedback_pipeline.home.assembly import feedback_of
    from feedback_pipeline.rules import review

    folder = existing_home(home)
    rule = review.merge(
        folder.decisions, feedback_of(folder), folder.settings.rules, rule_ids, by or getpass.getuser(), text
    )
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

    rules = [
        rule for rule in store.read(existing_home(home).decisions, agent) if everything or rule.status in store.IN_FORCE
    ]
    print(markdown(rules) or "No rule is approved.")
