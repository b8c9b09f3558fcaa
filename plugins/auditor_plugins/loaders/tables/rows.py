"""What a few rows of text look like, which tells data from a header or a footer."""

import re
from collections.abc import Sequence

SAMPLE_ROWS = 200
NUMBER = re.compile(r"[<>$€£]?[-+−]?[\d.,'’\s]*\d[.,]?([eE][-+]?\d+)?\s?[%+]?")
NO_ANSWER = re.compile(
    r"#?n\W?a\W?|missing|unknown|refus(ed|al)|declined|pending|no (answer|response|data)"
    r"|(don.?t|do not) know|prefer not to \w+"
    r"|not (known|done|applicable|available|asked|answered|measured|recorded|stated)",
    re.IGNORECASE,
)
_BLANK = re.compile(rf"\W*|nan|null|none|-?inf|{NO_ANSWER.pattern}", re.IGNORECASE)

Row = list[str]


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
