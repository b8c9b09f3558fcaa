"""Sampling weights on the scales that fits and tests need. None stands for equal weights."""

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.stats.units import count_units, design_effect, distinct_codes

_ROWS_OF_USUAL_WEIGHT = 3
"""Added to each class, since the weights of a few cases say little about those of others."""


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
    cells, cell = distinct_codes(groups.astype(int) * span + unit)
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


def outcome_variance(y: Floats, chance: Floats, weights: Floats | None) -> Floats:
    """(rows,) v, for which Σ w² v is the variance of Σ w (y − chance) if the chances are right.

    It is p (1 − p) unless weights go with `y`, which is 0 or 1.
    """
    variance = chance * (1 - chance)
    if weights is None:
        return variance
    is_case = (y > 0.5).astype(int)
    totals = np.bincount(is_case, weights, 2) + _ROWS_OF_USUAL_WEIGHT * weights.mean()
    usual = totals / (np.bincount(is_case, minlength=2) + _ROWS_OF_USUAL_WEIGHT)
    return variance * variance_factor(y, chance, *usual)


def variance_factor(y: Floats, chance: Floats, of_others: Floats, of_cases: Floats) -> Floats:
    """(rows,) by which p (1 − p) is multiplied where cases usually weigh a₁ and the others a₀.

    A row then stands for rows of either class, so it is ((1 − p) a₁ + p a₀) / its own a.
    """
    own = np.where(y > 0.5, of_cases, of_others)
    return np.asarray(((1 - chance) * of_cases + chance * of_others) / own)


def outcome_weights(y: Floats, weights: Floats | None) -> Floats:
    """(rows,) that sum to the number of equal rows that would give the mean of `y` as precisely.

    That is Kish's effective size, but more where rare cases were all kept and controls sampled.
    """
    if weights is None or not ((y == 0) | (y == 1)).all():
        return effective_weights(weights, len(y))
    rate = np.clip(np.average(y, weights=weights), 1e-6, 1 - 1e-6)
    variance = outcome_variance(y, np.full(len(y), rate), weights) / (rate * (1 - rate))
    return np.asarray(weights * weights.sum() / (weights**2 @ variance))
