"""What a few rows of text look like, which tells data from a header or a footer."""

import re

SAMPLE_ROWS = 200
NUMBER = re.compile(r"[<>$€£]?[-+−]?[\d.,'’\s]*\d[.,]?([eE][-+]?\d+)?\s?[%+]?")
_BLANK = re.compile(r"\W*|#?n\W?a\W?|nan|null|none|missing|unknown|-?inf", re.IGNORECASE)

Row = list[str]


def is_word(cell: str) -> bool:
    return not NUMBER.fullmatch(cell) and not _BLANK.fullmatch(cell)


def count_filled(row: Row) -> int:
    return sum(map(bool, row))


def numeric_columns(rows: list[Row]) -> list[int]:
    found = []
    for position, cells in enumerate(zip(*rows[-40:], strict=True)):
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
        if numbers > 3 * sum(map(is_word, cells)):
            found.append(position)
    return found
