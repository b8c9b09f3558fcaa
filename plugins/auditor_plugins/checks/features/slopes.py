"""Simpson's reversal: the slope over all rows against the slope within environments."""

import math
from dataclasses import dataclass, replace

import numpy as np

from auditor.api import Dataset, Estimate, Floats, Ints, Outcome
from auditor.api.coded_columns import CodedColumn, target_columns
from auditor.api.stats import FEWEST_UNITS, Influence, gapless, judge_all
from auditor.api.stats.groups import centre_within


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


def find_slopes(
    data: Dataset, columns: list[CodedColumn], minimum: float, alpha: float
) -> list[Slopes]:
    """For each number and two-level category that varies within environments."""
    targets = target_columns(data)
    found = []
    for column in columns:
        x = as_number(column, data)
        if x is None:
            continue
        known = ~np.isnan(x)
        rows = data.environment[known], gapless(data.unit[known])
        each = [_slopes(column.name, c, x[known], y[known], *rows) for c, y in targets.items()]
        if defined := [slopes for slopes in each if slopes]:
            best = min(defined, key=lambda slopes: slopes.reversal.p_value)
            reversal = replace(
                best.reversal,
                high=max(slopes.reversal.high for slopes in defined),
                p_value=min(1.0, len(defined) * best.reversal.p_value),
            )
            found.append(replace(best, reversal=reversal))
    outcomes = judge_all({each.feature: each.reversal for each in found}, minimum, alpha)
    return [replace(each, outcome=outcomes[each.feature]) for each in found]


def as_number(column: CodedColumn, data: Dataset) -> Floats | None:
    """A two-level category is 1 at its later level."""
    if len(column.levels) != 2:
        return column.numbers
    order = list(map(str, data.x[column.name].cat.categories))
    later = max((0, 1), key=lambda level: order.index(column.levels[level]))
    return np.where(column.codes == 0, np.nan, column.codes == later + 1)


def _slopes(
    name: str, of_class: int | None, x: Floats, y: Floats, environment: Ints, unit: Ints
) -> Slopes | None:
    """`unit` has no gaps."""
    units = np.arange(unit.max(initial=0) + 1)
    if len(units) < FEWEST_UNITS:
        return None
    x, y = x - x.mean(), y - y.mean()
    x_within, y_within = centre_within(x, environment), centre_within(y, environment)
    if x_within.std() <= 1e-6 * x.std() or y_within.std() <= 1e-6 * y.std():
        return None

    def line(x: Floats, y: Floats) -> tuple[Estimate, Influence]:
        slope = float(x @ y / (x @ x))
        residual = y - slope * x
        influence = Influence.at(units, unit, x * residual / (x @ x))
        # The plain formula is a floor, since a rare value's few residuals can all be small.
        error = max(influence.standard_error, math.sqrt((residual**2).mean() / (x @ x)))
        return Estimate.normal(slope, error, len(x), len(units)).tested("either"), influence

    (pooled, of_pooled), (within, of_within) = line(x, y), line(x_within, y_within)
    opposite = pooled.value * within.value < 0
    size = min(abs(pooled.value), abs(within.value)) * (1 if opposite else -1)
    gap = Estimate.from_influence(abs(pooled.value - within.value), of_pooled + of_within * -1, 0)
    high = min(gap.high / 2, max(min(pooled.high, -within.low), min(-pooled.low, within.high)))
    # Both slopes must be real, so the larger p-value is the test's.
    p_value = max(pooled.p_value, within.p_value) if opposite else 1.0
    scale = float(x_within.std() / y_within.std())
    reversal = Estimate(size * scale, high=high * scale, p_value=p_value, n=len(x))
    return Slopes(name, of_class, pooled, within, reversal)
