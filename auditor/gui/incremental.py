"""Builds widgets a few at a time, so that the window answers in between."""

import time
from collections.abc import Iterator

from PySide6.QtCore import QObject, QTimer

_SECONDS = 0.005


class IncrementalBuilder(QObject):
    """Advances one iterator at a time, for about 5 ms in each turn of the event loop."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._steps: Iterator[object] = iter(())
        self._timer = QTimer(self, interval=1)
        self._timer.timeout.connect(self._advance)

    @property
    def busy(self) -> bool:
        return self._timer.isActive()

    def run(self, steps: Iterator[object]) -> None:
        """Whatever was left of the last one is dropped."""
        self._steps = steps
        self._timer.start()

    def stop(self) -> None:
        self._steps = iter(())
        self._timer.stop()

    def _advance(self) -> None:
        steps, deadline = self._steps, time.monotonic() + _SECONDS
        for _ in steps:
            if time.monotonic() > deadline or steps is not self._steps:
                return
        if steps is self._steps:
            self._timer.stop()
