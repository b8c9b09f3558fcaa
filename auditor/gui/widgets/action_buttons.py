"""A finding's actions. Each is one click, and one edit of the study that Undo takes back."""

from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from auditor.api import InputError
from auditor.gui.session import Session
from auditor.gui.state.answers import Offers, after_actions
from auditor.gui.widgets.layout import column, row
from auditor.gui.widgets.text import button, elided, no_mnemonic, tooltip

_WIDEST = 330
_WIDEST_STACKED = 240


class ActionButtons(QWidget):
    """A button is ticked once the study has its change, and off if the study cannot take it."""

    def __init__(
        self, session: Session, offers: Offers, look: str = "link", *, stacked: bool = False
    ) -> None:
        super().__init__()
        self._session, self._offers = session, offers
        self._widest = _WIDEST_STACKED if stacked else _WIDEST
        self._buttons = {text: button("", partial(self._take, text), look) for text in offers}
        buttons = self._buttons.values()
        self.setLayout(column(*buttons, spacing=0) if stacked else row(*buttons, None, spacing=18))
        session.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        session = self._session
        for text, each in self._buttons.items():
            done, problem = False, None
            try:
                done = after_actions(session.document, self._offers[text]) == session.study
            except InputError as error:
                problem = session.reword(error.message)
            each.setText(no_mnemonic(("✓ " if done else "") + elided(each, text, self._widest)))
            each.setEnabled(not (done or problem))
            labels = "\n".join(action.label for action in self._offers[text])
            each.setToolTip(tooltip(problem or ("The study has this." if done else labels)))

    def _take(self, text: str) -> None:
        self._session.act(text, after_actions(self._session.document, self._offers[text]))
