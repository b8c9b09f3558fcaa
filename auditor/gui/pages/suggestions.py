"""Offers the roles that the columns' names suggest."""

from functools import partial

from PySide6.QtWidgets import QFrame

from auditor.gui.session import Session
from auditor.gui.state.suggestions import suggested_roles
from auditor.gui.state.tagging import Part
from auditor.gui.widgets.layout import row
from auditor.gui.widgets.text import Label, button, elided

_MOST_OFFERED = 4


class Suggestions(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._offered: dict[str, Part] = {}
        self._declined: object = None
        self.setProperty("look", "note")
        self._offers = row(spacing=6)
        self._all = button("Accept all", lambda: self._accept(self._offered), "link")
        layout = row(
            Label("Suggested:", wrap=False),
            self._offers,
            None,
            self._all,
            button("No thanks", self._decline, "link"),
            spacing=12,
        )
        layout.setContentsMargins(12, 4, 12, 4)
        self.setLayout(layout)
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        document = self._session.document
        tagging = None if document is self._declined or document.results else document.tagging
        found = dict(list(suggested_roles(tagging).items())[:_MOST_OFFERED]) if tagging else {}
        self.setVisible(bool(found))
        if found == self._offered:
            return
        self._offered = found
        while (item := self._offers.takeAt(0)) and (old := item.widget()):
            old.hide()
            old.deleteLater()
        for name, part in found.items():
            text = f'"{elided(self, name, 110)}" as {part}'
            self._offers.addWidget(button(text, partial(self._accept, {name: part})))
        self._all.setVisible(len(found) > 1)

    def _accept(self, offers: dict[str, Part]) -> None:
        if tagging := self._session.document.tagging:
            self._session.tag(tagging.with_parts(offers))

    def _decline(self) -> None:
        self._declined = self._session.document
        self.hide()
