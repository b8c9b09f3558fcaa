"""The dialog that lists, enables, disables and installs plugins."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QWidget

from auditor.api import InputError, format_names
from auditor.engine.plugins.origins import Origin, set_enabled
from auditor.engine.plugins.registry import Registry, Status
from auditor.gui.operations import Operation, OperationQueue
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.dialogs import ask, ask_files, ask_folder
from auditor.gui.widgets.layout import card, column, page, panel, row, scrolling
from auditor.gui.widgets.text import Label, button, no_mnemonic
from auditor.tools.plugin_installation import install_package, read_package

_HINT = "A disabled plugin is not loaded. Changes apply when you close this, and stop any audit."
_WARNING = (
    "A plugin is a program. It runs with your rights: it can read, change and send anything that "
    "you can, your data included. Install it only if you trust its author."
)


class PluginManagerDialog(QDialog):
    changed = Signal()
    """Once, as the dialog closes, if the plugins may differ from those that it opened with."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Plugins")
        self.setModal(True)
        self.queue, self.banner = OperationQueue(self), Banner()
        self.rows: dict[str, _Row] = {}
        self._switched: set[str] = set()
        self._ran_pip = False
        self._list = scrolling(Label("Looking for plugins…", "muted"))

        self.source = QLineEdit(placeholderText="A package's name, or a wheel's or folder's path")
        self.source.setAccessibleName("Plugin to install")
        wheel, folder = button("Wheel…", self._ask_wheel), button("Folder…", self._ask_folder)
        install, close = button("Install", self._install, "primary"), button("Close", self.accept)
        self._installer = panel(row(self.source, wheel, folder, install, grow=self.source))
        layout = page("Plugins", _HINT, self._list)
        layout.addWidget(self.banner)
        layout.addLayout(row(self._installer, close, spacing=24, grow=self._installer))
        self.setLayout(layout)
        install.setDefault(True)
        self.resize(780, 580)
        self.queue.changed.connect(lambda: self._installer.setEnabled(not self.queue.pending))
        self._reload()

    def done(self, result: int) -> None:
        self.queue.close()
        super().done(result)
        if self._switched or self._ran_pip:
            self._switched, self._ran_pip = set(), False
            self.changed.emit()

    def _reload(self) -> None:
        self.queue.start("Loading plugins", lambda _: Registry(), self._show, self.banner.say)

    def _show(self, registry: Registry) -> None:
        statuses = {_identity(status.origin): status for status in registry.statuses}
        if statuses.keys() != self.rows.keys():
            self._lay_out(statuses)
        for identity, status in statuses.items():
            self.rows[identity].show_status(status)

    def _lay_out(self, statuses: dict[str, Status]) -> None:
        self.rows = {identity: _Row(status.origin) for identity, status in statuses.items()}
        groups: dict[str, list[_Row]] = {}
        for each in sorted(self.rows.values(), key=lambda r: (r.origin.built_in, r.origin.key)):
            each.tick.clicked.connect(partial(self._switch, each))
            groups.setdefault(_heading(each.origin), []).append(each)
        cards = (card(Label(heading, "title"), *rows) for heading, rows in groups.items())
        self._list.setWidget(panel(column(*cards, None, spacing=12)))

    def _switch(self, switched: "_Row", _: bool = False) -> None:
        try:
            set_enabled(switched.origin, switched.tick.isChecked())
        except InputError as error:
            self.banner.say(str(error))
        else:
            self._switched ^= {switched.origin.key}
        self._reload()

    def _ask_wheel(self) -> None:
        for path in ask_files(self, "Choose a plugin's wheel", [".whl"])[:1]:
            self.source.setText(str(path))

    def _ask_folder(self) -> None:
        if path := ask_folder(self, "Choose a plugin's folder", Path.home()):
            self.source.setText(str(path))

    def _install(self) -> None:
        if not self.source.text().strip():
            self.banner.say("Type a package's name, or choose a wheel or a folder.", "note")
            return
        try:
            package = read_package(self.source.text())
        except InputError as error:
            self.banner.say(str(error))
            return
        download = "" if isinstance(package, Path) else ", from pip's package index"
        question = f'Install "{package}"{download}?\n\n{_WARNING}'
        if not ask(self, "Install a plugin?", question, [], "Install"):
            return

        def work(operation: Operation) -> Registry:
            self._ran_pip = True
            install_package(package, operation.cancel)
            return Registry()

        self.banner.say(f'Installing "{package}"…', "note", ("Stop", self._stop))
        self.queue.start("Installing", work, self._installed, self.banner.say)

    def _stop(self) -> None:
        self.queue.cancel()
        self.banner.say("The installation was stopped.", "note")
        self._reload()

    def _installed(self, registry: Registry) -> None:
        known = {each.origin.key for each in self.rows.values()}
        new = [status for status in registry.statuses if status.origin.key not in known]
        self._show(registry)
        self.source.clear()
        if broken := [status.origin.name for status in new if status.failure]:
            self.banner.say(f"{format_names(broken)} was installed, but failed to load: see above.")
        elif new:
            self.banner.say(f"Installed {format_names(s.origin.name for s in new)}.", "note")
        else:
            self.banner.say(
                "The package is installed, and added no new plugin. If it replaced an earlier "
                "version of one, restart Confound Auditor before you run an audit.",
                "warning",
            )


class _Row(QWidget):
    """One entry point or file: its switch, and what it gives or why it gives nothing."""

    def __init__(self, origin: Origin) -> None:
        super().__init__()
        self.origin = origin
        self.tick = QCheckBox(no_mnemonic(origin.name))
        self.tick.setProperty("look", "heading")
        self.tick.setMinimumWidth(150)
        self.tick.setEnabled(not origin.is_file)
        self._gives, self._failure = Label(look="muted"), Label(look="problem")
        texts = column(self._gives, self._failure, spacing=0)
        self.setLayout(row(self.tick, texts, grow=texts))

    def show_status(self, status: Status) -> None:
        self.tick.setChecked(status.enabled)
        gives = ", ".join(f"{entry.plugin.title} ({entry.kind})" for entry in status.entries)
        self._gives.say(gives if status.enabled else "Disabled.")
        self._failure.say(status.failure and f"Failed to load. {status.failure}")


def _identity(origin: Origin) -> str:
    return f"{origin.key} {origin.version}"


def _heading(origin: Origin) -> str:
    if origin.is_file:
        return "Given with --plugin"
    return "Built in" if origin.built_in else f"{origin.package} {origin.version}"
