"""A table of text that sorts, wraps and copies."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QRect, Qt
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QApplication, QTableView

from auditor.api import Ints, inert
from auditor.gui import theme
from auditor.gui.blocks.links import OPENING_KEYS
from auditor.gui.widgets.layout import ROOT, Data, Index, style_table
from auditor.gui.widgets.text import breakable, tooltip

_TALLEST, _NARROWEST, _PADDING, _ICON = 470, 150, 18, 24
_MOST_CELLS_MEASURED = 3000
_LONGEST_WORD = 18
_NUMBER = re.compile(r"[-−+]?\d[\d,]*(\.\d+)?(e[-+]?\d+)?")


class Cells(QAbstractTableModel):
    """`shades`, if given, holds RGB backgrounds for every column but the first."""

    def __init__(
        self, columns: Sequence[str], rows: Sequence[Sequence[str]], shades: Ints | None = None
    ) -> None:
        super().__init__()
        self.columns, self._rows, self.shades = columns, rows, shades
        self._order = list(range(len(rows)))
        self.links: Collection[str] = ()
        """Texts that can be clicked where they stand in the first columns."""
        self.marked: str | None = None

    def cell(self, row: int, column: int) -> str:
        return self._rows[self._order[row]][column]

    def is_link(self, index: Index) -> bool:
        text = self.cell(index.row(), index.column())
        return text in self.links and (not index.column() or not text.isdigit())

    def shown(self, row: int, column: int) -> str:
        return breakable(self.cell(row, column), _LONGEST_WORD)

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self._rows)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.columns)

    def data(self, index: Index, role: int = Data.DisplayRole) -> Any:
        if role == Data.DisplayRole:
            return self.shown(index.row(), index.column())
        if role == Data.ToolTipRole:
            return tooltip(self.cell(index.row(), index.column()))
        if role == Data.ForegroundRole and self.is_link(index):
            return QColor(theme.colours().link)
        if role == Data.BackgroundRole and self.shades is not None and index.column():
            return QColor(*self.shades[self._order[index.row()], index.column() - 1].tolist())
        if role == Data.BackgroundRole and self.marked in self._rows[self._order[index.row()]][:2]:
            return QColor(theme.colours().selected)
        return None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Data.DisplayRole
    ) -> Any:
        if role not in (Data.DisplayRole, Data.ToolTipRole) or not self.columns:
            return None
        across = orientation == Qt.Orientation.Horizontal
        name = self.columns[section] if across else self.cell(section, 0)
        return name if role == Data.DisplayRole else tooltip(name)

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self.beginResetModel()
        self._order.sort()
        if column >= 0:
            descending = order == Qt.SortOrder.DescendingOrder
            self._order.sort(key=lambda at: _sort_key(self._rows[at][column]), reverse=descending)
        self.endResetModel()


class CellsView(QTableView):
    """As tall as its rows, up to a limit."""

    def __init__(self, cells: Cells, title: str, tallest: int | None = _TALLEST) -> None:
        super().__init__()
        self.cells, self._tallest = cells, tallest
        self._follow: Callable[[str], None] = lambda _: None
        self.setModel(cells)
        style_table(self, title, padding=10)
        self.setWordWrap(True)
        self.setAlternatingRowColors(True)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        header = self.horizontalHeader()
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorClearable(True)
        self.setSortingEnabled(True)
        cells.modelReset.connect(self._fit)
        measured = range(min(cells.rowCount(), _MOST_CELLS_MEASURED // max(1, len(cells.columns))))

        def width(text: str) -> int:
            return max(map(self.fontMetrics().horizontalAdvance, text.split("\n")))

        self._wanted = {
            at: max(map(width, [name, *(cells.cell(row, at) for row in measured)])) + _PADDING
            for at, name in enumerate(cells.columns)
        }
        if cells.shades is not None:
            # The rows' names move into the header, which stays put while the cells scroll.
            self.hideColumn(0)
            self.verticalHeader().setFixedWidth(min(self._wanted.pop(0), 2 * _NARROWEST))
            self.verticalHeader().setTextElideMode(Qt.TextElideMode.ElideMiddle)
            self.verticalHeader().show()

    def link(self, names: Collection[str], follow: Callable[[str], None]) -> None:
        """One of `names` leads somewhere, on a click or on Enter in its row."""
        self.cells.links, self._follow = names, follow
        self.clicked.connect(self._open)
        self.verticalHeader().sectionClicked.connect(
            lambda row: self._open(self.cells.index(row, 0))
        )
        if self.cells.shades is not None and any(name in names for name in self.cells.columns):
            # Its columns are what is named, so a click on a heading follows it and sorts nothing.
            self.setSortingEnabled(False)
            self.horizontalHeader().setSectionsClickable(True)
            self.horizontalHeader().sectionClicked.connect(self._open_column)

    def mark(self, name: str | None) -> None:
        """Shade the rows that have this name."""
        self.cells.marked = name

    def _open(self, index: Index) -> None:
        if self.cells.is_link(index):
            self._follow(self.cells.cell(index.row(), index.column()))

    def _open_column(self, at: int) -> None:
        if self.cells.columns[at] in self.cells.links:
            self._follow(self.cells.columns[at])

    def copy(self, *, whole: bool = True) -> None:
        chosen, cells = self.selectedIndexes(), self.cells
        rows = range(cells.rowCount()) if whole else sorted({index.row() for index in chosen})
        columns = range(cells.columnCount()) if whole else sorted({i.column() for i in chosen})
        lines = [[cells.cell(r, c) for c in columns] for r in rows]
        QApplication.clipboard().setText(_as_tsv([cells.columns, *lines] if whole else lines))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy(whole=not self.selectedIndexes())
        elif event.key() in OPENING_KEYS and (current := self.currentIndex()).isValid():
            row = (current.siblingAtColumn(at) for at in range(self.cells.columnCount()))
            if link := next(filter(self.cells.is_link, row), None):
                self._open(link)
            else:
                self._open_column(current.column())
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._fit()

    def _fit(self) -> None:
        """The widest columns wrap until all fit. If that is not enough, the table scrolls."""
        room, cap = self.viewport().width(), max(self._wanted.values(), default=0)
        while cap > _NARROWEST and sum(min(width, cap) for width in self._wanted.values()) > room:
            cap = int(cap * 0.97)
        widths = {at: min(width, cap) for at, width in self._wanted.items()}
        spare = room - sum(widths.values())
        for at, width in widths.items():
            self.setColumnWidth(at, width + max(0, spare) // len(widths))
        for row in range(self.cells.rowCount()):
            heights = (self._height(row, at, width) for at, width in widths.items())
            self.setRowHeight(row, max(heights, default=0) + 10)
        height = self.verticalHeader().length() + self.horizontalHeader().sizeHint().height() + 2
        height += self.horizontalScrollBar().sizeHint().height() if spare < 0 else 0
        self.setFixedHeight(min(self._tallest or height, height))

    def _height(self, row: int, at: int, width: int) -> int:
        metrics, cells = self.fontMetrics(), self.cells
        if cells.shades is not None or self._wanted[at] <= width:
            return metrics.height() + metrics.lineSpacing() * cells.cell(row, at).count("\n")
        has_icon = cells.data(cells.index(row, at), Data.DecorationRole) is not None
        box = QRect(0, 0, width - _PADDING // 2 - (_ICON if has_icon else 0), 0)
        return metrics.boundingRect(box, Qt.TextFlag.TextWordWrap, cells.shown(row, at)).height()


def _sort_key(cell: str) -> tuple[int, float, str]:
    """Cells that start with a number sort by it, ahead of the rest."""
    number = _NUMBER.match(cell.lstrip("<> "))
    if number is None:
        return 1, 0.0, cell.casefold()
    return 0, float(number[0].replace(",", "").replace("−", "-")), cell


def _as_tsv(rows: Iterable[Sequence[str]]) -> str:
    """Tab-separated, with an apostrophe before whatever a spreadsheet would run as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, dialect="excel-tab", lineterminator="\n")
    for row in rows:
        writer.writerow(cell if _NUMBER.fullmatch(cell) else inert(cell) for cell in row)
    return text.getvalue()
