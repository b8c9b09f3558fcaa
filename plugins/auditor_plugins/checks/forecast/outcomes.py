"""A model of the outcome given the prediction and the inputs, learned from the labelled rows.

It starts from the prediction, mends its calibration, and then learns where among the inputs it is
still off. Each stage shrinks to nothing unless the rows bear it out.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import Context, Floats, Ints, Scale, Task, count_distinct
from auditor.api.arrays import dense
from auditor.api.stats import (
    Spline,
    correlation_within,
    design_effect,
    fit_ridge,
    log_odds,
    margin_width,
    prediction_from_margin,
    sample_units,
    standard_deviation,
)
from auditor_plugins.checks.forecast.cases import Cases, Labelled
from auditor_plugins.shared.learner import Inputs, Learner

# A probability of 0 or 1 is taken as this far from it, or its log-odds would swamp all others.
_NEAREST_TO_CERTAIN = 1e-4
_CLIP = 8.0
_KNOTS = 8
_MOST_CROSSED_COLUMNS = 100
_LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class Possible:
    """The k outcomes that each of n rows may have: its classes, or three numbers."""

    values: NDArray[Any]
    """(n, k), as in `Dataset.y`."""
    chances: Floats
    """(n, k), above 0 and summing to 1 in each row."""
    correlation: float
    """Between the errors of two rows of one unit."""
    effective_rows: float
    """How many independent rows of equal weight the labelled ones are worth."""

    def take(self, rows: Ints) -> Self:
        parts = self.values[rows], self.chances[rows]
        return type(self)(*parts, self.correlation, self.effective_rows)

    def errors(self, y: NDArray[Any], task: Task) -> Floats:
        """How far the outcomes `y` lie from those expected."""
        if task.classes:
            return np.asarray((self.values == y[:, None]) - self.chances)
        return np.asarray(y - (self.values * self.chances).sum(axis=1))


def possible_outcomes(
    known: Labelled, new: Cases, inputs: Inputs, task: Task, scale: Scale, context: Context
) -> Possible:
    """For the `new` rows, if the relation there is as in the `known` ones."""
    prediction = np.concatenate([known.prediction, new.prediction])
    margin = margin_of(prediction, task, scale)
    stages = _Stages(known, margin, inputs.take(np.r_[known.at, new.at]), context)
    count, classes = len(known), len(task.classes)
    if classes:
        start = margin if scale == "mean" else np.zeros_like(margin)
        expected = prediction_from_margin(stages.fit(known.y, classes, start), classes)
        errors = task.residuals(known.y, expected[:count]).reshape(count, -1)
        chances = expected[count:].clip(1e-9, 1 - 1e-9)
        chances = chances if classes > 2 else np.column_stack([1 - chances, chances])
        values = np.broadcast_to(np.arange(classes), chances.shape)
    else:
        missed = known.y - known.prediction
        bias = stages.fit_number(missed)
        # A row's squared error is bias² + variance. Taking the fitted bias² from it, and not the
        # bias from the error, keeps the noise of that fit from being counted twice.
        variance = stages.fit_number(missed**2 - bias[:count] ** 2)
        errors = (missed - bias[:count])[:, None]
        spread = np.sqrt(variance.clip(_LEAST_VARIANCE * np.average(errors**2, 0, known.weight)))
        steps, shares = _three_points(errors[:, 0], known.weight)
        values = (prediction + bias)[count:, None] + spread[count:, None] * steps
        chances = np.broadcast_to(shares, values.shape)
    # Where no unit has two rows to show it, 1 is safest.
    correlation = correlation_within(errors, known.unit, known.weight)
    correlation = 1.0 if correlation is None else correlation
    by_unit = np.bincount(known.unit, known.weight)
    squares = (1 - correlation) * (known.weight**2).sum() + correlation * (by_unit**2).sum()
    squares *= outcome_effect(known.weight, errors)
    return Possible(values, chances, correlation, float(by_unit.sum() ** 2 / squares))


def outcome_effect(weights: Floats, errors: Floats) -> float:
    """How many times larger a variance is because the weights go with these `errors`.

    Weights for censoring do, as do those of a sample that keeps every case and some controls.
    """
    return design_effect(weights, errors) / design_effect(weights)


def margin_of(prediction: Floats, task: Task, scale: Scale) -> Floats:
    """(n, margin width): log-odds for probabilities, and anything else as it is."""
    if task.classes and scale == "mean":
        prediction = log_odds(prediction, _NEAREST_TO_CERTAIN)
    return prediction.reshape(len(prediction), margin_width(len(task.classes)))


class _Stages:
    """Regressions that learn from the first rows, which are the `known` ones, and predict all."""

    def __init__(self, known: Labelled, margin: Floats, inputs: Inputs, context: Context) -> None:
        count = self._count = len(known)
        weights = self._weights = known.weight if np.ptp(known.weight) else None
        spread = standard_deviation(margin[:count], weights) * (np.ptp(margin[:count], axis=0) > 0)
        centred = margin - np.average(margin[:count], 0, weights)
        standard = (centred / np.where(spread > 0, spread, np.inf)).clip(-_CLIP, _CLIP)
        score: NDArray[np.float32] = standard.astype(np.float32)
        self._designs, x = [score], dense(inputs.linear)
        if score.shape[1] == 1:
            curve = Spline.fit(score[:count, 0].astype(float), _KNOTS, trim=0.001)
            self._designs.append(curve.design(score[:, 0].astype(float)).astype(np.float32))
        if x.shape[1]:
            # The products let the prediction mean more for some cases than for others.
            crossed = score.shape[1] == 1 and x.shape[1] <= _MOST_CROSSED_COLUMNS
            self._designs += [x, x * score] if crossed else [x]
        self._trees = inputs.trees.beside(*score.T)
        validation = sample_units(known.unit, count // 5, context.seed)
        rows_per_unit = count / count_distinct(known.unit)
        self._learner = Learner(
            validation, rows_per_unit, context.seed, context.threads, weights=weights
        )

    def fit(self, y: NDArray[Any], classes: int, start: Floats) -> Floats:
        """The margin of every row, from the margins to `start` with."""
        known, margin = slice(self._count), start
        for design in self._designs:
            ridge = fit_ridge(
                design[known],
                y,
                classes,
                weights=self._weights,
                offset=margin[known],
                rows_per_unit=self._learner.rows_per_unit,
            )
            margin = margin + ridge.margin(design)
        rows = self._trees.take(np.arange(self._count))
        trees = self._learner.boost(rows, y, classes, margin[known])
        return trees.added_to(margin, self._trees)

    def fit_number(self, y: Floats) -> Floats:
        """The mean of `y` for every row."""
        level = np.average(y, weights=self._weights)
        size = float(standard_deviation(y, self._weights)) or 1.0
        start = np.zeros((len(self._designs[0]), 1))
        return np.asarray(level + size * self.fit((y - level) / size, 0, start)[:, 0])


def _three_points(errors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Values and chances with mean 0, variance 1, and the skewness and kurtosis of `errors`.

    That is all that the mean and the variance of a squared error depend on.
    """
    z = errors - np.average(errors, weights=weights)
    z /= standard_deviation(errors, weights) or 1.0
    skewness = float(np.average(z**3, weights=weights))
    # No distribution has a kurtosis under 1 + skewness², and at that the middle point vanishes.
    kurtosis = max(float(np.average(z**4, weights=weights)), 1.01 + skewness**2)
    reach = np.sqrt(4 * kurtosis - 3 * skewness**2)
    low, high = (skewness - reach) / 2, (skewness + reach) / 2
    below, above = -1 / (low * reach), 1 / (high * reach)
    return np.array([low, 0, high]), np.array([below, 1 - below - above, above])
