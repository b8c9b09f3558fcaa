"""What may drift: a model's ranking, the level of its predictions, and their slope.

Each is a ratio Σ terms / Σ weights over rows, so it can be had for any block of them.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from auditor.api import Floats, Ints
from auditor.api.stats import (
    FEWEST_UNITS,
    CalibrationLine,
    Link,
    calibration_intercept,
    gapless,
    inverse_link,
    kish_size,
    link_slope,
    log_odds,
    normal_scores,
    percentiles_within,
)
from auditor_plugins.checks.trend.change_point import BlockSeries
from auditor_plugins.checks.trend.histories import History

Kind = Literal["ranking", "level", "slope"]

_MOST_BLOCKS, _ENOUGH_BLOCKS = 100, 12
_EVENTS_IN_A_BLOCK, _ROWS_OF_A_PLACE = 5, 5
_MOST_CLASSES = 6
_NEIGHBOURS = np.ones(5)
_TAILS = (0.005, 0.995)


@dataclass(frozen=True)
class Signal:
    kind: Kind
    terms: Floats
    weights: Floats
    position: int | None = None
    """Of the class, where there are several."""
    error: float | None = None
    """The standard error of the ratio over all rows, where the terms alone would misstate it."""
    ideal: float | None = None
    """The ratio of a calibrated model, where its predictions claim to be calibrated."""

    @property
    def key(self) -> tuple[Kind, int | None]:
        """Equal for the same measure of different rows."""
        return self.kind, self.position

    def ratio(self, rows: slice) -> float:
        return float(self.terms[rows].sum() / self.weights[rows].sum())


def scarcer_outcomes(history: History, position: int | None = None) -> int:
    """How many rows differ from the commonest outcome, as the events of a rare disease do.

    With weights, it is how many they are worth. With `position`, it is that class against the rest.
    """
    y = history.outcome(position)[0]
    values, counts = np.unique_counts(y)
    return round(kish_size(history.weights[y != values[counts.argmax()]]))


def time_blocks(history: History) -> Ints:
    """A code for each row, for up to 100 blocks of about equal size. Ties share a block."""
    shares = np.bincount(history.places) / len(history)
    # Rows are ranked within their own place and block, so each needs a few others there.
    by_places = len(history) * float(shares @ shares) / _ROWS_OF_A_PLACE
    count = min(
        _MOST_BLOCKS,
        kish_size(history.weights) / FEWEST_UNITS,
        scarcer_outcomes(history) / _EVENTS_IN_A_BLOCK,
        max(by_places, _ENOUGH_BLOCKS),
    )
    time = history.time
    twice_middle = np.searchsorted(time, time) + np.searchsorted(time, time, "right")
    return gapless(twice_middle * int(count) // (2 * len(history)))


def signals(history: History, block: Ints) -> list[Signal]:
    """Those that this model's output allows, and that vary."""
    rows = history.rows
    cell = gapless(block * len(rows.environments) + history.places)
    positions: list[int | None] = [None]
    if len(rows.classes) > 2:
        positions = [*np.argsort(-np.bincount(rows.y), kind="stable")[:_MOST_CLASSES].tolist()]
    found = [_ranking(history, cell)]
    for position in positions:
        found += _calibration(history, cell, position)
    return [each for each in found if each.weights.sum() > 0 and each.terms.any()]


def block_series(signal: Signal, history: History, block: Ints) -> BlockSeries:
    """Less the mean of each place and fit, so that a changing mix of those is no change."""
    strata = gapless(history.places * (history.fit.max() + 1) + history.fit)
    terms = signal.terms - _ratios(signal.terms, signal.weights, strata)[strata] * signal.weights
    values, mass = _ratios(terms, signal.weights, block), np.bincount(block, signal.weights)
    mass = mass.clip(1e-6 * mass.mean())
    residuals, rows = terms - values[block] * signal.weights, history.rows

    squares = np.maximum(*(_squares(residuals, block, own) for own in (rows.subjects, rows.unit)))
    if signal.error and squares.sum() > 0:
        squares *= (signal.error * mass.sum()) ** 2 / squares.sum()
    # A block's own spread is too noisy to trust. That of its neighbours may raise the usual one.
    # Rows with twice the sampling weight have twice the mass, but four times the variance.
    exposure = np.bincount(block, signal.weights * history.weights)
    exposure = exposure.clip(1e-6 * exposure.mean())
    nearby = (np.convolve(each, _NEIGHBOURS)[2:-2] for each in (squares, exposure))
    variances = exposure * np.maximum(
        np.divide(*nearby), max(squares.sum() / exposure.sum(), 1e-12)
    )
    if history.site and signal.kind == "slope":
        # In a site's small blocks, one far-out prediction can set the slope and leave no residual.
        variances = np.maximum(variances, _squares(terms, block, rows.subjects))
    mix = np.bincount(strata * len(mass) + block, signal.weights, (strata.max() + 1) * len(mass))
    shares = np.bincount(block) / len(block)
    return BlockSeries(
        values, variances / mass**2, shares, mix.reshape(-1, len(mass)).astype(float)
    )


