"""How nearly a small model of a few columns recovers the target, in rows that it has not seen."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from auditor.api import Dataset, Encoder, Estimate, Floats, Ints, Mask, assign_folds, count_distinct
from auditor.api.stats import count_units, is_category, percentiles, wilson

_FOLDS = 3
_FEWEST_IN_A_CLASS = 5
# What strong but honest predictors leave: Φ(−d / 2) at an AUC of 0.9, and 1 − r² at r = 0.85.
_HONEST_ERROR, _HONEST_VARIANCE = 0.18, 0.28
_WILD_ROWS = 5


@dataclass(frozen=True)
class Miss:
    """By how much one column misses the target."""

    error: Estimate
    """Its p-value is against the error of a strong but honest predictor."""
    kind: Literal["class", "rank", "variance", "equal"]
    """A balanced error rate, the share left of the ranks' or the values' variance, or the share
    of rows in which the column is not the target itself."""


class Recovery:
    """Its errors are balanced error rates, or shares left of the variance of the target's rank."""

    def __init__(self, rows: Dataset, seed: int) -> None:
        y, unit = rows.y, rows.clusters
        self.discrete, self._seed = bool(rows.classes), seed
        self._y = y if self.discrete else percentiles(y)
        self._values, self._unit = y, unit
        self._strata = rows.task.strata(y)
        self.units = count_distinct(unit)
        self.outputs: Floats = self._y[:, None]
        """(rows, outputs): the rank, or an indicator for each class."""
        if self.discrete:
            sizes = count_units(unit, y)
            # A class of a few rows cannot be learned, and must not hide a leak of the others.
            fewest = min(_FEWEST_IN_A_CLASS, np.sort(sizes[sizes > 0])[-2:].min())
            self._classes = np.flatnonzero(sizes >= fewest)
            self.balanced_units = _balanced(sizes[self._classes])
            self.outputs = (y[:, None] == self._classes).astype(float)

    @cached_property
    def _fold(self) -> Ints:
        return assign_folds(self._unit, _FOLDS, self._seed, self._strata)

    def alone(self, values: pd.Series) -> Miss:
        """The closest that any simple reading of this column comes."""
        x, everything = values.to_frame(), np.ones(len(values), dtype=bool)
        if self.discrete:
            guesses = [self._by_tree(x)]
            if not is_category(values):
                # A cut between each two classes can hardly overfit, while unseen rows near a cut
                # would count as errors even if it were exact.
                numbers = self._ordered(x, everything)
                guesses.append(self._tree(numbers, everything, len(self._classes)).predict(numbers))
            return Miss(self._class_error(min(guesses, key=self._error)), "class")

        # A tree fine enough for an exact copy learns the noise of any other.
        guess = self._by_tree(x, leaves=round(len(x) ** (1 / 3)) + 2)
        if self._error(guess) < _HONEST_VARIANCE:
            guess = min(guess, self._by_tree(x), key=self._error)
        misses = [Miss(_variance_left(self._y, guess, self._unit), "rank")]
        if not is_category(values) and not values.hasnans:
            misses += self._as_numbers(values.to_numpy())
        return min(misses, key=lambda miss: miss.error.value)

    def _as_numbers(self, numbers: Floats) -> list[Miss]:
        y, unit = self._values, self._unit
        ranks = percentiles(numbers)
        misses = [Miss(_variance_left(self._y, _line(ranks, self._y), unit), "rank")]
        # A few wild rows must not make the line look close.
        tame = np.argsort(np.abs(y - np.median(y)), kind="stable")[:-_WILD_ROWS]
        if len(tame) > _WILD_ROWS and np.ptp(y[tame]) and np.ptp(numbers[tame]):
            left = _variance_left(y[tame], _line(numbers[tame], y[tame]), unit[tame])
            misses.append(Miss(left, "variance"))
        # Two columns that are mostly 0 agree mostly by chance.
        usual = stats.mode(y).mode
        telling = (y != usual) | (numbers != usual)
        differs = (numbers != y)[telling]
        if differs.mean() < _HONEST_ERROR:
            size = count_distinct(unit[telling])
            misses.append(Miss(_error_rate(float(differs.mean()), size), "equal"))
        return misses

    def by_tree(self, x: pd.DataFrame) -> float:
        return self._error(self._by_tree(x))

    def _by_tree(self, x: pd.DataFrame, leaves: int | None = None) -> NDArray[Any]:
        def predict(train: Mask) -> NDArray[Any]:
            numbers = self._ordered(x, train)
            return np.asarray(self._tree(numbers[train], train, leaves).predict(numbers[~train]))

        return self._cross_validated(predict)

    def by_plane(self, x: pd.DataFrame) -> float:
        numbers = Encoder.fit(x, most_levels=20).transform(x).astype(float)

        def predict(train: Mask) -> NDArray[Any]:
            if len(np.unique(self._y[train])) < 2:
                return np.full((~train).sum(), self._y[train][0])
            model = LogisticRegression(C=1e4, class_weight="balanced")
            with warnings.catch_warnings():
                # Classes that a plane separates have no finite optimum.
                warnings.simplefilter("ignore", ConvergenceWarning)
                model.fit(numbers[train], self._y[train])
            return np.asarray(model.predict(numbers[~train]))

        return self._error(self._cross_validated(predict))

    def tree_order(self, x: pd.DataFrame) -> list[str]:
        """The columns that one tree uses, most important first; none if it explains little."""
        everything = np.ones(len(x), dtype=bool)
        # With a level for every few rows, a category would explain anything.
        x = x[[n for n in x if not is_category(x[n]) or x[n].nunique() <= len(x) / 20]]
        if x.columns.empty:
            return []
        numbers = self._ordered(x, everything)
        tree = self._tree(numbers, everything, leaves=16)
        importance = tree.feature_importances_
        if tree.score(numbers, self._y) < 0.9:
            return []
        return [x.columns[at] for at in np.argsort(-importance) if importance[at] > 0]

    def _tree(self, numbers: Floats, train: Mask, leaves: int | None = None) -> Any:
        if not self.discrete:
            tree = DecisionTreeRegressor(max_leaf_nodes=leaves or 256, random_state=self._seed)
            return tree.fit(numbers, self._y[train])
        # Few leaves, or near copies of one subject's row would be recalled by any measurement.
        spare = min(14, self.units // 100 + 2 * (numbers.shape[1] - 1))
        leaves = leaves or len(self._classes) + spare
        y = self._y[train].astype(int)
        sizes = np.bincount(y)
        balanced = len(y) / (np.count_nonzero(sizes) * sizes[y])
        tree = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=self._seed)
        return tree.fit(numbers, y, balanced)

    def _ordered(self, x: pd.DataFrame, train: Mask) -> Floats:
        """Numbers as ranks, with blanks below them, and levels as their training rows' mean."""
        columns = []
        for _, values in x.items():
            if is_category(values):
                codes, y = values.cat.codes.to_numpy().astype(int) + 1, self._y[train]
                rows, sums = (np.bincount(codes[train], w, codes.max() + 1) for w in (None, y))
                columns.append(np.where(rows, sums / rows.clip(1), y.mean())[codes])
            else:
                numbers = values.to_numpy()
                ranks = np.unique(numbers, return_inverse=True)[1] + 1.0
                columns.append(np.where(np.isnan(numbers), -len(x), ranks))
        return np.column_stack(columns)

    def _cross_validated(self, predict: Callable[[Mask], NDArray[Any]]) -> NDArray[Any]:
        guess = np.zeros_like(self._y)
        if self.units > 1:
            for fold in np.unique(self._fold):
                guess[self._fold == fold] = predict(self._fold != fold)
        return guess

    def _error(self, guess: NDArray[Any]) -> float:
        if self.discrete:
            return float(((guess != self._y) @ self.outputs / self.outputs.sum(axis=0)).mean())
        return float(((self._y - guess) ** 2).mean() / self._y.var())

    def _class_error(self, guess: NDArray[Any]) -> Estimate:
        """As a share of as many independent rows as would give its standard error."""
        wrong, error = (guess != self._y).astype(float), self._error(guess)
        rates = [Estimate.mean(wrong[own], self._unit[own]) for own in self.outputs.T > 0]
        variance = (sum(rates[1:], rates[0]) / len(rates)).standard_error ** 2
        size = error * (1 - error) / variance if variance > 0 else 0.0
        most = _balanced(self.outputs.sum(axis=0))
        return _error_rate(error, min(max(size, self.balanced_units), most))


