"""Finds the rows that name the columns: the header, its lower levels, labels, units and types."""

import re
from collections.abc import Container
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import InputError, Ints, Option
from auditor_plugins.loaders.tables.grid import (
    NUMBER,
    SAMPLE_ROWS,
    Grid,
    Row,
    count_filled,
    has_digit,
    is_word,
    numeric_columns,
    to_mask,
)
from auditor_plugins.loaders.tables.settings import TableSettings

_MOST_ROWS = 4
_TYPE = re.compile(
    r"<?(num(eric|ber)?|int(eger)?|float|double|dbl|real|str(ing)?|text|cha?r(acter)?|object|"
    r"categor(y|ical)|factor|fct|nominal|bool(ean)?|logical|lgl|date(time)?)\d*>?",
    re.IGNORECASE,
)
_ORANGE_TYPE = re.compile(r"[cdst]|continuous|discrete|string|text|time")
_ORANGE_FLAGS = re.compile(r"(([cmiw]|class|meta|ignore|weight|\w+=\S*)( |$))*")


@dataclass(frozen=True)
class Header:
    names: Row
    rows: list[Row]
    """All of its rows, as typed."""
    categories: tuple[int, ...] = ()
    """The columns that it declares to be categories."""


def split_header(
    grid: Grid,
    rows: Ints,
    file: str,
    settings: TableSettings,
    known: Container[str],
    notes: list[str],
) -> tuple[int | None, Ints]:
    """The header's position, if there is one, and the rows below it. `known` names some columns."""
    chosen = settings.header_row
    if chosen == 0:
        return None, rows
    if chosen is not None:
        if chosen - 1 not in rows:
            raise InputError(
                f'Row {chosen} of "{file}" is empty, so it is no header.',
                Option("table.header_row"),
            )
        return chosen - 1, rows[rows >= chosen]

    head = grid.rows(rows[:SAMPLE_ROWS])
    filled = [count_filled(row) for row in head]
    usual = np.quantile(filled, 0.75, method="higher")
    first = next(at for at, count in enumerate(filled) if count > usual / 2)
    numeric = numeric_columns(head[first + 1 :])
    # A title or a row of group headings can be wide, but the names below it are wider still.
    for at in range(first + 1, min(first + 20, len(head))):
        worded = sum(is_word(head[at][column]) for column in numeric)
        named = worded > len(numeric) / 2 if numeric else filled[at] > filled[first] + 1
        comment = head[first][0].startswith("# ")
        # A header lacks one name, over row names, but the labels below it may not.
        wider = filled[at] > filled[first] + (not head[first][0] and all(head[first][1:]))
        if named and (wider or comment):
            first = at
        elif filled[at] >= usual and not head[at][0].startswith("# "):
            break
    # Of several rows of names, the user means the one that has the names with roles.
    below = range(first + 1, min(first + 3, len(head) - 1))
    words = [(at, head[at][c]) for at in below for c in numeric if is_word(head[at][c])]
    if words and not any(cell in known for cell in head[first]):
        first = next((at for at, word in words if word in known), first)
    top = head[first]
    if settings.names and any(NUMBER.fullmatch(cell) for cell in top):
        # The user has named the columns, so a stray word among numbers makes no header.
        has_header = sum(is_word(top[column]) for column in numeric) > len(numeric) / 2
    else:
        has_header = _is_header(top, head[first + 1 :], numeric)
    has_header = has_header or any(cell in known for cell in top)
    if not has_header:
        # Sparse rows of data may come before the first full one.
        while first and filled[first - 1] > 1 and not _has_words(head[first - 1], numeric):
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


def _has_words(row: Row, columns: list[int]) -> bool:
    return any(is_word(row[column]) for column in columns)


def _is_header(row: Row, below: list[Row], numeric: list[int]) -> bool:
    if not below or _has_words(row, numeric):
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


def read_header(grid: Grid, header: int, body: Ints, notes: list[str]) -> tuple[Header, Ints]:
    """The whole header that starts in the row `header`, and the rows below it."""
    above, top = grid.rows(np.array([max(header - 1, 0), header]))
    above = above if header else []
    head = grid.rows(body[:SAMPLE_ROWS])
    if count := _orange_rows(head, body - header):
        notes.append("The types and flags under the header, as Orange writes them, were left out.")
        discrete = [
            at for at, kind in enumerate(head[0]) if kind in ("d", "discrete") or " " in kind
        ]
        return Header(top, [top, *head[:count]], tuple(discrete)), body[count:]

    used = [at for at, cells in enumerate(zip(*head, strict=True)) if any(cells)]
    data = head[_MOST_ROWS:] or head[-1:]
    names, count = top, 0
    if has_upper_level := count_filled(above) > 1 and all(map(is_word, filter(None, above))):
        names = [name or upper for name, upper in zip(names, above, strict=True)]
    for row in head[: min(_MOST_ROWS, len(head) - 1)]:
        shared = _under_shared_names(names, used)
        lower_level = all(row[at] for at in shared) and len({row[at] for at in shared}) > 1
        others = [at for at in used if at not in shared]
        only_there = (
            lower_level and len(others) > 1 and all(row[at] in ("", top[at]) for at in others)
        )
        alone = not names[0] and count_filled(row) == 1 and is_word(row[0])
        names_the_index = alone and (count or has_upper_level)
        if not (only_there or names_the_index or _is_label_row(row, data, top)):
            break
        if lower_level:
            names = _lower_names(names, row, shared, used)
        elif names_the_index:
            names = [row[0], *names[1:]]
        count += 1
    if count:
        notes.append(
            f"Rows under the header that hold names, units or labels are not data ({count})."
        )
    return Header(names, [top, *head[:count]]), body[count:]


