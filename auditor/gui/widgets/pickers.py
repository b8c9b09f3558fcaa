"""Picking one value from a list, or ticking some of a column's levels."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from PySide6.QtCore import QStringListModel, Qt
from PySide6.QtGui import QIcon, QKeyEvent, QWheelEvent
from PySide6.QtWidgets import QComboBox, QHeaderView, QTableWidget, QTableWidgetItem

from auditor.engine.levels import find_level
from auditor.gui.widgets.marks import dot, series_colour
from auditor.gui.widgets.text import tooltip

_MOST_ROWS_SHOWN = 5


class Picker(QComboBox):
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

    def wheelEvent(self, event: QWheelEvent) -> None:
        # Scrolling a page must not change the choices that pass under the pointer.
        event.ignore()


class LevelList(QTableWidget):
    """Levels with their numbers of rows. `ticked` hears all that are ticked after a change."""

    def __init__(self, name: str, ticked: Callable[[tuple[str, ...]], object]) -> None:
        super().__init__(0, 2)
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setTabKeyNavigation(False)
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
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
