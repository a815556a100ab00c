"""`release try` and `release suggest`."""

import difflib
import getpass
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from feedback_pipeline.cli.options import AgentOption, HomeOption, Person, existing_home, one_agent
from feedback_pipeline.errors import UserError
from feedback_pipeline.text.terminal import without_escapes

if TYPE_CHECKING:
    from feedback_pipeline.evaluation.trying import Tried
    from feedback_pipeline.home.folder import Home
    from feedback_pipeline.rollout.trying import Desk

Requests = Annotated[int | None, typer.Option(metavar="N", min=2, help="How many past requests. Else 300.")]

_USAGE = {
    "length": "words or Chinese characters",
    "input_tokens": "tokens in",
    "output_tokens": "tokens out",
    "cost": "cost",
    "seconds": "seconds",
}


def desk_of(home: "Home", agent: str) -> "Desk":
    """A home that has never found its patterns does so first, since they are what a candidate is judged by."""
    from feedback_pipeline.home.assembly import deployment_of, feedback_of
    from feedback_pipeline.progress import say
    from feedback_pipeline.rollout.trying import Desk
    from feedback_pipeline.schemas import PATTERNS

    if home.calendar().begun and not home.tables.files(PATTERNS):
        from feedback_pipeline.assets.specs import Group
        from feedback_pipeline.jobs.in_process import Runner
        from feedback_pipeline.jobs.instance import command_instance

        say("No week is built yet, so this first does what `run --until patterns` does.")
        with command_instance(home) as instance:
            runner = Runner(home, instance, Group.PATTERNS)
            list(runner.build())
        runner.raise_if_failed()
    return Desk(deployment_of(home), agent, feedback_of(home))


def _agent_of(home: "Home", option: str | None) -> str:
    from feedback_pipeline.events import buffer, store

    buffer.drain(home.events)
    return one_agent(option, store.agents(home.events), "events")


def _lines(title: str, tried: "Tried", desk: "Desk") -> Iterator[str]:
    from feedback_pipeline.evaluation.comparison import PATTERN, overall
    from feedback_pipeline.evaluation.guards import Guard

    found = overall(tried.differences)
    patterns = {PATTERN + check.pattern_id: f"{check.pattern_id}: {check.name}" for check in desk.checks}
    patterns = dict(sorted(patterns.items(), key=lambda pair: -found[pair[0]].live if pair[0] in found else 0))
    guards = {guard.value: guard.replace("_", " ") for guard in Guard}
    groups = {
        "Answers that need a change, live → candidate, with the 95% interval": {"needs_edit": "any"}
        | patterns
        | guards,
        "For each answer": _USAGE,
    }
    yield f"{title}: {tried.verdict}, on {len(tried.pairs):,} past requests"
    yield from (f"  {line}" for line in (*tried.reasons, *tried.notes))
    for heading, labels in groups.items():
        yield f"  {heading}"
        for measure, label in labels.items():
            if (figure := found.get(measure)) and (figure.live or figure.candidate or measure == "needs_edit"):
                yield f"    {figure!s:<34} {label}"
    yield ""


def _as_json(given: dict[str, Any], tried: "Tried") -> str:
    from feedback_pipeline.evaluation.comparison import overall

    measures = {
        name: {key: value for key, value in asdict(difference).items() if key not in ("measure", "language")}
        for name, difference in overall(tried.differences).items()
    }
    said = {"model": tried.model, "system_prompt": None, "adapter": None} | given
    said |= {"release_id": tried.release.release_id, "against": tried.against, "requests": len(tried.pairs)}
    said |= {"verdict": tried.verdict, "reasons": tried.reasons, "notes": tried.notes, "measures": measures}
    return json.dumps(said, ensure_ascii=False)


def try_(
    model: Annotated[list[str] | None, typer.Option(metavar="ID", help="A model at your assistant's endpoint.")] = None,
    system_prompt: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A text file.")] = None,
    adapter: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="A peft folder, to run here.")] = None,
    requests: Requests = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line for each candidate.")] = False,
    agent: AgentOption = None,
    home: HomeOption = None,
) -> None:
    """Predict whether editors would have less to do. Each model or adapter is tried with each prompt."""
    from feedback_pipeline.rollout import adding

    if not (model or system_prompt or adapter):
        raise UserError("Give at least one of --model, --system-prompt and --adapter.")
    models = [({"model": name.strip()}, adding.model_part(name)) for name in dict.fromkeys(model or [])]
    models += [({"adapter": str(folder)}, adding.adapter_part(folder)) for folder in dict.fromkeys(adapter or [])]
    prompts = [({"system_prompt": str(file)}, adding.prompt_part(file)) for file in dict.fromkeys(system_prompt or [])]
    candidates = [
        (one | other, one_part | other_part)
        for one, one_part in models or [({}, {})]
        for other, other_part in prompts or [({}, {})]
    ]
    folder = existing_home(home)
    desk = desk_of(folder, _agent_of(folder, agent))
    made = (adding.candidate_of(desk.deployment, desk.agent, parts) for _, parts in candidates)
    results = desk.try_releases([adding.as_served(desk.deployment, desk.agent, one) for one in made], requests)
    if not results:
        raise UserError(f"There is nothing to try on: {adding.NO_REQUESTS}.")
    folder.publish_views()
    for (given, _), tried in zip(candidates, results, strict=True):
        lines = [_as_json(given, tried)] if as_json else _lines(" with ".join(given.values()), tried, desk)
        print(*map(without_escapes, lines), sep="\n")
    if not as_json:
        print(
            "Nothing was released. The answers are side by side in the review pages, and in the view `tried_answers`."
        )


def suggest(requests: Requests = None, by: Person = None, agent: AgentOption = None, home: HomeOption = None) -> None:
    """Have your LLM write a better system prompt from the patterns, and try it. If it is better, it waits."""
    from feedback_pipeline.rollout import suggesting

    folder = existing_home(home)
    desk = desk_of(folder, _agent_of(folder, agent))
    if isinstance(found := suggesting.suggest(desk, by or getpass.getuser(), requests), str):
        raise UserError(f"No prompt can be suggested: {found}.")
    folder.publish_views()
    lines = [found.summary.search]
    if tried := found.tried:
        before, after = found.live_prompt.splitlines(), str(tried.release.system_prompt).splitlines()
        lines += ["", *difflib.unified_diff(before, after, "live", "suggested", lineterm=""), ""]
        lines += _lines("The suggested prompt", tried, desk)
    print(*map(without_escapes, [*lines, found.summary.outcome]), sep="\n")