def _orange_rows(head: list[Row], distances: Ints) -> int:
    """A row of types, where a category may list its levels, then one of flags or an empty one."""
    types = [cell for cell in head[0] if cell and " " not in cell]
    if len(head) < 2 or len(types) < 2 or not all(map(_ORANGE_TYPE.fullmatch, types)):
        return 0
    if distances[1] > 2:
        return 1
    # Data can be single letters too.
    telling = any(len(cell) != 1 for cell in head[1])
    return 2 if telling and all(map(_ORANGE_FLAGS.fullmatch, head[1])) else 0


def _under_shared_names(names: Row, used: list[int]) -> list[int]:
    """The columns over which one name is merged, or is written again and again."""
    following = [at for at in used if any(names[:at]) and names[at] in ("", names[at - 1])]
    return sorted({*following, *(at - 1 for at in following)})


def _lower_names(upper: Row, lower: Row, shared: list[int], used: list[int]) -> Row:
    """A lower name stands alone if it can; otherwise it follows the name above it."""
    named = [at for at in used if upper[at] or lower[at]]
    whole = all(lower[at] for at in named) and len({lower[at] for at in named}) == len(named)
    names, group = list(upper), ""
    for at in named if whole else shared:
        group = upper[at] or group
        alone = is_word(lower[at]) and [*lower, *upper].count(lower[at]) == 1
        names[at] = lower[at] if alone or lower[at] == group else f"{group} {lower[at]}".strip()
    return names


def _is_label_row(row: Row, data: list[Row], names: Row) -> bool:
    """Whether `row` describes the columns, as questions, units or types do, and is no case."""
    filled = [cell for cell in row if cell]
    if any(cell.startswith('{"ImportId"') for cell in row):  # Qualtrics
        return True
    data = [other for other in data if other != row]
    numeric = numeric_columns(data)
    if numeric and len(filled) > 1 and all(map(_TYPE.fullmatch, filled)):
        return True
    if len(numeric) < len(row) > 3 and row == [str(n + 1) for n in range(len(row))]:
        return True
    words, strangers = set(), 0
    for at, cells in enumerate(zip(*data, strict=True)):
        cell = row[at]
        if not is_word(cell):
            continue
        if cell != names[at] and _shape(cell) in set(map(_shape, cells)):
            return False
        # Among a few rows, "V57" over "250" may be two codes.
        if at in numeric and (len(data) >= 10 or not has_digit(cell) or not cell.isalnum()):
            words.add(cell)
        elif len(data) >= 20 and 1 < len(set(cells)) <= 5:
            strangers += 1
    if numbers := sum(bool(NUMBER.fullmatch(cell)) for cell in row):
        return len(words) > 2 * numbers
    only_units = not any(cell for at, cell in enumerate(row) if at not in numeric)
    if only_units and (words or {"-", "%", "$"} & set(row)):
        return True
    return 2 * len(words) + strangers >= 3


def _shape(cell: str) -> str:
    """Ids and dates differ only in their digits."""
    return re.sub(r"\d+", "0", cell)


def without_later_headers(
    grid: Grid, body: Ints, header: Header, numeric: list[int], file: str, notes: list[str]
) -> Ints:
    """Joined files repeat their header. Other names would put what follows in the wrong columns."""
    repeats = np.zeros(len(grid), dtype=bool)
    for row in header.rows:
        rows = body
        for cell, column in zip(row, grid.columns, strict=True):
            if cell and len(rows):
                typed = pc.utf8_lower(pc.utf8_ltrim(column.take(rows), "\ufeff"))
                rows = rows[to_mask(pc.equal(typed, pc.utf8_lower(pa.scalar(cell))))]
        repeats[rows] = True
    if repeats.any():
        notes.append(f"Rows that repeat the header were left out ({repeats.sum():,}).")
    body = rows = body[~repeats[body]]
    for at in numeric[:8]:
        if len(rows):
            rows = rows[to_mask(pc.match_substring_regex(grid.columns[at].take(rows), r"^\pL"))]
    if len(numeric) > 1 and len(rows) and len(others := np.setdiff1d(body[:SAMPLE_ROWS], rows)) > 9:
        data = grid.rows(others)
        for position, row in zip(rows[:20], grid.rows(rows[:20]), strict=True):
            if _is_label_row(row, data, header.rows[0]):
                raise InputError(
                    f'Row {position + 1} of "{file}" looks like another header, with other names '
                    "or in another order. Save each table in a file of its own, or delete the row."
                )
    return body
