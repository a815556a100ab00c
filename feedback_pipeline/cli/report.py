"""`report`: a week's numbers for the desk's manager."""

from pathlib import Path
from typing import Annotated

import typer

from feedback_pipeline.cli.options import HomeOption, WeekOption, built_week, existing_home, one_agent


def report(
    week: WeekOption = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write. Else in reports/.")] = None,
    agent: Annotated[str | None, typer.Option(help="One assistant alone. Needs --output.")] = None,
    home: HomeOption = None,
) -> None:
    """Write the weekly report as one HTML file, and print its main figures."""
    from feedback_pipeline.errors import UserError
    from feedback_pipeline.report import page
    from feedback_pipeline.report.figures import headline
    from feedback_pipeline.report.stages import report_path, week_figures
    from feedback_pipeline.sql.queries import REPORT_TABLES, report_tables
    from feedback_pipeline.storage.files import write_text
    from feedback_pipeline.weeks import WEEK

    if agent and not output:
        raise UserError("The home's report has every agent. With --agent, name another file with --output.")
    if output and output.is_dir():
        raise UserError(f"{output} is a folder. Name a file, such as {output / 'report.html'}.")
    folder = existing_home(home)
    monday = built_week(folder, "topics", week)
    stored = folder.tables.stored(REPORT_TABLES, folder.window(monday))
    # Sunday's drafts are answered on Monday.
    stored.update(folder.tables.stored(["edits", "amendments"], [*folder.window(monday), monday + WEEK]))
    agents = {
        figures.agent: figures for figures in week_figures(report_tables(stored, folder.settings.timezone), monday)
    }
    shown = [agents[one_agent(agent, agents, "replies in that week")]] if agent else list(agents.values())
    if output:
        write_text(output, page.render(monday, shown))
    else:
        folder.place.write_text(folder.root / report_path(monday), page.render(monday, shown))
    print(f"Week of {monday}")
    for figures in shown:
        print(f"  {figures.agent}: {headline(figures)}")
        for finding in figures.findings:
            print(f"    {finding.text}")
    print(f"Wrote {output or folder.root / report_path(monday)}")
