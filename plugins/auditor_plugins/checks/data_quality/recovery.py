"""How nearly a small model of a few columns recovers the target, in rows that it has not seen."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from auditor.api import Dataset, Encoder, Floats, Mask, assign_folds, count_distinct
from auditor.api.stats import is_category, percentiles

_FOLDS = 3
_FEWEST_IN_A_CLASS = 5


class Recovery:
    """Its errors are balanced error rates, or shares left of the variance of the target's rank."""

    def __init__(self, rows: Dataset, seed: int) -> None:
        y, unit = rows.y, rows.subjects
        self.discrete, self._seed = bool(rows.classes), seed
        self._y = y if self.discrete else percentiles(y)
        self._fold = assign_folds(unit, _FOLDS, seed, rows.task.strata(y))
        self.units = count_distinct(unit)
        self.outputs: Floats = self._y[:, None]
        """(rows, outputs): the rank, or an indicator for each class."""
        if self.discrete:
            sizes = pd.Series(unit).groupby(y).nunique()
            # A class of a few rows cannot be learned, and must not hide a leak of the others.
            sizes = sizes[sizes >= min(_FEWEST_IN_A_CLASS, sizes.nlargest(2).min())]
            self._classes, self.class_units = sizes.index.to_numpy(), sizes.to_numpy(dtype=float)
            self.outputs = (y[:, None] == self._classes).astype(float)

    def by_tree(self, x: pd.DataFrame) -> float:
        def predict(train: Mask) -> NDArray[Any]:
            numbers = self._ordered(x, train)
            return np.asarray(self._tree(numbers[train], train).predict(numbers[~train]))

        error = self._cross_validated(predict)
        if self.discrete and x.shape[1] == 1 and not is_category(x.iloc[:, 0]):
            # A cut between each two classes can hardly overfit, while unseen rows near a cut
            # would count as errors even if it were exact.
            everything = np.ones(len(x), dtype=bool)
            numbers = self._ordered(x, everything)
            cuts = self._tree(numbers, everything, leaves=len(self._classes))
            error = min(error, self._balanced_error(cuts.predict(numbers)))
        return error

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

        return self._cross_validated(predict)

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
        tree = DecisionTreeClassifier(
            max_leaf_nodes=leaves, class_weight="balanced", random_state=self._seed
        )
        return tree.fit(numbers, self._y[train])

    def _ordered(self, x: pd.DataFrame, train: Mask) -> Floats:
        """Numbers as ranks, with blanks below them, and levels as their training rows' mean."""
        columns = []
        for _, values in x.items():
            if is_category(values):
                codes = values.cat.codes.to_numpy()
                means = pd.Series(self._y[train]).groupby(codes[train]).mean()
                columns.append(means.reindex(codes).fillna(self._y[train].mean()).to_numpy())
            else:
                columns.append(values.rank(method="dense").fillna(-len(x)).to_numpy())
        return np.column_stack(columns)

    def _cross_validated(self, predict: Callable[[Mask], NDArray[Any]]) -> float:
        guess = np.empty_like(self._y)
        for fold in np.unique(self._fold):
            guess[self._fold == fold] = predict(self._fold != fold)
        if self.discrete:
            return self._balanced_error(guess)
        return float(((self._y - guess) ** 2).mean() / self._y.var())

    def _balanced_error(self, guess: NDArray[Any]) -> float:
        return 1 - float(recall_score(self._y, guess, labels=self._classes, average="macro"))
