"""Charts of each confounder's effect on the target."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auditor.api import Block, Interval, IntervalChart, Series, XYChart
from auditor.api.stats import is_category
from auditor_plugins.checks.control.direct_effect import DirectEffect

_POINTS = 41
_MOST_LEVELS = 30
_DIRECT, _TOTAL = "Direct effect", "Direct and mediated"


def effect_chart(effects: Sequence[DirectEffect], name: str) -> Block:
    """With several classes, `effects` has one for each pair that is compared."""
    sample = effects[0].sample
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
    curves = {}
    for effect in effects:
        direct, half = effect.at(name, values)
        curves[effect.sample.level or _DIRECT] = direct, direct - half, direct + half
    if sample.against:
        caption += f' Each class is set against "{sample.against}".'
    elif name in sample.rows.roles.orthogonalise:
        total = direct + sample.basis_at(name, values) @ sample.mediated_effect(name)
        curves[_TOTAL] = (total, total[:0], total[:0])
        caption += (
            " Orthogonalising also credits it with the effect that passes through the inputs."
        )

    title, axis = f'Effect of "{name}"', f"Effect ({sample.scale})"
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
