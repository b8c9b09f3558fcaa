"""What all charts share: literal text, a key, hover values and zoom."""

import html
from collections.abc import Callable, Collection, Sequence
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QFocusEvent, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QGridLayout, QScrollArea, QToolTip, QWidget

from auditor.api import PALETTE, Floats
from auditor.api.display import MARKERS
from auditor.gui import theme
from auditor.gui.blocks.links import OPENING_KEYS, LinkLabel
from auditor.gui.widgets.layout import IgnoresWheel, panel, row
from auditor.gui.widgets.marks import series_colour
from auditor.gui.widgets.text import Label, elided, tooltip

_SYMBOLS = ("o", "s", "t1", "d", "t")
"""pyqtgraph's names for `MARKERS`."""
_WIDEST_LABEL, _SHORT_AXIS = 240, 320
_SLIP = 4
"""Pixels that the pointer may move in a click. Any more is a drag, which zooms."""
_KEY_COLUMNS = 3
_SHORT_NAME = 18

pg.setConfigOptions(antialias=True)


class _Names(pg.AxisItem):  # type: ignore[misc]
    """An axis on which some of the names are links."""

    links: Collection[str] = ()

    def drawPicture(self, painter: QPainter, line: Any, ticks: Any, texts: Any) -> None:
        super().drawPicture(painter, line, ticks, [t for t in texts if t[2] not in self.links])
        painter.setPen(QColor(theme.colours().link))
        for box, flags, text in (each for each in texts if each[2] in self.links):
            painter.drawText(box, int(flags), text)


class Chart(IgnoresWheel, pg.PlotWidget):  # type: ignore[misc]
    """`axes` are names by side. `describe` gives the hover text for a point in the data's units."""

    def __init__(
        self, title: str, axes: dict[str, str], describe: Callable[[float, float], str]
    ) -> None:
        colours = theme.colours()
        super().__init__(
            background=colours.card, enableMenu=False, axisItems={"left": _Names("left")}
        )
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
        self._rows: dict[str, tuple[float, float]] = {}
        """By name, the middle and the height of each."""
        self._links: list[str] = []
        self._follow: Callable[[str], None] = lambda _: None
        self._band: pg.LinearRegionItem | None = None
        self.marked: str | None = None
        self._pressed = QPointF()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def link(self, names: Collection[str], follow: Callable[[str], None]) -> None:
        """A row with one of `names` leads somewhere, on a click or by the arrow keys and Enter."""
        self._links, self._follow = [name for name in self._rows if name in names], follow
        if self._links:
            self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            self.setAccessibleDescription("Up and Down choose a row, and Enter opens it.")
            self._write_names()

    def mark(self, name: str | None) -> None:
        """Shade this row, if it has one of that name."""
        if self._band:
            self.removeItem(self._band)
        self.marked, self._band = name if name in self._rows else None, None
        if self.marked:
            middle, height = self._rows[self.marked]
            ends, brush = (middle - height / 2, middle + height / 2), theme.colours().selected
            self._band = pg.LinearRegionItem(ends, "horizontal", brush, (0, 0, 0, 0), movable=False)
            self._band.setZValue(-10)
            self.addItem(self._band, ignoreBounds=True)

    def focusInEvent(self, event: QFocusEvent) -> None:
        if self._links and self.marked not in self._links:
            self.mark(self._links[0])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}.get(Qt.Key(event.key()))
        if self.marked not in self._links or not (step or event.key() in OPENING_KEYS):
            event.ignore()
        elif step:
            self.mark(self._links[(self._links.index(self.marked) + step) % len(self._links)])
            self._scroll_to(self._rows[self.marked][0])
        else:
            self._follow(self.marked)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = event.position()
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        is_click = (event.position() - self._pressed).manhattanLength() < _SLIP
        if is_click and (name := self._link_at(event.position())):
            self._follow(name)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        shapes, is_link = Qt.CursorShape, self._link_at(event.position())
        self.viewport().setCursor(shapes.PointingHandCursor if is_link else shapes.ArrowCursor)

    def resizeEvent(self, event: QEvent | None) -> None:
        super().resizeEvent(event)
        # pyqtgraph also calls this, with no event, before the chart is set up.
        if event is None:
            return
        self._write_names()
        left, right = (self.getAxis(side).fixedWidth or 0 for side in ("left", "right"))
        # pyqtgraph lets the numbers on a short axis run into one another.
        self.getAxis("bottom").setTickDensity(
            1.6 if self.width() - left - right > _SHORT_AXIS else 0.9
        )
        # The name is centred under the plot, so it can reach as far as the nearer edge.
        beside = max(70, abs(left - right) + 24)
        for side, text in self._axis_names.items():
            room = self.width() - beside if side == "bottom" else self.height() - 50
            self.plotItem.getAxis(side).setLabel(html.escape(elided(self, text, int(room))))

    def name_rows(
        self, places: Sequence[float], names: Sequence[str], heights: Sequence[float]
    ) -> None:
        self._rows = dict(zip(names, zip(places, heights, strict=True), strict=True))
        self._write_names()
        self.plotItem.invertY()
        self.plotItem.layout.setContentsMargins(2, 4, 0, 2)

    def _write_names(self) -> None:
        if self._rows:
            room = min(_WIDEST_LABEL, self.width() // 3)
            texts = {name: elided(self, name, room) for name in self._rows}
            self.getAxis("left").links = {texts[name] for name in self._links}
            self.write_beside("left", [at for at, _ in self._rows.values()], list(texts.values()))

    def _link_at(self, position: QPointF) -> str | None:
        """A zoomed plot keeps its own clicks, since a double click there zooms out."""
        view, at = self.plotItem.getViewBox(), self.mapToScene(position.toPoint())
        if not self._links:
            return None
        if at.x() >= view.sceneBoundingRect().left() and not view.autoRangeEnabled()[0]:
            return None
        y, rows = view.mapSceneToView(at).y(), self._rows
        return next((n for n in self._links if abs(rows[n][0] - y) <= rows[n][1] / 2), None)

    def _scroll_to(self, y: float) -> None:
        down = self.mapFromScene(self.getViewBox().mapViewToScene(QPointF(0, y))).y()
        area = self.parentWidget()
        while area and not isinstance(area, QScrollArea):
            area = area.parentWidget()
        if area and (page := area.widget()):
            area.ensureVisible(0, self.mapTo(page, QPoint(0, down)).y())

    def write_beside(self, side: str, places: Sequence[float], texts: Sequence[str]) -> None:
        """As ticks, which are painted as plain text and so need no escaping."""
        self.showAxis(side)
        axis = self.plotItem.getAxis(side)
        axis.setTicks([list(zip(places, texts, strict=True))])
        axis.setStyle(tickLength=0, hideOverlappingLabels=False)
        axis.setWidth(max(map(self.fontMetrics().horizontalAdvance, texts), default=0) + 12)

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
        label = LinkLabel(name)
        mark = series_mark(number) if number < len(series) else Label("- -", "muted", wrap=False)
        line = row(mark, label, spacing=5, grow=label)
        grid.addLayout(line, *divmod(number, columns))
    for at in range(columns):
        grid.setColumnStretch(at, 1)
    return panel(grid)
