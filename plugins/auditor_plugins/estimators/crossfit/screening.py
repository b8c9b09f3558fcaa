"""Picks out the few terms that clearly matter, so that they escape the noise columns' penalty.

Squares and products are among them, since trees only approximate those in coarse steps.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from auditor.api import Floats, Ints

_MOST_TERMS = 30
_MOST_FACTORS = 100
_MOST_OUTPUTS = 10
_CHANCE_OF_A_FALSE_PICK = 0.05
_NONE = np.empty(0, dtype=int)


@dataclass(frozen=True)
class Terms:
    """Single `columns`, then column `first[k]` times column `second[k]`, each about `centre`.

    Every `residual` is (rows, outputs).
    """

    centre: NDArray[np.float32]
    columns: Ints
    first: Ints
    second: Ints

    @classmethod
    def screen(cls, x: NDArray[np.float32], residual: Floats, rows_per_unit: float) -> Self:
        centre = x.mean(axis=0)
        ones = np.ones((len(x), 1), dtype=np.float32)
        z = _strength(x - centre, ones, residual, rows_per_unit)
        return cls(centre, _strongest(z, z.size * residual.shape[1]), _NONE, _NONE)

    def with_products(self, x: NDArray[np.float32], residual: Floats, rows_per_unit: float) -> Self:
        factors = np.argsort(-x.var(axis=0), kind="stable")[:_MOST_FACTORS]
        factors = np.union1d(factors, self.columns)
        centred = x[:, factors] - self.centre[factors]
        z = np.triu(_strength(centred, centred, residual, rows_per_unit))
        first, second = np.divmod(_strongest(z, z.size * residual.shape[1]), max(1, len(factors)))
        return replace(self, first=factors[first], second=factors[second])

    def design(self, x: NDArray[np.float32]) -> NDArray[np.float32]:
        left, right = (x[:, side] - self.centre[side] for side in (self.first, self.second))
        return np.hstack([x[:, self.columns], left * right])


def _strength(left: Floats, right: Floats, residual: Floats, rows_per_unit: float) -> Floats:
    """|z| for the covariance of each left[:, i] × right[:, j] with the residual, at its largest."""
    strength = np.zeros((left.shape[1], right.shape[1]))
    busiest = np.argsort(-residual.var(axis=0))[:_MOST_OUTPUTS]
    for column in residual[:, busiest].astype(np.float32).T:
        weighted = right * (column - column.mean())[:, None]
        variance = (left**2).T @ weighted**2 * rows_per_unit
        strength = np.maximum(strength, np.abs(left.T @ weighted) / np.sqrt(variance + 1e-12))
    return strength


def _strongest(z: Floats, tests: int) -> Ints:
    threshold = stats.norm.isf(_CHANCE_OF_A_FALSE_PICK / 2 / max(1, tests))
    return np.argsort(-z, axis=None)[: min(_MOST_TERMS, int((z > threshold).sum()))]
