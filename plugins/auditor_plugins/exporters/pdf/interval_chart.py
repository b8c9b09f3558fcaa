"""Draws an `IntervalChart` as a forest plot, with each estimate written beside its mark."""

from dataclasses import dataclass

from auditor.api import Interval, IntervalChart, format_interval
from auditor_plugins.exporters.pdf.canvas import (
    LINE_HEIGHT,
    MUTED,
    RULE,
    SIZE,
    STRIPE,
    Canvas,
    Scale,
    Style,
    legend,
    panel_rows,
    styles,
)
from auditor_plugins.exporters.pdf.page import Content, Page

_SLOT, _PADDING, _AXIS = 10.0, 6.0, 14.0
_MOST_IN_A_ROW = 25


@dataclass(frozen=True)
class _Row:
    lines: list[str]
    intervals: list[Interval]

    @property
    def height(self) -> float:
        return max(len(self.lines) * LINE_HEIGHT, len(self.intervals) * _SLOT) + _PADDING


def draw_intervals(chart: IntervalChart, page: Page) -> Content:
    series = dict(zip(dict.fromkeys(i.series for i in chart.intervals), styles(), strict=False))
    rows = _rows(chart, page)
    labels = [line for row in rows for line in row.lines]
    estimates = [format_interval(i.value, i.low, i.high) for i in chart.intervals]
    left, right = (
        max((page.lettering.width(text, SIZE) for text in texts), default=0) + 14
        for texts in (labels, estimates)
    )
    values = [value for i in chart.intervals for value in (i.value, i.low, i.high)]
    scale = Scale([*values, chart.reference], left, page.width - right)
    return {
        "legend": legend(list(series.items()), page),
        "panels": [
            _panel(rows[run.start : run.stop], series, scale, chart.reference, page)
            for run in panel_rows([row.height for row in rows])
        ],
        "x_axis": {"name": page.prose(chart.axis), "left": left, "right": right},
    }


def _rows(chart: IntervalChart, page: Page) -> list[_Row]:
    by_label: dict[str, list[Interval]] = {}
    for interval in chart.intervals:
        by_label.setdefault(interval.label, []).append(interval)
    return [
        _Row(
            page.lettering.lines(label, SIZE, page.width * 0.32),
            intervals[start : start + _MOST_IN_A_ROW],
        )
        for label, intervals in by_label.items()
        for start in range(0, len(intervals), _MOST_IN_A_ROW)
    ]


def _panel(
    rows: list[_Row], series: dict[str, Style], scale: Scale, reference: float | None, page: Page
) -> Content:
    bottom = sum(row.height for row in rows)
    canvas = Canvas(page.width, bottom + _AXIS)
    marks: dict[str, list[tuple[float, Interval]]] = {}
    top = 0.0
    for number, row in enumerate(rows):
        middle = top + row.height / 2
        if number % 2 == 0:
            canvas.axes.axhspan(top, top + row.height, color=STRIPE, linewidth=0, zorder=0)
        canvas.write(row.lines, 4, middle, "left")
        for slot, interval in enumerate(row.intervals):
            y = middle + (slot - (len(row.intervals) - 1) / 2) * _SLOT
            text = format_interval(interval.value, interval.low, interval.high)
            canvas.write([text], page.width - 4, y, "right", MUTED)
            if interval.value is not None:
                marks.setdefault(interval.series, []).append((y, interval))
        top += row.height
    canvas.rule([((x, 0), (x, bottom + 2)) for x, _ in scale.ticks], RULE, 0.5)
    canvas.rule([((0, bottom), (page.width, bottom))], MUTED, 0.5)
    for x, name in scale.ticks:
        canvas.write([name], x, bottom + 8, colour=MUTED)
    if reference is not None:
        canvas.axes.plot(scale([reference] * 2), [0, bottom], "--", color=MUTED, linewidth=0.8)
    for name, placed in marks.items():
        _mark(canvas, placed, scale, series[name])
    return canvas.finish()


def _mark(canvas: Canvas, placed: list[tuple[float, Interval]], scale: Scale, style: Style) -> None:
    bars = [(y, scale([i.low, i.high])) for y, i in placed if None not in (i.low, i.high)]
    canvas.rule([((low, y), (high, y)) for y, (low, high) in bars], style.colour, 1.3)
    x, y = scale([interval.value for _, interval in placed]), [y for y, _ in placed]
    canvas.axes.plot(x, y, style.marker, color=style.colour, markersize=4, zorder=3)
