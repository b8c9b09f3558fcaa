"""Reads the column of sampling weights."""

from auditor.api import Floats, Table
from auditor.engine.data.columns import Column, table_column


def weight_column(table: Table, name: str) -> Column:
    return table_column(table, name, "numeric")


def scaled(weights: Floats) -> Floats | None:
    """With a mean of 1. None if they are all equal, since every row then counts the same."""
    return None if weights.min() == weights.max() else weights / weights.mean()
