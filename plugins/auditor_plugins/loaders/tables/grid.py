"""A sheet or a text file as a rectangle of text: how large it may be, and what its cells hold."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import InputError, Ints, Mask

SAMPLE_ROWS = 200
CELLS_AT_ONCE = 2**22
NUMBER = re.compile(r"[<>$€£]?[-+−]?[\d.,'’\s]*\d[.,]?([eE][-+]?\d+)?\s?[%+]?")
NO_ANSWER = re.compile(
    r"#?n\W?a\W?|missing|unknown|refus(ed|al)|declined|pending|no (answer|response|data)"
    r"|(don.?t|do not) know|prefer not to \w+"
    r"|not (known|done|applicable|available|asked|answered|measured|recorded|stated)",
    re.IGNORECASE,
)
_BLANK = re.compile(rf"\W*|nan|null|none|-?inf|{NO_ANSWER.pattern}", re.IGNORECASE)

Row = list[str]
Spill = Callable[[Any], Any]
"""`Context.spill`. Whatever makes a new copy of every column passes it through this."""
MOST = {"rows": 20_000_000, "columns": 20_000, "cells": 500_000_000, "bytes": 4_000_000_000}


@dataclass(frozen=True)
class Grid:
    """Cells have no space around them, and empty ones are null."""

    columns: list[pa.ChunkedArray]
    widths: Ints | None = None
    """How many cells each row had, if they differ."""
    has_gaps: bool = True
    """Whether a cell can be empty. Between spaces it cannot, so a short row may lack any cell."""

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def rows(self, positions: Ints) -> list[list[str]]:
        """A few rows, in increasing order, with "" for an empty cell."""
        start, stop = positions[0], positions[-1] + 1
        cells = [column[start:stop].take(positions - start).to_pylist() for column in self.columns]
        return [[cell or "" for cell in row] for row in zip(*cells, strict=True)]

    def used_rows(self) -> Ints:
        used = np.zeros(len(self), dtype=bool)
        for column in self.columns:
            used |= to_mask(column.is_valid())
        return np.flatnonzero(used)


def to_mask(flags: pa.ChunkedArray) -> Mask:
    return np.asarray(flags.fill_null(False))


def tidy(cells: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(trimmed, "")
    return pc.if_else(empty, None, trimmed) if pc.any(empty).as_py() else trimmed


def as_category(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A declared category, whose levels have no order."""
    return pa.chunked_array([cells.cast(pa.string()).combine_chunks().dictionary_encode()])


def grid_from_rows(rows: Iterable[Sequence[str]], spill: Spill = list) -> Grid:
    """Rows may differ in length. Few are held as Python objects at a time."""
    remaining, batches, widths = iter(rows), [], []
    while batch := list(islice(remaining, 5000)):
        widths += [len(row) for row in batch]
        cells = [tidy(pa.array(column, pa.string())) for column in zip_longest(*batch)]
        batches.append((len(batch), spill(cells)))
    columns = [
        pa.chunked_array(
            [cells[at] if at < len(cells) else pa.nulls(n, pa.string()) for n, cells in batches]
        )
        for at in range(max(widths, default=0))
    ]
    return Grid(columns, np.array(widths))


def is_word(cell: str) -> bool:
    return not NUMBER.fullmatch(cell) and not _BLANK.fullmatch(cell)


def has_digit(cell: str) -> bool:
    return bool(re.search(r"\d", cell))


def is_fraction(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*", cell))


def count_filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def numeric_columns(rows: list[Row]) -> list[int]:
    found = []
    for position, cells in enumerate(zip(*rows[-40:], strict=True)):
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
        if numbers > 3 * sum(map(is_word, cells)):
            found.append(position)
    return found


def check_size(path: Path, *, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    """`size` is in bytes, after decompression."""
    found = {"columns": columns, "rows": rows, "cells": rows * columns, "bytes": size}
    for what, count in found.items():
        if count > MOST[what]:
            raise InputError(
                f'"{path.name}" is too large: it unpacks to at least {count:,} {what}, and the '
                f"limit is {MOST[what]:,}. Save a sample of its rows, or only the columns you need."
            )
