"""Names to tick, in as many columns as fit. Thousands of them cost no more than a few."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from PySide6.QtCore import QAbstractListModel, QSize, Qt
from PySide6.QtGui import QIcon, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QListView, QSizePolicy

from auditor.engine.data.levels import find_level
from auditor.gui.widgets.layout import ROOT, Data, Index
from auditor.gui.widgets.marks import dot, series_colour
from auditor.gui.widgets.text import left_to_right, tooltip

_NARROWEST, _BOX, _DOT, _SCROLL_BAR = 90, 40, 20, 18
_MOST_MEASURED = 200


class TickGrid(QListView):
    """`toggled` hears a name and whether it is now wanted. It scrolls beyond `most_rows`."""

    def __init__(self, name: str, toggled: Callable[[str, bool], object], most_rows: int) -> None:
        super().__init__()
        self._toggled, self._most_rows, self._across = toggled, most_rows, 1
        self.entries = _Entries(self)
        self.setModel(self.entries)
        self.setAccessibleName(name)
        self.setFlow(self.Flow.LeftToRight)
        self.setWrapping(True)
        self.setUniformItemSizes(True)
        self.setTabKeyNavigation(False)
        self.setResizeMode(self.ResizeMode.Adjust)
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.clicked.connect(self._toggle)

    def show_names(
        self, names: Sequence[str], ticked: Collection[str], about: Mapping[str, str] | None = None
    ) -> None:
        """`about` adds a line to a name's tooltip."""
        entries = self.entries
        entries.ticked, entries.about = set(ticked), about or {}
        if list(names) != entries.names:
            entries.beginResetModel()
            entries.names = list(names)
            entries.endResetModel()
        self._fit()
        self.viewport().update()

    def sizeHint(self) -> QSize:
        rows = -(-len(self.entries.names) // self._across)
        return QSize(_NARROWEST, min(max(rows, 1), self._most_rows) * self._line + 4)

    def minimumSizeHint(self) -> QSize:
        return QSize(_NARROWEST, min(self.sizeHint().height(), 2 * self._line + 4))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()
        super().resizeEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self.currentIndex().isValid():
            self._toggle(self.currentIndex())
        else:
            super().keyPressEvent(event)

    @property
    def _line(self) -> int:
        return self.fontMetrics().height() + 8

    def _fit(self) -> None:
        entries, room = self.entries, max(_NARROWEST, self.width() - _SCROLL_BAR)
        texts = map(entries.text, entries.names[:_MOST_MEASURED])
        widest = max(map(self.fontMetrics().horizontalAdvance, texts), default=0)
        widest += _BOX + (_DOT if entries.icons else 0)
        self._across = max(1, room // max(_NARROWEST, widest))
        entries.size = QSize(room // self._across, self._line)
        if entries.size != self.gridSize():
            self.setGridSize(entries.size)
        self.updateGeometry()

    def _toggle(self, index: Index) -> None:
        name = self.entries.names[index.row()]
        self._toggled(name, name not in self.entries.ticked)


class LevelList(TickGrid):
    """Levels with their numbers of rows. `ticked` hears all that are ticked after a change."""

    def __init__(
        self, name: str, ticked: Callable[[tuple[str, ...]], object], most_rows: int = 5
    ) -> None:
        def toggled(level: str, _: bool) -> None:
            chosen = self.entries.ticked ^ {level}
            ticked(tuple(each for each in self.entries.names if each in chosen))

        super().__init__(name, toggled, most_rows)

    def offer(self, levels: dict[str, int], chosen: Collection[str]) -> None:
        """A chosen level that the data lacks is listed with no rows, so that it can be unticked."""
        ticked = {find_level(list(levels), typed) or typed for typed in chosen}
        self.entries.counts = levels | dict.fromkeys(sorted(ticked - set(levels)), 0)
        self.show_names(list(self.entries.counts), ticked)

    def colour(self, levels: Sequence[str]) -> None:
        """Mark these levels with the colours of a chart's series, in order."""
        colours = {level: series_colour(number).name() for number, level in enumerate(levels)}
        self.entries.icons = {level: dot(colour, 16) for level, colour in colours.items()}
        self._fit()
        self.viewport().update()


class _Entries(QAbstractListModel):
    def __init__(self, grid: TickGrid) -> None:
        super().__init__(grid)
        self.names: list[str] = []
        self.ticked: set[str] = set()
        self.about: Mapping[str, str] = {}
        self.counts: Mapping[str, int] = {}
        self.icons: Mapping[str, QIcon] = {}
        self.size = QSize()

    def text(self, name: str) -> str:
        count = f"  ({self.counts[name]:,})" if name in self.counts else ""
        return left_to_right(name) + count

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self.names)

    def data(self, index: Index, role: int = Data.DisplayRole) -> Any:
        name = self.names[index.row()]
        if role == Data.CheckStateRole:
            return Qt.CheckState.Checked if name in self.ticked else Qt.CheckState.Unchecked
        if role == Data.ToolTipRole:
            return tooltip("\n".join(filter(None, [name, self.about.get(name)])))
        answers: dict[int, object] = {
            Data.DisplayRole: self.text(name),
            Data.DecorationRole: self.icons.get(name),
            Data.SizeHintRole: self.size,
        }
        return answers.get(role)
