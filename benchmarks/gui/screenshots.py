"""Audits the heart example in the window, and saves pictures of its roles and of its results.

Needs no display: python -m benchmarks.gui.screenshots
"""

import argparse
import tempfile
from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from auditor.gui.app import open_window
from benchmarks.gui.window_responsiveness import settle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parents[2] / "docs" / "images"
    parser.add_argument("--folder", type=Path, default=default)
    parser.add_argument("--theme", choices=["Light", "Dark"], default="Light")
    parser.add_argument("--check", help="whose section to show, in place of the answers")
    options = parser.parse_args()

    QApplication([])
    with tempfile.TemporaryDirectory() as scratch:
        memory = QSettings(f"{scratch}/window.ini", QSettings.Format.IniFormat)
        window = open_window(memory, Path(scratch))
        window.theme.choose(options.theme)
        window.resize(1280, 800)

        def save(name: str) -> None:
            settle(window)
            if not window.grab().save(str(options.folder / name)):
                raise SystemExit(f"Cannot write {options.folder / name}")
            print(options.folder / name)

        window.start.open_example.emit("heart")
        settle(window)
        results = window.bench.results
        if options.check:
            results.open_section([each.check for each in results.sections].index(options.check))
        save("window.png")
        window.go("roles")
        save("window-roles.png")
        window.stop()


if __name__ == "__main__":
    main()
