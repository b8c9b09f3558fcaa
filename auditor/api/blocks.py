"""The kinds of evidence in a report section: plain data, which the window and the PDF both draw.

All text is literal. Nothing in a block is ever read as markup.
"""

import base64
import math
import zlib
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, PositiveInt, model_validator

from auditor.api.arrays import Floats
from auditor.api.record import Number, Record
from auditor.api.stats import Estimate

Style = Literal["line", "points", "reference"]

# More than a head at 0.5 mm, yet a stranger's report cannot ask for unbounded memory.
_MOST_VOXELS = 2**26


def _expect(count: int, found: int, parts: str, of: str) -> None:
    if found != count:
        raise ValueError(f"There are {found:,} {parts} for {count:,} {of}")


class TextBlock(Record):
    kind: Literal["text"] = "text"
    title: str = ""
    text: str


class Exhibit(Record):
    """A block with a title above it and a caption that says how to read it."""

    title: str
    caption: str = ""
    method: str | None = None
    """The one model that it is about, if it is not about several or about the data."""
    supports: tuple[str, ...] = ()
    """The codes of the findings, of any check, that it shows. It may then stand beside them in
    their question's chapter, or on page one. In a section where no exhibit names a code, the
    first ones are taken to show that section's findings."""


class TableBlock(Exhibit):
    kind: Literal["table"] = "table"
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]

    @model_validator(mode="after")
    def _rows_fit(self) -> Self:
        for row in self.rows:
            _expect(len(self.columns), len(row), "cells in a row", "columns")
        return self


class Interval(Record):
    label: str
    series: str = ""
    value: Number
    low: Number = None
    high: Number = None

    @classmethod
    def of(cls, label: str, series: str, estimate: Estimate) -> Self:
        low, high = estimate.low, estimate.high
        return cls(label=label, series=series, value=estimate.value, low=low, high=high)


class IntervalChart(Exhibit):
    """Points with error bars: a row for each label, a colour for each series, in order of use."""

    kind: Literal["intervals"] = "intervals"
    axis: str
    intervals: tuple[Interval, ...]
    reference: Number = None
    """Where to draw a line across the rows."""

    def by_label(self) -> dict[str, list[Interval]]:
        groups: dict[str, list[Interval]] = {}
        for interval in self.intervals:
            groups.setdefault(interval.label, []).append(interval)
        return groups


class Series(Record):
    """A line or points, with a band from `low` to `high` where those are given."""

    name: str
    x: tuple[Number, ...]
    y: tuple[Number, ...]
    low: tuple[Number, ...] = ()
    high: tuple[Number, ...] = ()
    style: Style = "line"
    """A reference is a line to compare the data with. It is drawn dashed and grey."""

    @classmethod
    def of(
        cls, name: str, x: Sequence[float], y: Sequence[Estimate], style: Style = "line"
    ) -> Self:
        """These estimates, with their intervals as the band."""
        values, low, high = (tuple(getattr(e, end) for e in y) for end in ("value", "low", "high"))
        return cls(name=name, x=tuple(x), y=values, low=low, high=high, style=style)

    @model_validator(mode="after")
    def _lengths_match(self) -> Self:
        for name in ("y", "low", "high") if self.low or self.high else ("y",):
            _expect(len(self.x), len(getattr(self, name)), f"values of {name}", "of x")
        return self


class XYChart(Exhibit):
    kind: Literal["xy"] = "xy"
    x_axis: str
    y_axis: str
    series: tuple[Series, ...]
    slider: bool = False
    """Whether the window adds a slider along x, which reads off every series and names the lowest.
    The series then share their x values, and the slider starts at the last."""
    x_names: tuple[str, ...] = ()
    """What x = 0, 1, 2 and so on stand for, such as periods. The axis then shows these."""

    def x_ticks(self, most: int) -> list[tuple[int, str]]:
        """Evenly spaced ones of `x_names`, each with its x."""
        return list(enumerate(self.x_names))[:: math.ceil(len(self.x_names) / max(1, most)) or 1]

    @model_validator(mode="after")
    def _slider_has_one_axis(self) -> Self:
        if self.slider and len({series.x for series in self.series}) > 1:
            raise ValueError("The series of a chart with a slider must share their x values")
        return self


class Panel(Record):
    """One small plot. Beneath it is a histogram, if `edges` along x and `heights` are given."""

    title: str
    series: tuple[Series, ...]
    edges: tuple[FiniteFloat, ...] = ()
    heights: tuple[Annotated[FiniteFloat, Field(ge=0)], ...] = ()
    """On any scale, since the tallest bar always has the same height."""

    @model_validator(mode="after")
    def _bars_fit(self) -> Self:
        _expect(max(0, len(self.edges) - 1), len(self.heights), "heights", "bars")
        return self


