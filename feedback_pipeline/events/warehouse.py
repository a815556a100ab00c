"""Taking a table that is in memory, as a Dagster asset gives one, for a file of events."""

from collections.abc import Mapping
from typing import Any

import polars as pl
import pyarrow as pa

from feedback_pipeline.errors import UserError


def arrow_table(value: Any, name: str) -> pa.Table:
    """From a polars, pandas or Arrow table, or from one of those for each partition."""
    if isinstance(value, Mapping):
        return pa.concat_tables([arrow_table(part, name) for part in value.values()], promote_options="permissive")
    if isinstance(value, pl.LazyFrame):
        value = value.collect()
    if not hasattr(value, "__arrow_c_stream__"):
        raise UserError(f"{name} must give a polars, pandas or Arrow table, and gave a {type(value).__name__}.")
    try:
        table = value.to_arrow() if isinstance(value, pl.DataFrame) else pa.table(value)
    except pa.ArrowException as error:
        # pandas' conversion names the column last, after a message that quotes the value.
        raise UserError(f"{name} has a column whose values aren't of one type. {error.args[-1]}") from None
    return table.drop_columns([column for column in table.column_names if column.startswith("__index_level_")])
