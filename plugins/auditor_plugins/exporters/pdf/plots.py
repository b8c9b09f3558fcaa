"""Draws the blocks that have axes: `IntervalChart`, `XYChart` and `PanelChart`."""

from dataclasses import dataclass, replace

import numpy as np

from auditor.api import Interval, IntervalChart, Panel, PanelChart, Series, XYChart, format_interval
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
_REFERENCE = Style(MUTED, marker="", symbol="- -")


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
    """As a forest plot, with each estimate written beside its mark."""
    series = dict(zip(dict.fromkeys(i.series for i in chart.intervals), styles(), strict=False))
    rows = _rows(chart, page)
    labels = [line for row in rows for line in row.lines]
    estimates = [format_interval(i.value, i.low, i.high) for i in chart.intervals]
    left = page.lettering.widest(labels, SIZE) + 14
    right = page.lettering.widest(estimates, SIZE) + 14
    values = [value for i in chart.intervals for value in (i.value, i.low, i.high)]
    scale = Axis([*values, chart.reference], left, page.width - right)
    return {
        "legend": [] if page.is_compact and len(series) < 2 else legend([*series.items()], page),
        "note": _MARKED_NOTE if any(row.is_marked for row in rows) else "",
        "panels": [
            _interval_panel(rows[run], series, scale, chart.reference, page)
            for run in panel_rows([row.height for row in rows])
        ],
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
            canvas.axes.axhspan(top, top + row.height, color=colour, linewidth=0, zorder=0)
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


def _mark(canvas: Canvas, placed: list[tuple[float, Interval]], scale: Axis, style: Style) -> None:
    bars = [(y, scale([i.low, i.high])) for y, i in placed if None not in (i.low, i.high)]
    canvas.rule([((low, y), (high, y)) for y, (low, high) in bars], style.colour, 1.3)
    x, y = scale([interval.value for _, interval in placed]), [y for y, _ in placed]
    canvas.axes.plot(x, y, style.marker, color=style.colour, markersize=4, zorder=3)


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
    usual = styles()
    styled = [(s, _REFERENCE if s.style == "reference" else next(usual)) for s in chart.series]
    if chart.slider:
        # Its curves are computed, so their points are no observations to mark.
        styled = [
            (s, replace(style, symbol="━") if s.style == "line" else style) for s, style in styled
        ]
    drawn = [
        _plot(canvas, series, style, x_scale, y_scale, len(styled), marked=not chart.slider)
        for series, style in styled
    ]
    return {
        "legend": legend([(series.name, style) for series, style in styled], page),
        "panels": [canvas.finish()] if any(drawn) else [],
        "x_axis": {"name": page.prose(chart.x_axis), "left": left, "right": _RIGHT},
        "y_axis": page.prose(chart.y_axis),
    }


def draw_panels(chart: PanelChart, page: Page) -> Content:
    drawings, width = [], page.width / min(_ACROSS, max(2, len(chart.panels)))
    for start in range(0, len(chart.panels), _ACROSS * _DOWN):
        panels = chart.panels[start : start + _ACROSS * _DOWN]
        canvas = Canvas(page.width, -(-len(panels) // _ACROSS) * _PANEL)
        for number, panel in enumerate(panels):
            down, across = divmod(number, _ACROSS)
            _small_plot(canvas, panel, chart, (across * width, down * _PANEL), width, page)
        drawings.append(canvas.finish())
    return {
        "panels": drawings,
        "note": _MARKED_NOTE if any(is_named(p.title, page.marked) for p in chart.panels) else "",
        "x_axis": {"name": page.prose(chart.x_axis), "left": 0, "right": 0},
        "y_axis": page.prose(chart.y_axis),
    }


def _small_plot(
    canvas: Canvas, panel: Panel, chart: PanelChart, corner: Point, width: float, page: Page
) -> None:
    across, up = chart.ranges()
    top, floor = corner[1] + _TITLE, corner[1] + _PANEL - _AXIS - _PANEL_GAP / 2
    y_scale = Axis(up, floor - _BARS, top)
    left = corner[0] + max((page.lettering.width(n, SIZE) for _, n in y_scale.ticks), default=0) + 5
    right = corner[0] + width - _PANEL_GAP
    x_scale = Axis(across, left, right)
    title = page.lettering.lines(panel.title, SIZE, right - left, most=1)
    if is_named(panel.title, page.marked):
        canvas.axes.fill_between([left, right], top, floor, color=MARKED, linewidth=0, zorder=0)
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
        edges = x_scale(panel.edges)
        canvas.axes.stairs(tops, edges, baseline=floor, fill=True, color=MUTED, alpha=0.45, lw=0)
    usual = styles()
    for series in panel.series:
        style = _REFERENCE if series.style == "reference" else next(usual)
        _plot(canvas, series, style, x_scale, y_scale, len(panel.series))


def _plot(
    canvas: Canvas,
    series: Series,
    style: Style,
    x_scale: Axis,
    y_scale: Axis,
    among: int,
    marked: bool = True,
) -> bool:
    """Whether the series, one `among` several, has any point to draw."""
    x, y = x_scale(series.x), y_scale(series.y)
    known = np.isfinite(x + y)
    if series.style == "reference":
        canvas.axes.plot(x, y, "--", color=style.colour, linewidth=0.8)
        return bool(known.any())
    is_line = series.style == "line"
    if series.low and series.high:
        low, high = y_scale(series.low), y_scale(series.high)
        if is_line:
            # Many bands on top of one another would hide the lines.
            alpha = min(0.15, 0.45 / among)
            canvas.axes.fill_between(x, low, high, color=style.colour, alpha=alpha, linewidth=0)
        else:
            canvas.axes.vlines(x, low, high, color=style.colour, linewidth=0.8)
    marks = marked_points(known, regular=marked) if is_line else known
    canvas.axes.plot(
        x,
        y,
        color=style.colour,
        linestyle="-" if is_line else "",
        linewidth=1.2,
        marker=style.marker,
        markersize=3,
        markevery=np.flatnonzero(marks).tolist(),
        zorder=3,
    )
    return bool(known.any())
