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
from auditor.gui.widgets.layout import column, form_row, panel, row
from auditor.gui.widgets.pickers import OpenPicker, Picker, TextField
from auditor.gui.widgets.text import Label, button
from auditor.gui.widgets.tick_grid import TickGrid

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

        def typed(text: str) -> None:
            self._set(field, field.parse(text))

        if field.examples and not field.names:
            usual = OpenPicker(field.title, placeholder, typed)
            return usual, lambda value: usual.offer(field.examples, field.format(value))
        line = TextField(field.title, placeholder, typed)
        if field.names:
            return self._list_of_names(field, line)
        return line, lambda value: line.offer(field.format(value))

    def _list_of_names(
        self, field: FormField, line: TextField
    ) -> tuple[QWidget, Callable[[Any], None]]:
        """`line` takes its place while the names are not known, as when the data cannot be read."""
        names: Picker | TickGrid
        if field.kind == "list":
            names = TickGrid(field.title, partial(self._tick, field), most_rows=5)
        else:
            names = Picker(field.title, partial(self._set, field))

        def show(value: Any) -> None:
            known = self._session.document.known_values(field)
            names.setVisible(bool(known))
            line.setVisible(not known)
            line.offer(field.format(value))
            if isinstance(names, TickGrid):
                ticked = list(map(str, value or ()))
                names.show_names(list(dict.fromkeys([*known, *ticked])), ticked)
            else:
                unset = [(_WORDS[None], None)] if field.optional else []
                names.offer([*unset, *((name, name) for name in known)], value)

        return panel(column(names, line)), show

    def _tick(self, field: FormField, name: str, on: bool) -> None:
        present = own_values(self._session.study, self._plugin).get(field.name, field.default)
        names = [each for each in present or () if each != name] + ([name] if on else [])
        self._set(field, names or (None if field.optional else []))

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
