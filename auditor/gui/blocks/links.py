"""A label that can lead somewhere. Unlike a button it wraps, so it suits a name of any length."""

from collections.abc import Callable, Collection

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent

from auditor.gui.widgets.text import Label

OPENING_KEYS = Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space


class LinkLabel(Label):
    def __init__(self, name: str, look: str = "") -> None:
        super().__init__(name, look)
        self.name = name
        self._follow: Callable[[str], object] | None = None

    def link(self, names: Collection[str], follow: Callable[[str], object]) -> None:
        """It leads somewhere if its text is one of `names`."""
        if self.name in names:
            self._follow = follow
            self.setProperty("leads", True)
            self.setTextInteractionFlags(Qt.TextInteractionFlag.NoTextInteraction)
            self.setCursor(Qt.CursorShape.PointingHandCursor)
            self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._follow and event.button() == Qt.MouseButton.LeftButton:
            self._follow(self.name)
        else:
            super().mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self._follow and event.key() in OPENING_KEYS:
            self._follow(self.name)
        else:
            super().keyPressEvent(event)
