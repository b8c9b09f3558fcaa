"""Draws a `HeatMap`, in several panels with one colour scale if it is too large for a page."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, Normalize
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from auditor.api import Floats, HeatMap, format_number
from auditor_plugins.exporters.pdf.canvas import (
    INK,
    LINE_HEIGHT,
    MUTED,
    SIZE,
    TALLEST,
    Canvas,
    colour_bar,
    panel_rows,
    runs,
)
from auditor_plugins.exporters.pdf.page import Content, Page

_WIDEST_CELL, _TALLEST_HEADER = 96.0, 130.0
_SHADES = 65
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


@dataclass(frozen=True)
class _Bands:
    """The rows or the columns: each one's label, and its extent in points."""

    labels: list[list[str]]
    sizes: list[float]

    def take(self, run: range) -> "_Bands":
        return _Bands(self.labels[run.start : run.stop], self.sizes[run.start : run.stop])

    def edges(self, start: float) -> Floats:
        return np.cumsum([start, *self.sizes])


@dataclass(frozen=True)
class _Layout:
    left: float
    top: float
    upright: bool
    """Whether the columns' labels are turned to read upwards."""
    numbered: bool
    """Whether the cells are wide enough to hold their values."""
    colours: Colormap
    scale: Normalize


def draw_heat_map(chart: HeatMap, page: Page) -> Content:
    values = np.array(chart.values, dtype=float).reshape(len(chart.rows), len(chart.columns))
    if np.isnan(values).all():
        return {"panels": []}
    high = float(np.nanmax(np.abs(values))) or 1.0
    low = -high if np.nanmin(values) < 0 else 0.0
    colours = colormaps["RdBu_r" if low else "Blues"].resampled(_SHADES)
    labels = [page.lettering.lines(name, SIZE, page.width * 0.32) for name in chart.rows]
    rows = _Bands(labels, [len(lines) * LINE_HEIGHT + 4 for lines in labels])
    left = _widest(labels, page) + 8
    columns, top, upright = _columns(chart.columns, page.width - left, page)
    numbers = [[format_number(value) for value in values[~np.isnan(values)]]]
    numbered = _widest(numbers, page) + 3 <= min(columns.sizes)
    layout = _Layout(left, top, upright, numbered, colours, Normalize(low, high))
    panels = [
        _panel(values[np.ix_(down, across)], rows.take(down), columns.take(across), layout, page)
        for across in runs(columns.sizes, page.width - left + 0.01)
        for down in panel_rows(rows.sizes, TALLEST - top)
    ]
    note = "A dash marks an undefined value." if np.isnan(values).any() else ""
    bar = colour_bar(chart.scale, colours, low, high, page)
    return {"panels": panels, "colour_bar": bar, "note": note}


def _widest(labels: list[list[str]], page: Page) -> float:
    return max(page.lettering.width(line, SIZE) for line in set().union(*labels))


def _columns(names: tuple[str, ...], room: float, page: Page) -> tuple[_Bands, float, bool]:
    """The columns, the height of their labels, and whether those are upright."""
    lettering = page.lettering
    share = min(room / len(names), _WIDEST_CELL)
    longest = max(lettering.longest_word(lettering.printable(name), SIZE) for name in names)
    if longest + 4 <= share or share > 70:
        labels = [lettering.lines(name, SIZE, share - 4, most=12) for name in names]
        return _Bands(labels, [share] * len(names)), max(map(len, labels)) * LINE_HEIGHT + 4, False
    labels = [lettering.lines(name, SIZE, _TALLEST_HEADER) for name in names]
    sizes = [len(lines) * LINE_HEIGHT + 0.5 for lines in labels]
    spare = max(0.0, room - sum(sizes)) / len(names)
    return _Bands(labels, [size + spare for size in sizes]), _widest(labels, page) + 6, True


def _panel(values: Floats, rows: _Bands, columns: _Bands, layout: _Layout, page: Page) -> Content:
    x, y = columns.edges(layout.left), rows.edges(layout.top)
    x_middle, y_middle = ((x[:-1] + x[1:]) / 2).tolist(), ((y[:-1] + y[1:]) / 2).tolist()
    canvas = Canvas(page.width, float(y[-1]) + 2)
    for lines, at in zip(columns.labels, x_middle, strict=True):
        if layout.upright:
            canvas.write(lines, at, layout.top - 4, "left", upright=True)
        else:
            canvas.write(lines, at, layout.top - 3 - len(lines) * LINE_HEIGHT / 2)
    shares = np.asarray(layout.scale(values))
    _fill_cells(canvas, x, y, shares, layout.colours)
    dashes = [(x_middle[column], y_middle[row]) for row, column in np.argwhere(np.isnan(values))]
    canvas.rule([((across - 2, down), (across + 2, down)) for across, down in dashes], MUTED, 0.7)
    for row, lines in enumerate(rows.labels):
        canvas.write(lines, layout.left - 5, y_middle[row], "right")
        for column in np.flatnonzero(~np.isnan(values[row]) & layout.numbered):
            red, green, blue, _ = layout.colours(float(shares[row, column]))
            ink = INK if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "#FFFFFF"
            text = format_number(values[row, column])
            canvas.write([text], x_middle[column], y_middle[row], colour=ink)
    return canvas.finish()


def _fill_cells(canvas: Canvas, x: Floats, y: Floats, shares: Floats, colours: Colormap) -> None:
    """One path for each shade, which is many times quicker than one for each cell."""
    shades = np.minimum(np.floor(shares * _SHADES), _SHADES - 1)
    for shade in np.unique(shades[~np.isnan(shades)]):
        row, column = np.nonzero(shades == shade)
        corners = np.stack(
            [x[column[:, None] + _CORNERS[:, 0]], y[row[:, None] + _CORNERS[:, 1]]], axis=-1
        )
        path = Path.make_compound_path_from_polys(corners)
        canvas.axes.add_artist(
            PathPatch(path, facecolor=colours(int(shade)), edgecolor="white", linewidth=0.5)
        )
