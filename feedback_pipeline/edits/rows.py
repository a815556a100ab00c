"""Running Python over the few rows of a frame that need it."""

from collections.abc import Callable
from typing import Any

import polars as pl


def update_rows(
    frame: pl.DataFrame, where: pl.Expr, columns: list[str], change: Callable[[dict[str, Any]], None]
) -> pl.DataFrame:
    """Let `change` rewrite `columns` in the rows that match."""
    numbered = frame.with_row_index("row")
    chosen = numbered.filter(where).select("row", *columns)
    rows = chosen.to_dicts()
    for row in rows:
        change(row)
    return numbered.update(pl.DataFrame(rows, schema=chosen.schema), on="row", include_nulls=True).drop("row")
