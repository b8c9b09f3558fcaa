"""Times the heart audit in an open window, from a changed role to the drawn answers.

Needs no display: python -m benchmarks.gui.changed_role
"""

import os
import tempfile
import time
from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from auditor.gui.app import open_window
from benchmarks.gui.window_responsiveness import settle

# Each replaces the example's own roles, and none finds a result in the cache.
CHANGES = {
    "a column is ignored": {"ignore": ("chol",)},
    "a hospital is held out": {"holdout": ("Switzerland",)},
    "a subgroup is tagged": {"subgroups": ("sex",)},
    "a confounder is tagged": {"confounders": ("age",)},
}


def main() -> None:
    QApplication([])
    with tempfile.TemporaryDirectory() as name:
        os.environ["AUDITOR_CACHE"] = name
        settings = QSettings(f"{name}/window.ini", QSettings.Format.IniFormat)
        window = open_window(settings, Path(name))
        window.resize(1280, 720)
        settle(window)
        window.bench.file_actions.open_example("heart")
        settle(window)
        session = window.bench.session
        roles = session.study.roles
        for change, fields in CHANGES.items():
            began = time.perf_counter()
            session.tag(roles.model_copy(update=fields))
            session.run()
            settle(window)
            assert session.document.results[-1].study == session.study
            print(f"When {change}: {time.perf_counter() - began:.2f} s")
        window.stop()


if __name__ == "__main__":
    main()
