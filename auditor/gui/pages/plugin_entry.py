"""One plugin's place on the page of methods and checks."""

import inspect
from collections.abc import Callable

from PySide6.QtWidgets import (
    QAbstractButton,
    QCheckBox,
    QRadioButton,
    QWidget,
)

from auditor.api import (
    Check,
    Estimator,
    InputError,
    Method,
    Plugin,
)
from auditor.gui.session import Session
from auditor.gui.state.choices import Choices
from auditor.gui.state.fields import field_problems, form_fields, own_values
from auditor.gui.widgets.layout import column, row
from auditor.gui.widgets.settings_form import SettingsForm
from auditor.gui.widgets.text import Label, button, no_mnemonic


class PluginEntry(QWidget):
    """One plugin: whether it runs, what it lacks, and a form that is made when first opened."""

    def __init__(
        self, session: Session, plugin: type[Plugin], refuse: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._session, self.plugin, self._refuse = session, plugin, refuse
        self.tick: QAbstractButton | None = None
        if issubclass(plugin, Method | Check | Estimator):
            kind = QRadioButton if issubclass(plugin, Estimator) else QCheckBox
            self.tick = kind(no_mnemonic(plugin.title))
            self.tick.setProperty("look", "heading")
            self.tick.setMinimumWidth(1)
            self.tick.clicked.connect(self._toggle)
        self.needs = Label(look="needs")
        self.form: SettingsForm | None = None
        self.disclose = button("", self._disclose, "link")
        title = self.tick or Label(plugin.title, "heading")
        summary = " ".join(inspect.cleandoc(plugin.__doc__ or "").split("\n\n")[0].split())
        self._body = column(Label(summary, "muted"), self.needs, spacing=3)
        self._body.setContentsMargins(21 if self.tick else 0, 0, 0, 0)
        self.setLayout(column(row(title, self.disclose, grow=title), self._body, spacing=2))
        self.disclose.setVisible(bool(form_fields(plugin)))

    def refresh(self, choices: Choices) -> None:
        plugin = self.plugin
        unmet, parent = choices.unmet(plugin), choices.brought_by(plugin)
        baseline = f'It runs as a baseline beside "{parent.title}".' if parent else None
        self.needs.say(f"Cannot run. {unmet}" if unmet else baseline)
        if self.tick:
            picked = plugin.id in choices.picked(plugin)
            # A check that does not apply is skipped, but a named method would stop the audit.
            on = picked and not (unmet and issubclass(plugin, Check))
            self.tick.setChecked(on or bool(baseline and not unmet))
            self.tick.setEnabled(on or not (unmet or baseline))
        if field_problems(choices.study, plugin) and (self.form is None or self.form.isHidden()):
            self._disclose()
        self._name_button()

    def _name_button(self) -> None:
        changed = len(own_values(self._session.study, self.plugin))
        arrow = "▾" if self.form is None or self.form.isHidden() else "▴"
        self.disclose.setText(f"Settings{f' ({changed} set)' * bool(changed)} {arrow}")

    def _disclose(self) -> None:
        if self.form is None:
            self.form = SettingsForm(self._session, self.plugin)
            self._body.addWidget(self.form)
            self.form.show()
        else:
            self.form.setVisible(self.form.isHidden())
        self._name_button()

    def _toggle(self, on: bool) -> None:
        choices = self._session.document.choices
        try:
            self._session.edit(choices.toggled(self.plugin, on))
        except InputError as error:
            self.refresh(choices)
            self._refuse(str(error))
