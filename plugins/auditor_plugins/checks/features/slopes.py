"""Simpson's reversal: the slope over all rows against the slope within environments."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from auditor.api import Dataset, Estimate, Floats, Ints, Outcome, holm, judge
from auditor.api.stats import FEWEST_UNITS, gapless
from auditor_plugins.checks.features.columns import Column

_MOST_CLASSES = 10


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


def find_slopes(data: Dataset, columns: list[Column], minimum: float, alpha: float) -> list[Slopes]:
    """For each number and two-level category that varies within environments."""
    targets: dict[int | None, Floats] = {None: data.y.astype(float)}
    if data.classes:
        common = np.argsort(-np.bincount(data.y), kind="stable")[:_MOST_CLASSES]
        targets = {int(c): 1.0 * (data.y == c) for c in ([1] if data.task == "binary" else common)}
    environment, unit = gapless(data.environment), gapless(data.unit)
    found = []
    for column in columns:
        x = as_number(column, data)
        if x is None:
            continue
        known = ~np.isnan(x)
        rows = environment[known], unit[known]
        each = [_slopes(column.name, c, x[known], y[known], *rows) for c, y in targets.items()]
        if defined := [slopes for slopes in each if slopes]:
            best = min(defined, key=lambda slopes: slopes.reversal.p_value)
            reversal = replace(
                best.reversal,
                high=max(slopes.reversal.high for slopes in defined),
                p_value=min(1.0, len(defined) * best.reversal.p_value),
            )
            found.append(replace(best, reversal=reversal))
    rejected = holm([slopes.reversal.p_value for slopes in found], alpha)
    return [
        replace(slopes, outcome=judge(slopes.reversal, reject, minimum))
        for slopes, reject in zip(found, rejected, strict=True)
    ]


def as_number(column: Column, data: Dataset) -> Floats | None:
    """A two-level category is 1 at its later level."""
    if len(column.levels) != 2:
        return column.numbers
    order = list(map(str, data.x[column.name].cat.categories))
    later = max((0, 1), key=lambda level: order.index(column.levels[level]))
    return np.where(column.codes == 0, np.nan, column.codes == later + 1)


def _slopes(
    name: str, of_class: int | None, x: Floats, y: Floats, environment: Ints, unit: Ints
) -> Slopes | None:
    units = int(np.count_nonzero(np.bincount(unit)))
    if units < FEWEST_UNITS:
        return None
    sizes = np.bincount(environment).clip(1)
    x, y = x - x.mean(), y - y.mean()
    x_within, y_within = (v - (np.bincount(environment, v) / sizes)[environment] for v in (x, y))
    if x_within.std() <= 1e-6 * x.std() or y_within.std() <= 1e-6 * y.std():
        return None
    t = float(stats.t.ppf(0.975, units - 1))

    def line(x: Floats, y: Floats) -> tuple[Estimate, Floats]:
        slope = float(x @ y / (x @ x))
        residual = y - slope * x
        totals = np.bincount(unit, x * residual) / (x @ x)
        # The plain formula is a floor, since a rare value's few residuals can all be small.
        error = math.sqrt(max(totals @ totals, (residual**2).mean() / (x @ x), 1e-300))
        p_value = 2 * float(stats.t.sf(abs(slope) / error, units - 1))
        return Estimate(slope, slope - t * error, slope + t * error, p_value, len(x), error), totals

    (pooled, of_pooled), (within, of_within) = line(x, y), line(x_within, y_within)
    opposite = pooled.value * within.value < 0
    size = min(abs(pooled.value), abs(within.value)) * (1 if opposite else -1)
    gap = abs(pooled.value - within.value) + t * float(np.linalg.norm(of_pooled - of_within))
    high = min(gap / 2, max(min(pooled.high, -within.low), min(-pooled.low, within.high)))
    # Both slopes must be real, so the larger p-value is the test's.
    p_value = max(pooled.p_value, within.p_value) if opposite else 1.0
    scale = float(x_within.std() / y_within.std())
    reversal = Estimate(size * scale, high=high * scale, p_value=p_value, n=len(x))
    return Slopes(name, of_class, pooled, within, reversal)
