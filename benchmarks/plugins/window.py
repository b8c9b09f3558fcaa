"""Opens a study in the window, offscreen, runs it, waits until it is drawn and exports a PDF."""

import sys
from pathlib import Path
from unittest.mock import patch

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from auditor.gui.app import open_window
from benchmarks.gui.window_responsiveness import settle, wait


def main(study, pdf):
    QApplication([])
    memory = QSettings(str(study.with_name("window.ini")), QSettings.Format.IniFormat)
    window = open_window(memory, study.with_name("drafts"))
    try:
        wait(lambda: window.bench)
        # As in the program, the engine is imported only once the window shows.
        from auditor.engine.study.study_file import load_study

        window.bench.file_actions.open_study(load_study(study), run=True)
        settle(window)
        with patch("auditor.gui.widgets.dialogs.ask_destination", return_value=pdf):
            window.bench.menus.exports[0].trigger()
        settle(window)
    finally:
        window.stop()
    if not pdf.exists():
        raise SystemExit("The window wrote no report.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
