"""Runs slow work off the event loop, one task at a time, and hands the outcome back on it."""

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
from auditor.gui.state.wording import in_window_terms

log = logging.getLogger("auditor")


@dataclass(eq=False)
class Task:
    """`work` runs on a thread and must touch no widget. `done` or `failed` runs afterwards."""

    label: str
    work: Callable[["Task"], Any]
    done: Callable[[Any], object]
    failed: Callable[[str], None]
    cancel: threading.Event = field(default_factory=threading.Event)
    wanted: bool = True
    """If not, it is skipped, or left to finish unheard, which keeps the workers warm."""
    progress: Progress | None = None
    option: Option | None = None
    """Once it has failed, the choice that would mend that, if there is one."""

    def report(self, progress: Progress) -> None:
        self.progress = progress


class Tasks(QObject):
    changed = Signal()
    _finished = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.pending: list[Task] = []
        self._closed = False
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="auditor-window")
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def start(self, task: Task) -> Task:
        if not self._closed:
            self.pending.append(task)
            self._thread.submit(self._run, task)
            self.changed.emit()
        return task

    def cancel(self) -> None:
        for task in self.pending:
            task.wanted = False
            task.cancel.set()

    def close(self) -> None:
        self._closed = True
        self.cancel()
        self._thread.shutdown()

    def _run(self, task: Task) -> None:
        outcome: Callable[[], object] | None = None
        try:
            if task.wanted:
                outcome = partial(task.done, task.work(task))
        except Cancelled:
            pass
        except InputError as error:
            task.option = error.option
            outcome = partial(task.failed, in_window_terms(error.message))
        except Exception as error:
            log.exception("%s failed.", task.label)
            cause = f"{type(error).__name__}: {error}"
            outcome = partial(task.failed, f"{task.label} failed. {cause} (see View ▸ Log).")
        self._finished.emit((task, outcome))

    def _deliver(self, finished: tuple[Task, Callable[[], object] | None]) -> None:
        task, outcome = finished
        self.pending.remove(task)
        if task.wanted and outcome:
            outcome()
        self.changed.emit()
