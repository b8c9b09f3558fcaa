"""Runs slow work off the event loop, one operation at a time, and hands the outcome back on it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from auditor.api import InputError, Option
from auditor.engine.running.runner import Cancelled, Progress

log = logging.getLogger("auditor")
_Callback = Callable[[Any], object]


@dataclass(eq=False)
class Operation:
    """One piece of background work, as the window and the work itself both see it."""

    label: str
    cancel: threading.Event = field(default_factory=threading.Event)
    wanted: bool = True
    """If not, it is skipped, or left to finish unheard, which keeps the workers warm."""
    progress: Progress | None = None
    option: Option | None = None
    """Once it has failed, the choice that would mend that, if there is one."""

    def report(self, progress: Progress) -> None:
        self.progress = progress


class OperationQueue(QObject):
    """`reword` is applied to the message of each `InputError`."""

    changed = Signal()
    _finished = Signal(object, object)

    def __init__(self, parent: QObject, reword: Callable[[str], str] = str) -> None:
        super().__init__(parent)
        self.pending: list[Operation] = []
        self._closed, self._reword = False, reword
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="auditor-window")
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def start(
        self,
        label: str,
        work: Callable[[Operation], Any],
        done: Callable[[Any], object] = lambda _: None,
        failed: Callable[[str], object] = log.warning,
    ) -> Operation:
        """`work` runs on a thread and must touch no widget. `done` or `failed` runs afterwards."""
        operation = Operation(label)
        if not self._closed:
            self.pending.append(operation)
            self._thread.submit(self._run, operation, work, done, failed)
            self.changed.emit()
        return operation

    def cancel(self) -> None:
        for operation in self.pending:
            operation.wanted = False
            operation.cancel.set()

    def close(self) -> None:
        self._closed = True
        self.cancel()
        self._thread.shutdown()

    def _run(
        self, operation: Operation, work: _Callback, done: _Callback, failed: _Callback
    ) -> None:
        outcome: Callable[[], object] | None = None
        try:
            if operation.wanted:
                outcome = partial(done, work(operation))
        except Cancelled:
            pass
        except InputError as error:
            operation.option = error.option
            outcome = partial(failed, self._reword(error.message))
        except Exception as error:
            log.exception("%s failed.", operation.label)
            cause = f"{type(error).__name__}: {error}"
            outcome = partial(failed, f"{operation.label} failed. {cause} (see View ▸ Log).")
        self._finished.emit(operation, outcome)

    def _deliver(self, operation: Operation, outcome: Callable[[], object] | None) -> None:
        self.pending.remove(operation)
        if operation.wanted and outcome:
            outcome()
        self.changed.emit()
