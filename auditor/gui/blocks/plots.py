"""Draws the blocks that are pictures: charts, heat maps and slices of volumes."""

from dataclasses import replace

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QImage, QPixmap
from PySide6.QtWidgets import QBoxLayout, QGraphicsPathItem, QGridLayout, QLabel, QSlider, QWidget

from auditor.api import (
    Floats,
    HeatMap,
    IntervalChart,
    Series,
    VolumeSlices,
    XYChart,
    format_interval,
    format_names,
    format_number,
)
from auditor.api.display import colour_range, marked_points
from auditor.gui import theme
from auditor.gui.blocks.chart import Chart, key, markers, reference_pen, series_mark
from auditor.gui.blocks.table import Cells, CellsView
from auditor.gui.state.scans import Scan, tint
from auditor.gui.widgets.layout import IgnoresWheel, column, panel, row
from auditor.gui.widgets.marks import series_colour
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.text import Label
from auditor.gui.widgets.viewer import Viewer

_MOST_ON_A_SCREEN = 20
_GAP, _GAP_OF_SINGLE_ROWS = 0.7, 0.2
"""Between the groups of different labels, in lines."""
# The strongest colour stays light enough, or dark enough, for the number on it to be read.
_STRONGEST = 0.7
_BAR_WIDTH, _BAR_HEIGHT = 160, 12
_RGB = QImage.Format.Format_RGB888


def draw_intervals(block: IntervalChart) -> QWidget:
    """With each estimate written beside its mark."""
    groups = block.by_label()
    intervals = [interval for group in groups.values() for interval in group]
    sizes = [len(group) for group in groups.values()]
    gap = _GAP if len(intervals) > len(groups) else _GAP_OF_SINGLE_ROWS
    y = np.arange(len(intervals)) + gap * np.repeat(np.arange(len(sizes)), sizes)
    middles = y[np.cumsum(sizes, dtype=int) - 1] - (np.array(sizes) - 1) / 2
    lines = len(intervals) + gap * len(sizes)
    texts = [format_interval(i.value, i.low, i.high) for i in intervals]

    def describe(_: float, at: float) -> str:
        if not intervals:
            return ""
        nearest = int(np.abs(y - at).argmin())
        parts = intervals[nearest].label, intervals[nearest].series, texts[nearest]
        return "\n".join(filter(None, parts))

    chart = Chart(block.title, {"bottom": block.axis}, describe)
    chart.setFixedHeight(int(lines * (chart.fontMetrics().height() + 4)) + 60)
    chart.name_rows(middles.tolist(), list(groups), [size + gap for size in sizes])
    chart.showGrid(x=True)
    if len(intervals) > _MOST_ON_A_SCREEN:
        chart.showAxis("top")
    chart.write_beside("right", y.tolist(), texts)
    chart.getAxis("right").setPen(None)
    chart.getAxis("right").setTextPen(theme.colours().muted)
    numbers = np.array([(i.value, i.low, i.high) for i in intervals], dtype=float).reshape(-1, 3)
    shown = np.append(numbers, np.array(block.reference, dtype=float))
    _shade_rows(chart, middles[::2], np.array(sizes[::2]) + gap, shown[np.isfinite(shown)])
    if block.reference is not None:
        chart.addItem(pg.InfiniteLine(block.reference, pen=reference_pen()))

    series = list(dict.fromkeys(interval.series for interval in block.intervals))
    for number, name in enumerate(series):
        own = np.array([interval.series == name for interval in intervals])
        bars, marks = own & np.isfinite(numbers).all(axis=1), own & np.isfinite(numbers[:, 0])
        pen = pg.mkPen(series_colour(number), width=2)
        ends = numbers[bars, 1:].ravel(), np.repeat(y[bars], 2)
        chart.addItem(pg.PlotCurveItem(*ends, connect="pairs", pen=pen))
        chart.addItem(markers(numbers[marks, 0], y[marks], number))
    top = -(1 + gap) / 2
    chart.frame(yRange=(top, top + max(lines, 1)))
    return panel(column(key(series), chart))


