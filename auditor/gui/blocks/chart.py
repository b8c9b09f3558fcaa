"""What all charts share: literal text, a key, hover values and zoom."""

import html
from collections.abc import Callable, Collection, Sequence
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QHelpEvent, QMouseEvent, QPen
from PySide6.QtWidgets import QGridLayout, QToolTip, QWidget

from auditor.api import PALETTE, Floats
from auditor.api.display import MARKERS
from auditor.gui import theme
from auditor.gui.widgets.layout import IgnoresWheel, panel, row
from auditor.gui.widgets.marks import series_colour
from auditor.gui.widgets.text import Label, elided, tooltip

_SYMBOLS = ("o", "s", "t1", "d", "t")
"""pyqtgraph's names for `MARKERS`."""
_WIDEST_LABEL = 240
_KEY_COLUMNS = 3
_SHORT_NAME = 18

pg.setConfigOptions(antialias=True)


class Chart(IgnoresWheel, pg.PlotWidget):  # type: ignore[misc]
    """`axes` are names by side. `describe` gives the hover text for a point in the data's units."""

    def __init__(
        self, title: str, axes: dict[str, str], describe: Callable[[float, float], str]
    ) -> None:
        colours = theme.colours()
        super().__init__(background=colours.card, enableMenu=False)
        self.describe = describe
        self.setAccessibleName(title)
        self.plotItem.getViewBox().setMouseMode(pg.ViewBox.RectMode)
        self.plotItem.hideButtons()
        # Until `frame`, so that the range is not worked out again for each item.
        self.plotItem.disableAutoRange()
        self.plotItem.layout.setContentsMargins(2, 4, 16, 2)
        for side in ("left", "bottom", "top"):
            axis = self.plotItem.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setPen(colours.line)
            axis.setTextPen(colours.text)
            axis.setStyle(maxTickLevel=0, tickAlpha=255)
            axis.setTickDensity(1.6)
            axis.setZValue(-1000)
        self._home: dict[str, Any] = {}
        self._axis_names = axes
        self._rows: list[tuple[float, str]] = []
        self._follow: Callable[[str], None] | None = None

    def link(self, names: Collection[str], follow: Callable[[str], None]) -> None:
        """If every row is named by one of `names`, a click on the name leads somewhere."""
        if self._rows and all(name in names for _, name in self._rows):
            self._follow = follow
            self.plotItem.getAxis("left").setTextPen(theme.colours().link)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        view, at = self.plotItem.getViewBox(), self.mapToScene(event.position().toPoint())
        if self._follow and at.x() < view.sceneBoundingRect().left():
            y = view.mapSceneToView(at).y()
            self._follow(min(self._rows, key=lambda row: abs(row[0] - y))[1])
        else:
            super().mousePressEvent(event)

    def resizeEvent(self, event: QEvent | None) -> None:
        super().resizeEvent(event)
        # pyqtgraph also calls this, with no event, before the chart is set up.
        if event is None:
            return
        for side, text in self._axis_names.items():
            room = self.width() - 70 if side == "bottom" else self.height() - 50
            self.plotItem.getAxis(side).setLabel(html.escape(elided(self, text, room)))

    def name_rows(self, places: Sequence[float], names: Sequence[str]) -> None:
        self._rows = list(zip(places, names, strict=True))
        self.write_beside("left", places, [elided(self, name, _WIDEST_LABEL) for name in names])
        self.plotItem.invertY()

    def write_beside(self, side: str, places: Sequence[float], texts: Sequence[str]) -> None:
        """As ticks, which are painted as plain text and so need no escaping."""
        self.showAxis(side)
        axis = self.plotItem.getAxis(side)
        axis.setTicks([list(zip(places, texts, strict=True))])
        axis.setStyle(tickLength=0, hideOverlappingLabels=False)
        axis.setWidth(max(map(self.fontMetrics().horizontalAdvance, texts), default=0) + 16)

    def frame(self, **ranges: tuple[float, float]) -> None:
        """Set the view that a double click returns to."""
        self._home = ranges
        self.plotItem.enableAutoRange()
        if ranges:
            self.plotItem.setRange(**ranges, padding=0)

    def mouseDoubleClickEvent(self, event: QEvent) -> None:
        self.frame(**self._home)

    def viewportEvent(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return bool(super().viewportEvent(event))
        at: QPointF = self.plotItem.getViewBox().mapSceneToView(self.mapToScene(event.pos()))
        text = self.describe(at.x(), at.y())
        QToolTip.showText(event.globalPos(), tooltip(text) if text else "", self)
        return True


def markers(x: Floats, y: Floats, number: int, size: int = 9) -> pg.ScatterPlotItem:
    """In the shape and colour of the series with this number."""
    symbol, colour = _SYMBOLS[number % len(_SYMBOLS)], series_colour(number)
    return pg.ScatterPlotItem(x, y, symbol=symbol, brush=colour, pen=None, size=size)


def reference_pen() -> QPen:
    return QPen(pg.mkPen(theme.colours().muted, style=Qt.PenStyle.DashLine))


def series_mark(number: int) -> Label:
    mark = Label(MARKERS[number % len(MARKERS)], wrap=False)
    mark.setStyleSheet(f"color: {series_colour(number).name()}")
    return mark


def key(series: Sequence[str], references: Sequence[str] = ()) -> QWidget:
    """A legend in plain labels above the chart, where it can wrap and covers no data."""
    names, grid = [*series, *references], QGridLayout()
    columns = 4 if len(names) == 4 or len(names) > len(PALETTE) else _KEY_COLUMNS
    if len(names) <= len(PALETTE) and max(map(len, names), default=0) > _SHORT_NAME:
        columns = 2
    for number, name in enumerate(names if any(names) else ()):
        label = Label(name)
        mark = series_mark(number) if number < len(series) else Label("- -", "muted", wrap=False)
        line = row(mark, label, spacing=5, grow=label)
        grid.addLayout(line, *divmod(number, columns))
    for at in range(columns):
        grid.setColumnStretch(at, 1)
    return panel(grid)
