"""Picks out the few terms that clearly matter, so that they escape the noise columns' penalty.

Squares and products are among them, since trees only approximate those in coarse steps.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Ints, Matrix
from auditor.api.stats.estimate import critical_value
from auditor.api.stats.links import loss_and_residual, margin_width
from auditor.api.stats.matrices import Centred
from auditor.api.stats.ridge import Ridge, fit_ridge
from auditor.api.stats.weights import relative_weights

_MOST_TERMS = 30
_MOST_FACTORS = 100
_MOST_OUTPUTS = 10
# So many rows stay in the processor's cache while they are worked on.
_ROWS_AT_ONCE = 1000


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
        x: Matrix,
        y: NDArray[Any],
        classes: int,
        offset: Floats | None = None,
        rows_per_unit: float = 1.0,
        weights: Floats | None = None,
    ) -> tuple[Self, Ridge]:
        """The terms that predict `y`, and a ridge on them. The arguments are as for `fit_ridge`."""
        base = np.zeros((len(y), margin_width(classes)), order="F") if offset is None else offset
        ridge_on = partial(
            fit_ridge,
            y=y,
            classes=classes,
            weights=weights,
            offset=offset,
            rows_per_unit=rows_per_unit,
            rough=True,
        )
        terms = cls.screen(x, loss_and_residual(base, y, classes)[1], rows_per_unit, weights)
        ridge = ridge_on(design := terms.design(x))
        residual = loss_and_residual(base + ridge.margin(design), y, classes)[1]
        terms = terms.with_products(x, residual, rows_per_unit, weights)
        return terms, ridge_on(terms.design(x), start=ridge) if len(terms.first) else ridge

    @classmethod
    def screen(
        cls,
        x: Matrix,
        residual: Floats,
        rows_per_unit: float,
        weights: Floats | None = None,
    ) -> Self:
        """Single columns only."""
        centred = Centred(x, None if weights is None else weights / weights.mean())
        none = np.empty(0, dtype=int)
        outputs = _busiest(residual, weights)
        squares, left = outputs**2, centred.left
        scores, across = np.split(np.vstack([outputs, squares]) @ centred.x, 2)
        # Σ r²(x − m)² = Σ r²x² − 2m Σ r²x + m² Σ r², where m is what is left to centre.
        # The last term is a little too large, so that rounding leaves a constant column some.
        variances = squares @ (centred.x * centred.x) - 2 * left * across
        variances += 1.0001 * left**2 * squares.sum(axis=1, keepdims=True)
        z = _strength(scores, variances.clip(0) * rows_per_unit)
        centre = centred.mean.astype(x.dtype)
        return cls(centre, _strongest(z, z.size * residual.shape[1]), none, none)

    def with_products(
        self,
        x: Matrix,
        residual: Floats,
        rows_per_unit: float,
        weights: Floats | None = None,
    ) -> Self:
        """With the squares and products that covary with what the single columns left."""
        spread = (x * x).mean(axis=0) - self.centre**2
        factors = np.union1d(np.argsort(-spread, kind="stable")[:_MOST_FACTORS], self.columns)
        picked, outputs = _columns(x, factors), _busiest(residual, weights)
        scores, variances = np.zeros((2, len(outputs), len(factors), len(factors)), np.float32)
        for start in range(0, len(residual), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            centred = picked[:, rows] - self.centre[factors, None]
            for at, output in enumerate(outputs[:, rows]):
                weighted = centred * output
                scores[at] += weighted @ centred.T
                weighted *= centred
                variances[at] += weighted @ weighted.T
        z = np.triu(_strength(scores, variances * rows_per_unit))
        first, second = np.divmod(_strongest(z, z.size * residual.shape[1]), max(1, len(factors)))
        return replace(self, first=factors[first], second=factors[second])

    def design(self, x: Matrix) -> NDArray[np.float32]:
        """(rows, terms), for any rows."""
        # Picking columns is slow where `x` is stored by row, so each is picked once.
        used, at = np.unique([*self.columns, *self.first, *self.second], return_inverse=True)
        used, singles = used.astype(int), len(self.columns)
        picked = _columns(x, used)
        left, right = np.split((picked - self.centre[used, None])[at[singles:]], 2)
        return np.vstack([picked[at[:singles]], left * right]).T


def _columns(x: Matrix, at: Ints) -> Floats:
    """(k, rows): those at these positions."""
    return x.T[at] if isinstance(x, np.ndarray) else np.asarray(x[:, at].toarray("F").T)


def _busiest(residual: Floats, weights: Floats | None) -> NDArray[np.float32]:
    """(outputs, rows): the columns of `residual` that vary most, centred and weighted."""
    counted = relative_weights(weights, len(residual))
    outputs = residual.T[np.argsort(-residual.var(axis=0))[:_MOST_OUTPUTS]]
    centred = outputs - (outputs @ counted / len(residual))[:, None]
    return np.asarray(centred * counted, dtype=np.float32)


def _strength(scores: Floats, variances: Floats) -> Floats:
    """The largest |z| over the outputs, which are the first axis."""
    return np.asarray((np.abs(scores) / np.sqrt(variances + 1e-12)).max(axis=0))


def _strongest(z: Floats, tests: int) -> Ints:
    threshold = critical_value(among=max(1, tests))
    return np.argsort(-z, axis=None)[: min(_MOST_TERMS, int((z > threshold).sum()))]
