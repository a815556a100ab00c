"""Commands about releases, and `gate`."""

import getpass
import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from feedback_pipeline.cli import trying
from feedback_pipeline.cli.options import (
    AgentOption,
    HomeOption,
    Person,
    existing_home,
    home_if_any,
    one_agent,
    report_rejections,
)
from feedback_pipeline.errors import UserError

if TYPE_CHECKING:
    from feedback_pipeline.contract.release import Release
    from feedback_pipeline.home.folder import Home

app = typer.Typer(
    help="Try, add, see, start, check and roll back releases.", no_args_is_help=True, rich_markup_mode=None
)
app.command("try")(trying.try_)
app.command()(trying.suggest)

_NO_RELEASE = "There is no release yet. `feedback-pipeline release add` makes one, and so can `feedback-pipeline run`."


def _fact_lines(agent: str, facts: dict[str, Any]) -> list[str]:
    lines = [f"Releases of {agent}"]
    for name, value in facts.items():
        if not value:
            continue
        values = value if isinstance(value, list) else [value]
        label = "" if name == "reasons" else name.replace("_", " ")
        lines += [f"  {'' if index else label:<19} {line}" for index, line in enumerate(values)]
    return lines


def release_lines(home: "Home", agent: str) -> list[str]:
    from feedback_pipeline.home.assembly import deployment_of
    from feedback_pipeline.rollout import log, promotion, stages

    facts = dict(stages.describe(deployment_of(home), agent))
    if decision := promotion.last_decision(log.read(home.decisions, agent)):
        facts["last_verdict"] = [decision.verdict, *decision.reasons]
    return _fact_lines(agent, facts)


def _contents(release: "Release") -> str:
    parts = (
        release.model and f"the model {release.model}",
        release.system_prompt and f"a system prompt of {len(release.system_prompt):,} characters",
        release.adapter and f"an adapter of {release.base_model or 'a model that it does not name'}",
        release.rules and f"the rules {', '.join(rule.rule_id for rule in release.rules)}",
    )
    return "; ".join(part for part in parts if part)


@app.command()
def add(
    model: Annotated[str | None, typer.Option(metavar="ID", help="A hosted model, as its provider names it.")] = None,
    system_prompt: Annotated[Path | None, typer.Option(metavar="FILE", help="A text file.")] = None,
    adapter: Annotated[Path | None, typer.Option(metavar="DIR", help="A peft folder, which the home copies.")] = None,
    skip_replay: Annotated[bool, typer.Option("--skip-replay", help="Don't try it on past requests first.")] = False,
    by: Person = None,
    agent: AgentOption = None,
    home: HomeOption = None,
) -> None:
    """Make a candidate of a model, a prompt, an adapter, or several. What you don't give stays as it is live."""
    from feedback_pipeline.contract.event import DEFAULT_AGENT
    from feedback_pipeline.events import buffer, store
    from feedback_pipeline.home.assembly import deployment_of
    from feedback_pipeline.home.folder import ensure_home, locate
    from feedback_pipeline.rollout import adding, log

    if model is None and system_prompt is None and adapter is None:
        raise UserError("Give at least one of --model, --system-prompt and --adapter.")
    parts = {} if model is None else adding.model_part(model)
    parts |= adding.prompt_part(system_prompt) if system_prompt else {}
    folder = ensure_home(locate(home))
    buffer.drain(folder.events)
    agents = {*store.agents(folder.events), *log.states(folder.decisions)} or {agent or DEFAULT_AGENT}
    name = one_agent(agent, agents, "events")
    parts |= adding.adapter_part(adapter, folder.models) if adapter else {}

    before, desk = log.read(folder.decisions, name), None if skip_replay else partial(trying.desk_of, folder, name)
    try:
        added = adding.add(deployment_of(folder), name, parts, by or getpass.getuser(), desk)
    finally:
        folder.publish_views()
    print(f"Added {added.release.release_id} for {name}: {_contents(added.release)}.", added.replay, sep="\n")
    if before.waiting and before.waiting.stem != added.stem:
        print(f"It takes the place of {before.waiting.release.release_id}, which was waiting.")
    when = f", once {before.testing.experiment} has ended" if before.testing else ""
    print(f"Next{when}: feedback-pipeline release {'check' if folder.settings.rollout.automatic_start else 'approve'}")


@app.command()
def status(agent: AgentOption = None, home: HomeOption = None) -> None:
    """What is live, in test and waiting, with the last verdict and what a test could show."""
    from feedback_pipeline.home.assembly import deployment_of
    from feedback_pipeline.rollout import log, promotion

    folder = existing_home(home)
    if not (states := log.states(folder.decisions)):
        print(_NO_RELEASE)
    for name in [one_agent(agent, states, "a release")] if agent else states:
        print("\n".join(release_lines(folder, name)))
        if states[name].waiting and not states[name].testing:
            planned = promotion.forecast(deployment_of(folder), name)
            print("\n".join(planned.lines))
            if planned.unlogged:
                print(f"Never logged, which `release approve` will waive: {' and '.join(planned.unlogged)}.")


