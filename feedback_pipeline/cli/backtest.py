"""`rules backtest`: what the fixes would have made of a file's replies."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from feedback_pipeline.cli.options import (
    DateOrderOption,
    DecimalOption,
    EncodingOption,
    HomeOption,
    MapOption,
    ScaleOption,
    TimezoneOption,
    existing_home,
    reading_of,
    report_source,
)
from feedback_pipeline.errors import UserError

if TYPE_CHECKING:
    import polars as pl

    from feedback_pipeline.home.folder import Home
    from feedback_pipeline.rules.store import RuleRecord

_SHOWN_WORSE, _SHOWN_CHARS = 5, 100


def _print_saving(home: "Home", sent: "pl.DataFrame", rules: "list[RuleRecord]") -> None:
    import polars as pl

    from feedback_pipeline.edits.diff import changed_sentences
    from feedback_pipeline.masking.mask import Masker
    from feedback_pipeline.rules.fixes.files import fixed_events, outcomes, saving_of

    print(f"The set {saving_of(sent)}.")
    for rule in rules:
        its_fixes = {rule.agent_id: [(rule.rule_id, fix) for fix in rule.fixes]}
        alone = saving_of(
            outcomes(fixed_events(sent.filter(pl.col("rule_ids").list.contains(rule.rule_id)), its_fixes))
        )
        share = alone.saved / max(1, saving_of(sent).editing)
        figures = f"{share:>6.1%} saved {alone.better:>5} better {alone.worse:>4} worse"
        print(f"  {rule.rule_id:<5}{figures}  {rule.text[:_SHOWN_CHARS]}")
    worse = sent.filter(pl.col("after") > pl.col("before")).sort(pl.col("before") - pl.col("after"), "event_id")
    if worse.height:
        print(
            f"Made worse, the worst {min(worse.height, _SHOWN_WORSE)} of {worse.height}, in the sentences that differ:"
        )
    masker = Masker(home.settings.masking)
    for row in worse.head(_SHOWN_WORSE).iter_rows(named=True):
        print(f"  {masker.mask_one(row['event_id'])!r} by {', '.join(row['rule_ids'])}")
        for name, text in zip(("sent", "fixed"), changed_sentences(row["sent"], row["fixed"]), strict=True):
            print(f"    {name:<6}{repr(masker.mask_one(text)[:_SHOWN_CHARS]) if text else '(none)'}")


def backtest(
    file: Annotated[Path, typer.Argument(help="An event file. It isn't stored.")],
    drafts: Annotated[bool, typer.Option("--drafts", help="The drafted fixes too.")] = False,
    output: Annotated[Path | None, typer.Option(help="A Parquet file for event_id, fixed and rule_ids.")] = None,
    agent: Annotated[str | None, typer.Option(help="Score this agent's replies, and those that name no agent.")] = None,
    maps: MapOption = None,
    encoding: EncodingOption = None,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    decimal: DecimalOption = None,
    rating_scale: ScaleOption = None,
    home: HomeOption = None,
) -> None:
    """Apply the approved fixes to a file's replies, and show the editing saved and the replies made worse."""
    import polars as pl

    from feedback_pipeline.events.load import load_source
    from feedback_pipeline.events.saved import sources_of
    from feedback_pipeline.masking.prepare import understand
    from feedback_pipeline.rules import store
    from feedback_pipeline.rules.fixes.files import events_of_agent, fixed_events, outcomes, output_rows
    from feedback_pipeline.schemas import RAW
    from feedback_pipeline.storage.parquet import write_parquet

    folder = existing_home(home)
    if output and (output.is_dir() or output.resolve() == file.resolve()):
        raise UserError(f"--output {output} must be a file, and not the one that is read.")
    given = reading_of(
        maps, encoding=encoding, timezone=timezone, date_order=date_order, decimal=decimal, rating_scale=rating_scale
    )
    [source] = sources_of([file], folder.settings, given)
    raw = load_source(source)
    report_source(source)
    every_event = understand(raw, RAW.empty().lazy(), folder.settings.cleaning.keep_html)
    events = events_of_agent(every_event, raw, agent) if agent else every_event
    if events.is_empty():
        raise UserError(
            f"No reply in {source.name} is {agent}'s. Pass --agent with one that it names, or add "
            f"--map agent_id=extra to take them all to be {agent}'s."
        )

    statuses = (*store.IN_FORCE, store.RuleStatus.DRAFT) if drafts else store.IN_FORCE
    wanted = [rule for rule in store.read(folder.decisions) if rule.status in statuses]
    replaced, agents = {old for rule in wanted for old in rule.replaces}, set(events["agent_id"])
    fixing = [rule for rule in wanted if rule.fixes and rule.rule_id not in replaced]
    rules = [rule for rule in fixing if rule.agent_id in agents]
    fixes = {name: [(r.rule_id, fix) for r in rules if r.agent_id == name for fix in r.fixes] for name in agents}
    events = fixed_events(events, fixes)

    changed = events.filter(pl.col("rule_ids").list.len() > 0).height
    print(f"{source.name}: the fixes of {len(rules)} rules change {changed:,} of {events.height:,} events.")
    if fixing and not rules:
        options = f"--agent {fixing[0].agent_id}"
        if raw["agent_id"].is_not_null().any():
            options += " --map agent_id=extra"
        print(f"The fixes are for another agent. Pass {options} to apply them all the same.")
    elif not rules:
        print(
            "No draft has fixes either." if drafts else "No approved rule has fixes. --drafts tries the drafted ones."
        )
    elif (sent := outcomes(events))["before"].sum():
        _print_saving(folder, sent, rules)
    else:
        print("It has no edits, so there is no saving to measure.")
    if output:
        try:
            write_parquet(output_rows(raw, every_event, events), output)
        except OSError as error:
            raise UserError(f"Can't write {output}: {error.strerror or error}.") from None
