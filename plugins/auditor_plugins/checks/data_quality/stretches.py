"""Ranges and levels of a column in which the target never varies, and how surprising they are.

Surprise is in nats: about minus the log of the chance of such a stretch, given the other rows.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from auditor.api import Floats, Ints, Mask
from auditor_plugins.checks.data_quality.dependence import design_effect, unit_size

_MOST_RUNS = 3
# A range is compared with as many of its neighbours as hold this many rows of either kind.
_NEIGHBOURS = 100
_BATCHES = 20


@dataclass(frozen=True)
class Runs:
    """A column's distinct values in order, and the runs of them over which the target is fixed."""

    distinct: Floats
    position: Ints
    """Of each row's value in `distinct`, or -1 for a blank."""
    spans: list[tuple[int, int, float]]
    """The first position, the one after the last, and the target. The least likely come first."""
    count: int
    """Of all runs, however short."""
    most_surprise: float
    """Were the column unrelated to the target and the rows independent."""

    @classmethod
    def of(cls, values: Floats, y: NDArray[Any], fewest: float) -> Self:
        """With the spans that have at least `fewest` rows."""
        known = ~np.isnan(values)
        position, y = np.full(len(values), -1), y[known]
        distinct, position[known] = np.unique(values[known], return_inverse=True)
        if len(distinct) < 2:
            return cls(distinct, position, [], 1, 0.0)
        fixed, rows = _fixed_target(position[known], y)
        starts = np.flatnonzero(np.append(True, fixed[1:] != fixed[:-1]))
        ends, sizes = np.append(starts[1:], len(fixed)), np.add.reduceat(rows, starts)
        long = np.flatnonzero((sizes >= fewest) & (sizes < len(y)) & ~np.isnan(fixed[starts]))
        surprise = {at: -sizes[at] * np.log((y == fixed[starts[at]]).mean()) for at in long}
        best = sorted(surprise, key=lambda at: -surprise[at])[:_MOST_RUNS]
        spans = [(int(starts[at]), int(ends[at]), float(fixed[starts[at]])) for at in best]
        return cls(distinct, position, spans, len(starts), max(surprise.values(), default=0.0))

    def rows_in(self, start: int, end: int) -> Mask:
        return (self.position >= start) & (self.position < end)


def _fixed_target(codes: Ints, y: NDArray[Any]) -> tuple[Floats, Ints]:
    """For each code, the target that all its rows share, or else NaN; and its number of rows."""
    codes, y = codes.astype(int, copy=False), y.astype(float, copy=False)
    rows = np.bincount(codes)
    fixed = np.full(len(rows), np.nan)
    fixed[codes] = y
    fixed[np.bincount(codes, y != fixed.take(codes)) > 0] = np.nan
    return fixed, rows


def range_surprise(runs: Runs, span: tuple[int, int], same: Mask, unit: Ints, time: bool) -> float:
    """Of a span whose rows are all `same`, beyond the trend of its neighbours on each side.

    A strong predictor's tail is constant too, but its neighbours lead up to it. Where the column
    is a `time`, a trend is allowed for only if they show one.
    """
    (start, end), known = span, runs.position >= 0
    rows, hits = np.bincount(runs.position[known]), np.bincount(runs.position[known], same[known])
    # The trend may be smooth in the values, or only in their order.
    table = np.column_stack([rows, hits, runs.distinct, np.arange(len(rows))])
    inside = _batched(table[start:end])
    sides = [_nearest(side) for side in (table[:start][::-1], table[end:]) if len(side)]
    neighbours = sum(side[:, 0].sum() for side in sides)
    of_units = _of_units(same, runs.rows_in(start, end), unit)
    surprise = 0.0
    for side in sides:
        share = side[:, 0].sum() / neighbours
        ratio, dispersion = _against_side(inside * [share, share, 1, 1], side, time)
        surprise += ratio / max(dispersion, of_units)
    # A run between two others could have begun anywhere.
    return surprise - float(np.log(runs.count if len(sides) == 2 else 2))


def _nearest(side: Floats) -> Floats:
    """The first lines of a table of rows, hits and places, in batches."""
    hits, misses = side[:, 1].cumsum(), (side[:, 0] - side[:, 1]).cumsum()
    enough = np.searchsorted(np.minimum(hits, misses), _NEIGHBOURS) + 1
    # A curve can pass through any one or two values, and still make a step of the next.
    return _batched(side[: max(4, enough)])


