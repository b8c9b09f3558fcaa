"""Draws the blocks that have axes: `IntervalChart`, `XYChart` and `PanelChart`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from auditor.api import (
    Floats,
    Interval,
    IntervalChart,
    Panel,
    PanelChart,
    Series,
    XYChart,
    format_interval,
)
from auditor.api.display import marked_points
from auditor.api.legible import is_named
from auditor_plugins.exporters.pdf.canvas import (
    LINE_HEIGHT,
    SIZE,
    Axis,
    Canvas,
    Point,
    Style,
    legend,
    panel_rows,
    rectangle,
    styles,
)
from auditor_plugins.exporters.pdf.page import MARKED, MUTED, RULE, STRIPE, Content, Page

_SLOT, _AXIS = 10.0, 14.0
_MOST_IN_A_ROW, _FEW_INTERVALS = 25, 8
_TOP, _RIGHT = 5.0, 20.0
# By `Page.is_compact`.
_PADDING, _BOTTOM = {False: 6.0, True: 1.0}, {False: 190.0, True: 125.0}
_ACROSS, _DOWN = 4, 3
"""Small plots in one drawing."""
_PANEL, _TITLE, _BARS, _PANEL_GAP = 135.0, 13.0, 18.0, 10.0
_MARKED_NOTE = "Orange shading marks where the concern was shown."
_REFERENCE = Style(MUTED, outline="", symbol="- -")

_Range = tuple[float, float]


@dataclass(frozen=True)
class _Row:
    lines: list[str]
    intervals: list[Interval]
    padding: float
    is_marked: bool

    @property
    def height(self) -> float:
        return max(len(self.lines) * LINE_HEIGHT, len(self.intervals) * _SLOT) + self.padding


def draw_intervals(chart: IntervalChart, page: Page) -> Content:
    """As a forest plot, with each estimate written beside its mark.

    A panel's `keys` are the positions in the legend of the series that it shows.
    """
    series = dict(zip(dict.fromkeys(i.series for i in chart.intervals), styles(), strict=False))
    rows = _rows(chart, page)
    labels = [line for row in rows for line in row.lines]
    estimates = [format_interval(i.value, i.low, i.high) for i in chart.intervals]
    left = page.lettering.widest(labels, SIZE) + 14
    right = page.lettering.widest(estimates, SIZE) + 14
    values = [value for i in chart.intervals for value in (i.value, i.low, i.high)]
    scale = Axis([*values, chart.reference], left, page.width - right)
    places = {name: at for at, name in enumerate(filter(None, series))}
    panels = [
        _interval_panel(rows[run], series, scale, chart.reference, page)
        | {"keys": sorted({places[i.series] for r in rows[run] for i in r.intervals if i.series})}
        for run in panel_rows([row.height for row in rows])
    ]
    return {
        "legend": [] if page.is_compact and len(series) < 2 else legend([*series.items()], page),
        "note": _MARKED_NOTE if any(row.is_marked for row in rows) else "",
        "panels": panels,
        "x_axis": {"name": page.prose(chart.axis), "left": left, "right": right},
    }


def _rows(chart: IntervalChart, page: Page) -> list[_Row]:
    return [
        _Row(
            page.lettering.lines(label, SIZE, page.width * 0.32),
            intervals[start : start + _MOST_IN_A_ROW],
            _PADDING[page.is_compact and len(chart.intervals) > _FEW_INTERVALS],
            is_named(label, page.marked),
        )
        for label, intervals in chart.by_label().items()
        for start in range(0, len(intervals), _MOST_IN_A_ROW)
    ]


def _interval_panel(
    rows: list[_Row], series: dict[str, Style], scale: Axis, reference: float | None, page: Page
) -> Content:
    bottom = sum(row.height for row in rows)
    canvas = Canvas(page.width, bottom + _AXIS)
    marks: dict[str, list[tuple[float, Interval]]] = {}
    top = 0.0
    for number, row in enumerate(rows):
        middle = top + row.height / 2
        if row.is_marked or number % 2 == 0:
            colour = MARKED if row.is_marked else STRIPE
            canvas.fill([rectangle(0, top, page.width, top + row.height)], colour)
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
        (x,) = scale([reference])
        canvas.rule([((x, 0), (x, bottom))], MUTED, 0.8, dashed=True)
    for name, placed in marks.items():
        _mark(canvas, placed, scale, series[name])
    return canvas.finish()


def _mark(canvas: Canvas, placed: list[tuple[float, Interval]], scale: Axis, style: Style) -> None:
    y = [y for y, _ in placed]
    x, low, high = map(scale, zip(*((i.value, i.low, i.high) for _, i in placed), strict=True))
    canvas.rule(_bars(low, y, high, y), style.colour, 1.3)
    canvas.mark(zip(x, y, strict=True), style, 4)


def _bars(*ends: Floats | Sequence[float]) -> list[tuple[Point, Point]]:
    """From the x and y of their starts, and of their ends. Those with a NaN are left out."""
    bars = np.column_stack(ends)
    return [((a, b), (c, d)) for a, b, c, d in bars[np.isfinite(bars).all(axis=1)].tolist()]


def draw_xy(chart: XYChart, page: Page) -> Content:
    bottom = _BOTTOM[page.is_compact]
    y_scale = Axis([v for s in chart.series for v in (*s.y, *s.low, *s.high)], bottom, _TOP)
    left = max(_RIGHT, *(page.lettering.width(name, SIZE) + 8 for _, name in y_scale.ticks))
    right = page.width - _RIGHT
    x_scale = Axis([x for series in chart.series for x in series.x], left, right)
    if chart.x_names:
        widest = max(page.lettering.width(name, SIZE) for name in chart.x_names)
        ticks = chart.x_ticks(int(0.9 * (right - left) / (widest + 10)))
        x_scale.ticks = [(float(x_scale([x])[0]), name) for x, name in ticks]
    canvas = Canvas(page.width, bottom + _AXIS)
    canvas.rule([((left, y), (right, y)) for y, _ in y_scale.ticks], RULE, 0.5)
    canvas.rule([((x, _TOP), (x, bottom + 2)) for x, _ in x_scale.ticks], RULE, 0.5)
    canvas.rule([((left, bottom), (right, bottom))], MUTED, 0.5)
    for y, name in y_scale.ticks:
        canvas.write([name], left - 4, y, "right", MUTED)
    for x, name in x_scale.ticks:
        canvas.write([name], x, bottom + 9, colour=MUTED)
    styled = _styled(chart.series)
    if chart.slider:
        # Its curves are computed, so their points are no observations to mark.
        styled = [
            (s, replace(style, symbol="━") if s.style == "line" else style) for s, style in styled
        ]
    has_points = _plot(canvas, styled, x_scale, y_scale, marked=not chart.slider)
    return {
        "legend": legend([(series.name, style) for series, style in styled], page),
        "panels": [canvas.finish()] if has_points else [],
        "x_axis": {"name": page.prose(chart.x_axis), "left": left, "right": _RIGHT},
        "y_axis": page.prose(chart.y_axis),
    }


def draw_panels(chart: PanelChart, page: Page) -> Content:
    drawings, width = [], page.width / min(_ACROSS, max(2, len(chart.panels)))
    ranges = chart.ranges()
    for start in range(0, len(chart.panels), _ACROSS * _DOWN):
        panels = chart.panels[start : start + _ACROSS * _DOWN]
        canvas = Canvas(page.width, -(-len(panels) // _ACROSS) * _PANEL)
        for number, panel in enumerate(panels):
            down, across = divmod(number, _ACROSS)
            _small_plot(canvas, panel, ranges, (across * width, down * _PANEL), width, page)
        drawings.append(canvas.finish())
    return {
        "panels": drawings,
        "note": _MARKED_NOTE if any(is_named(p.title, page.marked) for p in chart.panels) else "",
        "x_axis": {"name": page.prose(chart.x_axis), "left": 0, "right": 0},
        "y_axis": page.prose(chart.y_axis),
    }


def _small_plot(
    canvas: Canvas,
    panel: Panel,
    ranges: tuple[_Range, _Range],
    corner: Point,
    width: float,
    page: Page,
) -> None:
    across, up = ranges
    top, floor = corner[1] + _TITLE, corner[1] + _PANEL - _AXIS - _PANEL_GAP / 2
    y_scale = Axis(up, floor - _BARS, top)
    left = corner[0] + max((page.lettering.width(n, SIZE) for _, n in y_scale.ticks), default=0) + 5
    right = corner[0] + width - _PANEL_GAP
    x_scale = Axis(across, left, right)
    title = page.lettering.lines(panel.title, SIZE, right - left, most=1)
    if is_named(panel.title, page.marked):
        canvas.fill([rectangle(left, top, right, floor)], MARKED)
    canvas.write(title, left, corner[1] + _TITLE / 2, "left")
    canvas.rule([((left, y), (right, y)) for y, _ in y_scale.ticks], RULE, 0.5)
    canvas.rule([((x, top), (x, floor + 2)) for x, _ in x_scale.ticks], RULE, 0.5)
    canvas.rule([((left, floor), (right, floor))], MUTED, 0.5)
    for y, name in y_scale.ticks:
        canvas.write([name], left - 3, y, "right", MUTED)
    for x, name in x_scale.ticks:
        canvas.write([name], x, floor + 8, colour=MUTED)
    if any(panel.heights):
        tops = floor - np.array(panel.heights) / max(panel.heights) * _BARS
        bars = zip(pairwise(x_scale(panel.edges)), tops, strict=True)
        canvas.fill([rectangle(start, y, end, floor) for (start, end), y in bars], MUTED, 0.45)
    _plot(canvas, _styled(panel.series), x_scale, y_scale)


def _styled(series: Sequence[Series]) -> list[tuple[Series, Style]]:
    usual = styles()
    return [(each, _REFERENCE if each.style == "reference" else next(usual)) for each in series]


def _plot(
    canvas: Canvas,
    styled: list[tuple[Series, Style]],
    x_scale: Axis,
    y_scale: Axis,
    marked: bool = True,
) -> bool:
    """Whether any series has a point to draw. The data lie on top of bands and references."""
    placed = [(each, style, x_scale(each.x), y_scale(each.y)) for each, style in styled]
    # Many bands on top of one another would hide the lines.
    opacity = 0.45 / max(3, len(styled))
    for series, style, x, y in placed:
        low, high = y_scale(series.low), y_scale(series.high)
        if series.style == "reference":
            canvas.rule(_stretches(x, y), style.colour, 0.8, dashed=True)
        elif series.low and series.style == "line":
            # Each edge of a band stops wherever the other does.
            both = np.where(np.isfinite(low + high), x, np.nan)
            edges = zip(_stretches(both, low), _stretches(both, high), strict=True)
            canvas.fill([lower + upper[::-1] for lower, upper in edges], style.colour, opacity)
        elif series.low:
            canvas.rule(_bars(x, low, x, high), style.colour, 0.8)
    for series, style, x, y in placed:
        marks = np.isfinite(x + y)
        if series.style == "line":
            canvas.rule(_stretches(x, y), style.colour, 1.2)
            marks = marked_points(marks, regular=marked)
        if series.style != "reference":
            canvas.mark(zip(x[marks].tolist(), y[marks].tolist(), strict=True), style, 3)
    return any(np.isfinite(x + y).any() for *_, x, y in placed)


def _stretches(x: Floats, y: Floats) -> list[list[Point]]:
    """The points of a line, cut wherever one is undefined."""
    points = zip(x.tolist(), y.tolist(), strict=True)
    stretches = groupby(points, key=lambda point: math.isnan(sum(point)))
    return [list(stretch) for is_gap, stretch in stretches if not is_gap]
