"""The menu bar, with its shortcuts, and when each entry applies."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QLocale, QObject
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu

from auditor.api import Exporter
from auditor.engine.running.caches import cache_root, cache_sizes, clear_caches
from auditor.gui.export_actions import ExportActions
from auditor.gui.file_actions import FileActions
from auditor.gui.frame import Frame
from auditor.gui.session import Session
from auditor.gui.theme import MODES
from auditor.gui.widgets import dialogs
from auditor.gui.widgets.text import no_mnemonic

Key = QKeySequence.StandardKey
_ABOUT_CACHES = (
    "They hold resampled scans, finished results and generated examples, and only you can read "
    "them. After they are cleared the next audit takes longer, and an example must be opened again."
)


class Menus(QObject):
    def __init__(
        self,
        window: Frame,
        session: Session,
        file_actions: FileActions,
        exports: ExportActions,
        manage_plugins: Callable[[], None],
        compare: Callable[[], None],
        apply_model: Callable[[], None],
    ) -> None:
        super().__init__(session)
        self._session, theme = session, window.theme
        self._conditions: list[tuple[QAction, Callable[[], object]]] = []
        file, edit, audit, view = window.menus
        add = self._add
        add(file, "Open tables…", file_actions.ask_tables, Key.Open)
        add(file, "Open a cohort of scans…", partial(file_actions.ask_tables, "data"))
        add(file, "Open a study or report…", file_actions.ask_saved, "Ctrl+Shift+O")
        add(file, "Forget recent files", partial(file_actions.remember, []))
        file.addSeparator()
        add(file, "Save study", file_actions.save, Key.Save, self._has_data)
        save_as = partial(file_actions.save, ask=True)
        add(file, "Save study as…", save_as, "Ctrl+Shift+S", self._has_data)
        file.addSeparator()
        self.exports: list[QAction] = []
        for exporter in sorted(session.registry.all(Exporter), key=lambda e: e.suffix != ".pdf"):
            text = f"Export {no_mnemonic(exporter.title)}…"
            keys = "" if self.exports else "Ctrl+E"
            write = partial(exports.report, exporter)
            self.exports.append(add(file, text, write, keys, lambda: exports.has_report))
        for text, do, applies in (
            ("Export predictions…", exports.predictions, lambda: exports.has_predictions),
            ("Export maps…", exports.maps, lambda: exports.has_maps),
            ("Export fitted model…", exports.model, lambda: exports.has_model),
        ):
            self.exports.append(add(file, text, do, "", applies))
        self.save_model = self.exports[-1]
        file.addSeparator()
        add(file, "Compare with a saved report…", compare, "", lambda: exports.has_report)
        add(file, "Apply a saved model…", apply_model)
        file.addSeparator()
        add(file, "Plugins…", manage_plugins)
        add(file, "Caches…", partial(_show_caches, window, session))
        file.addSeparator()
        add(file, "Quit", window.close, "Ctrl+Q")

        add(edit, "Undo", session.undo, Key.Undo, lambda: session.document.past)
        add(edit, "Redo", session.redo, Key.Redo, lambda: session.document.future)
        add(edit, "Copy as command line", file_actions.copy_command, "Ctrl+Shift+C", self._has_data)
        self.run = add(audit, "Run audit", self._run, "Ctrl+R", self._can_run)
        add(audit, "Cancel", session.cancel, "Ctrl+.", lambda: session.queue.pending)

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
        session.queue.changed.connect(self._refresh)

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
        dialogs.commit_typing()
        self._session.run()

    def _has_data(self) -> bool:
        return bool(self._session.study.data.files)

    def _can_run(self) -> bool:
        return self._has_data() and not self._session.is_auditing


def _show_caches(window: Frame, session: Session) -> None:
    """Say what the caches hold, and offer to clear them."""
    banner = window.banner

    def offer(sizes: dict[str, int]) -> None:
        if not any(sizes.values()):
            banner.say(f'The caches in "{cache_root()}" are empty.', "note")
            return
        lines = [f"{name}: {QLocale().formattedDataSize(size, 1)}" for name, size in sizes.items()]
        text = "\n".join([f'The caches are in "{cache_root()}".', "", *lines, "", _ABOUT_CACHES])
        if dialogs.ask(window, "Caches", text, [], "Clear the caches"):
            # It queues behind whatever is using them.
            session.queue.start(
                "Clearing the caches", lambda _: clear_caches(), cleared, banner.say
            )

    def cleared(_: None) -> None:
        banner.say("The caches are cleared.", "note")

    session.file_queue.start("Measuring the caches", lambda _: cache_sizes(), offer, banner.say)
