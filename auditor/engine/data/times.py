"""Reads the column that orders the rows."""

from auditor.api import Floats, InputError, Option, Table
from auditor.engine.data.columns import Column, table_column


def time_column(table: Table, name: str) -> Column:
    """As numbers, whatever type it was given. Dates are in days since 1970."""
    try:
        return table_column(table, name, "numeric")
    except InputError as error:
        if error.option is None or error.option.key != "categorical":
            raise
        raise InputError(
            f'Column "{name}" holds neither dates nor numbers, so it cannot order the rows. Write '
            "it as 2024-01-31, 2024-01 or 2024, or choose another.",
            Option("time"),
        ) from None


def check_times_differ(name: str, times: Floats) -> None:
    if times.min() == times.max():
        raise InputError(
            f'Column "{name}" has one value in all {len(times):,} usable rows, so it cannot order '
            "them. Choose another, or none.",
            Option("time"),
        )