def _ranking(history: History, cell: Ints) -> Signal:
    """Within a cell, AUC − ½ is the slope of the prediction's percentile on the outcome.

    Rank correlation is its slope on the outcome's percentile. Several classes count equally.
    """
    rows, weights = history.rows, history.weights
    terms, mass = np.zeros(len(rows)), np.zeros(len(rows))
    for position in np.unique(rows.y).tolist() if len(rows.classes) > 2 else [None]:
        y, prediction = history.outcome(position)
        y = _centred(y if rows.classes else percentiles_within(y, cell, weights), cell, weights)
        if (total := weights @ y**2) > 0:
            terms += weights * y * (percentiles_within(prediction, cell, weights) - 0.5) / total
            mass += weights * y**2 / total
    score = rows.task.ranking
    scored = rows.y, history.prediction, rows.subjects, rows.weight
    error = rows.task.scores(*scored, "score", [score], cell)[score].standard_error
    # That error knows only subjects. Larger units keep the one that the terms show.
    exact = np.isfinite(error) and rows.ungrouped is None
    return Signal("ranking", terms, mass, error=error if exact else None)


def _calibration(history: History, cell: Ints, position: int | None) -> list[Signal]:
    """Scores and weights of the calibration intercept and slope, about their values over all time.

    A number is in standard deviations of the target, and a class in log-odds.
    """
    rows, weights = history.rows, history.weights
    y, margin = history.outcome(position)
    link: Link = "logit" if rows.classes else "identity"
    claims = history.scale == "mean"
    if not np.ptp(y) or np.array_equal(y, margin) or not (claims or rows.classes):
        return []
    if not rows.classes:
        y, margin = y / history.deviation, margin / history.deviation
    elif claims:
        margin = log_odds(margin)
    else:
        # A plain score or a label is given the meaning that it has on average.
        scores = normal_scores(margin, rows.weight)
        fitted = CalibrationLine.of(y, scores, rows.unit, link, weights).fitted
        margin = np.zeros(len(y)) if fitted is None else log_odds(fitted)

    shift = calibration_intercept(y, margin, rows.unit, link, weights).value
    mean = inverse_link(margin + shift, link)
    mass = weights * link_slope(mean, link)
    found = [
        Signal("level", weights * (y - mean), mass, position, ideal=-shift if claims else None)
    ]
    if not claims or position is not None:
        return found

    margin = margin.clip(*np.quantile(margin, _TAILS))
    line = CalibrationLine.of(y, margin, rows.unit, link, weights)
    if line.fitted is None:
        return found
    mass = weights * link_slope(line.fitted, link)
    spread = _centred(margin, cell, mass)
    terms, ideal = weights * (y - line.fitted) * spread, 1 - line.slope.value
    return [*found, Signal("slope", terms, mass * spread**2, ideal=ideal)]


def _ratios(terms: Floats, weights: Floats, group: Ints) -> Floats:
    return np.asarray(np.bincount(group, terms) / np.bincount(group, weights).clip(1e-300))


def _centred(values: Floats, cell: Ints, weights: Floats) -> Floats:
    centred = values - _ratios(weights * values, weights, cell)[cell]
    return np.where(np.abs(centred) > 1e-12, centred, 0.0)


def _squares(residuals: Floats, block: Ints, unit: Ints) -> Floats:
    """The variance of each block's sum, as its units show it. One unit shows none."""
    span = int(unit.max()) + 1
    part, keys = pd.factorize(block * span + unit)
    units, sums = np.bincount(keys // span), np.bincount(part, residuals)
    return np.asarray(np.bincount(keys // span, sums**2) * units / (units - 1).clip(1))
