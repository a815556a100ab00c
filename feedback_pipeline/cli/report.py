"""`report`: a week's numbers for the desk's manager."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from feedback_pipeline.cli.options import HomeOption, WeekOption, built_week, existing_home, one_agent


def report(
    week: WeekOption = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write. Else in reports/.")] = None,
    agent: Annotated[str | None, typer.Option(help="One assistant alone. Needs --output.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Split by this. Else by report.split_by.")] = None,
    language: Annotated[Literal["en", "zh"] | None, typer.Option(help="Else pages.language, or English.")] = None,
    home: HomeOption = None,
) -> None:
    """Write the weekly report as one HTML file, and print its main figures."""
    from feedback_pipeline.errors import UserError
    from feedback_pipeline.report import page
    from feedback_pipeline.report.figures import headline
    from feedback_pipeline.report.stages import report_path
    from feedback_pipeline.report.weekly import report_now
    from feedback_pipeline.storage.files import write_text
    from feedback_pipeline.text.terminal import without_escapes

    if agent and not output:
        raise UserError("The home's report has every agent. With --agent, name another file with --output.")
    if output and output.is_dir():
        raise UserError(f"{output} is a folder. Name a file, such as {output / 'report.html'}.")
    folder = existing_home(home)
    monday = built_week(folder, "topics", week)
    settings = folder.settings
    made = report_now(folder.tables, folder.decisions, settings, folder.calendar(), monday, by)
    if agent:
        agents = {figures.agent: figures for figures in made.agents}
        made = replace(made, agents=[agents[one_agent(agent, agents, "replies in that week")]])
    document = page.render(made, language or settings.pages.language or "en", settings.pages.url)
    if output:
        write_text(output, document)
    else:
        folder.place.write_text(folder.root / report_path(monday), document)
    print(f"Week of {monday}")
    for figures in made.agents:
        print(f"  {figures.agent}: {headline(figures)}")
        for finding in figures.findings:
            print(without_escapes(f"    {finding.text}"))
        for task in (task for task in made.tasks or () if task.agent in (None, figures.agent)):
            print(f"    To do: {task.title}")
    print(f"Wrote {output or folder.root / report_path(monday)}")