@app.command()
def check(agent: AgentOption = None, home: HomeOption = None) -> None:
    """Have the gate look at what has been ingested, and act on its verdict, once."""
    from feedback_pipeline.events import buffer
    from feedback_pipeline.home.assembly import alerts_of, deployment_of
    from feedback_pipeline.rollout import log, stages

    folder = existing_home(home)
    buffer.drain(folder.events)
    if not (states := log.states(folder.decisions)):
        print(_NO_RELEASE)
    for name in [one_agent(agent, states, "a release")] if agent else states:
        print("\n".join(_fact_lines(name, dict(stages.check(deployment_of(folder), name)))), flush=True)
    folder.publish_views()
    alerts_of(folder).deliver()


@app.command()
def approve(
    reason: Annotated[str | None, typer.Option(help="Recorded with your name.")] = None,
    override: Annotated[bool, typer.Option("--override", help="Put it live now, without a verdict.")] = False,
    by: Person = None,
    agent: AgentOption = None,
    home: HomeOption = None,
) -> None:
    """Start the waiting candidate's canary, or promote a won trial that has an unmeasured guardrail."""
    from feedback_pipeline.events import buffer
    from feedback_pipeline.home.assembly import deployment_of
    from feedback_pipeline.rollout import log, promotion

    folder = existing_home(home)
    agent = one_agent(agent, log.states(folder.decisions), "a release")
    buffer.drain(folder.events)
    change = promotion.approve(deployment_of(folder), agent, by or getpass.getuser(), reason, override)
    folder.publish_views()
    print(*change.reasons[1:], *release_lines(folder, agent), sep="\n")


@app.command()
def rollback(
    reason: Annotated[str, typer.Option(help="Recorded with your name.")],
    live: Annotated[bool, typer.Option("--live", help="Roll back the live release even while a test runs.")] = False,
    release: Annotated[str | None, typer.Option(metavar="ID", help="Roll back this release, or none.")] = None,
    by: Person = None,
    agent: AgentOption = None,
    home: HomeOption = None,
) -> None:
    """End the running test. With none, go back to the release before the live one. It is safe to repeat."""
    from feedback_pipeline.home.assembly import alerts_of, deployment_of
    from feedback_pipeline.rollout import log, promotion

    folder = existing_home(home)
    agent = one_agent(agent, log.states(folder.decisions), "a release")
    done = promotion.roll_back(deployment_of(folder), agent, by or getpass.getuser(), reason, live, release)
    change = done.change
    said = f"Rolled back {change.candidate.release.release_id}"
    if done.is_repeat:
        said += f" already, by {change.actor} at {change.changed_at:%Y-%m-%d %H:%M} UTC, so nothing has changed"
        if not release:
            said += ". To roll back another, name it with --release or give another reason"
    print(f"{said}.", *release_lines(folder, agent), sep="\n", flush=True)
    folder.publish_views()
    alerts_of(folder).deliver()


def gate(
    file: Path,
    stage: Annotated[Literal["canary", "trial"], typer.Option()],
    share: Annotated[float, typer.Option(help="The candidate's planned share of the units in the two arms.")],
    unit: Annotated[
        Literal["user", "session"] | None,
        typer.Option(help="What was assigned. Else the home's, or the file's."),
    ] = None,
    metric: Annotated[
        Literal["team_edit_rate", "edit_rate", "edit_share", "edit_seconds", "negative_feedback_rate"] | None,
        typer.Option(help="What must improve. Else the home's, else team_edit_rate."),
    ] = None,
    home: HomeOption = None,
) -> None:
    """Judge the experiments in an event file: one JSON line each. It needs no home, but follows the settings of one."""
    from dataclasses import asdict

    from feedback_pipeline.events.load import load_events
    from feedback_pipeline.rollout.evidence import judge_file
    from feedback_pipeline.settings import Settings

    if not 0 < share <= 1:
        raise UserError("--share must be above 0 and at most 1, such as 0.05 or 0.5.")
    folder = home_if_any(home)
    settings = folder.settings if folder else Settings()
    given = {name: value for name, value in {"unit": unit, "metric": metric}.items() if value}
    settings = settings.model_copy(update={"rollout": settings.rollout.model_copy(update=given)})
    raw, rejections = load_events(file, settings.timezone)
    report_rejections(file.name, rejections)
    if raw["experiment"].is_null().all():
        raise UserError(f"No event in {file.name} has an `experiment`.")
    rejected_share = len(rejections) / (len(rejections) + raw.height)
    for experiment, verdict in judge_file(raw, stage, share, settings, rejected_share):
        print(json.dumps({"experiment": experiment, **asdict(verdict)}, ensure_ascii=False))
