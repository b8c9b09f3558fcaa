import contextlib
import gc
import os
import time

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import QEvent, QSettings, Qt, QTimer
from PySide6.QtWidgets import (
    QApplication,
    QFileDialog,
    QInputDialog,
    QLabel,
    QLineEdit,
    QListView,
    QMenu,
    QMessageBox,
    QPushButton,
)

from auditor.api import Check
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.workers import Workers
from auditor.gui.incremental import IncrementalBuilder
from auditor.gui.window import Window

LEFT = Qt.MouseButton.LeftButton


class User:
    """Works the window through its widgets, dialogs included."""

    def __init__(self, qtbot, window):
        self.qtbot, self.window = qtbot, window
        self._dialog = None
        watch = QTimer(window, interval=5000)
        watch.timeout.connect(self._refuse_stuck_dialog)
        watch.start()

    @property
    def bench(self):
        return self.window.bench

    @property
    def session(self):
        return self.bench.session

    def idle(self):
        drawing = any(each.busy for each in self.window.findChildren(IncrementalBuilder))
        return not (drawing or self.session.queue.pending or self.session.file_queue.pending)

    def _refuse_stuck_dialog(self):
        """A dialog that no test expected must fail it, and not wait for ever."""
        before, self._dialog = self._dialog, QApplication.activeModalWidget()
        if before and before is self._dialog:
            before.reject()
            pytest.fail(f"Nothing answered the dialog {before.windowTitle()!r}.")

    def wait(self, until=None, seconds=120):
        """For all work to end, unless `until` says otherwise."""
        deadline = time.monotonic() + seconds
        while True:
            QApplication.processEvents()
            if (until or self.idle)():
                return
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def look_ahead(self):
        """Wait for the spare worker to answer all that the page asks."""
        self.wait(lambda: self.idle() and not self.bench.lookahead.busy)
        self.wait(
            lambda: not any(each.busy for each in self.window.findChildren(IncrementalBuilder))
        )

    def action(self, text):
        actions = (action for menu in self.window.menus for action in menu.actions())
        return next(action for action in actions if action.text().startswith(text))

    def open(self, *paths):
        self.bench.file_actions.open(list(paths))
        self.wait()

    def click(self, text, within=None):
        buttons = (within or self.window).findChildren(QPushButton)
        button = next(b for b in buttons if text in b.text() and b.isVisible())
        assert button.isEnabled()
        self.qtbot.mouseClick(button, LEFT)

    def click_cell(self, view, row, column=0, modifier=Qt.KeyboardModifier.NoModifier):
        index = view.model().index(row, column)
        view.scrollTo(index)
        self.qtbot.mouseClick(view.viewport(), LEFT, modifier, view.visualRect(index).center())

    def set_cell(self, name, column, choice):
        table = self.bench.roles.table
        self.click_cell(table, table.rows.names.index(name), column)
        menu = next(menu for menu in table.findChildren(QMenu) if menu.isVisible())
        action = next(a for a in menu.actions() if a.text() == choice)
        self.qtbot.mouseClick(menu, LEFT, pos=menu.actionGeometry(action).center())

    def pick(self, picker, text):
        at = picker.findText(text)
        assert at >= 0
        picker.setCurrentIndex(at)
        picker.activated.emit(at)

    def keep_checks(self, *ids):
        """Untick the other checks, so that a journey costs the same however many there are."""
        for entry in self.bench.plugins.entries:
            if issubclass(entry.plugin, Check) and entry.tick.isChecked() != (
                entry.plugin.id in ids
            ):
                entry.tick.click()

    def type(self, line, text):
        line.selectAll()
        self.qtbot.keyClick(line, Qt.Key.Key_Delete)
        self.qtbot.keyClicks(line, text)
        self.qtbot.keyClick(line, Qt.Key.Key_Return)

    def will_answer(self, answer, choice=""):
        """The next dialog gets this path or this button. Returns a list for a question's text."""
        asked = []

        def reply():
            dialog = QApplication.activeModalWidget()
            if isinstance(dialog, QFileDialog):
                dialog.setDirectory(str(answer.parent))
                dialog.findChild(QListView, "listView").clearSelection()
                dialog.findChild(QLineEdit, "fileNameEdit").setText(answer.name)
                if answer.is_file() and dialog.acceptMode() == dialog.AcceptMode.AcceptSave:
                    self.will_answer("&Yes")
                dialog.accept()
            elif isinstance(dialog, QInputDialog):
                # A list that comes before the file's name. Its first entry is taken by default.
                self.offered = dialog.comboBoxItems()
                dialog.setTextValue(next(each for each in self.offered if choice in each))
                QTimer.singleShot(5, self.window, reply)
                dialog.accept()
            elif isinstance(dialog, QMessageBox):
                asked.append(dialog.text())
                next(b for b in dialog.buttons() if b.text() == answer).click()
            else:
                QTimer.singleShot(5, self.window, reply)

        QTimer.singleShot(0, self.window, reply)
        return asked

    def export(self, text, path, choice=""):
        assert self.action(text).isEnabled()
        self.will_answer(path, choice)
        self.action(text).trigger()
        self.wait()

    def reads(self, within=None):
        labels = (within or self.window).findChildren(QLabel)
        return "\n".join(x.text() for x in labels if x.isVisible()).replace("\u200b", "")


