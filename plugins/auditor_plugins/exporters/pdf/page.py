"""The page that everything must fit, and its inks. Lengths are in points."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from auditor.api.plain_words import PlainWords
from auditor_plugins.exporters.pdf.lettering import Lettering

Content = dict[str, Any]
"""Plain data for the template. Every string in it has been through `Lettering.printable`."""

MARGIN, FIRST_MARGIN = 54.0, 40.0
INK, MUTED, RULE, STRIPE = "#1F2937", "#5B6472", "#D9DDE3", "#F4F6F8"
MARKED = "#FBE3D5"
SIZES = {"title": 22.0, "heading": 15.0, "body": 9.5, "table": 8.5, "chart": 7.5}
# The most that prose is ever indented, as beside a skipped check's title.
_INDENT = 160.0


@dataclass(frozen=True)
class Page:
    width: float
    """Between the margins."""
    lettering: Lettering
    reword: Callable[[str], str] = str
    """Puts the window's controls in place of options, for a report that is made there."""
    words: PlainWords = field(default_factory=PlainWords)
    uses_titles: bool = False
    """Whether sentences call a plugin by its title. The appendix keeps the ids."""
    is_compact: bool = False
    """Whether exhibits are drawn small, as they are before the appendix."""
    marked: frozenset[str] = frozenset()
    """The rows or small plots to draw the eye to, by name."""

    def sentence(self, text: str) -> str:
        """The program's own prose, as opposed to a name or the user's words."""
        text = self.reword(text)
        return self.prose(self.words.titled(text) if self.uses_titles else text)

    def prose(self, text: str, style: str = "body", width: float | None = None) -> str:
        """Text that is safe to set in one of `SIZES`, across the page or else in this `width`."""
        printable = self.lettering.printable(text)
        return self.lettering.breakable(printable, SIZES[style], width or self.width - _INDENT)


def shortened(text: str, most: int) -> str:
    """Cut at a space where there is one, so that no number is left half written."""
    if len(text) <= most:
        return text
    head = text[: most - 1]
    return (head.rpartition(" ")[0] if " " in head[most // 2 :] else head) + "…"
