"""The strip that shows work under way, and cancels it."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QProgressBar

from auditor.engine.running.runner import Progress
from auditor.gui.session import Session
from auditor.gui.widgets.layout import row
from auditor.gui.widgets.text import Label, button

_STEPS = 1000


class ProgressStrip(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._tasks = session.tasks
        self.setProperty("look", "foot")
        self.text = Label(wrap=False)
        self.text.setFixedWidth(380)
        self.bar = QProgressBar(textVisible=False)
        self.bar.setAccessibleName("Progress")
        self.cancel = button("Cancel", session.cancel)
        layout = row(self.text, self.bar, self.cancel, spacing=16, grow=self.bar)
        layout.setContentsMargins(20, 8, 20, 8)
        self.setLayout(layout)
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._refresh)
        self._tasks.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        pending = self._tasks.pending
        self.setVisible(bool(pending))
        if not pending:
            self._timer.stop()
            return
        self._timer.start()
        task = pending[0]
        progress = task.progress or Progress(None, task.label)
        text = "Stopping" if task.cancel.is_set() else progress.text
        room = self.text.width()
        self.text.setText(
            self.fontMetrics().elidedText(f"{text}…", Qt.TextElideMode.ElideRight, room)
        )
        self.bar.setMaximum(0 if progress.fraction is None else _STEPS)
        self.bar.setValue(int((progress.fraction or 0) * _STEPS))
