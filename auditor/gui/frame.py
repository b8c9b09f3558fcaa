"""The main window's furniture: the menu bar, the steps along the top, the pages and the log."""

import logging
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path

from PySide6.QtCore import QByteArray, QSettings, QSize, Qt, Signal
from PySide6.QtGui import QFontDatabase, QIcon
from PySide6.QtWidgets import (
    QApplication,
    QDockWidget,
    QMainWindow,
    QPlainTextEdit,
    QStackedWidget,
    QWidget,
)

from auditor.gui.pages.start import StartPage
from auditor.gui.state.places import STEPS, Place
from auditor.gui.theme import MODES, Theme
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.layout import column, panel, row
from auditor.gui.widgets.text import button

log = logging.getLogger("auditor")
_SHORTCUTS = dict(zip(STEPS, (f"Ctrl+{key}" for key in "0G1234"), strict=True))


class Frame(QMainWindow):
    """`memory` keeps the layout, the theme and the recent files, and `drafts` unsaved work."""

    moved = Signal(str)
    plugins_changed = Signal()

    def __init__(self, memory: QSettings, drafts: Path) -> None:
        super().__init__()
        self.memory, self.drafts = memory, drafts
        self.setWindowTitle("Confound Auditor")
        QApplication.setWindowIcon(QIcon(str(files("auditor_resources") / "icons" / "icon.png")))
        self.theme = Theme(self, str(memory.value("theme", MODES[0])))
        self.menus = [self.menuBar().addMenu(t) for t in ("&File", "&Edit", "&Audit", "&View")]

        self.banner, self.start, self.pages = Banner(closable=True), StartPage(), QStackedWidget()
        self.pages.addWidget(self.start)
        self.body = column(self._step_bar(), self.banner, self.pages, spacing=0, grow=self.pages)
        self.setCentralWidget(panel(self.body))
        self.log, self.log_dock = LogView(), QDockWidget("Log", self)
        self.log_dock.setObjectName("log")
        self.log_dock.setWidget(self.log)
        self.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self.log_dock)
        self.log_dock.hide()

        self.resize(self.screen().availableSize().boundedTo(QSize(1280, 800)))
        self.recall("geometry", self.restoreGeometry)
        self.recall("docks", self.restoreState)
        self.go("start")

    @property
    def place(self) -> Place:
        return list(STEPS)[self.pages.currentIndex()]

    def go(self, place: Place) -> None:
        self.pages.setCurrentIndex(list(STEPS).index(place))
        self.pages.setFocus()
        self.steps[place].setChecked(True)
        self.next.setVisible(place in ("data", "roles"))
        # A question's page has its own, beside what is still needed.
        self.run.setVisible(place != "guide")
        self.moved.emit(place)

    def recall(self, name: str, restore: Callable[[QByteArray], object]) -> None:
        if isinstance(state := self.memory.value(name), QByteArray):
            restore(state)

    def remember(self) -> None:
        self.memory.setValue("geometry", self.saveGeometry())
        self.memory.setValue("docks", self.saveState())
        self.memory.setValue("theme", self.theme.mode)

    def _step_bar(self) -> QWidget:
        self.steps = {p: button(title, partial(self.go, p), "step") for p, title in STEPS.items()}
        for place, step in self.steps.items():
            step.setCheckable(True)
            step.setAutoExclusive(True)
            step.setShortcut(_SHORTCUTS[place])
            step.setEnabled(place == "start")
        self.next = button("Next step")
        self.run = button("Run audit", look="primary")
        self.run.setEnabled(False)
        bar = row(row(*self.steps.values(), spacing=0), None, self.next, self.run)
        frame = panel(bar, "bar")
        bar.setContentsMargins(4, 0, 20, 0)
        return frame


class LogView(QPlainTextEdit):
    """What the `auditor` logger says, such as a failed plugin's traceback."""

    # Records come from any thread, and a signal brings them to the widget's own.
    _logged = Signal(str)

    def __init__(self) -> None:
        super().__init__(readOnly=True, maximumBlockCount=5000)
        self.setAccessibleName("Log")
        self.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self._logged.connect(self.appendPlainText)
        self._handler, self._level = logging.StreamHandler(self), log.level
        self._handler.setFormatter(logging.Formatter("%(asctime)s  %(message)s", "%H:%M:%S"))
        log.addHandler(self._handler)
        log.setLevel(logging.INFO)

    def write(self, record: str) -> None:
        """The handler takes this widget for its stream."""
        self._logged.emit(record.removesuffix("\n"))

    def stop(self) -> None:
        log.removeHandler(self._handler)
        log.setLevel(self._level)
