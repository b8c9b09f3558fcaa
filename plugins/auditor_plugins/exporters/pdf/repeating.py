"""Lays out how to repeat the audit. A command is printed only if it can be copied exactly."""

from auditor.api import Report
from auditor_plugins.exporters.pdf.canvas import runs
from auditor_plugins.exporters.pdf.page import SIZES, Content, Page

_SIZE = SIZES["chart"]
_MONOSPACE_EM = 0.603
# For the box's padding, the indent and the closing backslash.
_RESERVED = 50.0
_MOST_LINES = 12


def lay_out_repeating(report: Report, page: Page) -> Content:
    parts = [*report.recipe.command, "--out repeated.pdf"] if report.recipe else []
    return {
        "has_study": report.recipe is not None,
        "in_memory": page.prose(" and ".join(report.provenance.in_memory)),
        "command": _command(parts, page),
    }


def _command(parts: list[str], page: Page) -> str:
    """Lines break between options. Empty where a name would have to be broken or respelt."""
    lettering, room = page.lettering, page.width - _RESERVED
    if not all(part.isprintable() and lettering.printable(part) == part for part in parts):
        return ""
    widths = [
        sum(
            _MONOSPACE_EM * _SIZE if c.isascii() else max(_SIZE, lettering.width(c, _SIZE))
            for c in f"{part} "
        )
        for part in parts
    ]
    lines = [" ".join(parts[run.start : run.stop]) for run in runs(widths, room)]
    fits = len(lines) <= _MOST_LINES and all(width <= room for width in widths)
    return " \\\n  ".join(lines) if fits else ""