@pytest.fixture
def make_user(qtbot, tmp_path, monkeypatch):
    users = []
    # Qt's file dialog keeps its history in the user's settings.
    QSettings.setPath(QSettings.Format.NativeFormat, QSettings.Scope.UserScope, str(tmp_path))

    def make(registry, workers, spare=None):
        """Without `spare` workers the window never looks ahead, which saves starting them."""
        if spare is None:
            monkeypatch.setattr("auditor.gui.lookahead.Lookahead._next", lambda self: None)
        memory = QSettings(os.fspath(tmp_path / "window.ini"), QSettings.Format.IniFormat)
        window = Window(memory, tmp_path / "drafts")
        list(window.equip(registry, workers, spare or Workers(1)))
        window.resize(1280, 720)
        window.show()
        users.append(User(qtbot, window))
        return users[-1]

    # As in `launch`: Qt objects must not be collected on another thread.
    gc.disable()
    yield make
    for user in users:
        # Closing would stop the workers, which the next test wants warm.
        user.wait()
        user.bench.lookahead.attend("start")
        user.bench.lookahead.queue.close()
        user.session.queue.close()
        user.session.file_queue.close()
        user.window.log.stop()
        user.window.hide()
        user.window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect(1)
    gc.enable()


@pytest.fixture(scope="session")
def install_plugins(tmp_path_factory):
    @contextlib.contextmanager
    def install(name, source, other_entry_point=""):
        """A registry and workers that know the plugins in `source`."""
        folder = tmp_path_factory.mktemp("plugins")
        (folder / f"{name}_plugins.py").write_text(source)
        info = folder / f"{name}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        entries = f"[auditor]\n{name} = {name}_plugins\n{other_entry_point}\n"
        (info / "entry_points.txt").write_text(entries)
        with pytest.MonkeyPatch.context() as patch, Workers(1) as workers:
            patch.syspath_prepend(folder)
            yield Registry(), workers

    return install


@pytest.fixture
def user(make_user, registry, workers):
    return make_user(registry, workers)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=120)
    return pd.DataFrame(
        {
            "site": np.repeat(["north", "south"], 60),
            "x": x.round(3),
            "age": rng.integers(20, 80, 120),
            "code": rng.integers(1, 4, 120),
            "y": np.array(["well", "mild", "severe"])[
                np.digitize(x + rng.normal(size=120), [0, 1])
            ],
        }
    )


@pytest.fixture
def table(frame, tmp_path):
    frame.to_csv(tmp_path / "visits.csv", index=False)
    return tmp_path / "visits.csv"
