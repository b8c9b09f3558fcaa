"""The menu bar, with its shortcuts, and when each entry applies."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu

from auditor.api import Exporter
from auditor.gui.caches import show_caches
from auditor.gui.exporting import Exporting
from auditor.gui.filing import Filing
from auditor.gui.frame import Frame
from auditor.gui.session import Session
from auditor.gui.theme import MODES
from auditor.gui.widgets.dialogs import commit_typing
from auditor.gui.widgets.text import no_mnemonic

Key = QKeySequence.StandardKey


class Menus(QObject):
    def __init__(
        self,
        window: Frame,
        session: Session,
        filing: Filing,
        exporting: Exporting,
        manage_plugins: Callable[[], None],
    ) -> None:
        super().__init__(session)
        self._session, theme = session, window.theme
        self._conditions: list[tuple[QAction, Callable[[], object]]] = []
        file, edit, audit, view = window.menus
        add = self._add
        add(file, "Open tables…", filing.ask_tables, Key.Open)
        add(file, "Open a cohort of scans…", partial(filing.ask_tables, "data"))
        add(file, "Open a study or report…", filing.ask_saved, "Ctrl+Shift+O")
        add(file, "Forget recent files", partial(filing.remember, []))
        file.addSeparator()
        add(file, "Save study", filing.save, Key.Save, self._has_data)
        add(file, "Save study as…", partial(filing.save, ask=True), "Ctrl+Shift+S", self._has_data)
        file.addSeparator()
        self.exports = [
            add(
                file,
                f"Export {no_mnemonic(exporter.title)}…",
                partial(exporting.report, exporter),
                "" if at else "Ctrl+E",
                lambda: exporting.has_report,
            )
            for at, exporter in enumerate(
                sorted(session.registry.all(Exporter), key=lambda each: each.suffix != ".pdf")
            )
        ]
        for text, do, applies in (
            ("Export predictions…", exporting.predictions, lambda: exporting.has_predictions),
            ("Export fitted model…", exporting.model, lambda: exporting.has_model),
        ):
            self.exports.append(add(file, text, do, "", applies))
        file.addSeparator()
        add(file, "Plugins…", manage_plugins)
        add(file, "Caches…", partial(show_caches, window, session, window.banner))
        file.addSeparator()
        add(file, "Quit", window.close, "Ctrl+Q")

        add(edit, "Undo", session.undo, Key.Undo, lambda: session.document.past)
        add(edit, "Redo", session.redo, Key.Redo, lambda: session.document.future)
        add(edit, "Copy as command line", filing.copy_command, "Ctrl+Shift+C", self._has_data)
        self.run = add(audit, "Run audit", self._run, "Ctrl+R", self._can_run)
        add(audit, "Cancel", session.cancel, "Ctrl+.", lambda: session.tasks.pending)

        themes = QActionGroup(self)
        for mode in MODES:
            action = add(view, f"{mode} theme", partial(theme.choose, mode))
            action.setCheckable(True)
            action.setChecked(mode == theme.mode)
            themes.addAction(action)
        view.addSeparator()
        window.log_dock.toggleViewAction().setShortcut("Ctrl+L")
        view.addAction(window.log_dock.toggleViewAction())
        session.changed.connect(self._refresh)
        session.tasks.changed.connect(self._refresh)

    def _add(
        self,
        menu: QMenu,
        text: str,
        do: Callable[[], object],
        keys: QKeySequence.StandardKey | str = "",
        applies: Callable[[], object] | None = None,
    ) -> QAction:
        action = menu.addAction(text)
        action.triggered.connect(lambda: do())
        if isinstance(keys, str):
            action.setShortcut(keys)
        else:
            action.setShortcuts(keys)
        if applies:
            self._conditions.append((action, applies))
        return action

    def _refresh(self) -> None:
        for action, applies in self._conditions:
            action.setEnabled(bool(applies()))

    def _run(self) -> None:
        commit_typing()
        self._session.run()

    def _has_data(self) -> bool:
        return bool(self._session.study.data.files)

    def _can_run(self) -> bool:
        return self._has_data() and not self._session.is_auditing
