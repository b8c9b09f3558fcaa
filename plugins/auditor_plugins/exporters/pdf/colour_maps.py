"""Draws the blocks that show values as colours: `HeatMap` and `VolumeSlices`."""

from itertools import chain

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, to_hex

from auditor.api import Floats, HeatMap, VolumeSlices, format_number
from auditor.api.display import colour_range, format_coordinate
from auditor_plugins.exporters.pdf.canvas import (
    LINE_HEIGHT,
    SIZE,
    TALLEST,
    Canvas,
    colour_bar,
    panel_rows,
    rectangle,
    runs,
)
from auditor_plugins.exporters.pdf.page import INK, MUTED, Content, Page

_WIDEST_CELL, _TALLEST_HEADER = 96.0, 130.0
_SHADES = 65
# By the RAS axis that a plane cuts: its name, and the directions to its left and right.
_PLANES = (("Sagittal", "P", "A"), ("Coronal", "L", "R"), ("Axial", "L", "R"))
_TALLEST_SLICE, _SIDE = 150.0, 9.0
_NOTE = "L and R are the subject's left and right; A is anterior and P posterior."

_Row = tuple[str, tuple[Floats, Colormap, float, float] | None]
"""A row's title, and its overlay with the colours and the ends of their scale."""


def draw_heat_map(chart: HeatMap, page: Page) -> Content:
    """In several panels with one colour scale, if it is too large for a page."""
    values = np.array(chart.values, dtype=float).reshape(len(chart.rows), len(chart.columns))
    if np.isnan(values).all():
        return {"panels": []}
    grid = _Grid(chart, values, page)
    panels = [
        grid.panel(down, across)
        for across in runs(grid.widths, page.width - grid.left + 0.01)
        for down in panel_rows(grid.heights, TALLEST - grid.top)
    ]
    note = "A dash marks an undefined value." if np.isnan(values).any() else ""
    bar = colour_bar(chart.scale, grid.colours, grid.low, grid.high, page)
    return {"panels": panels, "colour_bar": bar, "note": note}


class _Grid:
    """A heat map's cells, in points. They begin at `left` and `top`, past the labels' lines."""

    def __init__(self, chart: HeatMap, values: Floats, page: Page) -> None:
        self.values, self.page, lettering = values, page, page.lettering
        self.low, self.high = colour_range(values)
        self.colours = colormaps["RdBu_r" if self.low else "Blues"].resampled(_SHADES)
        shades = self.colours(np.arange(_SHADES))[:, :3]
        self.fills = [to_hex(tuple(shade)) for shade in shades]
        self.inks = [INK if light > 0.5 else "#FFFFFF" for light in shades @ (0.3, 0.59, 0.11)]
        self.rows = [lettering.lines(name, SIZE, page.width * 0.32) for name in chart.rows]
        self.heights = [len(lines) * LINE_HEIGHT + 4 for lines in self.rows]
        self.left = lettering.widest(chain(*self.rows), SIZE) + 8

        names, room = chart.columns, page.width - self.left
        share = min(room / len(names), _WIDEST_CELL)
        longest = max(lettering.longest_word(lettering.printable(name), SIZE) for name in names)
        self.upright = longest + 4 > share and share <= 70
        """Whether the columns' labels are turned to read upwards."""
        if self.upright:
            self.columns = [lettering.lines(name, SIZE, _TALLEST_HEADER) for name in names]
            least = [len(lines) * LINE_HEIGHT + 0.5 for lines in self.columns]
            spare = max(0.0, room - sum(least)) / len(names)
            self.widths = [width + spare for width in least]
            self.top = lettering.widest(chain(*self.columns), SIZE) + 6
        else:
            self.columns = [lettering.lines(name, SIZE, share - 4, most=12) for name in names]
            self.widths = [share] * len(names)
            self.top = max(map(len, self.columns)) * LINE_HEIGHT + 4
        numbers = map(format_number, values[~np.isnan(values)].tolist())
        self.numbered = lettering.widest(numbers, SIZE) + 3 <= min(self.widths)
        """Whether the cells are wide enough to hold their values."""

    def panel(self, down: slice, across: slice) -> Content:
        """A drawing of these rows and columns."""
        values = self.values[down, across]
        x = np.cumsum([self.left, *self.widths[across]])
        y = np.cumsum([self.top, *self.heights[down]])
        x_middle, y_middle = ((x[:-1] + x[1:]) / 2).tolist(), ((y[:-1] + y[1:]) / 2).tolist()
        canvas = Canvas(self.page.width, float(y[-1]) + 2)
        for lines, at in zip(self.columns[across], x_middle, strict=True):
            if self.upright:
                canvas.write(lines, at, self.top - 4, "left", upright=True)
            else:
                canvas.write(lines, at, self.top - 3 - len(lines) * LINE_HEIGHT / 2)
        shares = (values - self.low) / (self.high - self.low)
        shades = np.minimum(np.floor(shares * _SHADES), _SHADES - 1)
        self._fill_cells(canvas, x.tolist(), y.tolist(), shades)
        gaps = [(x_middle[column], y_middle[row]) for row, column in np.argwhere(np.isnan(values))]
        canvas.rule([((at - 2, level), (at + 2, level)) for at, level in gaps], MUTED, 0.7)
        for row, lines in enumerate(self.rows[down]):
            canvas.write(lines, self.left - 5, y_middle[row], "right")
            for column in np.flatnonzero(~np.isnan(values[row]) & self.numbered):
                text, ink = format_number(values[row, column]), self.inks[int(shades[row, column])]
                canvas.write([text], x_middle[column], y_middle[row], colour=ink)
        return canvas.finish()

    def _fill_cells(self, canvas: Canvas, x: list[float], y: list[float], shades: Floats) -> None:
        """One path for each shade, which is many times quicker than one for each cell."""
        for shade in np.unique(shades[~np.isnan(shades)]):
            cells = (
                rectangle(x[column], y[row], x[column + 1], y[row + 1])
                for row, column in np.argwhere(shades == shade).tolist()
            )
            canvas.fill(cells, self.fills[int(shade)], edge="white")


