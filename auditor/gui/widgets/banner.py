"""A message that stands where the problem is."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from PySide6.QtWidgets import QFrame, QWidget

from auditor.gui.widgets.layout import column, row, style_frame
from auditor.gui.widgets.text import Label, button

Action = tuple[str, Callable[[], object]]


class Banner(QFrame):
    """Hidden until there is something to say. `below` stands under the message."""

    def __init__(self, *below: QWidget, closable: bool = False) -> None:
        super().__init__()
        self.message = Label()
        self._actions: list[Action | None] = [None, None]
        self._buttons = [button("", partial(self._act, at), "link") for at in range(2)]
        line = row(self.message, *self._buttons, spacing=16, grow=self.message)
        if closable:
            line.addWidget(button("Dismiss", self.hide, "link"))
        style_frame(self, column(line, *below), "error", (12, 9))
        self.hide()

    def say(
        self,
        text: str | None,
        look: Literal["error", "warning", "note"] = "error",
        action: Action | None = None,
        other: Action | None = None,
    ) -> None:
        self.message.setText(text or "")
        self._actions = [action, other]
        for link, each in zip(self._buttons, self._actions, strict=True):
            link.setText(each[0] if each else "")
            link.setVisible(each is not None)
        if look != self.property("look"):
            self.setProperty("look", look)
            self.style().unpolish(self)
            self.style().polish(self)
        self.setVisible(bool(text))

    def add(self, sentence: str) -> None:
        """Go on from the message on show, or else start a warning."""
        if self.isHidden():
            self.say(sentence, "warning")
        else:
            self.message.setText(f"{self.message.text()} {sentence}")

    def _act(self, at: int) -> None:
        if action := self._actions[at]:
            action[1]()
