"""The list of commands."""

import typer

from feedback_pipeline.cli import (
    audit,
    consume,
    data,
    demo,
    exclude,
    forget,
    gaps,
    home,
    ingest,
    output,
    patterns,
    pipeline,
    refit,
    release,
    report,
    reviewers,
    rules,
    serve,
    status,
    trace,
    ui,
    versions,
)

app = typer.Typer(
    help="Turn people's edits of an assistant's replies into a better assistant, and prove it before it ships.",
    callback=output.print_plainly,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(demo.demo, pipeline.init, ingest.ingest, pipeline.run, ui.ui, data.sql, data.label, release.gate),
    *(status.status, data.export, trace.trace, serve.serve, exclude.exclude, forget.forget, refit.refit),
    *(report.report, consume.consume, home.copy, home.settings),
):
    app.command()(command)
app.add_typer(gaps.app, name="gaps")
app.add_typer(patterns.app, name="patterns")
app.add_typer(audit.app, name="audit")
app.add_typer(reviewers.app, name="reviewers")
app.add_typer(rules.app, name="rules")
app.add_typer(release.app, name="release")
app.add_typer(versions.app, name="versions")
