"""Arithmetic on sizes that cannot be negative, each with its interval and its test against 0."""

import math
from dataclasses import replace

import numpy as np

from auditor.api import Estimate, Floats, Ints, count_distinct


def cosine(first: Floats, second: Floats) -> float:
    """Pearson's correlation, and 0 if either does not vary."""
    return float(np.corrcoef(first, second)[0, 1]) if min(first.std(), second.std()) > 1e-9 else 0.0


def correlation(first: Floats, second: Floats, unit: Ints) -> Estimate:
    """Of a held-out prediction with its truth. It may be negative by chance, and is then 0."""
    value, units = max(0.0, cosine(first, second)), count_distinct(unit)
    found = Estimate.normal(value, (1 - value**2) / math.sqrt(units), len(unit), units)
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
