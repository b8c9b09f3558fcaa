"""Rules that keep any plugin's exhibits readable. The window and the PDF apply them as they draw.

The report itself keeps every value.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import compress

from auditor.api.blocks import (
    AnyExhibit,
    IntervalChart,
    Panel,
    PanelChart,
    Series,
    TableBlock,
    XYChart,
)
from auditor.api.formats import format_names, format_number

MOST_BANDS = 3
_MOST_SMALL_PLOTS = 12
_UNDEFINED = format_number(None)
_DASH = "–"
# A count, such as a group's rows, is no estimate.
_ESTIMATE = re.compile(r"[<>]? ?[-−+]?\d[\d,]*(?:\.\d|%|e-| \()")


def legible(block: AnyExhibit) -> AnyExhibit:
    """Without rows in which nothing is defined, and with no more than a few bands in one plot."""
    if isinstance(block, TableBlock):
        return _defined_cells(block)
    if isinstance(block, IntervalChart):
        return _defined_intervals(block)
    if isinstance(block, XYChart) and _count_bands(block.series) > MOST_BANDS:
        return _small_plots(block) or _noting(block, _NO_BANDS, series=_unbanded(block.series))
    if isinstance(block, PanelChart) and any(
        _count_bands(panel.series) > MOST_BANDS for panel in block.panels
    ):
        panels = tuple(p.model_copy(update={"series": _unbanded(p.series)}) for p in block.panels)
        return _noting(block, _NO_BANDS, panels=panels)
    return block


def abridged(block: AnyExhibit, most: int, keep: Collection[str] = ()) -> AnyExhibit:
    """With about `most` rows: those named in `keep`, and then the first. A plot counts as four."""
    if isinstance(block, TableBlock) and len(block.rows) > most:
        shown = _chosen([row[0] for row in block.rows], most, keep)
        return _noting(block, _part(shown, "rows"), rows=tuple(compress(block.rows, shown)))
    if isinstance(block, IntervalChart) and len(block.intervals) > most:
        rows = block.by_label()
        each_row = max(map(len, rows.values()))
        shown = _chosen(list(rows), max(1, most // each_row), keep)
        intervals = [each for row in compress(rows.values(), shown) for each in row[:most]]
        return _noting(block, _part(shown, "rows"), intervals=tuple(intervals))
    if isinstance(block, PanelChart) and len(block.panels) > most // 4:
        shown = _chosen([panel.title for panel in block.panels], most // 4, keep)
        return _noting(block, _part(shown, "plots"), panels=tuple(compress(block.panels, shown)))
    if block.kind == "heat_map" and len(block.rows) > most:
        shown = _chosen(block.rows, most, keep)
        names, values = tuple(compress(block.rows, shown)), tuple(compress(block.values, shown))
        return _noting(block, _part(shown, "rows"), rows=names, values=values)
    return block


def is_named(label: str, names: Collection[str]) -> bool:
    """Whether a row's label is one of `names`, perhaps with an aside such as its size."""
    return label in names or without_aside(label) in names


def without_aside(label: str) -> str:
    """Such as "North" for "North (303 rows)"."""
    return label.rpartition(" (")[0] or label


def _chosen(names: Sequence[str], most: int, keep: Collection[str]) -> list[bool]:
    order = sorted(range(len(names)), key=lambda at: not is_named(names[at], keep))
    first = set(order[:most])
    return [at in first for at in range(len(names))]


def _part(shown: list[bool], noun: str) -> str:
    return f"There is room here for {sum(shown):,} of the {len(shown):,} {noun}."


def _defined_cells(table: TableBlock) -> TableBlock:
    if not any(_UNDEFINED in row[1:] for row in table.rows):
        return table

    def is_void(cells: Sequence[str]) -> bool:
        return _UNDEFINED in cells and not any(map(_ESTIMATE.match, cells))

    rows = [row for row in table.rows if not is_void(row[1:])]
    kept = [
        at == 0 or {row[at] for row in rows} not in ({_UNDEFINED}, {_UNDEFINED, ""})
        for at in range(len(table.columns))
    ]
    gone = [row[0] for row in table.rows if is_void(row[1:])]
    gone += [name for name, is_kept in zip(table.columns, kept, strict=True) if not is_kept]
    rows = [tuple(compress(row, kept)) for row in rows]
    note = _left_out(gone)
    if any(_UNDEFINED in row[1:] for row in rows):
        note += " A dash could not be estimated."
    dashed = [(name, *(_DASH if c == _UNDEFINED else c for c in cells)) for name, *cells in rows]
    changes = {"columns": tuple(compress(table.columns, kept)), "rows": tuple(dashed)}
    return table.model_copy(update={"caption": _joined(table.caption, note), **changes})


def _defined_intervals(chart: IntervalChart) -> AnyExhibit:
    defined = tuple(each for each in chart.intervals if each.value is not None)
    if len(defined) == len(chart.intervals):
        return chart
    gone = (each.label for each in chart.intervals if each.value is None)
    return _noting(chart, _left_out(gone), intervals=defined)


def _left_out(names: Iterable[str]) -> str:
    listed = format_names(dict.fromkeys(names), most=6)
    return listed and f"What could not be estimated is left out, for {listed}."


_NO_BANDS = "The bands are left out, since so many would hide one another."


def _count_bands(series: Sequence[Series]) -> int:
    return sum(each.style == "line" and bool(each.low) for each in series)


def _unbanded(series: Sequence[Series]) -> tuple[Series, ...]:
    bare = {"low": (), "high": ()}
    return tuple(each.model_copy(update=bare) if each.style == "line" else each for each in series)


def _small_plots(chart: XYChart) -> PanelChart | None:
    """One for each series. Those have no slider and no names along x."""
    references = tuple(each for each in chart.series if each.style == "reference")
    curves = [each for each in chart.series if each.style != "reference"]
    if chart.slider or chart.x_names or len(curves) > _MOST_SMALL_PLOTS:
        return None
    names = format_names(each.name for each in references)
    return PanelChart(
        **chart.model_dump(include={"title", "method", "supports", "x_axis", "y_axis"}),
        caption=_joined(chart.caption, names and f"Dashed: {names}."),
        panels=tuple(Panel(title=each.name, series=(each, *references)) for each in curves),
    )


def _noting(block: AnyExhibit, note: str, **changes: object) -> AnyExhibit:
    return block.model_copy(update={"caption": _joined(block.caption, note), **changes})


def _joined(caption: str, note: str) -> str:
    return f"{caption} {note.strip()}".strip()
