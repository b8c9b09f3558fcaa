"""Draws an `IntervalChart`, with each estimate written beside its mark."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QWidget

from auditor.api import Floats, Interval, IntervalChart, format_interval
from auditor.gui import theme
from auditor.gui.blocks.chart import Chart, key, marker_style, reference_pen
from auditor.gui.widgets.layout import column, panel
from auditor.gui.widgets.marks import series_colour

_MOST_ON_A_SCREEN = 20
_GAP = 0.7
"""Between the groups of different labels, in lines."""


def draw_intervals(block: IntervalChart) -> QWidget:
    groups: dict[str, list[Interval]] = {}
    for interval in block.intervals:
        groups.setdefault(interval.label, []).append(interval)
    intervals = [interval for group in groups.values() for interval in group]
    sizes = [len(group) for group in groups.values()]
    y = np.arange(len(intervals)) + _GAP * np.repeat(np.arange(len(sizes)), sizes)
    middles = y[np.cumsum(sizes, dtype=int) - 1] - (np.array(sizes) - 1) / 2
    lines = len(intervals) + _GAP * len(sizes)
    texts = [format_interval(i.value, i.low, i.high) for i in intervals]

    def describe(_: float, at: float) -> str:
        if not intervals:
            return ""
        nearest = int(np.abs(y - at).argmin())
        parts = intervals[nearest].label, intervals[nearest].series, texts[nearest]
        return "\n".join(filter(None, parts))

    chart = Chart(block.title, 0, describe)
    chart.setFixedHeight(int(lines * (chart.fontMetrics().height() + 4)) + 60)
    chart.name_axis("bottom", block.axis)
    chart.name_rows(middles.tolist(), list(groups))
    chart.showGrid(x=True)
    if len(intervals) > _MOST_ON_A_SCREEN:
        chart.showAxis("top")
    _write_estimates(chart, y.tolist(), texts)
    chart.addItem(_Stripes(middles[::2], (np.array(sizes[::2]) + _GAP) / 2), ignoreBounds=True)
    if block.reference is not None:
        chart.addItem(pg.InfiniteLine(block.reference, pen=reference_pen()))

    series = list(dict.fromkeys(interval.series for interval in block.intervals))
    numbers = np.array([(i.value, i.low, i.high) for i in intervals], dtype=float).reshape(-1, 3)
    for number, name in enumerate(series):
        own = np.array([interval.series == name for interval in intervals])
        bars, marks = own & np.isfinite(numbers).all(axis=1), own & np.isfinite(numbers[:, 0])
        pen = pg.mkPen(series_colour(number), width=2)
        ends = numbers[bars, 1:].ravel(), np.repeat(y[bars], 2)
        chart.addItem(pg.PlotCurveItem(*ends, connect="pairs", pen=pen))
        chart.addItem(pg.ScatterPlotItem(numbers[marks, 0], y[marks], **marker_style(number)))
    top = -(1 + _GAP) / 2
    chart.frame(yRange=(top, top + max(lines, 1)))
    return panel(column(key(series), chart))


def _write_estimates(chart: Chart, places: list[float], texts: list[str]) -> None:
    chart.showAxis("right")
    axis = chart.getAxis("right")
    axis.setTicks([list(zip(places, texts, strict=True))])
    axis.setPen(None)
    axis.setTextPen(theme.colours().muted)
    axis.setStyle(tickLength=0, tickTextOffset=10, hideOverlappingLabels=False)
    axis.setWidth(max(map(chart.fontMetrics().horizontalAdvance, texts), default=0) + 16)


class _Stripes(pg.GraphicsObject):  # type: ignore[misc]
    """Shades every other label's rows, across the whole view however it is zoomed."""

    def __init__(self, middles: Floats, halves: Floats) -> None:
        super().__init__()
        self._bands = list(zip((middles - halves).tolist(), (2 * halves).tolist(), strict=True))
        self._colour = pg.mkColor(theme.colours().muted)
        self._colour.setAlpha(20)
        self.setZValue(-10)

    def boundingRect(self) -> QRectF:
        return QRectF(self.viewRect() or QRectF())

    def viewTransformChanged(self) -> None:
        super().viewTransformChanged()
        self.prepareGeometryChange()

    def paint(self, painter: QPainter, *_: object) -> None:
        view = self.boundingRect()
        for top, height in self._bands:
            painter.fillRect(QRectF(view.left(), top, view.width(), height), self._colour)
