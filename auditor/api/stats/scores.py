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
        if unit.max() < 4 * len(unit):  # Counting the codes is then far quicker than sorting them.
            present = np.bincount(unit) > 0
            self._codes, self._unit = np.flatnonzero(present), present.cumsum()[unit] - 1
        else:
            self._codes, self._unit = np.unique(unit, return_inverse=True)

    def classes_in(self, y: Ints) -> Ints:
        """The classes that some row with a weight above zero has."""
        return np.flatnonzero(np.bincount(y, self._weights))

    def loss(self, values: Floats) -> Estimate:
        """A mean of skewed, positive values."""
        return self._on_log_scale(self._mean(values))

    def r2(self, squared_errors: Floats, y: Floats) -> Estimate:
        if y.min() == y.max():
            return Estimate.undefined("the target does not vary", len(y))
        unexplained = self._mean(squared_errors) / self._mean((y - self._weights @ y) ** 2)
        # Two models that agree on every scored row could still differ on one more.
        return 1 - self._on_log_scale(unexplained).allowing_in_pairs(1 / unexplained.units)

    def accuracy(self, right: Floats) -> Estimate:
        return self._mean(right).as_share(self._effective_units())

    def balanced_accuracy(self, right: Floats, truth: Mask) -> Estimate:
        """`truth` is (rows, classes), for the classes that some row has."""
        units = [self._effective_units(among) for among in truth.T]
        # A class with every row right, or every row wrong, shows no spread, yet is still uncertain.
        recalls = [
            self._mean(right, among, unseen=0 if np.ptp(right[among]) else 1 / (count + 2))
            for among, count in zip(truth.T, units, strict=True)
        ]
        return (sum(recalls[1:], recalls[0]) / len(recalls)).as_share(sum(units))

    def auc(self, scores: Floats, truth: Mask) -> Estimate:
        """From DeLong's placement values: each column's class against the rest, averaged."""
        fewest = min(self._effective_units(among) for among in (*truth.T, *~truth.T))
        # A class of one or two rows shows almost none of its spread.
        unseen = 0.4 / fewest / math.sqrt(truth.shape[1])
        areas = []
        for score, positive in zip(scores.T, truth.T, strict=True):
            rank = np.unique(score, return_inverse=True)[1]
            positives = self._mean(self._share_below(rank, ~positive), positive, unseen)
            negatives = self._mean(1 - self._share_below(rank, positive), ~positive)
            # Both means equal the AUC, and its error is the sum of theirs.
            areas.append(positives + (negatives - negatives.value))
        return (sum(areas[1:], areas[0]) / len(areas)).as_share(fewest)

    def _mean(self, values: Floats, among: Mask | None = None, unseen: float = 0.0) -> Estimate:
        """As `Estimate.mean`, without sorting the units again."""
        weights = self._weights
        if among is not None:
            weights = weights * among / (weights @ among)
        mean = float(weights @ values)
        influence = Influence.at(self._codes, self._unit, weights * (values - mean), unseen)
        return Estimate.from_influence(mean, influence, len(values))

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
