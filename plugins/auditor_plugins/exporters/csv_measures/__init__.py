"""The exporter `csv`."""

import re

from auditor.api import Exporter, Report, hookimpl, inert

# Codes that a spreadsheet would turn into another number, a date or a time: 007, 1E5, 1-2, 3:1.
_RETYPED = re.compile(r"0\d+|\d{16,}|\d+[eE]\d+|\d+([-/:]\d+)+")


class CsvExporter(Exporter):
    """Every measure with its interval, one to a line, for a spreadsheet."""

    id = "csv"
    title = "Measures as CSV"
    suffix = ".csv"

    def render(self, report: Report) -> bytes:
        table = report.measures.astype(object).map(_as_text)
        table["n"] = table["n"].astype("Int64")
        # Without the byte order mark, Excel reads the file in the computer's old code page.
        return table.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def _as_text(cell: object) -> object:
    """An apostrophe is how a spreadsheet is told that what follows is text."""
    if not isinstance(cell, str):
        return cell
    return f"'{cell}" if _RETYPED.fullmatch(cell) else inert(cell)


@hookimpl
def auditor_exporters() -> list[type[Exporter]]:
    return [CsvExporter]
