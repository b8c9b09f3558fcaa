"""Lines a header up with its rows, and finds the row names that R and pandas put before them."""

import re
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import InputError, Ints, Option
from auditor_plugins.loaders.tables.grid import Grid, to_mask
from auditor_plugins.loaders.tables.rows import (
    NUMBER,
    SAMPLE_ROWS,
    Row,
    has_digit,
    is_fraction,
    is_word,
)

_ID_NAME = re.compile(
    r"(.*[\W_])?(\w{0,7}id|no|nr|number|name|record|subject|participant|patient|case|row|index|obs)"
    r"([\W_].*)?|#",
    re.IGNORECASE,
)
# What pandas and readr call row names once they have read them, and what R and others do.
_NO_NAME = re.compile(r"|Unnamed: 0(\.\d+)*|\.\.\.1")
_STAND_INS = ("X", "index", "level_0", "rownames", "row.names")


def aligned(grid: Grid, header: int, body: Ints, names: Row, file: str, chosen: str) -> Row:
    """A name, or "", for each column. `chosen` is the setting `align`."""
    named = max(at + 1 for at, name in enumerate(names) if name)
    longer, shorter = ["", *names[:-1]], [*names[1:], ""]
    if grid.widths is not None and grid.widths[body].max() < named:
        missing = named - grid.widths[body].max()
        if missing == 1 and (chosen == "right" or names[0] == "#"):
            return shorter
        if chosen == "left":
            return names
        raise InputError(
            f'The header of "{file}" has {named} names, but no row has more than '
            f"{named - missing} cells, so it is not clear which name belongs to which column. "
            "Look for a name that holds the delimiter, or else say at which end they line up.",
            Option("table.align", ("left", "right") if missing == 1 else ("left",)),
        )
    if named == len(names) or not names[0]:
        return names
    widths = grid.widths
    one_short = widths is not None and widths[header] == named and (widths[body] == named + 1).all()
    filled = to_mask(grid.columns[named].is_valid())[body].mean()
    if not one_short and filled <= 0.5:
        return names
    if chosen != "auto":
        return longer if chosen == "right" else names
    if _has_row_names(grid, body, names[0]):
        if one_short and filled and _are_whole(grid.columns[0].take(body)):
            return longer
    elif not (one_short and filled):
        return names
    raise InputError(
        f'The header of "{file}" has {named} names, but its rows have {named + 1} cells. Either '
        "the last cell has no name (left), or each row starts with a row name, as in R (right). "
        "If the missing name is one in between, add it to the file.",
        Option("table.align", ("left", "right")),
    )


def _has_row_names(grid: Grid, body: Ints, first_name: str) -> bool:
    """Whether the first column could be row names, with the first name over the second."""
    if not _are_row_names(grid.columns[0].take(body)):
        return False
    second = [row[1] for row in grid.rows(body[:SAMPLE_ROWS])]
    ids = all(has_digit(cell) and not is_fraction(cell) for cell in second)
    # Each id has one row, or a few in a run.
    runs = len(list(groupby(second)))
    second_has_ids = ids and runs == len(set(second)) > max(len(second) / 10, 2)
    return second_has_ids or not _ID_NAME.fullmatch(first_name)


def _are_row_names(column: pa.ChunkedArray) -> bool:
    measured = any(is_fraction(cell or "") for cell in column[:SAMPLE_ROWS].to_pylist())
    return not column.null_count and not measured and len(column.unique()) == len(column)


def _are_whole(column: pa.ChunkedArray) -> bool:
    return bool(to_mask(pc.match_substring_regex(column, r"^(0|[1-9][0-9]{0,17})$")).all())


def check_widths(
    grid: Grid, width: int, body: Ints, names: Row, file: str, gaps: bool, notes: list[str]
) -> None:
    """Refuse a row whose cells have slipped sideways. `gaps` is whether a row may end early."""
    assert grid.widths is not None
    named = max((at + 1 for at, name in enumerate(names) if name), default=width)
    short = body[grid.widths[body] < named]
    slipped = np.zeros(len(grid), dtype=bool)
    for column in grid.columns[width:]:
        slipped |= to_mask(column.is_valid())
    if len(short) and not gaps:
        slipped[short] = True
    elif len(short) and len(whole := np.setdiff1d(body, short)[:SAMPLE_ROWS]) >= 10:
        columns = list(zip(*grid.rows(whole), strict=True))
        words = [all(map(is_word, cells)) for cells in columns]
        numbers = [all(map(NUMBER.fullmatch, cells)) for cells in columns]
        for position, row in zip(short, grid.rows(short[:SAMPLE_ROWS]), strict=False):
            # A cell lost further left leaves each later one under its neighbour's name.
            slipped[position] |= any(
                (numbers[at] and is_word(cell) and cell in columns[at + 1])
                or (words[at] and numbers[at + 1] and NUMBER.fullmatch(cell))
                for at, cell in enumerate(row[: named - 1])
            )
    if slipped[body].any():
        row = body[slipped[body].argmax()]
        raise InputError(
            f'Row {row + 1} of "{file}" has {grid.widths[row]} cells where {width} are expected. '
            "Write every cell, put quotation marks round any that contains the delimiter, or name "
            "the right delimiter or header (--set table.delimiter=..., table.header_row=...)."
        )
    if len(short):
        notes.append(f"Rows that end early ({len(short):,}) have their last cells read as missing.")


def is_row_names(name: str, column: pa.ChunkedArray) -> bool:
    """Whether a table's first column only labels its rows. `name` is as typed."""
    if not _NO_NAME.fullmatch(name) and name not in _STAND_INS:
        return False
    whole = _are_whole(column)
    if name in _STAND_INS:
        return bool(whole and len(column) >= 20 and (np.diff(column.cast(pa.int64())) > 0).all())
    return whole or _are_row_names(column)
