"""Fits a `TableBlock` to the page. One that is too wide is cut into parts, side by side."""

import re
from itertools import pairwise

import numpy as np

from auditor.api import Floats, TableBlock
from auditor_plugins.exporters.pdf.canvas import runs
from auditor_plugins.exporters.pdf.page import SIZES, Content, Page

_SIZE = SIZES["table"]
_INSET, _GAP = 4.0, 8.0
_LINE, _LEADING = 1.22 * _SIZE, 0.5 * _SIZE
# Words up to this wide stay whole. Longer ones are broken when room is short.
_LONGEST_WHOLE_WORD = 105.0
# A number may be followed by its interval, the end of its range or its unit.
_NUMBER = re.compile(
    r"[<>≤≥]? ?[-−+]?\d[\d.,e+-]*%?( \(.*\)| to .*| [a-z]+)?|undefined|not applicable|[-–—]?"
)
# Such an interval moves to a second line whole. It is narrower than the least width of its column.
_INTERVAL = re.compile(r"(?<=\d )(\([-\d.,e]{1,8}) to ([-\d.,e]{1,8}\))$")

# Text whose width and height are sure: in Lato, and with no line break.
_PLAIN = re.compile("[ -~\u00a0-\u017f–—−]*")


def lay_out_table(table: TableBlock, page: Page) -> Content:
    """Each part repeats the first column. Its `height` is a guess: typst breaks the lines."""
    count = len(table.columns)
    if not table.rows or not count:
        return {"parts": []}
    lettering = page.lettering
    columns = [
        [lettering.printable(cell) for cell in column]
        for column in zip(table.columns, *table.rows, strict=True)
    ]
    numeric = [at > 0 and all(map(_NUMBER.fullmatch, columns[at][1:])) for at in range(count)]
    least, most = np.array([_needs(columns[at], numeric[at], page) for at in range(count)]).T
    # Words that follow right-aligned numbers would otherwise seem to belong to them.
    gaps = np.array([0.0] + [_GAP * (left and not right) for left, right in pairwise(numeric)])
    least, most = least + gaps, most + gaps
    text_widths = np.transpose([[lettering.width(cell, _SIZE) for cell in own] for own in columns])
    is_plain = np.transpose([[bool(_PLAIN.fullmatch(cell)) for cell in own] for own in columns])
    parts, height, padding = [], 0.0, 2.6 if page.is_compact else 4.0
    for run in runs(least[1:].tolist(), page.width - least[0]) or [slice(0)]:
        chosen = [0, *range(1, count)[run]]
        widths = _share(least[chosen], most[chosen], page.width)
        rooms = widths - gaps[chosen] - 2 * _INSET
        cells = []
        for at, room in zip(chosen, rooms.tolist(), strict=True):
            column = [lettering.breakable(cell, _SIZE, room) for cell in columns[at]]
            if numeric[at]:
                column = [_INTERVAL.sub("\\1\u00a0to\u00a0\\2", cell) for cell in column]
            cells.append(column)
        lines = np.ceil(text_widths[:, chosen] / (widths - 2 * _INSET)).max(axis=1).clip(1)
        height += float((_LINE * lines - _LEADING + 2 * padding).sum())
        one_line = ((text_widths[:, chosen] <= rooms) & is_plain[:, chosen]).all(axis=1)
        header, *rows = zip(*cells, strict=True)
        parts.append(
            {
                "widths": widths.tolist(),
                "indents": (gaps[chosen] + _INSET).tolist(),
                "numeric": [numeric[at] for at in chosen],
                "one_line": one_line.tolist(),
                "header": header,
                "rows": rows,
            }
        )
    return {"parts": parts, "inset": _INSET, "padding": padding, "height": height}


def _needs(column: list[str], numeric: bool, page: Page) -> tuple[float, float]:
    """The least width that reads well, and the width at which no cell wraps."""
    lettering, cells = page.lettering, set(column)
    word = max(lettering.longest_word(cell, _SIZE) for cell in cells)
    whole = lettering.widest(cells, _SIZE)
    # An estimate may put its interval on a second line, but prose needs a few words to a line.
    body = lettering.widest(column[1:], _SIZE)
    least = min(
        max(word, body * 0.72 if numeric else min(body, 70), whole / 6), _LONGEST_WHOLE_WORD
    )
    return least + 2 * _INSET + 0.5, max(least, whole) + 2 * _INSET + 0.5


def _share(least: Floats, most: Floats, room: float) -> Floats:
    """Spare room goes first to the columns that need little more to stop wrapping."""
    widths = least.copy()
    for served, column in enumerate(np.argsort(most - least)):
        fair = (room - widths.sum()) / (len(widths) - served)
        widths[column] += min(most[column] - least[column], fair)
    return np.asarray(widths + (room - widths.sum()) / len(widths))
