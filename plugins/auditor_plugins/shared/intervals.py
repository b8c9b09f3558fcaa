"""Means and shares with their intervals, and estimates as they go into charts and sentences."""

import math

import numpy as np
from scipy import special

from auditor.api import (
    Estimate,
    Floats,
    Interval,
    Ints,
    Mask,
    Series,
    count_distinct,
    format_number,
    standard_error,
)

_Z = 1.959964


def mean_of(values: Floats, unit: Ints) -> Estimate:
    """With subjects as the independent units."""
    mean = float(values.mean())
    error = standard_error((values - mean) / len(values), unit)
    reach = error * float(special.stdtrit(max(1, count_distinct(unit) - 1), 0.975))
    return Estimate(mean, mean - reach, mean + reach, n=len(values), standard_error=error)


def share_of(marked: Mask, unit: Ints) -> Estimate:
    """Wilson's interval, at the number of independent rows that the subjects are worth."""
    if not len(marked):
        return Estimate(math.nan)
    share = float(marked.mean())
    error = standard_error((marked - share) / len(marked), unit)
    size = (
        min(len(marked), share * (1 - share) / error**2) if error > 1e-12 else count_distinct(unit)
    )
    low, high = wilson(np.asarray(share), np.asarray(size))
    return Estimate(share, float(low), float(high), n=len(marked))


def wilson(share: Floats, size: Floats) -> tuple[Floats, Floats]:
    """The 95% interval of a share. scipy's takes whole counts, one at a time."""
    centre = (share * size + _Z**2 / 2) / (size + _Z**2)
    half = _Z * np.sqrt((share * (1 - share)).clip(0) * size + _Z**2 / 4) / (size + _Z**2)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)


def interval(label: str, series: str, estimate: Estimate) -> Interval:
    low, high = estimate.low, estimate.high
    return Interval(label=label, series=series, value=estimate.value, low=low, high=high)


def points(name: str, x: list[float], y: list[Estimate]) -> Series:
    return Series(
        name=name,
        x=tuple(x),
        y=tuple(each.value for each in y),
        low=tuple(each.low for each in y),
        high=tuple(each.high for each in y),
    )


def with_interval(estimate: Estimate) -> str:
    value, low, high = map(format_number, (estimate.value, estimate.low, estimate.high))
    return f"{value} (95% interval {low} to {high})"
