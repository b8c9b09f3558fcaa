"""Sampling weights on the scales that fits and tests need. None stands for equal weights."""

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.stats.units import count_units, design_effect


def weights_at(weights: Floats | None, rows: Ints | Mask) -> Floats | None:
    """Those of these rows, if there are any weights."""
    return None if weights is None else weights[rows]


def relative_weights(weights: Floats | None, rows: int, within: Ints | None = None) -> Floats:
    """(rows,) with a mean of 1, overall or `within` each of these groups."""
    if weights is None:
        return np.ones(rows)
    if within is None:
        return np.asarray(weights / weights.mean()) if rows else weights
    return np.asarray(weights * np.bincount(within)[within] / np.bincount(within, weights)[within])


def effective_weights(weights: Floats | None, rows: int) -> Floats:
    """(rows,) that sum to Kish's effective size, so that they can stand beside a prior's counts."""
    return relative_weights(weights, rows) / design_effect(weights)


def effective_units_by(unit: Ints, groups: Ints, weights: Floats | None, size: int = 0) -> Floats:
    """`effective_units` in each group. `size` is the least length."""
    if weights is None:
        return count_units(unit, groups, size).astype(float)
    span = int(unit.max()) + 1
    cells, cell = np.unique(groups.astype(int) * span + unit, return_inverse=True)
    means = np.bincount(cell, weights / weights.mean()) / np.bincount(cell)
    totals, squares = (np.bincount(cells // span, each, size) for each in (means, means**2))
    return np.asarray(np.round(totals**2 / squares.clip(1e-300), 6))


def column_means(values: Floats, weights: Floats | None = None) -> Floats:
    """Of `values` (rows, k). Unlike `np.average`, it allows k to be 0."""
    return np.asarray(values.mean(axis=0) if weights is None else weights @ values / weights.sum())


def standard_deviation(values: Floats, weights: Floats | None = None) -> Floats:
    """Of `values` (rows,), or of each of their columns, with no correction for the fitted mean."""
    if weights is None:
        return np.asarray(values.std(axis=0))
    return np.sqrt(column_means((values - column_means(values, weights)) ** 2, weights))
