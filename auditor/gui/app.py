"""Starts the window. Nothing that is slow to import is imported before it shows."""

import gc
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_state_path
from PySide6.QtCore import QSettings, QTimer
from PySide6.QtWidgets import QApplication

from auditor.engine.running.signals import exit_on_signals
from auditor.gui.window import Window

if TYPE_CHECKING:
    from auditor.engine.study import Study

# While another thread computes, the window waits this long at each of its calls into Python.
_SWITCH_SECONDS = 0.0005


def launch(path: Path | None = None, study: "Study | None" = None, run: bool = False) -> int:
    """Show the window until it is closed, and return the exit status.

    `path` is a table, a study or a report, and never starts an audit. `study` does, with `run`.
    """
    app = QApplication.instance() or QApplication(sys.argv[:1])
    memory = QSettings("confound-auditor", "window")
    window = open_window(memory, user_state_path("confound-auditor") / "drafts")
    if study is not None:
        window.when_ready(lambda bench: bench.file_actions.open_study(study, run=run))
    elif path is not None:
        window.when_ready(lambda bench: bench.file_actions.open([path]))

    def show_fault(_: object, error: BaseException, __: object) -> None:
        logging.getLogger("auditor").error("The window met an error.", exc_info=error)
        window.banner.say(f"{type(error).__name__}: {error} (see View ▸ Log).")

    hook, sys.excepthook = sys.excepthook, show_fault
    with exit_on_signals(app.exit):
        try:
            return app.exec()
        finally:
            window.stop()
            sys.excepthook = hook
            gc.enable()


def open_window(memory: QSettings, drafts: Path) -> Window:
    """Show the start page, and begin to load the rest. There must be a `QApplication`."""
    QApplication.setApplicationName("confound-auditor")
    QApplication.setDesktopFileName("confound-auditor")
    QApplication.setStyle("Fusion")
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.disable()
    window = Window(memory, drafts)
    window.show()
    QTimer.singleShot(0, window, window.load)
    # The libraries last as long as the program, so no later collection need walk through them.
    window.when_ready(lambda _: gc.freeze())
    # Qt objects that are collected on another thread crash the program, so a timer collects. It
    # also lets Python notice a signal, which it cannot while Qt waits.
    collector = QTimer(window, interval=500)
    collector.timeout.connect(lambda: _collect() if window.bench else None)
    collector.start()
    return window


def _collect() -> None:
    """The oldest generation that is due, as Python itself would."""
    due = [count > limit for count, limit in zip(gc.get_count(), gc.get_threshold(), strict=True)]
    if due[0]:
        gc.collect(2 if all(due) else int(due[1]))
