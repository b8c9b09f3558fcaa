"""A slider along a chart's x axis, which reads off every series and names the lowest."""

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QGridLayout, QSlider, QWidget

from auditor.api import Series, format_interval, format_names, format_number
from auditor.gui import theme
from auditor.gui.blocks.chart import Chart, series_mark
from auditor.gui.widgets.layout import column, row
from auditor.gui.widgets.text import Label


class Slider(QWidget):
    """It stands in for the chart's key."""

    def __init__(self, curves: list[Series], x_axis: str, chart: Chart) -> None:
        super().__init__()
        self._series = curves
        places = [(x, at) for at, x in enumerate(curves[0].x) if x is not None]
        self._places = sorted(places)
        self._line = pg.InfiniteLine(pen=pg.mkPen(theme.colours().text, width=1.5))
        chart.addItem(self._line, ignoreBounds=True)
        self.handle = _Handle(Qt.Orientation.Horizontal)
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


class _Handle(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        # The wheel scrolls the page.
        event.ignore()
