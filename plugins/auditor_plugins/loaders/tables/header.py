"""Finds the row that names the columns."""

from collections.abc import Collection

import numpy as np

from auditor.api import InputError, Ints
from auditor_plugins.loaders.tables.grid import Grid
from auditor_plugins.loaders.tables.rows import (
    NUMBER,
    SAMPLE_ROWS,
    Row,
    count_filled,
    is_word,
    numeric_columns,
)
from auditor_plugins.loaders.tables.settings import TableSettings


def split_header(
    grid: Grid,
    rows: Ints,
    file: str,
    settings: TableSettings,
    known: Collection[str],
    notes: list[str],
) -> tuple[int | None, Ints]:
    """The header's position, if there is one, and the rows below it. `known` names some columns."""
    chosen = settings.header_row
    if chosen == 0:
        return None, rows
    if chosen is not None:
        if chosen - 1 not in rows:
            raise InputError(
                f'The setting table.header_row is {chosen}, but "{file}" is empty there.'
            )
        return chosen - 1, rows[rows >= chosen]

    head = grid.rows(rows[:SAMPLE_ROWS])
    filled = [count_filled(row) for row in head]
    usual = np.quantile(filled, 0.75, method="higher")
    first = next(at for at, count in enumerate(filled) if count > usual / 2)
    numeric = numeric_columns(head[first + 1 :])
    # A title or a row of group headings can be wide, but the names below it are wider still.
    for at in range(first + 1, min(first + 20, len(head))):
        words = sum(is_word(head[at][column]) for column in numeric)
        named = words > len(numeric) / 2 if numeric else filled[at] > filled[first] + 1
        comment = head[first][0].startswith("# ")
        # A header lacks one name, over row names, but the labels below it may not.
        wider = filled[at] > filled[first] + (not head[first][0] and all(head[first][1:]))
        if named and (wider or comment):
            first = at
        elif filled[at] >= usual and not head[at][0].startswith("# "):
            break
    # Of several rows of names, the user means the one that has the names with roles.
    for at in range(first, min(first + 3, len(head) - 1)):
        if any(head[at][column] in known and is_word(head[at][column]) for column in numeric):
            first = at
            break
        if at == first and any(cell in known for cell in head[at]):
            break
    top = head[first]
    if settings.names and any(NUMBER.fullmatch(cell) for cell in top):
        # The user has named the columns, so a stray word among numbers makes no header.
        has_header = sum(is_word(top[column]) for column in numeric) > len(numeric) / 2
    else:
        has_header = _is_header(top, head[first + 1 :], numeric)
    has_header |= any(cell in known for cell in top)
    if not has_header:
        # Sparse rows of data may come before the first full one.
        while (
            first
            and not any(is_word(head[first - 1][column]) for column in numeric)
            and filled[first - 1] > 1
        ):
            first -= 1
        notes.append(
            "The file has no header, so its columns are numbered from column_1 "
            "(table.header_row and table.names change this)."
        )
    if first:
        notes.append(
            f"The table starts in row {rows[first] + 1}; the text above it was left out "
            "(table.header_row changes this)."
        )
    return (int(rows[first]), rows[first + 1 :]) if has_header else (None, rows[first:])


def _is_header(row: Row, below: list[Row], numeric: list[int]) -> bool:
    if not below or any(is_word(row[column]) for column in numeric):
        return True
    # Years, or the positions in an embedding, are numbers that name columns.
    whole = [int(row[column]) for column in numeric if row[column].isdecimal()]
    all_whole = len(whole) == sum(bool(row[column]) for column in numeric) >= 3
    if all_whole and set(np.diff(whole)) == {1}:
        return True
    columns = list(zip(*below, strict=True))
    recurs = [
        cell in cells
        for cell, cells in zip(row, columns, strict=True)
        if is_word(cell) and len(set(cells)) <= len(cells) / 4
    ]
    if numeric:
        return bool(recurs) and not any(recurs)
    return len(recurs) < 2 or not all(recurs)
