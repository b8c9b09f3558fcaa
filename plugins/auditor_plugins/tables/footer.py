"""Finds the totals and remarks below a table."""

import re

import numpy as np

from auditor.api import Ints
from auditor_plugins.tables.grid import Grid
from auditor_plugins.tables.rows import (
    NUMBER,
    SAMPLE_ROWS,
    count_filled,
    is_word,
)

_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median)\b.*", re.IGNORECASE)


def without_footer(
    grid: Grid, body: Ints, numeric: list[int], chosen: int | None, notes: list[str]
) -> Ints:
    if chosen is not None:
        return body[: max(len(body) - chosen, 0)]
    positions = body[-SAMPLE_ROWS:]
    tail = grid.rows(positions)
    usual = np.median([count_filled(row) for row in tail])
    leads = [next((at, cell) for at, cell in enumerate(row) if cell) for row in tail]
    above = leads[: max(len(tail) - 10, len(tail) // 2)]
    spaced = any(" " in cell for _, cell in above)
    unbroken = positions[len(above) - 1] - positions[0] < len(above)
    count = 0
    for at in range(len(tail) - 1, len(above) - 1, -1):
        column, cell = leads[at]
        sentence = " " in cell and not spaced and not any(map(NUMBER.fullmatch, tail[at]))
        remark = column in numeric or sentence or cell.endswith(":")
        apart = unbroken and positions[at] - positions[0] > at
        sparse = count_filled(tail[at]) <= min(2, usual / 2)
        summary = (
            _SUMMARY.fullmatch(cell)
            and not any(map(is_word, tail[at][column + 1 :]))
            and not any(_SUMMARY.fullmatch(lead) for _, lead in above)
        )
        rule = len(cell) > 2 and not re.search(r"\w", cell)
        if not (summary or (sparse and (rule or (is_word(cell) and (remark or apart))))):
            break
        count += 1
    if count:
        notes.append(
            f"Remarks or totals below the table were left out ({count} of the last rows; "
            "table.footer_rows changes this)."
        )
    return body[: len(body) - count]
