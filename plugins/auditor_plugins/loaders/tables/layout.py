"""Finds the table in a grid: its header, its data rows and its columns."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from auditor.api import InputError, Ints, format_names
from auditor_plugins.loaders.tables.footer import without_remarks
from auditor_plugins.loaders.tables.grid import Grid, as_category
from auditor_plugins.loaders.tables.header import split_header
from auditor_plugins.loaders.tables.row_names import aligned, check_widths, is_row_names
from auditor_plugins.loaders.tables.rows import SAMPLE_ROWS, numeric_columns
from auditor_plugins.loaders.tables.settings import TableSettings
from auditor_plugins.loaders.tables.subheaders import Header, read_header, without_later_headers
from auditor_plugins.loaders.tables.summaries import without_summaries


def find_table(
    grid: Grid, file: str, settings: TableSettings, known: Collection[str], notes: list[str]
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
        names = aligned(grid, top, body, names, file, settings.align)
    if grid.widths is not None:
        usual = int(np.bincount(grid.widths[body]).argmax())
        width = usual if top is None else int(grid.widths[top])
        if usual == width + 1 and (names != header.names or settings.align == "left"):
            width = usual
        check_widths(
            grid, width, body, names, file, grid.has_gaps or settings.align == "left", notes
        )

    together = body[-1] - body[0] + 1 == len(body)
    columns = [c[body[0] : body[-1] + 1] if together else c.take(body) for c in grid.columns]
    for at in header.categories:
        columns[at] = as_category(columns[at])
    pairs = [(n, c) for n, c in zip(names, columns, strict=True) if n or c.null_count < len(c)]
    wanted = (pairs[0][0] or "column_1") in known or len(settings.names) == len(pairs)
    if top is not None and settings.row_names == "drop" and not wanted and is_row_names(*pairs[0]):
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
        body = without_remarks(grid, body, numeric, notes)
    if header.rows and len(body):
        body = without_later_headers(grid, body, header, numeric, file, notes)
    if len(body):
        last = body[-1]
        body = without_summaries(grid, body, numeric, file, settings, notes)
        if len(body) and body[-1] != last:  # The totals may have had a heading.
            body = without_remarks(grid, body, numeric, notes)
    if not len(body):
        raise InputError(f'"{file}" has no rows of data between its header and its footer.')
    return body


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
