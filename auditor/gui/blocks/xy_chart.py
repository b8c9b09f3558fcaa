"""Draws an `XYChart`."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QGraphicsPathItem, QWidget

from auditor.api import Floats, Series, XYChart, format_interval, format_number
from auditor.gui.blocks.chart import Chart, key, marker_style, reference_pen
from auditor.gui.blocks.slider import Slider
from auditor.gui.widgets.layout import column, panel
from auditor.gui.widgets.marks import series_colour


def draw_xy(block: XYChart) -> QWidget:
    points = [
        (x, y, series, at)
        for series in block.series
        for at, (x, y) in enumerate(zip(series.x, series.y, strict=True))
        if x is not None and y is not None
    ]
    places = np.array([point[:2] for point in points])

    def describe(x: float, y: float) -> str:
        if not points:
            return ""
        pixels = (places - (x, y)) / chart.getViewBox().viewPixelSize()
        x, y, series, at = points[int(np.hypot(*pixels.T).argmin())]
        band = (series.low[at], series.high[at]) if series.low and series.high else (None, None)
        return (
            f"{series.name}\n{block.x_axis}: {format_number(x)}\n"
            f"{block.y_axis}: {format_interval(y, *band)}"
        )

    chart = Chart(block.title, 280 if block.slider else 340, describe)
    chart.name_axis("bottom", block.x_axis)
    chart.name_axis("left", block.y_axis)
    chart.showGrid(x=True, y=True)
    measured = [series for series in block.series if series.style != "reference"]
    references = [series for series in block.series if series.style == "reference"]
    for series in references:
        chart.addItem(pg.PlotCurveItem(*_numbers(series), connect="finite", pen=reference_pen()))
    for number, series in enumerate(measured):
        _plot(chart, series, number)
    chart.frame()
    if block.slider and measured and points:
        return panel(column(chart, Slider(measured, block.x_axis, chart)))
    names = ([series.name for series in each] for each in (measured, references))
    return panel(column(key(*names), chart))


def _numbers(series: Series) -> Floats:
    """x and y, with NaN where a value is undefined."""
    return np.array([series.x, series.y], dtype=float)


def _plot(chart: Chart, series: Series, number: int) -> None:
    x, y = _numbers(series)
    colour, is_line = series_colour(number), series.style == "line"
    if series.low and series.high:
        band = np.array([series.low, series.high], dtype=float)
        known = np.flatnonzero(np.isfinite(x + band.sum(axis=0)))
        if is_line:
            fill = pg.mkColor(colour)
            fill.setAlpha(45)
            for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
                outline = np.r_[x[run], x[run][::-1]], np.r_[band[0, run], band[1, run][::-1]]
                shape = QGraphicsPathItem(pg.arrayToQPath(*outline))
                shape.setBrush(fill)
                shape.setPen(pg.mkPen(None))
                chart.addItem(shape)
        else:
            ends = np.repeat(x[known], 2), band[:, known].T.ravel()
            chart.addItem(pg.PlotCurveItem(*ends, connect="pairs", pen=colour))
    marked = np.isfinite(x + y)
    if is_line:
        chart.addItem(pg.PlotCurveItem(x, y, connect="finite", pen=pg.mkPen(colour, width=2)))
        # A line needs few marks, but a point between two gaps shows as nothing without one.
        around = np.pad(marked, 1)
        marked &= ~(around[:-2] | around[2:]) | (np.arange(len(x)) % max(1, len(x) // 10) == 0)
    chart.addItem(pg.ScatterPlotItem(x[marked], y[marked], **marker_style(number, 7)))
