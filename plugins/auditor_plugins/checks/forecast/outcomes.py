"""A model of the outcome given the prediction and the inputs, learned from the labelled rows.

It starts from the prediction, mends its calibration, and then learns where among the inputs it is
still off. Each stage shrinks to nothing unless the rows bear it out.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import Context, Floats, Ints, Scale, Task, count_distinct
from auditor.api.stats import (
    Spline,
    apply_link,
    fit_ridge,
    margin_width,
    prediction_from_margin,
    sample_units,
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
        spread = np.sqrt(variance.clip(_LEAST_VARIANCE * (errors**2).mean()))
        steps, shares = _three_points(errors[:, 0])
        values = (prediction + bias)[count:, None] + spread[count:, None] * steps
        chances = np.broadcast_to(shares, values.shape)
    correlation = _correlation(errors, known.unit)
    by_unit = np.bincount(known.unit, known.weight)
    squares = (1 - correlation) * (known.weight**2).sum() + correlation * (by_unit**2).sum()
    return Possible(values, chances, correlation, float(by_unit.sum() ** 2 / squares))


def margin_of(prediction: Floats, task: Task, scale: Scale) -> Floats:
    """(n, margin width): log-odds for probabilities, and anything else as it is."""
    if task.classes and scale == "mean":
        chances = prediction.clip(_NEAREST_TO_CERTAIN, 1 - _NEAREST_TO_CERTAIN)
        prediction = np.log(chances) if chances.ndim == 2 else apply_link(chances, "logit")
    return prediction.reshape(len(prediction), margin_width(len(task.classes)))


class _Stages:
    """Regressions that learn from the first rows, which are the `known` ones, and predict all."""

    def __init__(self, known: Labelled, margin: Floats, inputs: Inputs, context: Context) -> None:
        count = self._count = len(known)
        self._weights = known.weight if np.ptp(known.weight) else None
        spread = margin[:count].std(axis=0)
        score = (margin - margin[:count].mean(axis=0)) / np.where(spread > 0, spread, np.inf)
        score = score.clip(-_CLIP, _CLIP).astype(np.float32)
        self._designs, x = [score], inputs.linear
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
        self._learner = Learner(validation, rows_per_unit, context.seed, context.threads)

    def fit(self, y: NDArray[Any], classes: int, start: Floats) -> Floats:
        """The margin of every row, from the margins to `start` with."""
        known, margin = np.arange(self._count), start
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
        rows = self._trees.take(known)
        trees = self._learner.boost(rows, y, classes, margin[known], self._weights)
        return trees.added_to(margin, self._trees)

    def fit_number(self, y: Floats) -> Floats:
        """The mean of `y` for every row."""
        level, size = np.average(y, weights=self._weights), y.std() or 1.0
        start = np.zeros((len(self._designs[0]), 1))
        return np.asarray(level + size * self.fit((y - level) / size, 0, start)[:, 0])


def _three_points(errors: Floats) -> tuple[Floats, Floats]:
    """Values and chances with mean 0, variance 1, and the skewness and kurtosis of `errors`.

    That is all that the mean and the variance of a squared error depend on.
    """
    z = (errors - errors.mean()) / (errors.std() or 1.0)
    skewness = float((z**3).mean())
    # No distribution has a kurtosis under 1 + skewness², and at that the middle point vanishes.
    kurtosis = max(float((z**4).mean()), 1.01 + skewness**2)
    reach = np.sqrt(4 * kurtosis - 3 * skewness**2)
    low, high = (skewness - reach) / 2, (skewness + reach) / 2
    below, above = -1 / (low * reach), 1 / (high * reach)
    return np.array([low, 0, high]), np.array([below, 1 - below - above, above])


def _correlation(errors: Floats, unit: Ints) -> float:
    """Of `errors` (rows, k) within a unit. Where no unit has two rows to show it, 1 is safest."""
    sizes = np.bincount(unit)
    pairs, squares = (sizes * (sizes - 1)).sum(), (errors**2).sum()
    if not pairs or not squares:
        return 1.0
    products = sum((np.bincount(unit, each) ** 2).sum() for each in errors.T) - squares
    return float(np.clip(products / pairs / (squares / len(unit)), 0, 1))
