"""How each column was read: a value that a saved model keeps, and applies unchanged to new rows."""

from typing import Literal

from auditor.api import Record

Kind = Literal["numeric", "categorical"]

OTHER_LEVELS = "(other levels)"
"""Stands in a saved model for all the levels that too few subjects have for it to name them."""


class ColumnReading(Record):
    kind: Kind
