"""The cohort's scans as small pictures, the worst first, where the user can overrule the checks."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QIcon, QImage, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from auditor.api import Matching, ReviewedScan, format_count
from auditor.engine.audit.preview import ScanReviewJob
from auditor.engine.running.runner import run_job
from auditor.engine.study import Study
from auditor.gui.operations import Operation
from auditor.gui.session import Session
from auditor.gui.state.scans import Pixels, overruled, review_key, thumbnail
from auditor.gui.widgets.layout import column, row
from auditor.gui.widgets.text import Label, button, tooltip

_PAGE = 24
_SIDE = 60
_INVITATION = "Looks for empty, flipped and other bad scans, as the audit will."


class ContactSheet(QWidget):
    chosen = Signal(Path)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._matching: Matching | None = None
        self._key: object = None
        """What `_matching` holds for."""
        self._checking: Operation | None = None
        self._pictures: dict[Path, QIcon] = {}
        self._drawing: list[Operation] = []

        self.status = Label(_INVITATION, "muted")
        self._check = button("Check the scans", self._start)
        self.pictures = QListWidget()
        self.pictures.setAccessibleName("Scans, the worst first")
        self.pictures.setViewMode(QListWidget.ViewMode.IconMode)
        self.pictures.setMovement(QListWidget.Movement.Static)
        self.pictures.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.pictures.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.pictures.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.pictures.setIconSize(QSize(3 * _SIDE, _SIDE))
        line = self.fontMetrics().height()
        self.pictures.setGridSize(QSize(3 * _SIDE + 16, _SIDE + 3 * line + 14))
        self.pictures.setFixedHeight(round(2.3 * self.pictures.gridSize().height()))
        self.pictures.itemSelectionChanged.connect(self._selected)
        self._choices = [
            button("Keep", partial(self._overrule, True)),
            button("Leave out", partial(self._overrule, False)),
            button("As the checks say", partial(self._overrule, None), "link"),
        ]
        self._more = button("Show more", lambda: self._list(self.pictures.count() + _PAGE), "link")
        self._sheet = QWidget()
        self._sheet.setLayout(column(self.pictures, row(*self._choices, None, self._more)))
        self._sheet.hide()
        self.setLayout(column(row(self._check, self.status, grow=self.status), self._sheet))
        session.changed.connect(self._refresh)
        session.files_changed.connect(self._forget)

    @property
    def _scans(self) -> tuple[ReviewedScan, ...]:
        return self._matching.reviewed if self._matching else ()

    def _key_of(self, study: Study) -> object:
        return review_key(study, self._session.registry)

    def _refresh(self) -> None:
        """An audit has checked the scans too, so its verdicts are shown while they hold."""
        session, key = self._session, self._key_of(self._session.study)
        if self._checking in session.queue.pending and self._checking.wanted:
            return
        result, is_current = session.document.shown, not session.document.stale
        if result and result.audit and is_current and key != self._key:
            self._show(key, result.audit.matching)
        elif self._key is not None and key != self._key:
            self._show(None, None)

    def _forget(self, news: str) -> None:
        if news:
            self._show(None, None)

    def _start(self) -> None:
        session, study = self._session, self._session.study

        def work(operation: Operation) -> Matching | None:
            job = ScanReviewJob(study=study)
            matching: Matching | None = run_job(job, session.workers, operation.cancel)
            return matching

        def failed(message: str) -> None:
            self._show(None, None)
            self.status.setText(message)

        if self._checking:
            self._checking.wanted = False
        self._checking = session.queue.start(
            "Checking the scans", work, partial(self._checked, self._key_of(study)), failed
        )

    def _checked(self, key: object, matching: Matching | None) -> None:
        self._show(key, matching)
        self._refresh()

    def _show(self, key: object, matching: Matching | None) -> None:
        self._key, self._matching = key, matching
        if matching is None:
            self._pictures.clear()
        flagged = sum(bool(scan.verdict.fault) for scan in self._scans)
        lost = sum(scan.verdict.unusable for scan in self._scans)
        status = (
            f"{format_count(len(self._scans), 'scan')}: {flagged:,} flagged, {lost:,} left out."
        )
        if not self._scans:
            status = "The scans are too few to be compared." if matching else _INVITATION
        self.status.setText(status)
        self._sheet.setVisible(bool(self._scans))
        self._list(max(_PAGE, self.pictures.count()))

    def _list(self, most: int) -> None:
        for operation in self._drawing:
            operation.wanted = False
        self._drawing, scrolled = [], self.pictures.verticalScrollBar().value()
        self.pictures.clear()
        waiting = QPixmap(self.pictures.iconSize())
        waiting.fill(Qt.GlobalColor.black)
        for scan in self._scans[:most]:
            lines = [scan.path.name, *scan.summary.split("; ")]
            item = QListWidgetItem(self._pictures.get(scan.path, QIcon(waiting)), "\n".join(lines))
            item.setToolTip(tooltip(f"{scan.path}\n{scan.summary}\nIts code is {scan.code}."))
            self.pictures.addItem(item)
            if scan.path not in self._pictures:
                work, done = partial(_picture_of, scan.path), partial(self._drawn, item, scan.path)
                self._drawing.append(self._session.file_queue.start("Drawing a scan", work, done))
        self.pictures.doItemsLayout()
        self.pictures.verticalScrollBar().setValue(scrolled)
        self._more.setVisible(most < len(self._scans))
        self._selected()

    def _drawn(self, item: QListWidgetItem, path: Path, pixels: Pixels) -> None:
        rows, columns, _ = pixels.shape
        image = QImage(pixels.data, columns, rows, 3 * columns, QImage.Format.Format_RGB888)
        self._pictures[path] = QIcon(QPixmap.fromImage(image))
        item.setIcon(self._pictures[path])

    def _selection(self) -> list[ReviewedScan]:
        return [self._scans[index.row()] for index in self.pictures.selectedIndexes()]

    def _selected(self) -> None:
        scans = self._selection() if self._scans else []
        for choice in self._choices:
            choice.setEnabled(bool(scans))
        if scans:
            self.chosen.emit(scans[-1].path)

    def _overrule(self, keep: bool | None) -> None:
        if self._matching and self._matching.overrule_with:
            codes, keys = [scan.code for scan in self._selection()], self._matching.overrule_with
            study = overruled(self._session.study, keys, codes, keep)
            # The sheet stays while the verdicts, which are cached, are worked out again.
            self._key = self._key_of(study)
            self._session.edit(study)
            self._start()


def _picture_of(path: Path, _: Operation) -> Pixels:
    return thumbnail(path, _SIDE)
