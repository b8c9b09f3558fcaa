"""A small window on one column: its distribution and its relation to the target."""

from collections.abc import Iterator

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QBoxLayout, QDialog, QWidget

from auditor.engine.audit.profiles import Profiles
from auditor.gui.blocks.render import render_block
from auditor.gui.lookahead import Lookahead
from auditor.gui.pages.role_model import MOST_HISTOGRAMS
from auditor.gui.session import Session
from auditor.gui.slices import Slices
from auditor.gui.state.portraits import portrait_blocks
from auditor.gui.state.wording import in_window_terms
from auditor.gui.widgets.layout import column, panel, row, scrolling
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.text import Label, button


class Portrait(QDialog):
    """It follows the study as it is now tagged."""

    def __init__(self, parent: QWidget, session: Session, lookahead: Lookahead) -> None:
        super().__init__(parent)
        self._session, self._lookahead, self._slices = session, lookahead, Slices(self)
        self._window, self._name, self._first = parent, "", 0
        self._drawn: tuple[str, int, Profiles | None] = "", 0, None
        self.batch = Picker("Environments to show", self._pick_batch)
        self.batch.setMinimumContentsLength(26)
        self.title, self.remark, self.sheet = Label(look="title"), Label(look="muted"), scrolling()
        head = row(self.title, self.batch, button("Close", self.hide), grow=self.title)
        layout = column(head, self.remark, self.sheet, grow=self.sheet)
        layout.setContentsMargins(16, 12, 16, 12)
        self.setLayout(layout)
        self.setWindowTitle("Column by environment")
        lookahead.changed.connect(self._refresh)

    def show_column(self, name: str) -> None:
        self._name = name
        if not self.isVisible():
            self.resize(self._window.size() * 0.9)
        self.show()
        self.raise_()
        self._lookahead.want_profiles(True)
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self._lookahead.want_profiles(False)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        name, tagging = self._name, self._session.document.tagging
        summary = tagging.columns.get(name) if tagging else None
        answer, profiles = self._lookahead.answer("profiles"), self._lookahead.profiles
        self.title.setText(name)
        if summary is None or not self._lookahead.applies("profiles"):
            remark = "This column has not been read."
        elif answer is None:
            remark = "Counting its values…"
        else:
            remark = answer.problem or summary.problem or " ".join(summary.notes)
            if profiles and not profiles.target:
                remark += " Choose a target to see how this column relates to it."
        self.remark.say(in_window_terms(remark.strip()))
        total = len(profiles.environments) if profiles else 0
        self._first = self._first if self._first < total else 0
        starts = range(0, total, MOST_HISTOGRAMS)
        batches = [
            (f"Environments {n + 1} to {min(n + starts.step, total)} of {total}", n) for n in starts
        ]
        self.batch.offer(batches, self._first)
        self.batch.setVisible(len(batches) > 1)
        if (name, self._first) != self._drawn[:2] or profiles is not self._drawn[2]:
            self._drawn = name, self._first, profiles
            charts = row(spacing=12)
            self.sheet.setWidget(panel(column(charts, None)))
            self._slices.run(self._draw(charts, name, profiles))

    def _pick_batch(self, first: int) -> None:
        self._first = first
        self._refresh()

    def _draw(self, charts: QBoxLayout, name: str, profiles: Profiles | None) -> Iterator[None]:
        if profiles and name in profiles.columns:
            which = slice(self._first, self._first + MOST_HISTOGRAMS)
            for block in portrait_blocks(name, profiles, which):
                charts.addWidget(render_block(block), 1, Qt.AlignmentFlag.AlignTop)
                yield
