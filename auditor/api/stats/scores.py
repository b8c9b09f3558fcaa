"""Scores of predictions, each written as a sum of its rows' influences."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.stats.estimate import Estimate, Influence, critical_value
from auditor.api.stats.units import distinct_codes, effective_units, kish_size, order_by_group

SCORE_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "log_loss": "log loss",
    "brier": "Brier score",
    "mse": "mean squared error",
    "r2": "R²",
    "rank_correlation": "rank correlation",
}
"""As they are written in a sentence."""
LOSSES = ("log_loss", "brier", "mse")
"""The scores in which lower is better."""
RANK_SCORES = ("auc", "rank_correlation")
"""The scores that compare one row's prediction with another's, so both must be of one fit."""
_NO_SPREAD = 1e-12
_NO_WEIGHT = 1e-300


class ScoredRows:
    """The units and sampling weights of the rows that are being scored.

    `within` holds codes of groups. Rows are then ranked only against their own group, and R² is
    measured against each group's own mean.
    """

    def __init__(
        self, unit: Ints, weights: Floats | None = None, within: Ints | None = None
    ) -> None:
        self._group = np.zeros(len(unit), dtype=int) if within is None else within.astype(int)
        self._weights = (
            np.full(len(unit), 1 / len(unit)) if weights is None else weights / weights.sum()
        )
        self._codes, self._unit = distinct_codes(unit)
        self._is_clustered = len(self._codes) < len(unit)
        is_even = weights is None or weights.min() == weights.max()
        self._units = None if is_even else effective_units(self._unit, weights)

    def classes_in(self, y: Ints) -> Ints:
        """The classes that some row with a weight above zero has."""
        return np.flatnonzero(np.bincount(y, self._weights))

    def has_weight(self, among: Mask) -> bool:
        return bool(self._weights @ among > 0)

    def loss(self, values: Floats) -> Estimate:
        """A mean of skewed, positive values."""
        return self._on_log_scale(self._mean(values))

    def r2(self, squared_errors: Floats, y: Floats) -> Estimate:
        one_of_group = np.empty(self._group.max() + 1)
        one_of_group[self._group] = y
        if (y == one_of_group[self._group]).all():
            return Estimate.undefined("the target does not vary", len(y))
        # A small group's own mean hides 1 / rows of its variance, and a lone row shows none.
        mass, uneven = (np.bincount(self._group, self._weights**power) for power in (1, 2))
        rows = (mass**2 / uneven.clip(_NO_WEIGHT)).round(6)[self._group]
        squares = (y - self._group_mean(y)) ** 2 * (1 - uneven.sum()) * rows / (rows - 1).clip(1e-6)
        unexplained = self._mean(squared_errors, rows > 1) / self._mean(squares, rows > 1)
        # Two models that agree on every scored row could still differ on one more.
        return 1 - self._on_log_scale(unexplained).allowing_in_pairs(1 / unexplained.units)

    def accuracy(self, right: Floats) -> Estimate:
        return self._mean(right).as_share(self._size)

    def recall(self, right: Floats, among: Mask) -> Estimate:
        """The share of one class's rows that are called rightly."""
        units = self._effective_units(among)
        return replace(self._recall(right, among), n=int(among.sum()), units=units).as_share(units)

    def balanced_accuracy(self, right: Floats, truth: Mask) -> Estimate:
        """`truth` is (rows, classes), for the classes that some row has."""
        recalls = [self._recall(right, among) for among in truth.T]
        units = sum(self._effective_units(among) for among in truth.T)
        return (sum(recalls[1:], recalls[0]) / len(recalls)).as_share(units)

    def auc(self, scores: Floats, truth: Mask) -> Estimate:
        """From DeLong's placement values: each column's class against the rest, averaged.

        A group counts by positives × negatives / rows, which is nearly its AUC's precision.
        """
        areas, sizes, by_row = [], [], np.zeros(len(truth))
        for score, positive in zip(scores.T, truth.T, strict=True):
            area, parts, sides = _Order(score, self._group, self._weights).placements(positive)
            if not math.isnan(area):
                areas.append(area)
                sizes += [self._effective_units(sides * side) for side in (positive, ~positive)]
                by_row += parts
        if not areas:
            reason = "no two rows of different classes can be compared"
            return Estimate.undefined(reason, len(truth))
        # A class of one or two rows shows almost none of its spread.
        unseen = 0.4 / min(sizes) / len(areas)
        influence = Influence.at(self._codes, self._unit, by_row / len(areas), unseen)
        mean = Estimate.from_influence(sum(areas) / len(areas), influence, len(truth), self._units)
        return mean.as_share(min(sizes))

    def rank_correlation(self, prediction: Floats, y: Floats) -> Estimate:
        """Spearman's. A prediction that does not vary ranks nothing, and scores 0."""
        orders = [_Order(values, self._group, self._weights) for values in (prediction, y)]
        ranks = [order.percentiles() - 0.5 for order in orders]

        def product(a: int, b: int) -> Estimate:
            """The mean of two ranks' product. A row also moves the ranks of those above it."""
            moved = orders[a].mean_below(ranks[b]) + orders[b].mean_below(ranks[a])
            own = ranks[a] * ranks[b]
            return self._mean(own - moved + self._group_mean(moved))

        both, predicted, observed = product(0, 1), product(0, 0), product(1, 1)
        if observed.value < _NO_SPREAD:
            return Estimate.undefined("the target does not vary", len(y))
        if predicted.value < _NO_SPREAD:
            return self._mean(np.zeros(len(y)), unseen=1 / both.units)
        scale = math.sqrt(predicted.value * observed.value)
        value = min(1.0, max(-1.0, both.value / scale))
        change = (
            both / scale - (predicted / predicted.value + observed / observed.value) * value / 2
        )
        estimate = (change - change.value + value).allowing_in_pairs(1 / both.units)
        # Fisher's interval. Ranks that agree on every row could still differ on one more.
        inside = value * (1 - 1 / (both.units + 1) ** 2)
        error = max(estimate.standard_error, 1 / both.units**1.5) / (1 - inside**2)
        low, high = np.tanh(math.atanh(inside) + critical_value(both.units) * error * np.r_[-1, 1])
        return replace(estimate, low=min(value, float(low)), high=max(value, float(high)))

    def _recall(self, right: Floats, among: Mask) -> Estimate:
        # A class with every row right, or every row wrong, shows no spread, yet is still uncertain.
        varies = 0 < np.count_nonzero(right * among) < np.count_nonzero(among)
        unseen = 0 if varies else 1 / (self._effective_units(among) + 2)
        return self._mean(right, among, unseen)

    def _mean(
        self, values: Floats, among: Mask | Floats | None = None, unseen: float = 0.0
    ) -> Estimate:
        """As `Estimate.mean`, without sorting the units again. `among` multiplies the weights."""
        weights = self._weights
        if among is not None:
            weights = weights * among
            weights /= weights.sum()
        mean = float(weights @ values)
        influence = Influence.at(self._codes, self._unit, weights * (values - mean), unseen)
        return Estimate.from_influence(mean, influence, len(values), self._units)

    def _group_mean(self, values: Floats) -> Floats:
        """For each row, the mean of its group."""
        sums, mass = (np.bincount(self._group, self._weights * each) for each in (values, 1))
        return np.asarray((sums / mass.clip(_NO_WEIGHT))[self._group])

    def _on_log_scale(self, estimate: Estimate) -> Estimate:
        """With the interval of a positive score, which is skewed."""
        value, factor = estimate.value, 1.0
        if value > 0:
            # Influences are of first order, and vanish for a nearly constant prediction. The rows'
            # own mean still errs, by χ²₁ / n in square, which is under 4 / n in 95% of samples.
            spread = math.hypot(estimate.standard_error / value, 2 / self._size)
            factor = math.exp(min(critical_value(estimate.units) * spread, 50))
        return replace(estimate, low=value / factor, high=value * factor)

    @cached_property
    def _size(self) -> float:
        return self._effective_units(1.0)

    def _effective_units(self, among: Mask | Floats | float) -> float:
        weights = self._weights * among
        return kish_size(np.bincount(self._unit, weights) if self._is_clustered else weights)


