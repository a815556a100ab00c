"""`forget`: erasing a person."""

import getpass
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from feedback_pipeline.cli.options import HomeOption, Person, existing_home
from feedback_pipeline.errors import UserError

if TYPE_CHECKING:
    from feedback_pipeline.events.customers import Mark
    from feedback_pipeline.home.folder import Home


def _listed(title: str, lines: list[str]) -> None:
    print(title, *(f"  {line}" for line in lines), sep="\n")


def _marks(home: "Home", user: str, customer: dict[str, list[str] | None]) -> set["Mark"]:
    from feedback_pipeline.events import exclusions
    from feedback_pipeline.events.customers import Mark, has_tickets, marks_of
    from feedback_pipeline.schemas import EVENTS

    key, regions = home.events.pseudonym_key(), home.settings.masking.phone_regions
    if customer["ticket"] and not has_tickets(home.events.scan_stored()):
        customer = customer | {
            "column": [*(customer["column"] or ()), *(f"message_id={t}" for t in customer["ticket"])]
        }
    masker = home.masker()
    for kind in ("email", "phone"):
        if any(masker.is_own(given) for given in customer[kind] or ()):
            raise UserError(f"That --{kind} is the desk's own, by its sources, its replies or masking.allow.")
    marks = {
        mark for kind, given in customer.items() for one in given or () for mark in marks_of(key, kind, one, regions)
    }
    return marks | (
        {Mark("user", exclusions.pseudonym_of(home.events, home.tables.scan(EVENTS), user))} if user else set()
    )


def forget(
    user: Annotated[str | None, typer.Argument(help="A user's id, or their pseudonym in the views.")] = None,
    session: Annotated[list[str] | None, typer.Option(help="A customer's conversation.")] = None,
    ticket: Annotated[list[str] | None, typer.Option(help="A customer's ticket.")] = None,
    column: Annotated[list[str] | None, typer.Option(help="NAME=VALUE: a value in a column of your own.")] = None,
    email: Annotated[list[str] | None, typer.Option(help="An address in any text or column.")] = None,
    phone: Annotated[list[str] | None, typer.Option(help="A number in any text or column.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Finish an erasure that was interrupted.")] = False,
    by: Person = None,
    home: HomeOption = None,
) -> None:
    """Erase a user's or a customer's events and all that holds their text, and keep them out of later imports."""
    from feedback_pipeline.erasure import erase, plan
    from feedback_pipeline.events import buffer
    from feedback_pipeline.home.assembly import alerts_of, deployment_of
    from feedback_pipeline.jobs.history import erase_column_lists
    from feedback_pipeline.rollout import erased, log

    customer = {"session": session, "ticket": ticket, "column": column, "email": email, "phone": phone}
    if not ((user := (user or "").strip()) or any(customer.values()) or resume):
        raise UserError(
            "Name the user to forget, or a customer with --session, --ticket, --column, --email or --phone."
        )
    folder = existing_home(home)
    buffer.drain(folder.events)
    if marks := _marks(folder, user, customer):
        found, *_ = plan.find(folder, marks)
        named = {"dataset versions to replace": found.versions, "adapters that learned from them": found.adapters}
        named["rules that learned from them"] = found.rules
        doubt = "" if found.hashes else ". Is the id right?"
        _listed(
            f"Plan for {found.pseudonym}",
            [
                f"{len(found.hashes):,} events in {len(found.weeks)} weeks{doubt}",
                *(f"{name}: {', '.join(values) or 'none'}" for name, values in named.items()),
                "their later events will be withheld",
            ],
        )
        if not yes:
            print("Erase them? This can't be undone. [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise UserError("Nothing was erased. Answer y, or pass --yes.")
    erase_column_lists(folder)
    path, receipt = erase.erase(folder, marks, by or getpass.getuser())
    replaced = [f"{old} → {new}" for old, new in receipt.replaced_versions.items()]
    _listed(f"Erased {receipt.events:,} events.", replaced)
    _listed("Out of reach", receipt.out_of_reach)
    for agent in log.states(folder.decisions):
        for warning in erased.warnings(deployment_of(folder), agent).values():
            print(warning)
    print(
        f"Receipt: {path}\nNext: `feedback-pipeline run` works out the votes and patterns without them, and retrains."
    )
    alerts_of(folder).deliver()
