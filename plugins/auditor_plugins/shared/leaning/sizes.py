"""Arithmetic on sizes that cannot be negative, each with its interval and its test against 0."""

import math
from dataclasses import replace

import numpy as np

from auditor.api import Estimate, Floats, Ints
from auditor.api.stats import design_effect, effective_units, standard_deviation


def pearson(first: Floats, second: Floats, weights: Floats | None) -> tuple[float, Floats]:
    """The correlation, and how far each row lies from it. Both are 0 if either does not vary.

    The correlation's error is that of the weighted mean of the latter.
    """
    spreads = [float(standard_deviation(each, weights)) for each in (first, second)]
    if min(spreads) <= 1e-9:
        return 0.0, np.zeros(len(first))
    a, b = (
        (each - np.average(each, weights=weights)) / spread
        for each, spread in zip((first, second), spreads, strict=True)
    )
    r = float(np.average(a * b, weights=weights))
    return r, a * b - r * (a**2 + b**2) / 2


def correlation(first: Floats, second: Floats, unit: Ints, weights: Floats | None) -> Estimate:
    """Of a held-out prediction with its truth. It may be negative by chance, and is then 0."""
    value, errors = pearson(first, second, weights)
    value, units = max(0.0, value), effective_units(unit, weights)
    worth = units * design_effect(weights) / design_effect(weights, errors)
    found = Estimate.normal(value, (1 - value**2) / math.sqrt(worth), len(unit), units)
    return found.tested("above").clipped(0, 1)


def product(size: Estimate, share: Estimate) -> Estimate:
    """Both must be real for the product to be. Relative errors add in square."""
    size = size.clipped(0)
    value = size.value * share.value
    below = math.hypot(
        (size.value - size.low) * share.value, (share.value - share.low) * size.value
    )
    above = math.hypot(
        (size.high - size.value) * share.high, (share.high - share.value) * size.value
    )
    p_value = max(size.p_value, share.p_value)
    return Estimate(value, max(0.0, value - below), value + above, p_value, size.n)


def smaller(first: Estimate, second: Estimate) -> Estimate:
    """Of two sizes that each limit a third, which is real only if both are."""
    value, low, high = np.min([(e.value, e.low, e.high) for e in (first, second)], axis=0).tolist()
    return Estimate(value, low, high, max(first.p_value, second.p_value), first.n)


def sized(estimate: Estimate, size: float) -> Estimate:
    """In standard deviations of the target. What cannot be computed cannot be ruled out."""
    if math.isnan(estimate.value + estimate.high):
        return Estimate(0.0, 0.0, math.inf, 1.0, estimate.n)
    return replace((estimate * size).clipped(0), p_value=estimate.p_value)