def draw_volume_slices(block: VolumeSlices, page: Page) -> Content:
    """A row for each overlay, all at the same slices and on one colour scale."""
    cuts = _cuts(block)
    if not block.overlays:
        panel = _slice_panel([(block.background.name, None)], block, cuts, page)
        return {"panels": [panel], "note": _NOTE}
    maps = [overlay.unpack() for overlay in block.overlays]
    low, high = colour_range(*maps)
    colours = colormaps["RdBu_r" if low else "YlOrRd"]
    rows: list[_Row] = [
        (overlay.name, (values, colours, low, high))
        for overlay, values in zip(block.overlays, maps, strict=True)
    ]
    panels = [_slice_panel(rows[own], block, cuts, page) for own in runs([1] * len(rows), 3)]
    fading = "Colour fades out near zero."
    if block.threshold:
        fading = f"Values under {format_number(block.threshold)} in size have no colour."
    note = f"Grey: {block.background.name}. {fading} {_NOTE}"
    bar = colour_bar(block.scale, colours, low, high, page)
    return {"panels": panels, "colour_bar": bar, "note": page.prose(note)}


def _cuts(block: VolumeSlices) -> list[tuple[int, int]]:
    """The axis and position of each slice: three planes through the first and the last peak."""
    shape, peaks = block.background.shape, block.peaks()
    # A single slice has one plane worth drawing.
    axes = [axis for axis in range(3) if np.delete(shape, axis).min() > 1]
    axes = axes or [int(np.argmin(shape))]
    return list(dict.fromkeys((axis, at[axis]) for axis in axes for at in (peaks[0], peaks[-1])))


def _slice_panel(
    rows: list[_Row], block: VolumeSlices, cuts: list[tuple[int, int]], page: Page
) -> Content:
    """Up to three rows in one drawing, so that they are compared on one page."""
    background, shape = block.background.unpack(), block.background.shape
    extent = np.multiply(shape, block.voxel_size)
    millimetres = np.array([np.delete(extent, axis) for axis, _ in cuts])
    room = page.width - 2 * _SIDE * len(cuts)
    tallest = min(_TALLEST_SLICE, TALLEST / len(rows) - 4 * LINE_HEIGHT)
    sizes = millimetres * min(room / millimetres[:, 0].sum(), tallest / millimetres[:, 1].max())
    titles = [page.lettering.lines(name, SIZE, page.width) for name, _ in rows]
    heading, depth = max(map(len, titles)) * LINE_HEIGHT + 8, float(sizes[:, 1].max())
    foot = len(rows) * (heading + depth)
    canvas = Canvas(page.width, foot + 4 + 2 * LINE_HEIGHT)
    gap = (page.width - float(sizes[:, 0].sum())) / len(cuts)
    grey = 0.8 * (background - background.min()) / (np.ptp(background) or 1.0)
    for number, ((_, overlay), title) in enumerate(zip(rows, titles, strict=True)):
        top, left = number * (heading + depth) + heading, gap / 2
        middle = top + depth / 2
        canvas.write(title, 0, top - heading / 2, "left")
        for (axis, at), (width, height) in zip(cuts, sizes.tolist(), strict=True):
            pixels = grey.take(at, axis)[..., None].repeat(3, axis=-1)
            if overlay:
                values, colours, low, high = overlay
                size = np.abs(plane := values.take(at, axis))
                opacity = (np.clip(size / high * 3, 0, 1) * (size >= block.threshold))[..., None]
                tint = np.asarray(colours((plane - low) / (high - low)))[..., :3]
                pixels += opacity * (tint - pixels)
            frame = rectangle(left - 0.5, top - 0.5, left + width + 0.5, top + depth + 0.5)
            canvas.fill([frame], "black")
            box = (left, middle - height / 2, left + width, middle + height / 2)
            canvas.picture(np.rot90(pixels.clip(0, 1)), box)
            _, to_left, to_right = _PLANES[axis]
            canvas.write([to_left], left - 2, middle, "right")
            canvas.write([to_right], left + width + 2, middle, "left")
            if number == len(rows) - 1:
                lines = page.lettering.lines(_place(block, axis, at), SIZE, width + gap - 2)
                level = foot + 3 + len(lines) * LINE_HEIGHT / 2
                canvas.write(lines, left + width / 2, level, colour=MUTED)
            left += width + gap
    return canvas.finish()


def _place(block: VolumeSlices, axis: int, at: int) -> str:
    where = f"slice {at + 1} of {block.background.shape[axis]}"
    if block.origin:
        where = format_coordinate(axis, block.origin[axis] + at * block.voxel_size[axis])
    return f"{_PLANES[axis][0]}, {where}"
