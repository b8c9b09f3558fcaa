"""Which voxels of the map of what control removed are beyond noise.

Control can remove something from a voxel only if a confounder affects the target, and the voxel
shows that confounder. Both are tested, with units as what is independent.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special, stats

from auditor.api import (
    Dataset,
    Fit,
    Floats,
    Ints,
    Mask,
    PredictedRows,
    Predictions,
    RowArrays,
    holm,
)
from auditor.api.stats import FEWEST_UNITS, effective_units, gapless, relative_weights, sum_by
from auditor_plugins.shared.leaning.bases import confounder_bases
from auditor_plugins.shared.leaning.regression import Regression

_LEVEL = 0.05


@dataclass(frozen=True)
class BeyondNoise:
    confounders: tuple[str, ...]
    """Those whose effect on the target was shown."""
    voxels: Mask
    """(outputs, *shape of a scan)."""

    @classmethod
    def of(cls, data: Dataset, predictions: Predictions, mean: Floats, rate: float) -> Self:
        """`predictions` are of the controlled model, and `mean` is the cohort's mean scan."""
        fits = tuple(map(_with_plain_average, predictions.fits))
        scored = PredictedRows.of(data, replace(predictions, fits=fits), "id")
        rows = scored.rows
        errors = rows.task.residuals(rows.y, scored.prediction).reshape(len(rows), -1)
        voxels = np.zeros((errors.shape[1], *mean.shape), dtype=bool)
        if effective_units(rows.unit, rows.weight) < FEWEST_UNITS:
            return cls((), voxels)
        effects, names = _effects(rows, errors, gapless(scored.model))
        if names:
            assert rows.arrays is not None
            weighted = effects * relative_weights(rows.weight, len(rows))[:, None]
            p_values = _p_values(rows.arrays, mean.ravel(), weighted, rows.unit)
            for kept, own in zip(voxels.reshape(len(voxels), -1), p_values, strict=True):
                if (tested := np.isfinite(own)).any():
                    kept[tested] = stats.false_discovery_control(own[tested]) <= rate
        return cls(names, voxels)


def _with_plain_average(fit: Fit) -> Fit:
    """Its errors are the ones that hold the confounders' effect."""
    if fit.control is None or fit.control.averaged is None:
        return fit
    return replace(fit, outputs=fit.outputs | {"marginalised": fit.control.averaged})


def _effects(rows: Dataset, errors: Floats, group: Ints) -> tuple[Floats, tuple[str, ...]]:
    """The part of `errors` (n, outputs) that goes with the confounders, and which those are."""
    groups, bases = np.eye(group.max() + 1)[group], confounder_bases(rows, group)
    weights = relative_weights(rows.weight, len(rows))
    p_values = {}
    for name, basis in bases.items():
        if basis.size:
            regression = Regression([basis, groups], rows.unit, weights)
            own = slice(basis.shape[1])
            smallest = min(regression.fit(each).spread(own).p_value for each in errors.T)
            p_values[name] = smallest * errors.shape[1]
    shown = holm(list(p_values.values()), _LEVEL)
    names = tuple(name for name, real in zip(p_values, shown, strict=True) if real)
    basis = np.hstack([errors[:, :0], *(bases[name] for name in names)])
    root = np.sqrt(weights)[:, None]
    return basis @ np.linalg.lstsq(root * basis, root * errors, rcond=1e-6)[0], names


def _p_values(scans: RowArrays, mean: Floats, effects: Floats, unit: Ints) -> Floats:
    """(outputs, voxels), that a voxel is unrelated to an effect. NaN where it does not vary.

    The statistic is Σs / √Σs² over the units' sums s of weighted effect × voxel. It stays sound
    where only a few scans differ from the rest, as in a lesion mask.
    """
    totals, squares = np.zeros((2, effects.shape[1], len(mean)))
    unit, per_batch = gapless(unit), max(1, 2**23 // len(mean))
    # A unit's rows are all in the batch where its first would fall.
    batch = (np.cumsum(np.bincount(unit)) // per_batch)[unit]
    for rows in (np.flatnonzero(batch == number) for number in np.unique(batch)):
        centred = scans.read(rows).reshape(len(rows), -1) - mean
        for total, square, effect in zip(totals, squares, effects[rows].T, strict=True):
            sums = sum_by(centred, gapless(unit[rows]), effect)
            total += sums.sum(axis=0)
            square += np.einsum("uv,uv->v", sums, sums)
    statistic = np.abs(totals) / np.sqrt(np.where(squares > 0, squares, np.nan))
    return np.asarray(2 * special.ndtr(-statistic))
