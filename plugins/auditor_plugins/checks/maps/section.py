"""The section of `maps`: each model's map, and the map of what control removed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np

from auditor.api import (
    Block,
    Dataset,
    Floats,
    Gradients,
    Measure,
    Predictions,
    RowArrays,
    ScanMap,
    Section,
    format_count,
    format_names,
)
from auditor.api.voxel_grid import CoarseGrid
from auditor_plugins.checks.maps.exhibits import Map, by_region, slices
from auditor_plugins.checks.maps.noise import BeyondNoise

_REMOVED = "Removed by control"
_MOST_DRAWN = 4
_FAINT = 1 / 3
_ALONE = (
    "The same map on a scale of its own, since it is faint beside the others. Small weights over "
    "many voxels can still move a score far."
)


def maps_section(
    data: Dataset, fitted: Sequence[Predictions], threshold: float, rate: float
) -> Section:
    scans = data.arrays
    assert scans is not None
    gradients = {each.request.method: own for each in fitted if (own := _mean_gradients(each))}
    if not gradients or len(scans.shape) - bool(scans.channels) != 3:
        message = (
            "There is no map, since no model here was trained on the voxels and gives its gradient "
            "in each. A model of your own gives none."
        )
        return Section.only("maps", "not_applicable", message)
    voxels = CoarseGrid(scans.shape, 1)
    mean = voxels.mean(scans, data.weight)
    # A check's scans are capped, so a voxel that stands out in only a few subjects has no spread.
    spread = voxels.deviation(scans, mean, data.weight)
    maps = [
        Map(method, f'"{method}"', each.score * spread, each.scale or data.task.link_unit)
        for method, each in gradients.items()
    ]
    summary = "The maps show where the trained models look. They are no test of any region."
    measures: list[Measure] = []
    controlled = (each for each in fitted if each.request.method in gradients)
    if lead := next((each for each in controlled if each.fits[0].control), None):
        maps.sort(key=lambda each: each.method == lead.request.method)
        if (removed := gradients[lead.request.method].removed) is not None:
            values, summary = _beyond_noise(removed * spread, data, lead, mean, rate, summary)
            maps.append(replace(maps[-1], title=_REMOVED, values=values, removed=True))
    classes = data.classes if len(maps[0].values) > 1 else (None,)
    distinct = _distinct(maps)
    blocks = list(_drawn(distinct, mean, scans, classes, threshold))
    if scans.regions:
        measures, table = by_region(distinct, scans.regions, classes)
        blocks.insert(1, table)
    if data.z.columns.empty:
        # Scripts find the same files, and none is left over from an audit that had a confounder.
        maps.append(replace(maps[0], values=0 * maps[0].values, removed=True))
        summary += " No confounder was tagged, so nothing was removed."
    files = tuple(_file(each, scans, classes) for each in maps)
    return Section(summary=summary, measures=tuple(measures), blocks=tuple(blocks), maps=files)


def _mean_gradients(predictions: Predictions) -> Gradients | None:
    """Over the fits. None unless there are some."""
    own = [fit.gradients for fit in predictions.fits if fit.gradients]
    if not own:
        return None
    removed = [each.removed for each in own if each.removed is not None]
    return Gradients(
        score=np.mean([each.score for each in own], axis=0),
        removed=np.mean(removed, axis=0) if removed else None,
        scale=own[0].scale,
    )


def _beyond_noise(
    removed: Floats, data: Dataset, lead: Predictions, mean: Floats, rate: float, summary: str
) -> tuple[Floats, str]:
    """The map with zeros where it may be noise, and the summary with a sentence about it."""
    if rate == 1:
        return removed, f"{summary} The map of what control removed includes its noise."
    beyond = BeyondNoise.of(data, lead, mean, rate)
    removed, names = np.where(beyond.voxels, removed, 0), format_names(beyond.confounders)
    if removed.any():
        voxels = format_count(int(removed.any(axis=0).sum()), "voxel")
        fact = f"Control removed weight that went with the effect of {names}, in {voxels}."
    else:
        reason = f"no voxel was shown to go with the effect of {names}"
        if not beyond.confounders:
            reason = f"no effect of {format_names(data.z.columns)} was shown beside the scans'"
        fact = f"Nothing that control removed is beyond noise, since {reason}."
    return removed, f"{fact} {summary}"


def _distinct(maps: Sequence[Map]) -> list[Map]:
    """Without a confounder the refit is its own baseline, so their map is shown once."""
    kept: list[Map] = []
    for each in maps:
        if each.removed or not any(np.array_equal(each.values, other.values) for other in kept):
            kept.append(each)
    return kept


def _drawn(
    maps: Sequence[Map],
    mean: Floats,
    scans: RowArrays,
    classes: Sequence[str | None],
    threshold: float,
) -> Iterator[Block]:
    """A figure for each class and channel, up to a few."""
    caption = (
        "The change in a model's score when one voxel rises by its standard deviation, averaged "
        "over scans and fits."
    )
    if maps[-1].removed:
        caption += (
            " What control removed is the weight that the confounders' effect adds to an "
            "uncontrolled model, in the voxels that show them beyond noise. It may include real "
            "signal that goes with them. It is not the difference between the models' maps, which "
            "also differ by chance."
        )
    if scans.registered:
        caption += " Coordinates are those of the cohort's own average, and of no standard space."
    views = list(product(enumerate(classes), enumerate(scans.channels or (None,))))
    if len(views) > _MOST_DRAWN:
        caption += f" Only {_MOST_DRAWN} of {len(views)} are drawn; the exported maps hold all."
    for (output, level), (at, channel) in islice(views, _MOST_DRAWN):
        own = (..., at) if channel else (...,)
        shown = {each.title: each.values[output][own] for each in maps}
        figures = [("Where the models look", shown, caption)]
        peaks = [np.abs(values).max() for values in shown.values()]
        if maps[-1].removed and 0 < peaks[-1] < _FAINT * max(peaks):
            figures.append(("What control removed", {_REMOVED: shown[_REMOVED]}, _ALONE))
        for title, overlays, text in figures:
            yield slices(
                mean[own],
                overlays,
                _affine(scans),
                threshold,
                title=": ".join(filter(None, [title, _name(level, channel)])),
                caption=text,
                scale=f"Change in the score ({maps[0].scale})",
            )
        caption = "As in the first of these figures."


def _file(each: Map, scans: RowArrays, classes: Sequence[str | None]) -> ScanMap:
    names = tuple(_name(*pair) for pair in product(classes, scans.channels or (None,)))
    values = np.moveaxis(each.values, 0, 3).reshape(*scans.shape[:3], -1)
    return ScanMap.of(
        "removed" if each.removed else each.method,
        values if len(names) > 1 else values[..., 0],
        _affine(scans),
        f"Score change per voxel SD ({each.scale})",
        names if len(names) > 1 else (),
    )


def _name(level: str | None, channel: str | None) -> str:
    return ", ".join(filter(None, [level and f'class "{level}"', channel]))


def _affine(scans: RowArrays) -> Floats:
    return np.eye(4) if scans.affine is None else scans.affine
