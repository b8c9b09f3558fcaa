"""Picks out the few terms that clearly matter, so that they escape the noise columns' penalty.

Squares and products are among them, since trees only approximate those in coarse steps.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Ints
from auditor.api.stats.estimate import critical_value
from auditor.api.stats.links import loss_and_residual, margin_width
from auditor.api.stats.ridge import Ridge, fit_ridge
from auditor.api.stats.weights import column_means, relative_weights

_MOST_TERMS = 30
_MOST_FACTORS = 100
_MOST_OUTPUTS = 10


@dataclass(frozen=True)
class StrongTerms:
    """Single `columns`, then column `first[k]` times column `second[k]`, each about `centre`.

    `x` is (rows, columns), and a `residual` is (rows, outputs). A term is picked if it covaries
    with the residual, at a 5% chance of any false pick. `rows_per_unit` rows count as one.
    `weights` are sampling weights, by which a `residual` has not been multiplied.
    """

    centre: NDArray[np.float32]
    columns: Ints
    first: Ints
    second: Ints

    @classmethod
    def fit(
        cls,
        x: NDArray[np.float32],
        y: NDArray[Any],
        classes: int,
        offset: Floats | None = None,
        rows_per_unit: float = 1.0,
        weights: Floats | None = None,
    ) -> tuple[Self, Ridge]:
        """The terms that predict `y`, and a ridge on them. The arguments are as for `fit_ridge`."""
        base = np.zeros((len(y), margin_width(classes))) if offset is None else offset
        ridge_on = partial(
            fit_ridge,
            y=y,
            classes=classes,
            weights=weights,
            offset=offset,
            rows_per_unit=rows_per_unit,
        )
        terms = cls.screen(x, loss_and_residual(base, y, classes)[1], rows_per_unit, weights)
        ridge = ridge_on(terms.design(x))
        residual = loss_and_residual(base + ridge.margin(terms.design(x)), y, classes)[1]
        terms = terms.with_products(x, residual, rows_per_unit, weights)
        return terms, ridge_on(terms.design(x)) if len(terms.first) else ridge

    @classmethod
    def screen(
        cls,
        x: NDArray[np.float32],
        residual: Floats,
        rows_per_unit: float,
        weights: Floats | None = None,
    ) -> Self:
        """Single columns only."""
        centre = column_means(x, weights).astype(x.dtype)
        none = np.empty(0, dtype=int)
        ones = np.ones((len(x), 1), dtype=np.float32)
        z = _strength(x - centre, ones, residual, rows_per_unit, weights)
        return cls(centre, _strongest(z, z.size * residual.shape[1]), none, none)

    def with_products(
        self,
        x: NDArray[np.float32],
        residual: Floats,
        rows_per_unit: float,
        weights: Floats | None = None,
    ) -> Self:
        """With the squares and products that covary with what the single columns left."""
        factors = np.argsort(-x.var(axis=0), kind="stable")[:_MOST_FACTORS]
        factors = np.union1d(factors, self.columns)
        centred = x[:, factors] - self.centre[factors]
        z = np.triu(_strength(centred, centred, residual, rows_per_unit, weights))
        first, second = np.divmod(_strongest(z, z.size * residual.shape[1]), max(1, len(factors)))
        return replace(self, first=factors[first], second=factors[second])

    def design(self, x: NDArray[np.float32]) -> NDArray[np.float32]:
        """(rows, terms), for any rows."""
        left, right = (x[:, side] - self.centre[side] for side in (self.first, self.second))
        return np.hstack([x[:, self.columns], left * right])


def _strength(
    left: Floats,
    right: Floats,
    residual: Floats,
    rows_per_unit: float,
    weights: Floats | None = None,
) -> Floats:
    """|z| for the covariance of each left[:, i] × right[:, j] with the residual, at its largest."""
    strength = np.zeros((left.shape[1], right.shape[1]))
    busiest = np.argsort(-residual.var(axis=0))[:_MOST_OUTPUTS]
    counted = relative_weights(weights, len(residual)).astype(np.float32)
    for column in residual[:, busiest].astype(np.float32).T:
        weighted = right * (counted * (column - (counted * column).mean()))[:, None]
        variance = (left**2).T @ weighted**2 * rows_per_unit
        strength = np.maximum(strength, np.abs(left.T @ weighted) / np.sqrt(variance + 1e-12))
    return strength


def _strongest(z: Floats, tests: int) -> Ints:
    threshold = critical_value(among=max(1, tests))
    return np.argsort(-z, axis=None)[: min(_MOST_TERMS, int((z > threshold).sum()))]
