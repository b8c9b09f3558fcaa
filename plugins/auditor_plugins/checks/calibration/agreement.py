"""Calibration on the reader's scale: observed against expected, the slope, and an odds ratio."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api import Estimate, Floats
from auditor.api.predicted_rows import PredictedRows
from auditor.api.stats import (
    CalibrationLine,
    Link,
    apply_link,
    centre_within,
    effective_units,
    gapless,
    inverse_link,
    link_slope,
    log_odds,
    outcome_variance,
    outcome_weights,
    relative_weights,
    standard_deviation,
)
from auditor_plugins.checks.calibration.error_curve import steps_from_median

Pair = tuple[PredictedRows, PredictedRows]
"""A group's rows and those that it is compared with, scored by models with the same training."""

# In log-odds. Rows whose predictions fall in one band this wide are compared with each other.
_BAND = 0.25


@dataclass(frozen=True)
class Agreement:
    """How the predictions of a number, or of one class, agree with the outcomes of some rows."""

    label: str | None
    """The class, if there are more than two."""
    expected: float
    """The mean prediction."""
    observed: Estimate
    """The mean outcome, given the predictions, with a test that it equals `expected`."""
    slope: Estimate
    """Of the outcome on the prediction, in log-odds for a class, with a test that it is 1."""
    spread: float
    """The standard deviation of the predictions on the slope's scale, by their information.
    It is 0 if there is no slope."""
    correction: float
    """The root mean square change in the predictions if their level and slope were put right."""

    @classmethod
    def of(cls, scored: PredictedRows, position: int) -> Self:
        """`position` is that of the class. It counts only if there are more than two."""
        rows, (y, prediction) = scored.rows, _one_outcome(scored, position)
        shares = relative_weights(rows.weight, len(y)) / len(y)
        expected = float(np.average(prediction, weights=rows.weight))
        error = Estimate.mean(y - prediction, rows.unit, rows.weight)
        # A few rows that happen to agree show less spread than their probabilities promise.
        promised = shares**2 @ outcome_variance(y, prediction, rows.weight) if rows.classes else 0.0
        p_value = error.tested("either", least_error=math.sqrt(max(promised, 0))).p_value
        observed = replace(error + expected, value=float(np.average(y, weights=rows.weight)))
        if rows.classes:
            observed = observed.as_share(scored.units)
        label = rows.classes[position] if scored.prediction.ndim > 1 else None
        observed = replace(observed, p_value=p_value).unpaired()
        return cls(label, expected, observed, *_recalibrated(y, prediction, scored))

    @property
    def excess(self) -> Estimate:
        """Observed less expected."""
        return replace(self.observed - self.expected, p_value=self.observed.p_value)

    @property
    def observed_expected(self) -> Estimate:
        return self.observed / self.expected

    @property
    def log_odds_ratio(self) -> Estimate:
        """Of a class, observed against expected. For a rare one, it is the log of their ratio."""
        shares = np.array([self.observed.value, self.observed.low, self.observed.high])
        odds = apply_link(np.append(shares, self.expected), "logit")
        value, low, high = (odds[:3] - odds[3]).tolist()
        return Estimate(value, low, high, self.observed.p_value)


def _one_outcome(scored: PredictedRows, position: int) -> tuple[Floats, Floats]:
    """The outcomes and predictions, each (rows,), of a number or of one class against the rest."""
    if scored.prediction.ndim == 1:
        return scored.rows.y.astype(float), scored.prediction
    return (scored.rows.y == position).astype(float), scored.prediction[:, position]


def _recalibrated(
    y: Floats, prediction: Floats, scored: PredictedRows
) -> tuple[Estimate, float, float]:
    """The slope, the spread and the correction, from a logistic or linear regression."""
    link: Link = "logit" if scored.rows.classes else "identity"
    margin = log_odds(prediction) if link == "logit" else prediction
    # A fold's outcomes are high when those that trained its model were low, which is no slope.
    weights = scored.rows.weight
    line = CalibrationLine.of(y, margin, scored.rows.unit, link, weights, scored.fold)
    if line.fitted is None:
        return line.slope, 0.0, 0.0
    correction = float(np.sqrt(np.average((line.fitted - prediction) ** 2, weights=weights)))
    information = link_slope(inverse_link(margin, link), link) * relative_weights(weights, len(y))
    centred = centre_within(margin, scored.fold, weights)
    spread = float(standard_deviation(centred, information))
    # Folds that train on each other's rows can double the variance, as for the error curve's tilt.
    least_error = line.slope.standard_error * 2**0.5 if np.ptp(scored.fold) else 0.0
    return line.slope.tested("either", 1.0, least_error).unpaired(), spread, correction


def log_odds_gap(pairs: tuple[Pair, ...], position: int) -> Estimate:
    """The log of a class's odds ratio between the two sides, at the same prediction.

    It is Mantel and Haenszel's, over narrow bands of the prediction. Each side counts by the
    precision of its rows, whatever the size of the population that they stand for.
    """
    sides = [side for pair in pairs for side in pair]
    outcomes = zip(*(_one_outcome(side, position) for side in sides), strict=True)
    y, prediction = (np.concatenate(parts) for parts in outcomes)
    number = np.repeat(np.arange(len(sides)), [len(side.rows) for side in sides])
    unit, inside = np.concatenate([side.rows.unit for side in sides]), 1 - (number & 1)
    weights = np.concatenate([outcome_weights(each.rows.y, each.rows.weight) for each in sides])
    margin = log_odds(prediction)
    band = steps_from_median(margin, _BAND)
    band = gapless((band - band.min()) * len(pairs) + (number >> 1))

    # A cell is a band's rows of one side and one outcome: a and b are inside, a and c are cases.
    cell = 4 * band + 2 * inside + (y > 0)
    mass, margins = (
        np.bincount(cell, each, 4 * band.max() + 4).reshape(-1, 4).T
        for each in (weights, weights * margin)
    )
    totals = mass.sum(axis=0)
    d, c, b, a = mass / totals
    # Half an event on each side keeps the ratio finite.
    higher, lower = float(totals @ (a * d)) + 0.5, float(totals @ (b * c)) + 0.5
    moved = np.array([a / higher, -b / lower, -c / lower, d / higher])
    moved -= (moved * mass).sum(axis=0) / totals
    seen = Estimate.of(math.log(higher / lower), weights * moved.T.ravel()[cell], unit)

    # Within a band one side's predictions may still be the higher, which is no gap.
    side = np.array([[0], [0], [1], [1]]) - (a + b)
    pull = side * (a + c) * (b + d)
    information = float((pull * side * mass).sum())
    if information <= 0:
        return Estimate.undefined("no rows with like predictions differ in outcome", len(y))
    # A side with no events shows no spread at all.
    error = max(seen.standard_error, math.sqrt((1 / higher + 1 / lower) / 2))
    value = seen.value - float((pull * margins).sum()) / information
    return Estimate.normal(value, error, int(inside.sum()), effective_units(unit, weights))


def exponential(logs: Estimate) -> Estimate:
    """A ratio, from its logarithm."""
    value, low, high = np.exp([logs.value, logs.low, logs.high]).tolist()
    return replace(logs, value=value, low=low, high=high, standard_error=math.nan)
