"""Charts of each confounder's effect on the target, and maps of where the models look."""

import numpy as np
import pandas as pd

from auditor.api import (
    Block,
    Dataset,
    Interval,
    IntervalChart,
    Predictions,
    Series,
    Volume,
    VolumeSlices,
    XYChart,
)
from auditor.api.stats import is_category
from auditor.api.voxel_grid import CoarseGrid
from auditor_plugins.checks.control.direct_effect import DirectEffect

_POINTS = 41
_MOST_LEVELS = 30
_DIRECT, _TOTAL = "Direct effect", "Direct and mediated"


def effect_chart(effect: DirectEffect, name: str) -> Block:
    sample = effect.sample
    observed = sample.rows.z[name]
    caption = (
        f'How "{sample.rows.roles.target}" changes with "{name}" when the inputs are held fixed, '
        "relative to the average row, with 95% intervals."
    )
    if by_level := is_category(observed):
        counts = observed.value_counts()
        common = counts.index[counts > 0]
        values = pd.Series(common[:_MOST_LEVELS]).sort_values()
        if len(common) > _MOST_LEVELS:
            caption += f" Only the {_MOST_LEVELS} most common of {len(common)} levels are shown."
    elif observed.nunique() <= 3:
        values = pd.Series(np.unique(observed))
    else:
        values = pd.Series(np.linspace(observed.quantile(0.02), observed.quantile(0.98), _POINTS))
    direct, half = effect.at(name, values)
    curves = {_DIRECT: (direct, direct - half, direct + half)}
    if name in sample.rows.roles.orthogonalise:
        total = direct + sample.basis_at(name, values) @ sample.mediated_effect(name)
        curves[_TOTAL] = (total, total[:0], total[:0])
        caption += (
            " Orthogonalising also credits it with the effect that passes through the inputs."
        )

    title, axis = f'Effect of "{name}"', f"Effect ({sample.rows.task.link_unit})"
    if by_level:
        intervals = tuple(
            Interval(
                label=level,
                series=series,
                value=middle[k],
                low=low[k] if len(low) else None,
                high=high[k] if len(high) else None,
            )
            for k, level in enumerate(values)
            for series, (middle, low, high) in curves.items()
        )
        return IntervalChart(
            title=title, caption=caption, axis=axis, intervals=intervals, reference=0
        )
    lines = tuple(
        Series(name=series, x=tuple(values), y=tuple(middle), low=tuple(low), high=tuple(high))
        for series, (middle, low, high) in curves.items()
    )
    return XYChart(title=title, caption=caption, x_axis=name, y_axis=axis, series=lines)


def sensitivity_maps(data: Dataset, predictions: Predictions) -> VolumeSlices | None:
    """None unless the inputs are scans and the records have gradients."""
    records = (fit.control for fit in predictions.fits if fit.control)
    gradients = [record.gradients for record in records if record.gradients is not None]
    if data.arrays is None or not gradients:
        return None
    grid = CoarseGrid.for_maps(data.arrays.shape)
    mean = grid.mean(data.arrays)
    uncontrolled, controlled = np.mean(gradients, axis=0) * grid.deviation(data.arrays, mean)
    affine = np.eye(4) if data.arrays.affine is None else data.arrays.affine
    return VolumeSlices(
        title="Where the models look",
        caption=(
            "The change in the score when one voxel rises by its standard deviation, averaged over "
            "scans and fits, on the cohort's mean scan. A region that fades under control may have "
            "been read as a sign of a confounder. The maps describe the controlled model and its "
            "uncontrolled stand-in, and are no test of any region."
        ),
        background=Volume.pack("Mean scan", mean),
        overlays=(
            Volume.pack("Without control", uncontrolled),
            Volume.pack("With control", controlled),
            Volume.pack("Removed by control", uncontrolled - controlled),
        ),
        voxel_size=tuple(grid.factor * np.linalg.norm(affine[:3, :3], axis=0)),
        scale=f"Change in the score ({data.task.link_unit})",
    )
