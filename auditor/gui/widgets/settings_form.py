"""A form made from a plugin's settings model."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtWidgets import QCheckBox, QWidget

from auditor.api import Plugin
from auditor.gui.session import Session
from auditor.gui.state.fields import (
    FormField,
    field_problems,
    form_fields,
    own_values,
    with_setting,
)
from auditor.gui.widgets.dialogs import ask_files
from auditor.gui.widgets.layout import column, form_row, row
from auditor.gui.widgets.pickers import Picker, TextField
from auditor.gui.widgets.text import Label, button

_WORDS = {None: "Not set", True: "Yes", False: "No"}


class SettingsForm(QWidget):
    """Each editor's object name is `id.option`, as on the command line."""

    def __init__(self, session: Session, plugin: type[Plugin]) -> None:
        super().__init__()
        self._session, self._plugin = session, plugin
        self._setters: list[tuple[FormField, Callable[[Any], None]]] = []
        self._problems = {"": Label(look="problem")}
        rows = column(spacing=10)
        for field in form_fields(plugin):
            editor, setter = self._editor(field)
            editor.setObjectName(f"{plugin.id}.{field.name}")
            editor.setAccessibleName(field.title)
            editor.setAccessibleDescription(field.help)
            self._setters.append((field, setter))
            self._problems[field.name] = Label(look="problem")
            line = row(editor)
            if field.kind == "path":
                line.addWidget(button("Choose…", partial(self._browse, field)))
            rows.addLayout(form_row(field.title, line, field.help, self._problems[field.name]))
        self.setLayout(column(rows, self._problems[""]))
        session.changed.connect(self._refresh)
        self._refresh()

    def _editor(self, field: FormField) -> tuple[QWidget, Callable[[Any], None]]:
        if field.kind == "switch":
            box = QCheckBox()
            box.setMinimumHeight(26)
            box.clicked.connect(lambda on: self._set(field, on))
            return box, lambda value: box.setChecked(bool(value))
        if field.kind == "choice":
            picker = Picker(field.title, lambda value: self._set(field, value))
            values = (None, *field.choices) if field.optional else field.choices
            options = [(_WORDS[v] if isinstance(v, bool | None) else str(v), v) for v in values]
            return picker, lambda value: picker.offer(options, value)
        placeholder = "Not set" if field.optional else ""
        line = TextField(field.title, placeholder, lambda text: self._set(field, field.parse(text)))
        return line, lambda value: line.offer(field.format(value))

    def _browse(self, field: FormField) -> None:
        if paths := ask_files(self, field.title):
            self._set(field, str(paths[0]))

    def _set(self, field: FormField, value: Any) -> None:
        self._session.edit(with_setting(self._session.study, self._plugin, field, value))

    def _refresh(self) -> None:
        study = self._session.study
        values, problems = own_values(study, self._plugin), field_problems(study, self._plugin)
        for field, setter in self._setters:
            setter(values.get(field.name, field.default))
        for name, label in self._problems.items():
            label.say(problems.get(name))
