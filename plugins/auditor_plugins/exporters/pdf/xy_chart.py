"""Draws an `XYChart`."""

from dataclasses import replace

import numpy as np

from auditor.api import Series, XYChart
from auditor_plugins.exporters.pdf.canvas import (
    MUTED,
    RULE,
    SIZE,
    Canvas,
    Scale,
    Style,
    legend,
    styles,
)
from auditor_plugins.exporters.pdf.page import Content, Page

_TOP, _BOTTOM, _AXIS, _RIGHT = 5.0, 190.0, 14.0, 20.0
_REFERENCE = Style(MUTED, marker="", symbol="- -")


def draw_xy(chart: XYChart, page: Page) -> Content:
    y_scale = Scale([v for s in chart.series for v in (*s.y, *s.low, *s.high)], _BOTTOM, _TOP)
    left = max(_RIGHT, *(page.lettering.width(name, SIZE) + 8 for _, name in y_scale.ticks))
    right = page.width - _RIGHT
    x_scale = Scale([x for series in chart.series for x in series.x], left, right)
    canvas = Canvas(page.width, _BOTTOM + _AXIS)
    canvas.rule([((left, y), (right, y)) for y, _ in y_scale.ticks], RULE, 0.5)
    canvas.rule([((x, _TOP), (x, _BOTTOM + 2)) for x, _ in x_scale.ticks], RULE, 0.5)
    canvas.rule([((left, _BOTTOM), (right, _BOTTOM))], MUTED, 0.5)
    for y, name in y_scale.ticks:
        canvas.write([name], left - 4, y, "right", MUTED)
    for x, name in x_scale.ticks:
        canvas.write([name], x, _BOTTOM + 9, colour=MUTED)
    usual = styles()
    styled = [(s, _REFERENCE if s.style == "reference" else next(usual)) for s in chart.series]
    if chart.slider:
        # Its curves are computed, so their points are no observations to mark.
        styled = [
            (s, replace(style, symbol="━") if s.style == "line" else style) for s, style in styled
        ]
    drawn = [_plot(canvas, chart, series, style, x_scale, y_scale) for series, style in styled]
    return {
        "legend": legend([(series.name, style) for series, style in styled], page),
        "panels": [canvas.finish()] if any(drawn) else [],
        "x_axis": {"name": page.prose(chart.x_axis), "left": left, "right": _RIGHT},
        "y_axis": page.prose(chart.y_axis),
    }


def _plot(
    canvas: Canvas, chart: XYChart, series: Series, style: Style, x_scale: Scale, y_scale: Scale
) -> bool:
    """Whether the series has any point to draw."""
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
            alpha = min(0.15, 0.45 / len(chart.series))
            canvas.axes.fill_between(x, low, high, color=style.colour, alpha=alpha, linewidth=0)
        else:
            canvas.axes.vlines(x, low, high, color=style.colour, linewidth=0.8)
    # A line needs only a few markers, but a point between two gaps shows as nothing without one.
    neighbours = np.pad(known, 1)
    marked = ~(neighbours[:-2] | neighbours[2:])
    if not (is_line and chart.slider):
        marked[:: max(1, len(x) // 10) if is_line else 1] = True
    canvas.axes.plot(
        x,
        y,
        color=style.colour,
        linestyle="-" if is_line else "",
        linewidth=1.2,
        marker=style.marker,
        markersize=3,
        markevery=np.flatnonzero(marked).tolist(),
        zorder=3,
    )
    return bool(known.any())
