"""All of the window that needs the engine: the open study, its pages and the menus' entries."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QFrame, QProgressBar, QSplitter, QWidget

from auditor.engine.plugins.registry import Registry
from auditor.engine.running.runner import Progress
from auditor.engine.running.workers import Workers
from auditor.gui.drafts import Drafts
from auditor.gui.export_actions import ExportActions
from auditor.gui.file_actions import FileActions
from auditor.gui.frame import Frame
from auditor.gui.lookahead import Lookahead
from auditor.gui.menus import Menus
from auditor.gui.pages.apply_model import ApplyDialog
from auditor.gui.pages.column_dialog import ColumnDialog
from auditor.gui.pages.comparison import ComparisonView
from auditor.gui.pages.data import DataPage
from auditor.gui.pages.guide import GuidePage
from auditor.gui.pages.plugins import PluginsPage
from auditor.gui.pages.results import ResultsPage
from auditor.gui.pages.roles import RolesPage
from auditor.gui.plugin_manager import PluginManagerDialog
from auditor.gui.session import Session
from auditor.gui.state.goals import GOALS
from auditor.gui.state.places import STEPS, Place
from auditor.gui.widgets.layout import row, style_frame
from auditor.gui.widgets.text import Label, button
from auditor.tools.examples import EXAMPLES

_PROGRESS_STEPS = 1000


class Workbench(QObject):
    """Made for one set of plugins. `workers` run audits, and `spare` looks ahead of the user."""

    drafts: Drafts

    def __init__(self, window: Frame, registry: Registry, workers: Workers, spare: Workers) -> None:
        super().__init__(window)
        self._window = window
        self.session = session = Session(registry, workers, self)
        self.lookahead = Lookahead(session, spare)
        self.file_actions = FileActions(window, session)
        self._widgets: list[QWidget] = []
        self.apply_dialog: ApplyDialog | None = None

    def build(self, earlier: "Workbench | None" = None) -> Iterator[None]:
        """Yields between the parts, each of which is quick."""
        window, session, place = self._window, self.session, self._window.place
        if earlier:
            earlier._dismantle()
        _add_fallback_font()
        yield
        exports = ExportActions(window, session, self.apply_model)
        self.comparison = ComparisonView(
            window.banner, session, exports.comparison, lambda: self.results.compare()
        )
        commands = self.manage_plugins, self.comparison.ask_report, self.apply_model
        self.menus = Menus(window, session, self.file_actions, exports, *commands)
        self.column_dialog = ColumnDialog(window, session, self.lookahead)
        self.progress = ProgressStrip(session)
        window.body.addWidget(self.progress)
        self._widgets += [self.column_dialog, self.progress]
        yield
        self.guide = GuidePage(
            session, self.lookahead, self.column_dialog.show_column, self.menus.run.trigger
        )
        self._add(self.guide)
        yield
        self.data = DataPage(session, self.file_actions.locate)
        self._add(self.data)
        yield
        self.roles = RolesPage(session, self.lookahead, self.column_dialog.show_column)
        self._add(self.roles)
        yield
        self.plugins = PluginsPage(session, self.lookahead)
        self._add(self.plugins)
        yield
        yield from self.plugins.build()
        self.results = ResultsPage(
            session,
            self.menus.exports,
            self.menus.save_model,
            self.column_dialog.show_column,
            self.comparison,
        )
        self._add(self.results)
        yield

        for splitter in self._splitters():
            window.recall(splitter.objectName(), splitter.restoreState)
        guided = {goal.example for goal in GOALS.values()}
        window.start.show_examples(
            {id: (e.title, e.description) for id, e in EXAMPLES.items() if id not in guided}
        )
        window.start.show_recent(self.file_actions.recent)
        window.theme.changed.connect(self.results.redraw)
        window.moved.connect(self._attend)
        self.menus.run.enabledChanged.connect(window.run.setEnabled)
        session.changed.connect(self._refresh)
        session.attention.connect(window.go)
        session.files_changed.connect(lambda news: window.banner.say(news, "warning"))
        session.columns_added.connect(window.banner.add)
        yield
        if earlier:
            earlier.session.document.registry = session.registry
            session.replace(earlier.session.document)
            earlier.drafts.close()
            earlier.deleteLater()
        self.drafts = Drafts(window.drafts, session, window.start.banner, self.file_actions.adopt)
        session.changed.emit()
        window.go(place)

    def go_on(self) -> None:
        """To the next step or, for a user who left their question to see the data, back to it."""
        window, places = self._window, list(STEPS)
        following = places[places.index(window.place) + 1]
        window.go("guide" if self.session.document.guided else following)

    def manage_plugins(self) -> None:
        dialog = PluginManagerDialog(self._window)
        dialog.changed.connect(self._reload)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def apply_model(self, model: Path | None = None) -> None:
        if self.apply_dialog is None:
            self.apply_dialog = ApplyDialog(self._window, self.session)
            self._widgets.append(self.apply_dialog)
        self.apply_dialog.open_on(model)

    def leave(self) -> None:
        """The user closes the window, having kept whatever they want."""
        self.drafts.close()
        self._remember_layout()

    def stop(self) -> None:
        self.lookahead.close()
        self.session.close()

    def _attend(self, place: Place) -> None:
        self.lookahead.attend(place)
        if place in ("guide", "roles", "plugins"):
            self.session.document.guided = place == "guide"

    def _reload(self) -> None:
        """The workers hold the old plugins, so they end now. The window makes a new bench."""
        self.session.cancel()
        self._window.plugins_changed.emit()

    def _add(self, page: QWidget) -> None:
        self._window.pages.addWidget(page)
        self._widgets.append(page)
        # Otherwise the first visit would pay for applying the style sheet.
        page.ensurePolished()

    def _splitters(self) -> list[QSplitter]:
        return [each for widget in self._widgets for each in widget.findChildren(QSplitter)]

    def _remember_layout(self) -> None:
        for splitter in self._splitters():
            self._window.memory.setValue(splitter.objectName(), splitter.saveState())

    def _dismantle(self) -> None:
        window = self._window
        self._remember_layout()
        self.stop()
        # Operations that have just ended would otherwise report to menus and pages that are gone.
        for source in (self.session, self.session.queue, self.lookahead):
            source.blockSignals(True)
        window.moved.disconnect(self._attend)
        window.go("start")
        for menu in window.menus:
            menu.clear()
        for widget in self._widgets:
            window.pages.removeWidget(widget)
            widget.hide()
            widget.deleteLater()

    def _refresh(self) -> None:
        window, document = self._window, self.session.document
        has_data = bool(document.study.data.files)
        window.steps["data"].setEnabled(has_data or bool(document.past))
        window.steps["guide"].setEnabled(has_data)
        window.steps["roles"].setEnabled(has_data)
        window.next.setEnabled(has_data)
        window.run.setEnabled(self.menus.run.isEnabled())
        window.steps["plugins"].setEnabled(has_data or bool(document.shown))
        window.steps["results"].setEnabled(has_data or bool(document.shown))
        stale = document.stale and not self.session.is_auditing
        window.steps["results"].setText(STEPS["results"] + (" (out of date)" if stale else ""))
        # Qt puts its mark for unsaved changes at "[*]", and reads two of them as one literal.
        name = document.name.replace("[*]", "[*][*]")
        window.setWindowTitle(f"{name}[*] – Confound Auditor" if name else "Confound Auditor[*]")
        window.setWindowModified(document.unsaved)


@cache
def _add_fallback_font() -> None:
    """The report's Chinese, Japanese and Korean font, which Qt falls back on if need be."""
    path = files("auditor_resources") / "fonts" / "wqy-microhei.ttc"
    QFontDatabase.addApplicationFont(str(path))


class ProgressStrip(QFrame):
    """Shows the work under way, and cancels it."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._queue = session.queue
        self.text = Label(wrap=False)
        self.text.setFixedWidth(380)
        self.bar = QProgressBar(textVisible=False)
        self.bar.setAccessibleName("Progress")
        self.cancel = button("Cancel", session.cancel)
        layout = row(self.text, self.bar, self.cancel, spacing=16, grow=self.bar)
        style_frame(self, layout, "foot", (20, 8))
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._refresh)
        self._queue.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        pending = self._queue.pending
        self.setVisible(bool(pending))
        if not pending:
            self._timer.stop()
            return
        self._timer.start()
        operation = pending[0]
        progress = operation.progress or Progress(None, operation.label)
        text = "Stopping" if operation.cancel.is_set() else progress.text
        room = self.text.width()
        self.text.setText(
            self.fontMetrics().elidedText(f"{text}…", Qt.TextElideMode.ElideRight, room)
        )
        self.bar.setMaximum(0 if progress.fraction is None else _PROGRESS_STEPS)
        self.bar.setValue(int((progress.fraction or 0) * _PROGRESS_STEPS))