class PanelChart(Exhibit):
    """Small plots side by side, on common axes. It has no key: the caption names the series."""

    kind: Literal["panels"] = "panels"
    x_axis: str
    y_axis: str
    panels: tuple[Panel, ...]

    def all_series(self) -> list[Series]:
        return [each for panel in self.panels for each in panel.series]

    def ranges(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The least and the most of x, and of y. They always differ."""
        series = self.all_series()
        across = [*(x for s in series for x in s.x), *(x for p in self.panels for x in p.edges)]
        return _range(across), _range([y for s in series for y in (*s.y, *s.low, *s.high)])


def _range(values: Sequence[float | None]) -> tuple[float, float]:
    known = [value for value in values if value is not None] or [0.0]
    low, high = min(known), max(known)
    return low, high if high > low else low + max(1.0, abs(low))


class HeatMap(Exhibit):
    """`values[row][column]`; `scale` names what the colour shows."""

    kind: Literal["heat_map"] = "heat_map"
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    values: tuple[tuple[Number, ...], ...]
    scale: str = ""

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        _expect(len(self.rows), len(self.values), "rows of values", "row names")
        for row in self.values:
            _expect(len(self.columns), len(row), "values in a row", "columns")
        return self


class Volume(Record):
    """A 3D map in RAS order, stored as 255 levels from `low` to `high`."""

    name: str
    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    low: FiniteFloat
    high: FiniteFloat
    data: str

    @model_validator(mode="after")
    def _data_fits(self) -> Self:
        voxels = math.prod(self.shape)
        if voxels > _MOST_VOXELS:
            raise ValueError(f"A map has at most {_MOST_VOXELS:,} voxels, not {voxels:,}")
        _expect(voxels, len(self._levels()), "stored values", "voxels in its shape")
        return self

    @classmethod
    def pack(cls, name: str, values: Floats) -> Self:
        high = float(np.abs(values).max())
        # A signed map gets a symmetric range, so that zero is one of the levels.
        low = -high if values.min() < 0 else 0.0
        levels = np.rint((values - low) / (high - low or 1.0) * 254).astype(np.uint8)
        data = base64.b64encode(zlib.compress(levels.tobytes())).decode()
        return cls(name=name, shape=values.shape, low=low, high=high, data=data)

    def unpack(self) -> Floats:
        levels = np.frombuffer(self._levels(), dtype=np.uint8).reshape(self.shape)
        return self.low + levels * ((self.high - self.low) / 254)

    def _levels(self) -> bytes:
        """At most one more than the shape holds, which is enough to notice an excess."""
        most = math.prod(self.shape) + 1
        try:
            return zlib.decompressobj().decompress(base64.b64decode(self.data), most)
        except zlib.error:
            raise ValueError("The map's data cannot be unpacked") from None


class VolumeSlices(Exhibit):
    """Maps over a background on one grid. All are cohort averages, never one person's scan."""

    kind: Literal["volume_slices"] = "volume_slices"
    background: Volume
    overlays: tuple[Volume, ...] = ()
    voxel_size: tuple[float, float, float] = (1.0, 1.0, 1.0)
    origin: tuple[FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    """The centre of the first voxel in mm, if the grid lies along the world's axes."""
    threshold: Annotated[FiniteFloat, Field(ge=0)] = 0.0
    """Values that are smaller in size are drawn without colour."""
    scale: str = ""

    @model_validator(mode="after")
    def _one_grid(self) -> Self:
        if any(overlay.shape != self.background.shape for overlay in self.overlays):
            raise ValueError("Each overlay must have the background's shape")
        if not all(0 < size < math.inf for size in self.voxel_size):
            raise ValueError("Voxel sizes must be positive")
        return self

    def peaks(self) -> list[tuple[int, ...]]:
        """The voxels to cut every overlay through: the peaks of the first, and of any other whose
        peak lies elsewhere. With no overlay to show, the centre."""
        found: list[tuple[int, ...]] = []
        for values in (overlay.unpack() for overlay in self.overlays):
            if np.abs(values).max() > self.threshold:
                at = _peak(np.abs(values))
                if all(np.abs(np.subtract(at, other)).max() > 2 for other in found):
                    found.append(at)
        return found or [tuple(side // 2 for side in self.background.shape)]


def _peak(size: Floats) -> tuple[int, ...]:
    """The largest voxel of the 3×3×3 region that is largest on average."""
    from scipy.ndimage import uniform_filter

    centre = np.unravel_index(uniform_filter(size, 3, mode="constant").argmax(), size.shape)
    region = tuple(slice(max(0, at - 1), at + 2) for at in centre)
    within = np.unravel_index(size[region].argmax(), size[region].shape)
    return tuple(int(part.start + at) for part, at in zip(region, within, strict=True))


AnyExhibit = TableBlock | IntervalChart | XYChart | PanelChart | HeatMap | VolumeSlices
Block = Annotated[TextBlock | AnyExhibit, Field(discriminator="kind")]
