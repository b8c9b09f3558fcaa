"""A drawing whose marks are SVG paths and whose words are set by typst.

One text engine then shapes every script, and chart labels can be searched and copied.
"""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import Literal

import numpy as np
from matplotlib.colors import Colormap, to_hex
from matplotlib.ticker import MaxNLocator
from PIL import Image

from auditor.api import PALETTE, Floats, format_number
from auditor.api.display import MARKERS
from auditor_plugins.exporters.pdf.page import INK, SIZES, Content, Page

SIZE = SIZES["chart"]
LINE_HEIGHT = 9.5
# The tallest drawing that fits on a page with its title, legend and caption.
TALLEST = 500.0
_PIXELS_PER_POINT = 200 / 72
# The path of each of `MARKERS`, from its centre: r is half its size, d its size, and s is r √2.
_OUTLINES = (
    "m-{r} 0a{r} {r} 0 1 0 {d} 0a{r} {r} 0 1 0 -{d} 0z",
    "m-{r} -{r}h{d}v{d}h-{d}z",
    "m0 -{r}l{r} {d}h-{d}z",
    "m0 -{s}l{s} {s}l-{s} {s}l-{s} -{s}z",
    "m0 {r}l{r} -{d}h-{d}z",
)

Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Style:
    colour: str
    outline: str
    symbol: str


class Canvas:
    """Coordinates are points from the top left corner. Later marks lie on top of earlier ones.

    The SVG holds only numbers and our own colours, never a user's text.
    """

    def __init__(self, width: float, height: float) -> None:
        self._width, self._height = width, height
        self._elements: list[str] = []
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

    def rule(
        self, lines: Iterable[Iterable[Point]], colour: str, width: float, dashed: bool = False
    ) -> None:
        """A line through each sequence of points."""
        dashes = ' stroke-dasharray="3 1.3"' if dashed else ""
        pen = f'stroke="{colour}" stroke-width="{width}" stroke-linejoin="round"{dashes}'
        self._path(map(_through, lines), f'fill="none" {pen}')

    def fill(
        self,
        polygons: Iterable[Iterable[Point]],
        colour: str,
        opacity: float = 1.0,
        edge: str = "none",
    ) -> None:
        paint = f'fill="{colour}" fill-opacity="{opacity:.3f}" stroke="{edge}" stroke-width="0.5"'
        self._path((f"{_through(corners)}z" for corners in polygons), paint)

    def mark(self, points: Iterable[Point], style: Style, size: float) -> None:
        outline = style.outline.format(r=size / 2, d=size, s=round(size / 2**0.5, 2))
        paint = f'fill="{style.colour}" stroke="{style.colour}"'
        self._path((_through([point]) + outline for point in points), paint)

    def picture(self, pixels: Floats, box: Box) -> None:
        """`pixels` is (rows from the top, columns, 3), from 0 to 1."""
        left, top, right, bottom = box
        image = Image.fromarray(np.rint(pixels * 255).astype(np.uint8))
        # Enlarged here, since some viewers would blur the voxels into one another.
        across = max(1, round((right - left) * _PIXELS_PER_POINT))
        down = max(1, round((bottom - top) * _PIXELS_PER_POINT))
        png = io.BytesIO()
        image.resize((across, down), Image.Resampling.NEAREST).save(png, "png", compress_level=1)
        self._elements.append(
            f'<image x="{left}" y="{top}" width="{right - left}" height="{bottom - top}" '
            'preserveAspectRatio="none" image-rendering="optimizeSpeed" '
            f'href="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"/>'
        )

    def finish(self) -> Content:
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self._width} {self._height}">'
            f"{''.join(self._elements)}</svg>"
        )
        return {"svg": svg, "labels": self._labels, "width": self._width, "height": self._height}

    def _path(self, parts: Iterable[str], paint: str) -> None:
        if path := "".join(parts):
            self._elements.append(f'<path d="{path}" {paint}/>')


def _through(points: Iterable[Point]) -> str:
    return "M" + " ".join([f"{x:.2f} {y:.2f}" for x, y in points])


def rectangle(left: float, top: float, right: float, bottom: float) -> list[Point]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def styles() -> Iterator[Style]:
    shapes = cycle(zip(_OUTLINES, MARKERS, strict=True))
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
            (place, name)
            for tick, place, name in zip(ticks, self(list(ticks)).tolist(), names, strict=True)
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
