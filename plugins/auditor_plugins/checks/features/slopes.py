"""Simpson's reversal: the slope over all rows against the slope within environments."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from auditor.api import Dataset, Encoder, Estimate, Floats, Ints, Outcome
from auditor.api.coded_columns import target_columns
from auditor.api.environments import without_nested
from auditor.api.stats import (
    FEWEST_UNITS,
    Influence,
    centre_within,
    effective_units,
    fit_ridge,
    gapless,
    is_category,
    judge_all,
    relative_weights,
    standard_deviation,
    weights_at,
)

_MOST_LEVELS = 20


@dataclass(frozen=True)
class Slopes:
    """Least-squares slopes of the target, or of one class's share, per unit of one feature."""

    feature: str
    of_class: int | None
    pooled: Estimate
    within: Estimate
    reversal: Estimate
    """The smaller of the two slopes, standardised: positive if their signs are opposite."""
    outcome: Outcome = "inconclusive"
    harmless_because: str | None = None
    """Why it would not mislead a model, although it is real and large."""


def find_slopes(data: Dataset, minimum: float, alpha: float) -> list[Slopes]:
    """For each number and two-level category that varies within environments."""
    data = without_nested(data)
    targets = target_columns(data)
    found = []
    for name, values in data.x.items():
        if (x := as_number(values)) is None:
            continue
        known = ~np.isnan(x)
        rows = data.environment[known], gapless(data.unit[known]), weights_at(data.weight, known)
        each = [_slopes(str(name), c, x[known], y[known], *rows) for c, y in targets.items()]
        if defined := [slopes for slopes in each if slopes]:
            best = min(defined, key=lambda slopes: slopes.reversal.p_value)
            reversal = replace(
                best.reversal,
                high=max(slopes.reversal.high for slopes in defined),
                p_value=min(1.0, len(defined) * best.reversal.p_value),
            )
            found.append(replace(best, reversal=reversal))
    outcomes = judge_all({each.feature: each.reversal for each in found}, minimum, alpha)
    found = [replace(each, outcome=outcomes[each.feature]) for each in found]
    return [_if_it_misleads(each, data) if each.outcome == "concern" else each for each in found]


def _if_it_misleads(slopes: Slopes, data: Dataset) -> Slopes:
    """A reversal is a concern only if a model that has every input would learn the wrong sign."""
    if len(data.environments) - len(data.held_out) < 2:
        reason = "models are trained on one environment, so none pools them"
    elif not _reverses_given_the_rest(slopes, data):
        reason = "it does not reverse once the other inputs are allowed for"
    else:
        return slopes
    return replace(slopes, outcome="inconclusive", harmless_because=reason)


def _reverses_given_the_rest(slopes: Slopes, data: Dataset) -> bool:
    x = as_number(data.x[slopes.feature])
    assert x is not None
    known = ~np.isnan(x)
    others, environment = data.x.drop(columns=slopes.feature)[known], data.environment[known]
    design = Encoder.fit(others, _MOST_LEVELS).transform(others).astype(float)
    every = np.column_stack([x[known], target_columns(data)[slopes.of_class][known], design])

    weights = weights_at(data.weight, known)

    def adjusted_slope(columns: Floats) -> float:
        # The slope of one residual on the other is that of the whole regression (Frisch–Waugh).
        rest = columns[:, 2:].astype(np.float32)
        own, y = (
            each - fit_ridge(rest, each, 0, weights=weights).margin(rest)[:, 0]
            for each in columns.T[:2]
        )
        return float(np.average(own * y, weights=weights))

    return adjusted_slope(every) * adjusted_slope(centre_within(every, environment, weights)) < 0


def as_number(values: pd.Series) -> Floats | None:
    """A two-level category is 1 at its later level, and any other category is None."""
    if not is_category(values):
        return values.to_numpy(dtype=float)
    codes = values.cat.codes.to_numpy()
    used = np.flatnonzero(np.bincount(codes[codes >= 0]))
    return np.where(codes < 0, np.nan, codes == used[1]) if len(used) == 2 else None


def _slopes(
    name: str,
    of_class: int | None,
    x: Floats,
    y: Floats,
    environment: Ints,
    unit: Ints,
    sampling: Floats | None,
) -> Slopes | None:
    """`unit` has no gaps."""
    units, effective = np.arange(unit.max(initial=0) + 1), effective_units(unit, sampling)
    if effective < FEWEST_UNITS:
        return None
    weights = relative_weights(sampling, len(x))
    x, y = (each - np.average(each, weights=sampling) for each in (x, y))
    x_within, y_within = (centre_within(each, environment, sampling) for each in (x, y))
    across, upwards = (standard_deviation(each, sampling) for each in (x_within, y_within))
    if across <= 1e-6 * x.std() or upwards <= 1e-6 * y.std():
        return None

    def line(x: Floats, y: Floats) -> tuple[Estimate, Influence]:
        squares = weights * x @ x
        slope = float(weights * x @ y / squares)
        residual = weights * (y - slope * x)
        influence = Influence.at(units, unit, x * residual / squares)
        # The plain formula is a floor, since a rare value's few residuals can all be small.
        error = max(influence.standard_error, math.sqrt((residual**2).mean() / squares))
        return Estimate.normal(slope, error, len(x), effective).tested("either"), influence

    (pooled, of_pooled), (within, of_within) = line(x, y), line(x_within, y_within)
    opposite = pooled.value * within.value < 0
    size = min(abs(pooled.value), abs(within.value)) * (1 if opposite else -1)
    gap = Estimate.from_influence(abs(pooled.value - within.value), of_pooled + of_within * -1, 0)
    high = min(gap.high / 2, max(min(pooled.high, -within.low), min(-pooled.low, within.high)))
    # Both slopes must be real, so the larger p-value is the test's.
    p_value = max(pooled.p_value, within.p_value) if opposite else 1.0
    scale = float(across / upwards)
    reversal = Estimate(size * scale, high=high * scale, p_value=p_value, n=len(x))
    return Slopes(name, of_class, pooled, within, reversal)
