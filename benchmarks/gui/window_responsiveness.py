"""Measures how soon the window appears, and the longest pause in its event loop.

Start-up is from launching a new process to its first paint, against a bare pyqtgraph window. A
pause is the time between two ticks of a 1 ms timer: "wall" is what a user feels, and "CPU" is the
part that the window's own thread spent computing, which a busy machine does not inflate.

Needs no display: python -m benchmarks.gui.window_responsiveness [PART ...]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6.QtCore import QEventLoop, QSettings, Qt, QTimer
from PySide6.QtWidgets import QAbstractScrollArea, QApplication

from auditor.gui.app import open_window
from auditor.gui.incremental import IncrementalBuilder
from auditor.gui.window import Window

PARTS = ("start-up", "rows", "columns", "audit")
# Put before a program, this ends it as soon as it has painted its first window.
_UNTIL_PAINTED = """
import os, time
from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QApplication

class Watch(QObject):
    def eventFilter(self, widget, event):
        if event.type() == QEvent.Type.Paint:
            app.removeEventFilter(self)
            widget.window().grab()
            print(time.process_time(), flush=True)
            os._exit(0)
        return False

app, watch = QApplication([]), Watch()
app.installEventFilter(watch)
"""
_PROGRAMS = {
    "bare pyqtgraph": "import pyqtgraph; plot = pyqtgraph.PlotWidget(); plot.show(); app.exec()",
    "the window": "from auditor.gui.app import launch; launch()",
    "the command auditor": "from auditor.cli import main; main()",
}
_TABLE = """
import sys, numpy as np, pandas as pd, pyarrow, pyarrow.csv
rows, columns, random = int(sys.argv[2]), int(sys.argv[3]), np.random.default_rng(0)
frame = pd.DataFrame(random.normal(size=(rows, columns - 2)).round(3)).add_prefix("x")
frame = frame.assign(site=random.choice(list("ABCD"), rows), y=random.integers(0, 2, rows))
pyarrow.csv.write_csv(pyarrow.Table.from_pandas(frame), sys.argv[1])
"""


def start_up(repeats: int) -> None:
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in _PROGRAMS}
    for _ in range(repeats):
        for name, program in _PROGRAMS.items():
            began = time.monotonic()
            command = [sys.executable, "-c", _UNTIL_PAINTED + program]
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            times[name].append((time.monotonic() - began, float(printed)))
    medians = {
        name: list(map(statistics.median, zip(*t, strict=True))) for name, t in times.items()
    }
    bare_wall, bare_cpu = medians["bare pyqtgraph"]
    for name, (wall, cpu) in medians.items():
        print(
            f"Start-up of {name}: {wall:.2f} s wall ({wall / bare_wall:.2f} times bare), "
            f"{cpu:.2f} s CPU ({cpu / bare_cpu:.2f} times bare)"
        )


@contextmanager
def watched(what: str) -> Iterator[None]:
    began = last = time.monotonic(), time.thread_time()
    pauses = [(0.0, 0.0)]

    def tick() -> None:
        nonlocal last
        now = time.monotonic(), time.thread_time()
        pauses.append((now[0] - last[0], now[1] - last[1]))
        last = now

    timer = QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start()
    yield
    timer.stop()
    tick()
    wall, cpu = (1000 * max(each) for each in zip(*pauses, strict=True))
    took = last[0] - began[0]
    print(
        f"{what}: longest pause {wall:.0f} ms wall, {cpu:.0f} ms CPU, in {took:.1f} s", flush=True
    )


def wait(done: Callable[[], object] = lambda: True) -> None:
    loop, timer = QEventLoop(), QTimer(interval=20)
    timer.timeout.connect(lambda: done() and loop.quit())
    timer.start()
    loop.exec()


def settle(window: Window) -> None:
    def idle() -> bool:
        if (bench := window.bench) is None:
            return False
        working = bench.session.queue.pending or bench.session.file_queue.pending
        return not (working or bench.lookahead.busy or drawing())

    def drawing() -> bool:
        return any(each.busy for each in window.findChildren(IncrementalBuilder))

    wait(idle)
    wait()
    if problems := window.bench.session.document.problems:
        raise SystemExit(str(problems))


def scroll(view: QAbstractScrollArea, steps: int, across: bool = False) -> None:
    bar = view.horizontalScrollBar() if across else view.verticalScrollBar()
    for step in range(steps + 1):
        bar.setValue(bar.maximum() * step // steps)
        wait()


def open_table(window: Window, folder: Path, rows: int, columns: int) -> None:
    path = folder / f"{rows}x{columns}.csv"
    subprocess.run([sys.executable, "-c", _TABLE, path, str(rows), str(columns)], check=True)
    session = window.bench.session
    with watched(f"Loading {rows:,} rows of {columns:,} columns"):
        window.bench.file_actions.open([path])
        settle(window)
    with watched("Tagging its environment, and drawing the histograms"):
        session.update_roles(environment="site")
        settle(window)
    session.document.saved = session.study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--repeats", type=int, default=5, help="of each start-up")
    parser.add_argument("--report", type=Path, help="read this report in place of a new audit's")
    options = parser.parse_args()
    parts = options.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if "start-up" in parts:
        start_up(options.repeats)

    QApplication([])
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["AUDITOR_CACHE"] = Path(name), name
        window = open_window(QSettings(f"{name}/window.ini", QSettings.Format.IniFormat), folder)
        window.resize(1280, 720)
        window.grab()
        with watched("Loading the engine behind the start page"):
            wait(lambda: window.bench)
        bench = window.bench
        if "rows" in parts:
            open_table(window, folder, 1_000_000, 12)
        if "columns" in parts:
            open_table(window, folder, 300, 5_000)
            with watched("Scrolling 5,000 columns"):
                scroll(bench.roles.table, 100)
                window.go("data")
                scroll(bench.data.preview.table, 50, across=True)
        if "audit" in parts:
            with watched("Opening a report" if options.report else "Auditing the heart example"):
                if options.report:
                    bench.file_actions.open([options.report])
                else:
                    bench.file_actions.open_example("heart")
                settle(window)
            with watched("Opening and scrolling every section"):
                for at in range(len(bench.results.sections)):
                    bench.results.open_section(at)
                    settle(window)
                    scroll(bench.results.sheet, 5)
        window.stop()


if __name__ == "__main__":
    main()
