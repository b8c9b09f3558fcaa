"""A drawing whose marks are made by matplotlib and whose words are set by typst.

One text engine then shapes every script, and chart labels can be searched and copied.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import Literal

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from auditor.api import PALETTE, Floats, format_number
from auditor.api.display import MARKERS
from auditor_plugins.exporters.pdf.page import INK, SIZES, Content, Page

SIZE = SIZES["chart"]
LINE_HEIGHT = 9.5
# The tallest drawing that fits on a page with its title, legend and caption.
TALLEST = 500.0
_MARKERS = dict(zip("os^Dv", MARKERS, strict=True))

Point = tuple[float, float]


class Canvas:
    """Coordinates are points from the top left corner."""

    def __init__(self, width: float, height: float) -> None:
        self._width, self._height = width, height
        self._figure = Figure(figsize=(width / 72, height / 72))
        self._figure.set_layout_engine("none")
        self.axes = self._figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()
        self._labels: list[Content] = []

    def write(
        self,
        lines: Sequence[str],
        x: float,
        y: float,
        align: Literal["left", "center", "right"] = "center",
        colour: str = INK,
        upright: bool = False,
    ) -> None:
        """Printable lines, centred on `y`. Upright ones read upwards from `y`, centred on `x`."""
        for number, text in enumerate(lines):
            step = (number - (len(lines) - 1) / 2) * LINE_HEIGHT
            at = {"x": x + step, "y": y} if upright else {"x": x, "y": y + step}
            self._labels.append(
                {"text": text, "align": align, "colour": colour, "upright": upright, **at}
            )

    def rule(self, segments: Sequence[tuple[Point, Point]], colour: str, width: float) -> None:
        self.axes.add_collection(LineCollection(segments, colors=colour, linewidths=width))

    def finish(self) -> Content:
        self.axes.set(xlim=(0, self._width), ylim=(self._height, 0))
        svg = io.StringIO()
        with matplotlib.rc_context({"svg.image_inline": True, "savefig.bbox": None}):
            self._figure.savefig(svg, format="svg", dpi=200, transparent=True)
        size = {"width": self._width, "height": self._height}
        return {"svg": svg.getvalue(), "labels": self._labels, **size}


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    symbol: str


def styles() -> Iterator[Style]:
    shapes = cycle(_MARKERS.items())
    return (Style(colour, *next(shapes)) for colour in cycle(PALETTE))


def legend(series: Sequence[tuple[str, Style]], page: Page) -> list[Content]:
    return [
        {"name": page.prose(name), "colour": style.colour, "symbol": style.symbol}
        for name, style in series
        if name
    ]


def colour_bar(name: str, colours: Colormap, low: float, high: float, page: Page) -> Content:
    return {
        "name": page.prose(name),
        "stops": [to_hex(tuple(colour)) for colour in colours(np.linspace(0, 1, 17))],
        "ticks": [format_number(value) for value in (low, (low + high) / 2, high)],
    }


class Axis:
    """Maps values to positions between `start` and `end`, with round ticks inside that range."""

    def __init__(self, values: Sequence[float | None], start: float, end: float) -> None:
        known = [value for value in values if value is not None] or [0.0, 1.0]
        low, high = min(known), max(known)
        flat = high - low <= 1e-9 * max(abs(low), abs(high), 1e-3)
        pad = (abs(high) * 0.1 if abs(high) > 1e-12 else 1.0) if flat else (high - low) * 0.05
        self._range, self._span = (low - pad, high + pad), (start, end)
        whole = high - low >= 2 and all(value % 1 == 0 for value in known)
        for bins in (6, 4, 2):
            ticks = MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole).tick_values(*self._range)
            names = _tick_names(np.asarray(ticks))
            if max(map(len, names)) * SIZE * 0.7 * bins < abs(end - start):
                break
        self.ticks = [
            (float(self([tick])[0]), name)
            for tick, name in zip(ticks, names, strict=True)
            if self._range[0] <= tick <= self._range[1]
        ]

    def __call__(self, values: Sequence[float | None]) -> Floats:
        """NaN where a value is None."""
        return np.asarray(np.interp(np.array(values, dtype=float), self._range, self._span))


def _tick_names(ticks: Floats) -> list[str]:
    """With just the digits that tell neighbouring ticks apart."""
    step, size = ticks[1] - ticks[0], np.abs(ticks).max()
    decimals = -int(np.floor(np.log10(step) + 1e-6))
    if size >= 1e9 or size < 1e-4:
        digits = max(0, int(np.floor(np.log10(size))) + decimals)
        return [f"{tick:.{digits}e}" if abs(tick) > step / 2 else "0" for tick in ticks]
    separator = "," if size >= 1e4 else ""  # A year takes none.
    return [f"{tick:z{separator}.{max(0, decimals)}f}" for tick in ticks]


def runs(sizes: Sequence[float], most: float) -> list[slice]:
    """Cuts a sequence into consecutive runs whose sizes each add up to at most `most`."""
    starts, used = [], float("inf")
    for index, size in enumerate(sizes):
        if used + size > most:
            starts.append(index)
            used = 0.0
        used += size
    return [slice(*ends) for ends in pairwise([*starts, len(sizes)])]


def panel_rows(heights: Sequence[float], room: float = TALLEST) -> list[slice]:
    """One panel if the rows fit in `room`, and otherwise panels that go two to a page."""
    return runs(heights, room if sum(heights) <= room else room * 0.56)
