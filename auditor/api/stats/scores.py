"""Scores of predictions, each written as a sum of its rows' influences."""

import math
from dataclasses import replace

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.stats.estimate import Estimate, Influence, critical_value

SCORE_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "log_loss": "log loss",
    "brier": "Brier score",
    "mse": "mean squared error",
    "r2": "R²",
}
"""As they are written in a sentence."""
LOSSES = ("log_loss", "brier", "mse")
"""The scores in which lower is better."""


class ScoredRows:
    """The units and sampling weights of the rows that are being scored."""

    def __init__(self, unit: Ints, weights: Floats | None = None) -> None:
        weights = np.ones(len(unit)) if weights is None else weights
        self._weights = weights / weights.sum()
        self._codes, self._unit = np.unique(unit, return_inverse=True)

    def classes_in(self, y: Ints) -> Ints:
        """The classes that some row with a weight above zero has."""
        return np.flatnonzero(np.bincount(y, self._weights))

    def loss(self, values: Floats) -> Estimate:
        """A mean of skewed, positive values."""
        return self._on_log_scale(self._estimate(*self._mean(values)))

    def r2(self, squared_errors: Floats, y: Floats) -> Estimate:
        if y.min() == y.max():
            return Estimate.undefined("the target does not vary", len(y))
        mse, of_mse = self._mean(squared_errors)
        variance, of_variance = self._mean((y - self._weights @ y) ** 2)
        ratio = mse / variance
        unexplained = self._estimate(ratio, (of_mse - ratio * of_variance) / variance)
        return 1 - self._on_log_scale(unexplained)

    def accuracy(self, right: Floats) -> Estimate:
        return self._estimate(*self._mean(right)).as_share(self._effective_units())

    def balanced_accuracy(self, right: Floats, truth: Mask) -> Estimate:
        """`truth` is (rows, classes), for the classes that some row has."""
        values, influences = zip(*(self._mean(right, among) for among in truth.T), strict=True)
        units = [self._effective_units(among) for among in truth.T]
        # A class with every row right, or every row wrong, shows no spread, yet is still uncertain.
        uniform = [np.ptp(right[among]) == 0 for among in truth.T]
        variance = sum(1 / (u + 2) ** 2 for u, same in zip(units, uniform, strict=True) if same)
        unseen = math.sqrt(variance) / len(values)
        mean = self._estimate(float(np.mean(values)), np.mean(influences, axis=0), unseen)
        return mean.as_share(sum(units))

    def auc(self, scores: Floats, truth: Mask) -> Estimate:
        """From DeLong's placement values: each column's class against the rest, averaged."""
        values, influence = [], np.zeros(len(truth))
        for score, positive in zip(scores.T, truth.T, strict=True):
            rank = np.unique(score, return_inverse=True)[1]
            value, of_positives = self._mean(self._share_below(rank, ~positive), positive)
            _, of_negatives = self._mean(1 - self._share_below(rank, positive), ~positive)
            values.append(value)
            influence += (of_positives + of_negatives) / truth.shape[1]
        fewest = min(self._effective_units(among) for among in (*truth.T, *~truth.T))
        # A class of one or two rows shows almost none of its spread.
        unseen = 0.4 / fewest / truth.shape[1]
        return self._estimate(float(np.mean(values)), influence, unseen).as_share(fewest)

    def _mean(self, values: Floats, among: Mask | None = None) -> tuple[float, Floats]:
        """The mean, and each row's influence on it."""
        weights = self._weights
        if among is not None:
            weights = weights * among / (weights @ among)
        mean = float(weights @ values)
        return mean, weights * (values - mean)

    def _estimate(self, value: float, by_row: Floats, unseen: float = 0.0) -> Estimate:
        influence = Influence.at(self._codes, self._unit, by_row, unseen)
        return Estimate.from_influence(value, influence, len(by_row))

    def _on_log_scale(self, estimate: Estimate) -> Estimate:
        """With the interval of a positive score, which is skewed."""
        value, factor = estimate.value, 1.0
        if value > 0:
            # Influences are of first order, and vanish for a nearly constant prediction. The rows'
            # own mean still errs, by χ²₁ / n in square, which is under 4 / n in 95% of samples.
            spread = math.hypot(estimate.standard_error / value, 2 / self._effective_units())
            factor = math.exp(min(critical_value(estimate.units) * spread, 50))
        return replace(estimate, low=value / factor, high=value * factor)

    def _effective_units(self, among: Mask | None = None) -> float:
        """Kish's effective sample size, in units."""
        totals = np.bincount(self._unit, self._weights if among is None else self._weights * among)
        return float(totals.sum() ** 2 / (totals @ totals))

    def _share_below(self, rank: Ints, among: Mask) -> Floats:
        mass = np.bincount(rank, self._weights * among)
        return np.asarray(((mass.cumsum() - mass / 2) / mass.sum())[rank])
