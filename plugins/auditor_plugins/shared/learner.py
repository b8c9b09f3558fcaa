"""A flexible model of a number or a class: ridge fits, smooth curves, then boosted trees."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from auditor.api import Encoder, Floats, Ints, LevelCoding, Mask, assign_folds, count_distinct
from auditor.api.arrays import Matrix, dense
from auditor.api.stats import (
    Ridge,
    StrongTerms,
    design_effect,
    effective_weights,
    fit_ridge,
    margin_width,
    weights_at,
)
from auditor_plugins.shared.trees import TreeInputs, Trees, fit_trees

_AMPLE_ROWS_PER_COLUMN = 50
_MOST_INDICES = 6
_MOST_INDICATORS = 500
_MOST_LEVELS = 250
_MOST_ORDERED_LEVELS = 4
# A leaf needs about this many rows.
_FEWEST_ROWS_TO_SPLIT = 10
_STEP = 0.3
_MOST_ROUNDS = 200
_PATIENCE, _FIRST_PATIENCE = 8, 3
_MANY_CLASSES = 32
# A round grows one tree per class. This bounds the time that hundreds of environments take.
_MOST_TREES = 750
# In nats. By Ville's inequality, trees that learn only noise gain this much in under 14% of fits.
_LEAST_GAIN = 2.0
_MOST_BENT = 4
_FEWEST_VALUES_TO_BEND = 10
# In standard deviations.
_STEP_CENTRES = np.linspace(-2, 2, 7, dtype=np.float32)
_STEP_WIDTH = 0.7


@dataclass(frozen=True)
class Inputs:
    """The same rows, encoded for each half of the model."""

    linear: Matrix
    trees: TreeInputs

    @classmethod
    def encode(cls, x: pd.DataFrame, train: Mask | None = None) -> Self:
        """The coding is learned from the `train` rows, or else from all."""
        categories = sum(isinstance(dtype, pd.CategoricalDtype) for dtype in x.dtypes)
        most = max(40, _MOST_INDICATORS // max(1, categories))
        known = x if train is None else x[train]
        for_trees = Encoder.fit(known, max(most, _MOST_LEVELS), least_rows=3)
        for_ridge = Encoder(
            codings=tuple(
                coding.model_copy(update={"levels": coding.levels[:most]})
                if isinstance(coding, LevelCoding)
                else coding
                for coding in for_trees.codings
            )
        )
        design = for_ridge.design(x)
        linear = _thinned(design) if isinstance(design, csr_array) else np.ascontiguousarray(design)
        return cls(linear, _for_trees(TreeInputs.encode(x, for_trees).filled()))

    def take(self, rows: Ints | Mask) -> Self:
        return replace(self, linear=self.linear[rows], trees=self.trees.take(rows))

    def beside(self, column: Floats) -> Self:
        parts = [self.linear, column.reshape(len(column), -1).astype(np.float32)]
        linear = hstack(parts, "csr") if isinstance(self.linear, csr_array) else np.hstack(parts)
        return replace(self, linear=linear, trees=self.trees.beside(column))


@dataclass(frozen=True)
class Bends:
    """Smooth steps along each column, less the straight line that they make. `x` is (n, k).

    Trees would need far more rows to follow a curve.
    """

    columns: Ints
    """Those with enough values to be bent."""
    mean: Floats
    scale: Floats
    level: Floats
    slope: Floats

    @classmethod
    def fit(cls, x: Floats) -> Self:
        values = 1 + (np.diff(np.sort(x[:1000], axis=0), axis=0) > 0).sum(axis=0)
        columns = np.flatnonzero(values >= _FEWEST_VALUES_TO_BEND)
        bent = x.T[columns]
        mean, scale = bent.mean(axis=1, keepdims=True), bent.std(axis=1, keepdims=True)
        z, steps = _steps(bent, mean, scale)
        level, slope = steps.mean(axis=2, keepdims=True), steps @ z.swapaxes(1, 2) / len(x)
        return cls(columns, mean, scale, level, slope)

    def design(self, x: Floats) -> NDArray[np.float32]:
        z, steps = _steps(x.T[self.columns], self.mean, self.scale)
        steps -= self.level + self.slope * z
        return steps.reshape(-1, len(x)).T


@dataclass(frozen=True)
class Learned:
    """Each stage was fitted on top of those before it."""

    terms: StrongTerms
    on_terms: Ridge
    bends: Bends
    on_bends: Ridge
    on_all: Ridge
    indices: int
    """How many columns of the linear margin the trees also see, so that they can bend its link."""
    trees: Trees
    fitted: Floats
    """The margin at the training rows, with their offset."""

    def margin(self, x: Inputs, offset: Floats | float = 0.0) -> Floats:
        linear = self.on_terms.margin(self.terms.design(x.linear))
        if len(self.bends.columns):
            linear += self.on_bends.margin(self.bends.design(_to_bend(x, self.terms, linear)))
        linear += self.on_all.margin(x.linear)
        if not self.trees.rounds:
            return offset + linear
        return self.trees.added_to(offset + linear, x.trees.beside(*linear.T[: self.indices]))


@dataclass(frozen=True)
class Learner:
    """Fits on one set of training rows. The `validation` ones among them stop the boosting."""

    validation: Mask
    rows_per_unit: float
    seed: int
    threads: int
    fewest_for_trees: int = 0
    """With fewer rows than this, no trees are tried."""
    weights: Floats | None = None
    """The training rows' sampling weights, on any scale."""
    step: float = _STEP
    """The trees' learning rate. A shorter one is given more rounds in proportion."""

    @classmethod
    def of(
        cls, unit: Ints, strata: Ints | None, seed: int, threads: int, weights: Floats | None = None
    ) -> Self:
        """For training rows of these units. A fifth, balanced over `strata`, are for validation."""
        validation = assign_folds(unit, 5, seed, strata) == 0
        return cls(validation, len(unit) / count_distinct(unit), seed, threads, weights=weights)

    def take(self, rows: Mask) -> Self:
        return replace(
            self, validation=self.validation[rows], weights=weights_at(self.weights, rows)
        )

    @property
    def effective_weights(self) -> Floats:
        return effective_weights(self.weights, len(self.validation))

    def fit(
        self, x: Inputs, y: NDArray[Any], classes: int, offset: Floats | None = None
    ) -> Learned:
        base = 0.0 if offset is None else offset

        def ridge(design: Matrix, linear: Floats) -> tuple[Ridge, Floats]:
            on = base + linear
            fitted = fit_ridge(
                design,
                y,
                classes,
                weights=self.weights,
                offset=on,
                rows_per_unit=self.rows_per_unit,
                rough=True,
            )
            return fitted, linear + fitted.margin(design)

        terms, on_terms = StrongTerms.fit(
            x.linear, y, classes, offset, self.rows_per_unit, self.weights
        )
        linear = on_terms.margin(terms.design(x.linear))
        bent = _to_bend(x, terms, linear)
        bends = Bends.fit(bent)
        on_bends, linear = ridge(bends.design(bent), linear)
        on_all, linear = ridge(x.linear, linear)
        # With few rows for each column, trees would only sharpen the ridge's overfit.
        units = len(y) / self.rows_per_unit / design_effect(self.weights)
        ample = units > _AMPLE_ROWS_PER_COLUMN * x.linear.shape[1]
        indices = _MOST_INDICES if ample else 0
        inputs, margin = x.trees.beside(*linear.T[:indices]), base + linear
        trees = self.boost(inputs, y, classes, margin)
        fitted = trees.added_to(margin, inputs)
        return Learned(terms, on_terms, bends, on_bends, on_all, indices, trees, fitted)

    def boost(
        self,
        x: TreeInputs,
        y: NDArray[Any],
        classes: int,
        offset: Floats,
        weights: Floats | None = None,
    ) -> Trees:
        """`weights` take the place of the learner's own, and are used as they are."""
        checked = int(self.validation.sum())
        if len(y) < self.fewest_for_trees or len(y) - checked < 50 or checked < 10:
            return Trees()
        # Of many classes, most have few rows. A split on noise costs them accuracy, and time.
        crowded = float(np.clip((classes - 2) / _MANY_CLASSES, 0, 1))
        parameters = {
            "max_depth": 4 if len(y) > 2000 else 3,
            # XGBoost halves a multiclass Newton step. Some of that can be had back at no cost.
            "eta": self.step * (4 / 3 if classes > 2 else 1),
            "lambda": 5 + 5 * crowded,
            "gamma": 2 * crowded,
            "min_child_weight": 2 if classes else 10,
            "max_bin": 128,
            "max_cat_threshold": 16,
            "seed": self.seed,
            "nthread": self.threads,
        }
        most = min(_MOST_ROUNDS, _MOST_TREES // margin_width(classes))
        # A round of many trees seldom fails by chance, so fewer such rounds are waited for.
        waited = max(_FIRST_PATIENCE, 2 * _PATIENCE / max(2, classes))
        rounds, patience, first_patience = (
            round(each * _STEP / self.step) for each in (most, waited, _FIRST_PATIENCE)
        )
        least_gain = _LEAST_GAIN * self.rows_per_unit
        if weights is None and self.weights is not None:
            # On this scale the penalties, and the gain that noise can make, are as without weights.
            weights = self.effective_weights
        stopping = self.validation, least_gain, weights, patience, first_patience
        return fit_trees(x, y, classes, offset, parameters, rounds, *stopping)


def _thinned(design: csr_array) -> csr_array:
    """Less 1 in the indicators of levels that most rows have. The intercept makes up for it."""
    usual = csr_array(design.mean(axis=0)[None] > 0.5, dtype=np.float32)
    return design - csr_array(np.ones((design.shape[0], 1), np.float32)) @ usual


def _for_trees(x: TreeInputs) -> TreeInputs:
    """Without columns that are all but constant, and with codes of a few levels as numbers.

    XGBoost spends as long on a constant column as on any other, and longer on a category.
    """
    commonest = np.median(x.values[:: max(1, len(x.values) // 100)], axis=0)
    kept = np.flatnonzero((x.values != commonest).sum(axis=0) >= _FEWEST_ROWS_TO_SPLIT)
    largest = x.values.max(axis=0)
    types = tuple("q" if largest[at] < _MOST_ORDERED_LEVELS else x.types[at] for at in kept)
    return replace(x, values=x.values.take(kept, axis=1), types=types)


def _to_bend(x: Inputs, terms: StrongTerms, margin: Floats) -> Floats:
    """The strongest columns, and their combination if there are several."""
    columns = list(dict.fromkeys([*terms.columns, *terms.first, *terms.second]))[:_MOST_BENT]
    indices = _MOST_INDICES if len(columns) > 1 else 0
    return np.vstack([dense(x.linear[:, columns]).T, margin.T[:indices]]).T


def _steps(x: Floats, mean: Floats, scale: Floats) -> tuple[Floats, NDArray[np.float32]]:
    """For `x` (k, n): the standardised values (k, 1, n), and the steps (k, centres, n)."""
    z = ((x - mean) / scale).astype(np.float32)[:, None]
    return z, np.tanh(z / _STEP_WIDTH - _STEP_CENTRES[:, None] / _STEP_WIDTH)
