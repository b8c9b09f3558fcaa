"""Labels, tooltips and buttons that show their text as it is, never as markup."""

import html
import re
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QPushButton, QSizePolicy, QWidget

_ARABIC_OR_HEBREW = re.compile("[\u0590-\u08ff](?:[\\W\\d_]*[\u0590-\u08ff])*")


def breakable(text: str, longest: int = 32) -> str:
    """Qt wraps only between words, so a very long one gets invisible places to break."""
    broken = re.sub(
        rf"\S{{{longest},}}", lambda run: "\u200b".join(re.findall(".{1,8}", run[0])), text
    )
    return left_to_right(broken)


def left_to_right(text: str) -> str:
    """Fence off right-to-left names, which would turn the numbers and brackets beside them."""
    return _ARABIC_OR_HEBREW.sub("\u200e\\g<0>\u200e", text)


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is markup, so it is always given markup, with the text inert."""
    return f'<p style="white-space: pre-wrap">{html.escape(breakable(text))}</p>'


def no_mnemonic(text: str) -> str:
    """For a button or a menu, where a single ampersand would mark a shortcut."""
    return text.replace("&", "&&")


def elided(widget: QWidget, text: str, width: int) -> str:
    return left_to_right(widget.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, width))


class Label(QLabel):
    """`look` names a rule in the style sheet."""

    def __init__(self, text: str = "", look: str = "", *, wrap: bool = True) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("look", look)
        self.setText(text)
        if wrap:
            self.setWordWrap(True)
            self.setMinimumWidth(1)
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)

    def setText(self, text: str) -> None:
        super().setText(breakable(text))

    def say(self, text: str | None) -> None:
        """Show this text, or take no room if there is none."""
        self.setText(text or "")
        self.setVisible(bool(text))


def button(text: str, clicked: Callable[[], object] | None = None, look: str = "") -> QPushButton:
    made = QPushButton(no_mnemonic(text))
    made.setProperty("look", look)
    made.setCursor(Qt.CursorShape.PointingHandCursor)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
    if clicked:
        made.clicked.connect(lambda: clicked())
    return made