def _balanced(sizes: Floats | Ints) -> float:
    """How many rows in classes of equal size give as sure a balanced error rate as these."""
    return float(len(sizes) ** 2 / (1 / sizes).sum())


def _error_rate(error: float, size: float) -> Estimate:
    low, high = wilson(np.asarray(error), np.asarray(size))
    p_value = special.betaincc(error * size + 1, size * (1 - error), _HONEST_ERROR)
    return Estimate(error, float(low), float(high), float(p_value))


def _line(x: Floats, y: Floats) -> Floats:
    x = x - x.mean()
    return np.asarray(y.mean() + x * (x @ y) / (x @ x))


def _variance_left(y: Floats, guess: Floats, unit: Ints) -> Estimate:
    """With its interval and its test on the log scale, since it is skewed."""
    left = Estimate.mean((y - guess) ** 2, unit) / Estimate.mean((y - y.mean()) ** 2, unit)
    if left.value < 1e-12:
        return Estimate(0.0, 0.0, 0.0, 0.0)
    log = Estimate.normal(np.log(left.value), left.standard_error / left.value, units=left.units)
    low, high = np.exp([log.low, min(log.high, 1.0)]).tolist()
    return Estimate(left.value, low, high, log.tested("below", np.log(_HONEST_VARIANCE)).p_value)
