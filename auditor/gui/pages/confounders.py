"""Asks of each new confounder whether it comes first, which no data can show."""

from PySide6.QtWidgets import QFrame

from auditor.api import format_names
from auditor.gui.session import Session
from auditor.gui.state.tagging import Tagging
from auditor.gui.widgets.layout import column, row, style_frame
from auditor.gui.widgets.text import Label, button, elided, tooltip

_WHY = (
    "Age and sex usually do. A symptom or a treatment may follow from the inputs or the outcome, "
    "and controlling for it would then remove real signal."
)


class ConfounderQuestion(QFrame):
    """Hidden unless a confounder has yet to be asked about."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._question = Label(look="heading")
        yes = button("Yes, control for it", lambda: session.confirm(self._waiting[:1]))
        no = button(
            "No, only compare its groups",
            lambda: session.retag(Tagging.without_control, self._waiting[:1]),
        )
        self._all = button("", lambda: session.confirm(self._waiting), "link")
        head = row(self._question, self._all, grow=self._question)
        layout = column(head, Label(_WHY), row(yes, no, None), spacing=4)
        style_frame(self, layout, "warning", (12, 8))
        session.changed.connect(self._refresh)
        self.hide()

    @property
    def _waiting(self) -> list[str]:
        return self._session.document.unconfirmed

    def _refresh(self) -> None:
        waiting = self._waiting
        self.setVisible(bool(waiting))
        if waiting:
            name = elided(self, waiting[0], 260)
            self._question.setText(f'Does "{name}" come before both the inputs and the outcome?')
            many = "both" if len(waiting) == 2 else f"all {len(waiting):,}"
            self._all.setText(f"Yes to {many}")
            self._all.setToolTip(tooltip(format_names(waiting)))
            self._all.setVisible(len(waiting) > 1)
