"""Picking or typing one value, ticking or ordering levels, and listing entries or files."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QStringListModel, Qt
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import (
    QComboBox,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyleOptionComboBox,
    QStylePainter,
    QWidget,
)

from auditor.gui.widgets.dialogs import ask_files
from auditor.gui.widgets.layout import IgnoresWheel, clear, column, panel, row
from auditor.gui.widgets.text import Label, button, elided, tooltip

_MOST_ROWS_SHOWN = 5


class Picker(IgnoresWheel, QComboBox):
    """`picked` hears only the user's own choices."""

    def __init__(self, name: str, picked: Callable[[Any], object]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(12)
        self.setMaxVisibleItems(16)
        self.view().setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        # Filling a combo box's own model is slow with thousands of columns.
        self._texts = QStringListModel(self)
        self.setModel(self._texts)
        self._options: list[tuple[str, Any]] = []
        self.activated.connect(lambda at: picked(self._options[at][1]))

    def offer(self, options: Iterable[tuple[str, Any]], current: Any) -> None:
        """`options` are (text, value). A `current` value that is none of them is added."""
        options = list(options)
        values = [value for _, value in options]
        if current not in values:
            options.append((str(current), current))
            values.append(current)
        if options != self._options:
            self._options = options
            self._texts.setStringList([text for text, _ in options])
        self.setCurrentIndex(values.index(current))

    def paintEvent(self, event: QPaintEvent) -> None:
        """Qt would cut a long name off, and names often differ only at their ends."""
        option = QStyleOptionComboBox()
        self.initStyleOption(option)
        box, text = QStyle.ComplexControl.CC_ComboBox, QStyle.SubControl.SC_ComboBoxEditField
        room = self.style().subControlRect(box, option, text, self).width() - 2
        option.currentText = elided(self, self.currentText(), room)
        painter = QStylePainter(self)
        with painter:
            painter.drawComplexControl(box, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


class OpenPicker(IgnoresWheel, QComboBox):
    """A list of the usual values, in which another can be typed. `chosen` hears either."""

    def __init__(self, name: str, placeholder: str, chosen: Callable[[str], object]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(8)
        self.line = TextField(name, placeholder, lambda text: chosen(text.strip()))
        self.setLineEdit(self.line)
        # Completion would turn a typed 18 into 180. The stubs omit that None removes it.
        self.setCompleter(None)  # type: ignore[arg-type]
        self.setInsertPolicy(self.InsertPolicy.NoInsert)
        self._usual: Sequence[str] = ()
        self.activated.connect(lambda at: chosen(self.itemText(at)))

    def offer(self, usual: Sequence[str], text: str) -> None:
        if self.line.isModified():
            return
        if usual != self._usual:
            self._usual = usual
            self.clear()
            self.addItems(usual)
        self.setCurrentIndex(self.findText(text))
        self.line.offer(text)


class TextField(QLineEdit):
    """`typed` hears the text once the user has changed it, and has left it or pressed Enter."""

    def __init__(self, name: str, placeholder: str, typed: Callable[[str], object]) -> None:
        super().__init__(placeholderText=placeholder)
        self.setAccessibleName(name)
        self._typed = typed
        self.editingFinished.connect(self._commit)

    def offer(self, text: str) -> None:
        """Whatever the user is still typing stays."""
        if not self.isModified():
            self.setText(text)

    def _commit(self) -> None:
        if self.isModified():
            self.setModified(False)
            self._typed(self.text())


class OrderList(QWidget):
    """Numbered levels, to be put in order. `moved` hears the new order."""

    def __init__(self, name: str, moved: Callable[[tuple[str, ...]], object] | None = None) -> None:
        super().__init__()
        self.levels: tuple[str, ...] = ()
        self._moved = moved
        self.names = QListWidget()
        self.names.setAccessibleName(name)
        self.names.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.names.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.names.currentRowChanged.connect(self._enable)
        self._up = button("Move up", lambda: self._move(-1), "link")
        self._down = button("Move down", lambda: self._move(1), "link")
        self.setLayout(row(self.names, column(self._up, self._down, spacing=2), grow=self.names))

    def offer(self, levels: Sequence[str]) -> None:
        if tuple(levels) == self.levels:
            return
        self.levels = tuple(levels)
        self.names.clear()
        self.names.addItems([f"{at}.  {level}" for at, level in enumerate(levels, 1)])
        line = self.names.sizeHintForRow(0)
        self.names.setFixedHeight(max(min(len(levels), _MOST_ROWS_SHOWN) * line, 0) + 6)
        self.names.setCurrentRow(0)

    def _enable(self, at: int) -> None:
        self._up.setEnabled(at > 0)
        self._down.setEnabled(0 <= at < len(self.levels) - 1)

    def _move(self, step: int) -> None:
        levels, at = list(self.levels), self.names.currentRow()
        levels.insert(at + step, levels.pop(at))
        self.offer(levels)
        self.names.setCurrentRow(at + step)
        if self._moved:
            self._moved(self.levels)


class FileList(QWidget):
    """`changed` hears the whole new list. `buttons` stand beside its own."""

    def __init__(
        self,
        what: str,
        suffixes: Sequence[str],
        changed: Callable[[tuple[Path, ...]], object],
        *buttons: QWidget,
    ) -> None:
        super().__init__()
        self._paths: tuple[Path, ...] = ()
        self.names = QListWidget()
        self.names.setAccessibleName(what.capitalize())
        self.names.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.names.setTextElideMode(Qt.TextElideMode.ElideMiddle)

        def add() -> None:
            changed(tuple(dict.fromkeys([*self._paths, *ask_files(self, f"Add {what}", suffixes)])))

        def remove() -> None:
            changed(tuple(p for at, p in enumerate(self._paths) if at != self.names.currentRow()))

        remover = button("Remove", remove)
        remover.setEnabled(False)
        self.names.currentRowChanged.connect(lambda at: remover.setEnabled(at >= 0))
        self.setLayout(
            column(self.names, row(button(f"Add {what}…", add), remover, *buttons, None))
        )
        self.names.hide()

    def offer(self, paths: tuple[Path, ...]) -> None:
        if paths == self._paths:
            return
        self._paths = paths
        self.names.clear()
        for path in paths:
            QListWidgetItem(path.name, self.names).setToolTip(tooltip(str(path)))
        line = self.fontMetrics().height() + 7
        self.names.setFixedHeight(min(len(paths), _MOST_ROWS_SHOWN) * line + 4)
        self.names.setVisible(bool(paths))


class EntryList(QWidget):
    """Short texts, each with a link that removes it. `removed` hears that one's position."""

    def __init__(self, removed: Callable[[int], object]) -> None:
        super().__init__()
        self._removed = removed
        self.entries: list[str] = []
        self._lines = column(spacing=2)
        self.setLayout(self._lines)
        self.hide()

    def offer(self, entries: Sequence[str]) -> None:
        if list(entries) == self.entries:
            return
        self.entries = list(entries)
        clear(self._lines)
        for at, entry in enumerate(entries):
            text, remove = Label(entry), button("Remove", partial(self._removed, at), "link")
            remove.setAccessibleName(f"Remove {entry}")
            self._lines.addWidget(line := panel(row(text, remove, grow=text)))
            line.show()
        self.setVisible(bool(entries))
