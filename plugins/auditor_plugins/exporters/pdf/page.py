"""The page that everything must fit, and its inks. Lengths are in points."""

from dataclasses import dataclass
from typing import Any

from auditor_plugins.exporters.pdf.lettering import Lettering

Content = dict[str, Any]
"""Plain data for the template. Every string in it has been through `Lettering.printable`."""

MARGIN = 54.0
INK, MUTED, RULE, STRIPE = "#1F2937", "#5B6472", "#D9DDE3", "#F4F6F8"
SIZES = {"title": 22.0, "heading": 15.0, "body": 9.5, "table": 8.5, "chart": 7.5}
# The most that prose is ever indented, as beside a skipped check's title.
_INDENT = 160.0


@dataclass(frozen=True)
class Page:
    width: float
    """Between the margins."""
    lettering: Lettering

    def prose(self, text: str, style: str = "body", width: float | None = None) -> str:
        """Text that is safe to set in one of `SIZES`, across the page or else in this `width`."""
        printable = self.lettering.printable(text)
        return self.lettering.breakable(printable, SIZES[style], width or self.width - _INDENT)
