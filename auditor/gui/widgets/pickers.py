"""Picking or typing one value, ticking or ordering levels, and listing entries or files."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QStringListModel, Qt
from PySide6.QtGui import QIcon, QKeyEvent
from PySide6.QtWidgets import (
    QComboBox,
    QHeaderView,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from auditor.engine.data.levels import find_level
from auditor.gui.widgets.dialogs import ask_files
from auditor.gui.widgets.layout import IgnoresWheel, clear, column, panel, row, style_table
from auditor.gui.widgets.marks import dot, series_colour
from auditor.gui.widgets.text import Label, button, tooltip

_MOST_ROWS_SHOWN = 5


class Picker(IgnoresWheel, QComboBox):
    """`picked` hears only the user's own choices."""

    def __init__(self, name: str, picked: Callable[[Any], object]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(12)
        self.setMaxVisibleItems(16)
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


class LevelList(QTableWidget):
    """Levels with their numbers of rows. `ticked` hears all that are ticked after a change."""

    def __init__(self, name: str, ticked: Callable[[tuple[str, ...]], object]) -> None:
        super().__init__(0, 2)
        style_table(self, name, padding=8)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        self._ticked = ticked
        self._levels: dict[str, int] = {}
        self._chosen: set[str] = set()
        self._boxes: list[QTableWidgetItem] = []
        self.cellClicked.connect(self._toggle)

    def offer(self, levels: dict[str, int], chosen: Collection[str]) -> None:
        """A chosen level that the data lacks is listed with no rows, so that it can be unticked."""
        self._chosen = {find_level(list(levels), typed) or typed for typed in chosen}
        levels = levels | dict.fromkeys(sorted(self._chosen - set(levels)), 0)
        if levels != self._levels:
            self._list(levels)
        for level, box in zip(levels, self._boxes, strict=True):
            on = level in self._chosen
            box.setCheckState(Qt.CheckState.Checked if on else Qt.CheckState.Unchecked)

    def colour(self, levels: Sequence[str]) -> None:
        """Mark these levels with the colours of a chart's series, in order."""
        numbers = {level: number for number, level in enumerate(levels)}
        for level, box in zip(self._levels, self._boxes, strict=True):
            if level in numbers:
                box.setIcon(dot(series_colour(numbers[level]).name(), 16))
            elif not box.icon().isNull():
                box.setIcon(QIcon())

    def _list(self, levels: dict[str, int]) -> None:
        self._levels = levels
        self._boxes = [QTableWidgetItem(level) for level in levels]
        self.setRowCount(len(levels))
        for at, (box, rows) in enumerate(zip(self._boxes, levels.values(), strict=True)):
            # The whole row toggles, so the box must not also toggle itself.
            box.setFlags(Qt.ItemFlag.ItemIsEnabled)
            box.setToolTip(tooltip(box.text()))
            size = QTableWidgetItem(f"{rows:,}")
            size.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            self.setItem(at, 0, box)
            self.setItem(at, 1, size)
        step = self.verticalHeader().defaultSectionSize()
        self.setFixedHeight(min(len(levels), _MOST_ROWS_SHOWN) * step + 2)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self.currentRow() >= 0:
            self._toggle(self.currentRow())
        else:
            super().keyPressEvent(event)

    def _toggle(self, at: int) -> None:
        chosen = self._chosen ^ {list(self._levels)[at]}
        self._ticked(tuple(level for level in self._levels if level in chosen))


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
