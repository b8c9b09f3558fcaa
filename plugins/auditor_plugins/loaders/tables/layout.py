"""Finds the table in a grid: its header, its data rows and its columns."""

import re
from collections import Counter
from collections.abc import Container
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import InputError, Ints, Option, format_names
from auditor_plugins.loaders.tables.grid import (
    NUMBER,
    SAMPLE_ROWS,
    Grid,
    Row,
    Spill,
    as_category,
    count_filled,
    has_digit,
    is_fraction,
    is_word,
    numeric_columns,
    to_mask,
)
from auditor_plugins.loaders.tables.header import (
    Header,
    read_header,
    split_header,
    without_later_headers,
)
from auditor_plugins.loaders.tables.settings import TableSettings
from auditor_plugins.loaders.tables.summaries import without_summaries

_ID_NAME = re.compile(
    r"(.*[\W_])?(\w{0,7}id|no|nr|number|name|record|subject|participant|patient|case|row|index|obs)"
    r"([\W_].*)?|#",
    re.IGNORECASE,
)
# What pandas and readr call row names once they have read them, and what R and others do.
_NO_NAME = re.compile(r"|Unnamed: 0(\.\d+)*|\.\.\.1")
_STAND_INS = ("X", "index", "level_0", "rownames", "row.names")


def find_table(
    grid: Grid,
    file: str,
    settings: TableSettings,
    known: Container[str],
    notes: list[str],
    spill: Spill,
) -> dict[str, pa.ChunkedArray]:
    """The data rows of each column, by name. `known` are the names that have roles."""
    rows = grid.used_rows()
    if not len(rows):
        raise InputError(f'"{file}" is empty.')
    top, body = split_header(grid, rows, file, settings, known, notes)
    header = Header([""] * len(grid.columns), [])
    if top is not None and len(body):
        header, body = read_header(grid, top, body, notes)
    if not len(body):
        raise InputError(f'"{file}" has a header but no rows of data.')
    body = _data_rows(grid, body, header, file, settings, notes)
    names = header.names
    if top is not None:
        names = _aligned(grid, top, body, names, file, settings.align)
    if grid.widths is not None:
        usual = int(np.bincount(grid.widths[body]).argmax())
        width = usual if top is None else int(grid.widths[top])
        if usual == width + 1 and (names != header.names or settings.align == "left"):
            width = usual
        _check_widths(
            grid, width, body, names, file, grid.has_gaps or settings.align == "left", notes
        )

    together = body[-1] - body[0] + 1 == len(body)
    columns = [c[body[0] : body[-1] + 1] if together else spill(c.take(body)) for c in grid.columns]
    for at in header.categories:
        columns[at] = as_category(columns[at])
    pairs = [(n, c) for n, c in zip(names, columns, strict=True) if n or c.null_count < len(c)]
    optional = (
        top is not None and settings.row_names == "drop" and len(settings.names) != len(pairs)
    )
    if optional and _is_row_names(*pairs[0]) and (pairs[0][0] or "column_1") not in known:
        notes.append(
            "The first column holds row names, so it was left out (table.row_names changes this)."
        )
        del pairs[0]
    if settings.names and len(settings.names) != len(pairs):
        raise InputError(
            f'The setting table.names has {len(settings.names)} names, but "{file}" has '
            f"{len(pairs)} columns."
        )
    unique = unique_names(list(settings.names) or [name for name, _ in pairs], notes)
    return {name: column for name, (_, column) in zip(unique, pairs, strict=True)}


def _data_rows(
    grid: Grid, body: Ints, header: Header, file: str, settings: TableSettings, notes: list[str]
) -> Ints:
    numeric = numeric_columns(grid.rows(body[:SAMPLE_ROWS]))
    if settings.footer_rows is not None:
        body = body[: max(len(body) - settings.footer_rows, 0)]
    else:
        body = _without_remarks(grid, body, numeric, notes)
    if header.rows and len(body):
        body = without_later_headers(grid, body, header, numeric, file, notes)
    if len(body):
        last = body[-1]
        body = without_summaries(grid, body, numeric, file, settings, notes)
        if len(body) and body[-1] != last:  # The totals may have had a heading.
            body = _without_remarks(grid, body, numeric, notes)
    if not len(body):
        raise InputError(f'"{file}" has no rows of data between its header and its footer.')
    return body


def _without_remarks(grid: Grid, body: Ints, numeric: list[int], notes: list[str]) -> Ints:
    """The rows of `body`, less any remarks below the table."""
    positions = body[-SAMPLE_ROWS:]
    tail = grid.rows(positions)
    usual = np.median([count_filled(row) for row in tail])
    leads = [next((at, cell) for at, cell in enumerate(row) if cell) for row in tail]
    above = leads[: max(len(tail) - 10, len(tail) // 2, 1)]
    # A few rows cannot show that the first cells of the data never have a space.
    spaced = len(above) < 10 or any(" " in cell for _, cell in above)
    unbroken = positions[len(above) - 1] - positions[0] < len(above)
    count = 0
    for at in range(len(tail) - 1, len(above) - 1, -1):
        column, cell = leads[at]
        sentence = " " in cell and not spaced and not any(map(NUMBER.fullmatch, tail[at]))
        remark = column in numeric or sentence or re.search(r":( |$)", cell)
        apart = unbroken and positions[at] - positions[0] > at
        sparse = count_filled(tail[at]) <= min(2, usual / 2)
        rule = len(cell) > 2 and not re.search(r"\w", cell)
        if not (sparse and (rule or (is_word(cell) and (remark or apart)))):
            break
        count += 1
    if count:
        notes.append(
            f"Remarks or totals below the table were left out ({count} of the last rows; "
            "table.footer_rows changes this)."
        )
    return body[: len(body) - count]


def _aligned(grid: Grid, header: int, body: Ints, names: Row, file: str, chosen: str) -> Row:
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


def _check_widths(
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


def _is_row_names(name: str, column: pa.ChunkedArray) -> bool:
    """Whether a table's first column only labels its rows. `name` is as typed."""
    if not _NO_NAME.fullmatch(name) and name not in _STAND_INS:
        return False
    whole = _are_whole(column)
    if name in _STAND_INS:
        return bool(whole and len(column) >= 20 and (np.diff(column.cast(pa.int64())) > 0).all())
    return whole or _are_row_names(column)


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