def percentiles_within(values: Floats, group: Ints, weights: Floats) -> Floats:
    """The share of its group's weight that lies below each row. A tie counts as half below."""
    return _Order(values, group.astype(int), weights).percentiles()


class _Order:
    """Where each row's value lies among those of its group. A tie counts as half below.

    A step is the rows of one group that have one value. Steps are in order of group, then value.
    """

    def __init__(self, values: Floats, group: Ints, weights: Floats) -> None:
        order, rows = np.argsort(values), np.array([len(group)])
        if group.min() < group.max():
            order, rows = order.take(order_by_group(group.take(order))), np.bincount(group)
        rows = rows[rows > 0]
        starts, ordered = rows.cumsum() - rows, values.take(order)
        is_new = np.ones(len(values), dtype=bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        is_new[starts] = True
        steps = is_new.cumsum() - 1
        self._step, self._weights = np.empty_like(steps), weights
        self._step[order] = steps
        self._first = steps[starts]
        self._lengths = steps[starts + rows - 1] + 1 - self._first

    def percentiles(self) -> Floats:
        """The share of its group that lies below each row."""
        return self.mean_below(1.0)

    def mean_below(self, values: Floats | float) -> Floats:
        """The group's mean of `values`, with 0 for each row that is not below this one."""
        below = self._below(
            np.bincount(self._step, self._weights * values).astype(float, copy=False)
        )
        return np.asarray((below / self._totals)[self._step])

    def placements(self, positive: Mask) -> tuple[float, Floats, Floats]:
        """The AUC, each row's part of its error, and the share of each row's group that is of the
        other class. The AUC is NaN if no group has both."""
        steps = int(self._lengths.sum())
        cell = self._step + steps * positive
        mass = np.bincount(cell, self._weights, 2 * steps).astype(float, copy=False)
        no, yes = mass[:steps], mass[steps:]
        # For each group, the weight of its negatives and of its positives.
        sides = np.add.reduceat(mass.reshape(2, steps), self._first, axis=1)
        totals = sides.sum(axis=0)
        per_total = 1 / np.where(totals > 0, totals, np.inf)
        pairs = float(sides[0] * sides[1] @ per_total)
        if not pairs > 0:
            return math.nan, no, no
        others = (sides[::-1] * per_total).repeat(self._lengths, axis=1)
        per_total = per_total.repeat(self._lengths)
        # A positive beats the negatives below it, and a negative loses to the positives above.
        wins, losses = self._below(no) * per_total, others[0] - self._below(yes) * per_total
        area = float(yes @ wins) / pairs
        parts = (np.concatenate([losses, wins]) - area * others.ravel()) / pairs
        return area, parts.take(cell) * self._weights, others.take(cell)

    @cached_property
    def _totals(self) -> Floats:
        """For each step, the weight of its group."""
        totals = np.add.reduceat(np.bincount(self._step, self._weights), self._first)
        return np.where(totals > 0, totals, np.inf).repeat(self._lengths)

    def _below(self, mass: Floats) -> Floats:
        through = mass.cumsum()
        through -= (through[self._first] - mass[self._first]).repeat(self._lengths)
        return np.asarray(through - mass / 2)