def _batched(table: Floats) -> Floats:
    """Adjacent lines joined, with their rows and hits summed and their places averaged."""
    starts = np.unique(np.arange(_BATCHES) * len(table) // _BATCHES)
    counts = np.add.reduceat(table[:, :2], starts)
    places = np.add.reduceat(table[:, 2:] * table[:, :1], starts) / counts[:, :1]
    return np.column_stack([counts, places])


def _against_side(inside: Floats, side: Floats, time: bool) -> tuple[float, float]:
    """The log likelihood that one curve loses by also passing through the span, and by what
    factor the neighbours vary more about their own curve than independent rows would."""
    rows, hits = side[:, :2].T
    rate = hits.sum() / rows.sum()
    order = np.arange(len(side)) - np.average(np.arange(len(side)), weights=rows)
    # Cochran and Armitage's test that hits grow commoner towards the span.
    leads_up = -(order @ hits) > 2 * np.sqrt(rate * (1 - rate) * (rows @ order**2))
    places = (2, 3) if leads_up or (len(side) > 1 and not time) else (None,)
    results = []
    for place in places:
        loss, fitted = _curve(side, place)
        ratio = _curve(np.vstack([inside, side]), place)[0] - loss
        results.append((ratio, _dispersion(side, fitted, 1 if place is None else 2)))
    return min(results)


def _curve(table: Floats, place: int | None) -> tuple[float, Floats]:
    """The log loss and the rates of a logistic curve in that column, or of a constant."""
    rows, hits = table[:, :2].T
    if place is None:
        rate = hits.sum() / rows.sum()
        loss = rows.sum() * (special.entr(rate) + special.entr(1 - rate))
        return float(loss), np.full(len(rows), rate)
    along = table[:, place] - table[:, place].mean()
    design = np.column_stack([np.ones(len(rows)), along / np.abs(along).max()])

    def loss_and_slope(weights: Floats) -> tuple[float, Floats]:
        logit = design @ weights
        loss = rows @ np.logaddexp(0, logit) - hits @ logit
        return loss, design.T @ (rows * special.expit(logit) - hits)

    best = optimize.minimize(loss_and_slope, np.zeros(2), jac=True, options={"gtol": 1e-4})
    return float(best.fun), special.expit(design @ best.x)


def _dispersion(side: Floats, fitted: Floats, parameters: int) -> float:
    """1 unless the batches clearly vary beyond chance, as in a series or a partly sorted file."""
    rows, hits = side[:, :2].T
    errors, free = hits - rows * fitted, len(side) - parameters
    expected = rows @ (fitted * (1 - fitted)) * free / len(side)
    if expected < 1e-3 or errors @ errors < expected * special.chdtri(free, 0.05) / free:
        return 1.0
    # Batches that follow one another with correlation r count (1 + r) / (1 − r) times less.
    serial = max(0.0, errors[1:] @ errors[:-1] / (errors @ errors))
    return float(errors @ errors / expected * (1 + serial) / (1 - serial))


def _of_units(same: Mask, inside: Mask, unit: Ints) -> float:
    """The design effect of the rows `inside`, from how alike the other rows' units are."""
    rest = same[~inside]
    return float(design_effect(rest - rest.mean(), unit[~inside], unit_size(unit[inside])))


def fixed_levels(
    codes: Ints, y: NDArray[Any], unit: Ints, fewest: float, most_spread: float
) -> list[tuple[Ints, float, float]]:
    """Levels with one target and `fewest` rows between them, that target, and their surprise.

    The other levels' rates are taken as draws from a beta distribution, so that one grade of a
    strong predictor is no surprise. `most_spread` caps their intraclass correlation.
    """
    fixed, rows = _fixed_target(codes, y)
    choices = np.log(np.count_nonzero(rows))
    pure = np.flatnonzero(~np.isnan(fixed))
    targets, position = np.unique(fixed[pure], return_inverse=True)
    found: list[tuple[Ints, float, float]] = []
    for target in targets[np.bincount(position, rows[pure]) >= fewest]:
        same = y == target
        levels = np.flatnonzero((fixed == target) & (-rows * np.log(same.mean()) > choices + 1))
        inside = np.isin(codes, levels)
        if inside.sum() < fewest or inside.all():
            continue
        of_units = _of_units(same, inside, unit)
        rate = (same[~inside].sum() + 0.5) / ((~inside).sum() + 1)
        spread = min(most_spread, _spread(codes[~inside], same[~inside], rate))
        # The rate itself is known only from so many rows.
        weight = max(1e-3, 1 / (spread + of_units / (~inside).sum()) - 1)
        a, b = rate * weight, (1 - rate) * weight
        each = special.betaln(a, b) - special.betaln(a + rows[levels] / of_units, b) - choices
        found.append((levels, float(target), float(each.clip(0).sum())))
    return found


def _spread(codes: Ints, same: Mask, rate: float) -> float:
    """The intraclass correlation by moments, widened for having been measured on few levels."""
    rows, hits = np.bincount(codes), np.bincount(codes, same)
    rows, hits = rows[rows > 0], hits[rows > 0]
    chi_square = ((hits - rows * rate) ** 2 / rows).sum() / (rate * (1 - rate))
    scale = len(codes) - rows @ rows / len(codes) - (len(rows) - 1)
    if scale <= 0:
        return 0.0
    return float(max(0.0, (chi_square - len(rows) + 1) / scale) * (1 + 1 / len(rows)))
