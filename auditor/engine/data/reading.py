"""How each column was read: a value that a saved model keeps, and applies unchanged to new rows."""

from typing import Literal

from auditor.api import Notation, Record

Kind = Literal["numeric", "categorical"]

OTHER_LEVELS = "(other levels)"
"""Stands in a saved model for all the levels that too few subjects have for it to name them."""


class DateReading(Record):
    """What a column's dates showed about how they are written. None where they had no need to."""

    order: Literal["day-first", "month-first"] | None = None
    last_year: int | None = None
    """The latest year that a two-digit year can stand for."""


class ColumnReading(Record):
    """All that was settled by looking at the whole column. The rest is settled cell by cell."""

    kind: Kind
    notation: Notation = Notation()
    dates: DateReading | None = None
    """None unless the column holds dates."""

    unit: str | None = None
    """What was taken off the numbers, such as "$" or "mg/L"."""
    bare_to_percent: Literal[1, 100] | None = None
    """Where the unit is "%", the factor for numbers without the sign. None if there were none."""
    zero_or_one: bool = False
    """Whether there was no other number, so that "true" and "no" can stand for them."""
    skips_unreadable: bool = False
    """Whether cells such as "about 60" were read as missing, as the tag numeric allows."""

    missing_words: tuple[str, ...] = ()
    """Words such as "unknown" that were read as missing, and not as levels."""
    zeros_matter: bool = False
    """Whether levels such as 250.1 and 250.10, or 7 and 007, were told apart."""
