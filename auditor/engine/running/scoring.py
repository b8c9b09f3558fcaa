"""Scores of predictions, with 95% intervals in which subjects are the independent units.

Each score is written as a sum of per-row influences, which is what gives its standard error.
"""

import math

import numpy as np
from scipy import stats

from auditor.api import Dataset, Estimate, Floats, Ints, Mask, Scale, standard_error

_SMALLEST_PROBABILITY = 1e-7
_Z = float(stats.norm.ppf(0.975))


def score(
    rows: Dataset, prediction: Floats, weights: Floats | None = None, scale: Scale = "mean"
) -> dict[str, Estimate]:
    if scale == "mean" or not rows.classes:
        return _all_scores(rows, prediction, weights)
    if scale == "label":
        scores = _all_scores(rows, prediction, weights)
        return {name: scores[name] for name in ("accuracy", "balanced_accuracy")}
    return {"auc": _all_scores(rows, stats.rankdata(prediction) / len(rows), weights)["auc"]}


def _all_scores(rows: Dataset, prediction: Floats, weights: Floats | None) -> dict[str, Estimate]:
    weights = np.ones(len(rows)) if weights is None else weights
    sample = _Sample(weights / weights.sum(), rows.unit)
    prediction = np.asarray(prediction, dtype=float)
    if not rows.classes:
        errors = (rows.y - prediction) ** 2
        return {"mse": sample.loss(errors), "r2": sample.r2(errors, rows.y)}

    binary = prediction.ndim == 1
    chances = np.column_stack([1 - prediction, prediction]) if binary else prediction
    truth = rows.y[:, None] == np.arange(chances.shape[1])
    # What the chances lack of 1 belongs to a class that no row has.
    called = np.column_stack([chances, 1 - chances.sum(axis=1)]).argmax(axis=1)
    right = (called == rows.y).astype(float)
    present = np.flatnonzero(truth.any(axis=0))
    scores = {"accuracy": sample.accuracy(right)}
    if len(present) < 2:
        reason = f'all {len(rows):,} rows have the class "{rows.classes[present[0]]}"'
        undefined = Estimate(math.nan, n=len(rows), undefined_because=reason)
        scores |= {"balanced_accuracy": undefined, "auc": undefined}
    else:
        scores["balanced_accuracy"] = sample.balanced_accuracy(right, truth[:, present])
        ranked = [1] if binary else present
        scores["auc"] = sample.auc(chances[:, ranked], truth[:, ranked])
    scores["log_loss"] = sample.loss(-np.log(chances[truth].clip(_SMALLEST_PROBABILITY)))
    scores["brier"] = sample.loss(((chances - truth) ** 2).sum(axis=1) / (2 if binary else 1))
    return scores


class _Sample:
    """Rows with weights that sum to 1."""

    def __init__(self, weights: Floats, unit: Ints) -> None:
        self.weights = weights
        self.unit = np.unique(unit, return_inverse=True)[1]
        self.n = len(unit)
        self.t = float(stats.t.ppf(0.975, max(1, self.unit.max())))

    def mean(self, values: Floats, among: Mask | None = None) -> tuple[float, Floats]:
        """The mean and each row's influence on it."""
        weights = self.weights if among is None else self.weights * among / (self.weights @ among)
        mean = float(weights @ values)
        return mean, weights * (values - mean)

    def effective_units(self, among: Mask | None = None) -> float:
        totals = np.bincount(self.unit, self.weights if among is None else self.weights * among)
        return float(totals.sum() ** 2 / (totals @ totals))

    def loss(self, values: Floats) -> Estimate:
        """A mean of skewed, positive values, with its interval made on the log scale."""
        mean, influence = self.mean(values)
        error = standard_error(influence, self.unit)
        factor = self._factor(mean, error)
        return Estimate(mean, mean / factor, mean * factor, n=self.n, standard_error=error)

    def r2(self, errors: Floats, y: Floats) -> Estimate:
        if y.min() == y.max():
            return Estimate(math.nan, n=self.n, undefined_because="the target does not vary")
        mse, mse_influence = self.mean(errors)
        variance, variance_influence = self.mean((y - self.weights @ y) ** 2)
        ratio = mse / variance
        error = standard_error((mse_influence - ratio * variance_influence) / variance, self.unit)
        factor = self._factor(ratio, error)
        low, high = 1 - ratio * factor, 1 - ratio / factor
        return Estimate(1 - ratio, low, high, n=self.n, standard_error=error)

    def _factor(self, value: float, error: float) -> float:
        """How many times larger or smaller than its estimate a positive score may be."""
        if value <= 0:
            return 1.0
        # Influences are of first order, and vanish for a nearly constant prediction. The squared
        # error of the rows' own mean remains: χ²₁ / n, which is under 4 / n in 95% of samples.
        return math.exp(min(self.t * math.hypot(error / value, 2 / self.effective_units()), 50))

    def accuracy(self, right: Floats) -> Estimate:
        value, influence = self.mean(right)
        return self._fraction(value, influence, self.effective_units())

    def balanced_accuracy(self, right: Floats, truth: Mask) -> Estimate:
        values, influences = zip(*(self.mean(right, among) for among in truth.T), strict=True)
        units = [self.effective_units(among) for among in truth.T]
        # A class with every row right, or every row wrong, shows no spread, yet is still uncertain.
        unseen = sum(1 / (u + 2) ** 2 for v, u in zip(values, units, strict=True) if v % 1 == 0)
        spread = math.sqrt(unseen) / len(values)
        return self._fraction(np.mean(values), np.mean(influences, axis=0), sum(units), spread)

    def auc(self, chances: Floats, truth: Mask) -> Estimate:
        """DeLong's placement values; each class against the rest, averaged."""
        values, influence = [], np.zeros(self.n)
        for chance, positive in zip(chances.T, truth.T, strict=True):
            rank = np.unique(chance, return_inverse=True)[1]
            value, of_positives = self.mean(self._share_below(rank, ~positive), positive)
            _, of_negatives = self.mean(1 - self._share_below(rank, positive), ~positive)
            values.append(value)
            influence += (of_positives + of_negatives) / truth.shape[1]
        fewest = min(self.effective_units(among) for among in (*truth.T, *~truth.T))
        # A class of one or two rows shows almost none of its spread.
        spread = 0.4 / fewest / truth.shape[1]
        return self._fraction(float(np.mean(values)), influence, fewest, spread)

    def _share_below(self, rank: Ints, among: Mask) -> Floats:
        mass = np.bincount(rank, self.weights * among)
        return np.asarray(((mass.cumsum() - mass / 2) / mass.sum())[rank])

    def _fraction(
        self, value: float, influence: Floats, units: float, spread: float = 0.0
    ) -> Estimate:
        """Wilson's interval, at the sample size that would give this standard error."""
        value = min(1.0, max(0.0, float(value)))
        error = math.hypot(standard_error(influence, self.unit), spread)
        variance = value * (1 - value)
        size = variance / error**2 if variance > 1e-12 and error > 1e-12 else units
        centre = (value * size + _Z**2 / 2) / (size + _Z**2)
        half = _Z * math.sqrt(variance * size + _Z**2 / 4) / (size + _Z**2)
        low, high = max(0.0, min(value, centre - half)), min(1.0, max(value, centre + half))
        return Estimate(value, low, high, n=self.n, standard_error=error)
