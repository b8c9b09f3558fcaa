"""Calibration on the reader's scale: observed against expected, and the slope."""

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
    inverse_link,
    link_slope,
    log_odds,
    outcome_variance,
    relative_weights,
    standard_deviation,
)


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
        rows, (y, prediction) = scored.rows, one_outcome(scored, position)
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


def one_outcome(scored: PredictedRows, position: int) -> tuple[Floats, Floats]:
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


def exponential(logs: Estimate) -> Estimate:
    """A ratio, from its logarithm."""
    value, low, high = np.exp([logs.value, logs.low, logs.high]).tolist()
    return replace(logs, value=value, low=low, high=high, standard_error=math.nan)
