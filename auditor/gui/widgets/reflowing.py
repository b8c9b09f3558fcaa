"""Layouts that wrap or stack when the page is narrow."""

from collections.abc import Sequence

from PySide6.QtCore import QRect, QSize
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QGridLayout, QLayout, QLayoutItem, QSizePolicy, QWidget

from auditor.gui.widgets.layout import row


def take_any_width(widget: QWidget) -> None:
    """So that widgets in a line share it evenly, whatever they hold."""
    policy = widget.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
    widget.setSizePolicy(policy)


class Flow(QLayout):
    """Widgets in a line, which wraps as words do."""

    def __init__(self, *widgets: QWidget, gap: int = 16) -> None:
        super().__init__()
        self._items: list[QLayoutItem] = []
        self._gap = gap
        self.setContentsMargins(0, 0, 0, 0)
        for widget in widgets:
            self.addWidget(widget)

    def addItem(self, item: QLayoutItem) -> None:
        self._items.append(item)

    def count(self) -> int:
        return len(self._items)

    def itemAt(self, index: int) -> QLayoutItem | None:
        return self._items[index] if index < len(self._items) else None

    def takeAt(self, index: int) -> QLayoutItem | None:
        return self._items.pop(index) if index < len(self._items) else None

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        return max((box.bottom() + 1 for box in self._boxes(width)), default=0)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def minimumSize(self) -> QSize:
        sizes = [item.sizeHint() for item in self._items] or [QSize(0, 0)]
        return QSize(max(size.width() for size in sizes), max(size.height() for size in sizes))

    def setGeometry(self, area: QRect) -> None:
        super().setGeometry(area)
        for item, box in zip(self._items, self._boxes(area.width()), strict=True):
            item.setGeometry(box.translated(area.topLeft()))

    def _boxes(self, width: int) -> list[QRect]:
        """Each widget is centred on the height of the tallest."""
        boxes, x, y, height = [], 0, 0, self.minimumSize().height()
        for size in (item.sizeHint() for item in self._items):
            if x and x + size.width() > width:
                x, y = 0, y + height + 4
            boxes.append(QRect(x, y + (height - size.height()) // 2, size.width(), size.height()))
            x += size.width() + self._gap if size.width() else 0
        return boxes


class SideBySide(QWidget):
    """Two halves, which stand one above the other if it is narrower than `least`."""

    def __init__(self, first: QWidget, second: QWidget, least: int) -> None:
        super().__init__()
        self._least, self._halves = least, row(first, second, spacing=10)
        take_any_width(first)
        take_any_width(second)
        self.setLayout(self._halves)

    def resizeEvent(self, event: QResizeEvent) -> None:
        ways = QBoxLayout.Direction
        is_wide = event.size().width() >= self._least
        self._halves.setDirection(ways.LeftToRight if is_wide else ways.TopToBottom)


class Tiles(QWidget):
    """A grid of up to `most` columns, with fewer where they would be narrower than `least`."""

    def __init__(self, tiles: Sequence[QWidget], most: int, least: int) -> None:
        super().__init__()
        self._tiles, self._most, self._least, self._columns = tiles, most, least, 0
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        for tile in tiles:
            take_any_width(tile)
        self._arrange(most)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange(max(1, min(self._most, event.size().width() // self._least)))

    def _arrange(self, columns: int) -> None:
        if columns != self._columns:
            self._columns = columns
            for number, tile in enumerate(self._tiles):
                self._grid.removeWidget(tile)
                self._grid.addWidget(tile, *divmod(number, columns))
            for at in range(self._most):
                self._grid.setColumnStretch(at, int(at < columns))
