"""Finds the remarks below a table."""

import re

import numpy as np

from auditor.api import Ints
from auditor_plugins.loaders.tables.grid import Grid
from auditor_plugins.loaders.tables.rows import NUMBER, SAMPLE_ROWS, count_filled, is_word


def without_remarks(grid: Grid, body: Ints, numeric: list[int], notes: list[str]) -> Ints:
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
