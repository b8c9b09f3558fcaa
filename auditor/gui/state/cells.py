"""How a table's cells sort, and how they are copied to a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_NUMBER = re.compile(r"[-−+]?\d[\d,]*(\.\d+)?(e[-+]?\d+)?")


def sort_key(cell: str) -> tuple[int, float, str]:
    """Cells that start with a number sort by it, ahead of the rest."""
    number = _NUMBER.match(cell.lstrip("<> "))
    if number is None:
        return 1, 0.0, cell.casefold()
    return 0, float(number[0].replace(",", "").replace("−", "-")), cell


def as_spreadsheet_text(rows: Iterable[Sequence[str]]) -> str:
    """Tab-separated, with an apostrophe before whatever a spreadsheet would run as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, dialect="excel-tab", lineterminator="\n")
    for row in rows:
        writer.writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row)
    return text.getvalue()


def _is_formula(cell: str) -> bool:
    return cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
