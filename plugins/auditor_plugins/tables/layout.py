"""Finds the table in a grid: its header, its data rows and its columns."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import InputError, Ints, format_names
from auditor_plugins.tables.footer import without_footer
from auditor_plugins.tables.grid import Grid, to_mask
from auditor_plugins.tables.header import split_header, without_more_headers
from auditor_plugins.tables.rows import SAMPLE_ROWS, Row, numeric_columns
from auditor_plugins.tables.settings import TableSettings


def find_table(
    grid: Grid, file: str, settings: TableSettings, target: str | None, notes: list[str]
) -> dict[str, pa.ChunkedArray]:
    """The data rows of each column, by name."""
    rows = grid.used_rows()
    if not len(rows):
        raise InputError(f'"{file}" is empty.')
    header, body = split_header(grid, rows, file, settings.header_row, target, notes)
    if not len(body):
        raise InputError(f'"{file}" has a header but no rows of data.')
    names = [""] * len(grid.columns) if header is None else grid.rows(np.array([header]))[0]
    numeric = numeric_columns(grid.rows(body[:SAMPLE_ROWS]))
    body = without_footer(grid, body, numeric, settings.footer_rows, notes)
    if header is not None and len(body):
        body = without_more_headers(grid, body, names, numeric, notes)
    if not len(body):
        raise InputError(f'"{file}" has no rows of data between its header and its footer.')
    if grid.widths is not None:
        names = _check_widths(grid, header, body, names, file, notes)

    together = body[-1] - body[0] + 1 == len(body)
    columns = [c[body[0] : body[-1] + 1] if together else c.take(body) for c in grid.columns]
    pairs = [(n, c) for n, c in zip(names, columns, strict=True) if n or c.null_count < len(c)]
    if header is not None and not pairs[0][0] and _counts_rows(pairs[0][1]):
        notes.append("The first column has no name and only numbers the rows, so it was left out.")
        del pairs[0]
    if settings.names and len(settings.names) != len(pairs):
        raise InputError(
            f'The setting table.names has {len(settings.names)} names, but "{file}" has '
            f"{len(pairs)} columns."
        )
    unique = unique_names(list(settings.names) or [name for name, _ in pairs], notes)
    return {name: column for name, (_, column) in zip(unique, pairs, strict=True)}


def unique_names(typed: list[str], notes: list[str]) -> list[str]:
    """A column with no name is column_3; a second "age" is "age (2)"."""
    typed = [" ".join(name.lstrip("\ufeff").splitlines()) for name in typed]
    taken, seen, names = set(typed), Counter[str](), []
    for position, given in enumerate(typed, start=1):
        name = base = given or f"column_{position}"
        seen[base] += 1
        while name in taken and (not given or seen[base] > 1):
            seen[base] = max(seen[base], 2) + (name != base)
            name = f"{base} ({seen[base]})"
        taken.add(name)
        names.append(name)
    if renamed := [
        name for name, given in zip(names, typed, strict=True) if given not in ("", name)
    ]:
        notes.append(f"Names that the header repeats were numbered: {format_names(renamed)}.")
    return names


def _check_widths(
    grid: Grid, header: int | None, body: Ints, names: Row, file: str, notes: list[str]
) -> Row:
    """Refuse a row whose cells have slipped sideways. Returns the names, lined up with cells."""
    assert grid.widths is not None
    widths = grid.widths[body]
    width = int(np.bincount(widths).argmax() if header is None else grid.widths[header])
    beyond = np.zeros(len(body), dtype=bool)
    for column in grid.columns[width:]:
        beyond |= to_mask(column.is_valid())[body]
    first = grid.columns[0].take(body)
    if beyond.any() and (widths == width + 1).all() and len(first.unique()) == len(body):
        notes.append("The header is one name short, so the first column was read as row names.")
        return ["", *names[:-1]]
    if beyond.any():
        row = body[beyond.argmax()]
        raise InputError(
            f'Row {row + 1} of "{file}" has {grid.widths[row]} cells where {width} are expected. '
            "Put quotation marks round any cell that contains the delimiter, or name the right "
            "delimiter or header (--set table.delimiter=..., table.header_row=...)."
        )
    named = max((at + 1 for at, name in enumerate(names) if name), default=width)
    if short := int((widths < named).sum()):
        notes.append(f"Rows that end early ({short:,}) have their last cells read as missing.")
    return names


def _counts_rows(column: pa.ChunkedArray) -> bool:
    start = column[0].as_py()
    if start not in ("0", "1"):
        return False
    numbers = pa.array(np.arange(len(column)) + int(start)).cast(pa.string())
    return bool(to_mask(pc.equal(column, numbers)).all())