def _shade_rows(chart: Chart, middles: Floats, heights: Floats, shown: Floats) -> None:
    """The stripes reach well past the `shown` values, so that they cross the whole view."""
    if shown.size:
        reach = 2 * (float(np.ptp(shown)) or max(abs(float(shown[0])), 1.0))
        colour = pg.mkColor(theme.colours().muted)
        colour.setAlpha(20)
        across = {"x0": shown.min() - reach, "x1": shown.max() + reach}
        stripes = pg.BarGraphItem(
            y=middles, height=heights, pen=(0, 0, 0, 0), brush=colour, **across
        )
        chart.addItem(stripes, ignoreBounds=True)


def xy_chart(
    title: str,
    shown: tuple[Series, ...],
    x_axis: str,
    y_axis: str,
    names_y: bool = True,
    x_names: tuple[str, ...] = (),
) -> Chart:
    """These series, with each point's values on hovering. The caller sizes and frames it."""
    points = [
        (x, y, series, at)
        for series in shown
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
        place = dict(enumerate(x_names)).get(round(x), format_number(x))
        return f"{series.name}\n{x_axis}: {place}\n{y_axis}: {format_interval(y, *band)}"

    chart = Chart(title, {"bottom": x_axis} | ({"left": y_axis} if names_y else {}), describe)
    chart.showGrid(x=True, y=True)
    for series in (series for series in shown if series.style == "reference"):
        chart.addItem(pg.PlotCurveItem(*_numbers(series), connect="finite", pen=reference_pen()))
    for number, series in enumerate(series for series in shown if series.style != "reference"):
        _plot(chart, series, number)
    return chart


def draw_xy(block: XYChart) -> QWidget:
    chart = xy_chart(block.title, block.series, block.x_axis, block.y_axis, x_names=block.x_names)
    chart.setFixedHeight(280 if block.slider else 340)
    if block.x_names:
        chart.getAxis("bottom").setTicks([block.x_ticks(8)])
    chart.frame()
    measured = [series for series in block.series if series.style != "reference"]
    references = [series for series in block.series if series.style == "reference"]
    if block.slider and any(np.isfinite(_numbers(series).sum(axis=0)).any() for series in measured):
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
        marked = marked_points(marked)
    chart.addItem(markers(x[marked], y[marked], number, size=7))


class Slider(QWidget):
    """Moves along the x axis, reads off every series and names the lowest. It replaces the key."""

    def __init__(self, curves: list[Series], x_axis: str, chart: Chart) -> None:
        super().__init__()
        self._series = curves
        places = [(x, at) for at, x in enumerate(curves[0].x) if x is not None]
        self._places = sorted(places)
        self._line = pg.InfiniteLine(pen=pg.mkPen(theme.colours().text, width=1.5))
        chart.addItem(self._line, ignoreBounds=True)
        self.handle = Handle(Qt.Orientation.Horizontal)
        self.handle.setMaximum(len(places) - 1)
        self.handle.setAccessibleName(x_axis)
        self.handle.setValue(self._places.index(places[-1]))
        self.handle.valueChanged.connect(self._read_off)
        self.verdict = Label(look="heading")
        self._values = [Label(wrap=False) for _ in curves]
        grid = QGridLayout()
        for number, (series, value) in enumerate(zip(curves, self._values, strict=True)):
            for at, part in enumerate((series_mark(number), Label(series.name), value)):
                grid.addWidget(part, number, at)
        grid.setColumnStretch(1, 1)
        grid.setColumnStretch(2, 2)
        control = row(Label("Drag to explore", "muted", wrap=False), self.handle, grow=self.handle)
        self.setLayout(column(control, self.verdict, grid))
        self._read_off(self.handle.value())

    def _read_off(self, position: int) -> None:
        x, at = self._places[position]
        self._line.setValue(x)
        known = {}
        for series, label in zip(self._series, self._values, strict=True):
            low, high = (ends[at] if ends else None for ends in (series.low, series.high))
            label.setText(format_interval(series.y[at], low, high))
            if (y := series.y[at]) is not None:
                known[series.name] = y, y if low is None else low, y if high is None else high
        text = f"At {format_number(x)}, no value is defined."
        if known:
            best = min(known, key=known.__getitem__)
            text = f'At {format_number(x)}, the lowest is "{best}".'
            if close := [
                n for n, (_, low, _) in known.items() if n != best and low <= known[best][2]
            ]:
                text += f" Its interval overlaps that of {format_names(close)}."
        self.verdict.setText(text)


class Handle(IgnoresWheel, QSlider):
    """A slider that stays put as the page scrolls."""


def draw_heat_map(block: HeatMap) -> QWidget:
    """As a table of coloured cells, which scrolls and copies like any other."""
    values = np.array(block.values, dtype=float).reshape(len(block.rows), len(block.columns))
    low, high = colour_range(values)
    zero = np.array(QColor(theme.colours().card).getRgb())[:3]
    shades = tint(zero, values / high * _STRONGEST).astype(int)
    rows = [
        (name, *map(format_number, line))
        for name, line in zip(block.rows, block.values, strict=True)
    ]
    view = CellsView(Cells(("", *block.columns), rows, shades), block.title)
    return panel(column(view, _colour_bar(block.scale, low, high, zero, _STRONGEST)))


def draw_volume_slices(block: VolumeSlices) -> QWidget:
    """In the three-plane viewer, with a choice of overlay and of threshold."""
    viewer = Viewer()
    note = f"Grey: {block.background.name}."
    scan = Scan.of(block.background.unpack(), block.voxel_size, note)
    viewer.show_scan(replace(scan, origin=block.origin))
    for plane in viewer.planes:
        plane.setFixedHeight(280)
    if not block.overlays:
        return viewer
    maps = [overlay.unpack() for overlay in block.overlays]
    # One scale for all, so that a map that looks fainter is weaker.
    low, high = colour_range(*maps)
    picker = Picker("Overlay", lambda at: viewer.show_overlay(at if at is None else maps[at], high))
    picker.offer([*((o.name, at) for at, o in enumerate(block.overlays)), ("None", None)], 0)
    viewer.show_overlay(maps[0], high)
    viewer.move_to(np.array(block.peaks()[0]))
    handle, level = Handle(Qt.Orientation.Horizontal), Label(look="muted", wrap=False)

    def hide_below(threshold: float) -> None:
        viewer.set_threshold(threshold)
        level.setText(format_number(threshold))

    handle.setAccessibleName("Threshold")
    handle.setMaximum(100)
    handle.setValue(round(100 * min(1, block.threshold / high)))
    handle.valueChanged.connect(lambda percent: hide_below(high * percent / 100))
    hide_below(block.threshold)
    choices = row(
        Label("Overlay", wrap=False), picker, Label("Threshold", wrap=False), handle, level
    )
    bar = _colour_bar(block.scale, low, high, np.zeros(3))
    return panel(column(choices, viewer, bar))


def _colour_bar(
    name: str, low: float, high: float, zero: Floats, strongest: float = 1.0
) -> QBoxLayout:
    """`zero` is the RGB colour of zero, and `strongest` how far it is tinted at `high`."""
    shares = np.tile(np.linspace(low / high, 1, _BAR_WIDTH), (_BAR_HEIGHT, 1))
    pixels = tint(zero, shares * strongest).astype(np.uint8)
    bar = QLabel(pixmap=QPixmap.fromImage(pg.functions.ndarray_to_qimage(pixels, _RGB)))
    left, right = (Label(format_number(end), "muted", wrap=False) for end in (low, high))
    title = Label(name, "muted")
    return row(left, bar, right, title, grow=title)
