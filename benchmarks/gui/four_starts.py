"""Walks each of the start page's four questions from a real file to a PDF, and counts the clicks.

The window is a real one on an X server of its own, and xdotool moves the pointer. Opening a list
and picking from it are two clicks, and each time that something must be scrolled into view counts
as one more. File dialogs are typed into and not counted. Needs Xvfb, xdotool and AUDITOR_DATA:

    python -m benchmarks.gui.four_starts [QUESTION ...] [--pictures FOLDER] [--scale 2]
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from PySide6.QtCore import QPoint, QSettings, QTimer
from PySide6.QtWidgets import QAbstractButton, QApplication, QComboBox, QFileDialog, QWidget

from auditor.engine.reports.report_file import load_report
from auditor.gui.app import open_window
from auditor.gui.incremental import IncrementalBuilder
from auditor.gui.state.goals import GOALS, GoalName
from auditor.gui.window import Window

MOST_CLICKS = 12
Steps = Iterator[None]
"""Each yield lets the window work, even while a dialog holds its event loop."""
_PATIENCE_SECONDS = 1200
_COUNTRIES, _NEW_COUNTRY, _ROWS_EACH = ["UK", "ITAL", "SWIT", "POLA", "NETH"], "SWED", 250
_WHEEL_UP, _WHEEL_DOWN = 4, 5


class Visitor:
    """Finds controls as a user does, by the words on them."""

    def __init__(self, window: Window, pictures: Path | None) -> None:
        self.window, self.pictures = window, pictures
        self.clicks: list[str] = []

    def wait(self, done: Callable[[], object], seconds: float = 20) -> Steps:
        deadline = time.monotonic() + seconds
        for _ in range(4):
            yield
        while not done():
            if time.monotonic() > deadline:
                raise TimeoutError(f"Nothing came of {self.clicks[-1:]}.")
            yield
        yield

    def settle(self) -> Steps:
        def idle() -> bool:
            if (bench := self.window.bench) is None:
                return False
            drawing = any(each.busy for each in self.window.findChildren(IncrementalBuilder))
            working = bench.session.queue.pending or bench.session.file_queue.pending
            return not (drawing or working or bench.lookahead.busy)

        yield from self.wait(idle, _PATIENCE_SECONDS)

    def press(self, text: str, within: QWidget | None = None) -> Steps:
        buttons = (within or self.window).findChildren(QAbstractButton)
        shown = [each for each in buttons if each.isVisible() and text in each.text()]
        if not shown or not shown[0].isEnabled():
            raise LookupError(f'No button "{text}" can be pressed.')
        button = min(shown, key=lambda each: len(each.text()))
        yield from self._click(button, lambda: QPoint(10, button.height() // 2), button.text())

    def pick(self, name: str, text: str) -> Steps:
        lists = self.window.findChildren(QComboBox)
        box = next(each for each in lists if each.isVisible() and each.accessibleName() == name)
        yield from self._click(box, lambda: box.rect().center(), f"open {name}")
        view = box.view()
        yield from self.wait(view.isVisible)
        index = view.model().index(box.findText(text), 0)
        yield from self._click(view.viewport(), lambda: view.visualRect(index).center(), text)
        yield from self.settle()

    def give_file(self, path: Path) -> Steps:
        yield from self.wait(lambda: isinstance(QApplication.activeModalWidget(), QFileDialog))
        # There is no window manager to hand the keyboard over.
        _xdotool("windowfocus", QApplication.activeModalWidget().winId())
        yield from self.wait(lambda: True)
        _xdotool("key", "ctrl+a", "type", "--delay", 2, path)
        yield from self.wait(lambda: True)
        _xdotool("key", "Return")
        yield from self.wait(lambda: QApplication.activeModalWidget() is None)
        _xdotool("windowfocus", self.window.winId())
        yield from self.settle()

    def photograph(self, name: str) -> None:
        if self.pictures:
            self.window.screen().grabWindow(0).save(str(self.pictures / f"{name}.png"))

    def _click(self, widget: QWidget, where: Callable[[], QPoint], name: str) -> Steps:
        if not widget.visibleRegion().contains(where()):
            self.clicks.append("(scroll)")
            frame = widget
            while frame.visibleRegion().isEmpty():
                frame = frame.parentWidget()
            middle = frame.mapToGlobal(frame.visibleRegion().boundingRect().center())
            for _ in range(100):
                if widget.visibleRegion().contains(where()):
                    break
                below = widget.mapToGlobal(where()).y() > middle.y()
                self._press_at(middle, _WHEEL_DOWN if below else _WHEEL_UP)
                yield from self.wait(lambda: True)
        self.clicks.append(name)
        self._press_at(widget.mapToGlobal(where()), 1)
        yield from self.wait(lambda: True)

    def _press_at(self, point: QPoint, button: int) -> None:
        pixel = point * self.window.devicePixelRatio()
        _xdotool("mousemove", pixel.x(), pixel.y(), "sleep", 0.05, "click", button)


def walk(user: Visitor, goal: GoalName, tables: dict[str, Path], report: Path) -> Steps:
    on_heart = goal in ("confounder", "method")
    yield from user.settle()
    user.photograph("start")
    yield from user.press("Choose my table", user.window.start.cards[goal])
    yield from user.give_file(tables["heart" if on_heart else "stroke"])
    user.photograph(f"{goal}-opened")
    if on_heart:
        yield from user.pick("Outcome", "num")
        yield from user.press('Count all but "0"')
    else:
        yield from user.pick("Outcome", "dead_or_dependent")
        yield from user.press("No", user.window.bench.guide.fields["model"])
    if goal == "confounder":
        yield from user.press("Yes to both")
    if goal == "unlabelled":
        yield from user.press("Add a site's file")
        yield from user.give_file(tables["new site"])
    yield from user.settle()
    if on_heart:
        yield from user.press('Blank 0 in "chol"')
        yield from user.settle()
    user.photograph(f"{goal}-ready")
    yield from user.press("Run audit")
    yield from user.settle()
    user.photograph(f"{goal}-results")
    yield from user.press("PDF")
    yield from user.give_file(report)


def real_tables(folder: Path) -> dict[str, Path]:
    """Heart as it is, and some rows of the stroke trial with all their columns."""
    data = Path(os.environ["AUDITOR_DATA"])
    trial = pd.read_csv(data / "ist" / "ist.csv.gz", dtype=str, keep_default_na=False)
    trial = trial.sample(frac=1, random_state=0).groupby("COUNTRY").head(_ROWS_EACH)
    tables = {"stroke": folder / "trial.csv", "new site": folder / "sweden.csv"}
    trial[trial["COUNTRY"].isin(_COUNTRIES)].to_csv(tables["stroke"], index=False)
    new = trial[trial["COUNTRY"] == _NEW_COUNTRY].drop(columns=["dead_or_dependent", "TD", "DIED"])
    new.to_csv(tables["new site"], index=False)
    return tables | {"heart": data / "heart" / "heart.csv"}


@contextmanager
def x_server(scale: int) -> Iterator[str]:
    """Yields the name of a display that nothing else uses."""
    screen = f"{1280 * scale}x{720 * scale}x24"
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", screen]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()


def perform(steps: Steps) -> None:
    faults: list[Exception] = []

    def advance() -> None:
        try:
            next(steps)
        except Exception as fault:
            faults.append(fault)
            timer.stop()
            QApplication.exit()

    timer = QTimer(interval=100)
    timer.timeout.connect(advance)
    timer.start()
    QApplication.exec()
    if not isinstance(faults[0], StopIteration):
        raise faults[0]


def visit(goal: GoalName, folder: Path, options: argparse.Namespace) -> int:
    """In a new window, as a new user has. Returns the number of clicks."""
    memory = QSettings(str(folder / f"{goal}.ini"), QSettings.Format.IniFormat)
    window, report = open_window(memory, folder / goal), folder / f"{goal}.pdf"
    window.theme.choose(options.theme)
    window.setGeometry(0, 0, 1280, 720)
    user = Visitor(window, options.pictures)
    try:
        perform(walk(user, goal, real_tables(folder), report))
    except Exception:
        user.photograph(f"{goal}-stuck")
        raise
    finally:
        window.stop()
        window.hide()
    print(f"{GOALS[goal].title}: {len(user.clicks)} clicks\n  {' > '.join(user.clicks)}")
    for answer in load_report(report, window.bench.session.registry).answers:
        print(f"  {answer.question}, {answer.method}: {answer.outcome}", flush=True)
    return len(user.clicks)


def _xdotool(*arguments: object) -> None:
    subprocess.run(["xdotool", *map(str, arguments)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", help=f"of {', '.join(GOALS)}; by default, all")
    parser.add_argument("--pictures", type=Path, help="a folder for screenshots")
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--theme", choices=["Light", "Dark"], default="Light")
    options = parser.parse_args()
    with x_server(options.scale) as display, tempfile.TemporaryDirectory() as scratch:
        os.environ.update(
            DISPLAY=display, QT_QPA_PLATFORM="xcb", QT_SCALE_FACTOR=str(options.scale)
        )
        # Qt's file dialog keeps its history in the user's settings.
        QSettings.setPath(QSettings.Format.NativeFormat, QSettings.Scope.UserScope, scratch)
        application = QApplication([])
        try:
            clicks = [visit(goal, Path(scratch), options) for goal in options.questions or GOALS]
        finally:
            application.shutdown()
    if max(clicks) > MOST_CLICKS:
        raise SystemExit(f"A start took more than {MOST_CLICKS} clicks.")


if __name__ == "__main__":
    main()
