"""Finding every declared table, so that a new one is erased without being listed anywhere."""

import importlib
import pkgutil
from typing import TypeVar

from feedback_pipeline import schemas
from feedback_pipeline.schemas.erasing import ByEvent, Erasure
from feedback_pipeline.schemas.table import DECLARED, Table
from feedback_pipeline.storage.tables import Tables

E = TypeVar("E", bound=Erasure)


def declared_tables() -> list[Table]:
    for module in pkgutil.iter_modules(schemas.__path__):
        importlib.import_module(f"{schemas.__name__}.{module.name}")
    return list(DECLARED.values())


def tables_erased(kind: type[E]) -> list[tuple[Table, E]]:
    """The tables that are erased in this way, each with its declaration."""
    return [(table, table.erased) for table in declared_tables() if isinstance(table.erased, kind)]


def borrowing_tables() -> list[Table]:
    """Those whose rows may have a sentence from another editor's edit."""
    return [table for table, erased in tables_erased(ByEvent) if erased.borrows]


def undeclared_tables(tables: Tables) -> list[str]:
    """Those that the home has and this release doesn't know, such as the table of a stage that was taken out."""
    return sorted(set(tables.names()) - {table.name for table in declared_tables()})
