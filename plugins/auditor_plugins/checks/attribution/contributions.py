"""What each feature adds to each part of a drop. Each is taken alone, so they do not add up."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from auditor.api import Dataset, Estimate, Floats, Mask
from auditor.api.stats import Bins, is_category, kish_size, relative_weights
from auditor_plugins.checks.attribution.parts import Comparison

_MOST_NAMED = 5
_MOST_CLASSES = 6
_CHANCE_OF_A_FALSE_NAME = 0.01


@dataclass(frozen=True)
class Contributions:
    """Only the features that stand out from noise, the largest first."""

    left_out: tuple[str, ...]
    covariate: dict[str, Estimate]
    """The rise in loss that the feature's own change of distribution accounts for."""
    concept: dict[str, Estimate]
    """How far the change in the model's error varies with the feature, on the shared inputs: a
    standard deviation, in probability or in the target's unit."""


def feature_contributions(each: Comparison, data: Dataset) -> Contributions:
    y, weights = data.y[each.rows], each.weights
    errors = data.task.residuals(y, each.prediction).reshape(len(y), -1)
    if each.prediction.ndim > 1:
        errors = errors[:, np.argsort(-np.bincount(y), kind="stable")[:_MOST_CLASSES]]
    rows_per_unit = float(np.bincount(each.unit)[each.unit].mean())
    effective = min(kish_size(weights[side]) for side in (each.away, ~each.away))
    ranges = int(np.clip(effective / rows_per_unit // 25, 2, 10))
    covariate, concept = {}, {}
    for name, values in data.x.iloc[each.rows].items():
        bins = Bins.of(values, ranges, 2 * ranges)
        trend = _trend(bins, values, each)
        covariate[str(name)] = _covariate_part(bins, each, trend)
        concept[str(name)] = _relation_change(bins, each.away, errors, weights, rows_per_unit)
    return Contributions(each.left_out, _standing_out(covariate), _standing_out(concept))


def _trend(bins: Bins, values: pd.Series, each: Comparison) -> Floats:
    """The part of each row's loss that a line within its bin explains. A feature moves within its
    bins too, which would otherwise count as a changed relation."""
    away, loss, weights = each.away, each.loss, relative_weights(each.sampling, len(values))
    if is_category(values):
        return np.zeros(len(loss))
    codes, numbers = bins.codes, values.fillna(0).to_numpy(dtype=float)
    numbers = numbers - bins.means(numbers, weights)[codes]
    at_home, there = (bins.means(numbers, side * weights) for side in (~away, away))
    within = numbers - np.where(away, there[codes], at_home[codes])
    # A tenth of the bin's whole spread keeps the line flat where only the side sets the value.
    spread = bins.totals(weights * (within**2 + 0.1 * (numbers - within) ** 2))
    varies = spread > 1e-12 * bins.totals(weights * values.fillna(0).to_numpy(dtype=float) ** 2)
    slopes = np.divide(bins.totals(weights * within * loss), spread, where=varies, out=0 * spread)
    return np.asarray(slopes[codes] * numbers)


def _covariate_part(bins: Bins, each: Comparison, trend: Floats) -> Estimate:
    """The covariate part of the drop, were this feature the only input."""
    away, loss, shares = each.away, each.loss, each.shares
    q, p = (bins.totals(side * shares) for side in (away, ~away))
    shared = p * q / (p + q).clip(1e-300)
    if not shared.any():
        return Estimate(math.nan)
    shared /= shared.sum()
    codes, side = bins.codes, np.where(away, shares, -shares)
    at_home, there = (bins.means(loss - trend, own * shares) for own in (~away, away))
    change = there - at_home
    value = float(side @ loss - shared @ change)
    # Each row moves its side's mean loss, its bin's mean loss, and its bin's weight.
    own, other = np.where(away, q[codes], p[codes]), np.where(away, p[codes], q[codes])
    by_bin = loss - trend - np.where(away, there[codes], at_home[codes])
    by_weight = np.sign(side) * (change - shared @ change)[codes] * other / (own + other)
    influence = side * (each.deviations - shared[codes] / own * (by_bin + by_weight))
    return Estimate.of(value, influence, each.unit).tested("above")


def _relation_change(
    bins: Bins, away: Mask, errors: Floats, weights: Floats, rows_per_unit: float
) -> Estimate:
    """Cochran's test that the change in mean error is the same in every bin."""
    sides = [weights * side for side in (away, ~away)]
    masses = [bins.totals(side) for side in sides]
    counts = [m**2 / bins.totals(w**2).clip(1e-300) for m, w in zip(masses, sides, strict=True)]
    usable = np.minimum(*counts) >= 10 * rows_per_unit
    if usable.sum() < 2:
        return Estimate(math.nan)
    share = (masses[0] + masses[1])[usable] / (masses[0] + masses[1])[usable].sum()
    square, p_value = 0.0, 1.0
    for error in errors.T:
        means = [bins.means(error, side) for side in sides]
        variance = rows_per_unit * sum(
            bins.totals((side * (error - mean[bins.codes])) ** 2)[usable] / mass[usable] ** 2
            for side, mean, mass in zip(sides, means, masses, strict=True)
        )
        change, precision = (means[0] - means[1])[usable], 1 / np.clip(variance, 1e-300, None)
        cochran = precision @ (change - np.average(change, weights=precision)) ** 2
        p_value = min(p_value, errors.shape[1] * float(special.chdtrc(usable.sum() - 1, cochran)))
        square += share @ ((change - share @ change) ** 2 - (1 - share) * variance)
    return Estimate(math.sqrt(max(0.0, square) / errors.shape[1]), p_value=p_value, n=len(errors))


def _standing_out(estimates: dict[str, Estimate]) -> dict[str, Estimate]:
    bar = _CHANCE_OF_A_FALSE_NAME / max(1, len(estimates))
    real = [name for name, each in estimates.items() if each.p_value < bar and each.value > 0]
    real.sort(key=lambda name: -estimates[name].value)
    largest = estimates[real[0]].value if real else 0.0
    return {n: estimates[n] for n in real[:_MOST_NAMED] if estimates[n].value > largest / 5}
