"""`trace`: an id's lineage, both ways."""

import json
from typing import Annotated

import typer

from feedback_pipeline.cli.options import AgentOption, HomeOption, existing_home, one_agent


def trace(
    name: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="An event, sample, pattern, rule, version, run, model or release; or `live`."
        ),
    ],
    limit: Annotated[int, typer.Option(min=1, help="How many ids to show of each kind.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object.")] = False,
    agent: AgentOption = None,
    home: HomeOption = None,
) -> None:
    """Follow an id back to its events, and on to what it led to."""
    from feedback_pipeline.rollout import log
    from feedback_pipeline.sql import lineage
    from feedback_pipeline.sql.views import catalog as views

    folder = existing_home(home)
    if name == "live":
        live = {
            agent_id: release
            for agent_id in log.states(folder.decisions)
            if (release := log.live_release(folder.decisions, agent_id))
        }
        name = live[one_agent(agent, live, "a live release")].release_id
    with views.connect(folder.tables, folder.settings.timezone) as connection:
        found = lineage.trace(connection, name, limit)
        texts = lineage.texts_of(connection, name)
    subject = found.pop("subject")
    if as_json:
        sides = {
            side: {s.kind: {"count": s.count_in_all, "ids": dict(s.shown)} for s in steps}
            for side, steps in found.items()
        }
        print(json.dumps({"kind": subject.kind, "id": name, "about": subject.shown[0][1]} | sides, ensure_ascii=False))
        return
    print(f"{subject.kind} {name}: {subject.shown[0][1]}")
    for part, text in texts.items():
        print(f"  {part:<9} {text!r}")
    for side, steps in found.items():
        print(f"{side.replace('_', ' ').capitalize()}{'' if steps else ' nothing'}")
        for step in steps:
            plural = "s" if step.count_in_all > 1 else ""
            print(f"  {step.count_in_all:,} {step.kind}{plural}")
            print("".join(f"    {key}  {about}\n" for key, about in step.shown), end="")
