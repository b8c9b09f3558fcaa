"""Anchor regression on plain arrays, with each row's environment as the anchor.

For a strength γ and residuals r, it minimises

    ½ Σ r²  +  ½ (γ − 1) Σ_e n_e (mean of r in environment e)²  +  the ridge penalty

For classes, the first sum is the log loss, r is each indicator less its probability, and the second
sum is divided by the mean of p(1 − p), so that γ means the same.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import Floats, Ints, assign_folds
from auditor.api.arrays import Matrix, dense
from auditor.api.stats import (
    Ridge,
    centre_within,
    fit_ridge,
    link_slope,
    loss_and_residual,
    principal_axes,
    sum_by,
)
from auditor.api.stats.links import mean_from_margin
from auditor.api.stats.matrices import gram

STRENGTHS = 2.0 ** np.arange(9)
_MOST_FOLDS = 10
_WORST_SHARE = 0.1
# A greater strength must lower the error by this share of the plain model's.
_LEAST_GAIN = 0.002
_ROWS_AT_ONCE = 1024


class AnchorProblem:
    """Training rows, and their plain ridge fit. `environment` has no unused code.

    A row of its table holds the centred inputs, a 1 for the intercept, and the centred targets.
    Sparse inputs are not centred: they are indicators, or standardised already.
    """

    def __init__(
        self,
        x: Matrix,
        y: NDArray[Any],
        classes: int,
        environment: Ints,
        weights: Floats | None,
        rows_per_unit: float,
        penalty: float | None,
        seed: int,
    ) -> None:
        self.plain = fit_ridge(
            x, y, classes, weights=weights, rows_per_unit=rows_per_unit, penalty=penalty
        )
        self._y, self._classes, self._environment, self._seed = y, classes, environment, seed
        self._weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        self._sizes = np.bincount(environment, self._weights).clip(1e-12)
        self._x: Any = x
        self._axes = None
        if x.shape[1] > len(y):
            # The coefficients lie in the span of the rows, which is then the smaller space.
            x = dense(x)
            self._axes = principal_axes(x - x.mean(axis=0, dtype=float))[1]
            self._x = x @ self._axes
        self._centre = np.zeros(self._x.shape[1])
        if isinstance(self._x, np.ndarray):
            self._centre += self._weights.astype(np.float32) @ self._x / len(y)
        self._width = self._x.shape[1] + 1
        self._variance = 1.0
        if classes:
            slopes = link_slope(mean_from_margin(self.plain.margin(x), classes), "logit")
            self._variance = max(1e-6, float(np.average(slopes, 0, self._weights).mean()))
        # Least squares on these stands in for the log loss of classes.
        targets = np.eye(classes)[y] if classes > 2 else y[:, None].astype(float)
        self._level = np.average(targets, 0, self._weights)
        self._targets = targets - self._level

    def fit(self, strength: float) -> Ridge:
        if strength == 1 or len(self._sizes) == 1 or not self.plain.coefficients.any():
            return self.plain
        products, between = self._moments
        if self._classes:
            values = self._logistic(products.sum(axis=0), between, strength)
        else:
            [values] = self._least_squares(products.sum(axis=0), between, np.array([strength]))
            values[-1] += self._level
        coefficients = values[:-1] if self._axes is None else self._axes @ values[:-1]
        return Ridge(coefficients, values[-1] - self._centre @ values[:-1], self.plain.penalty)

    def best_strength(self) -> float:
        """The least of `STRENGTHS` that does about best in the worst environments left out.

        Each environment's error is counted beyond the plain fit's variance within it, so that the
        worst are those where a fit is off, and not those whose outcomes are noisy.
        """
        environment, weights = self._environment, self._weights
        errors, plain = np.empty((len(self._y), len(STRENGTHS))), np.empty_like(self._targets)
        products, between = self._moments
        total = products.sum(axis=0)
        for fold, own in enumerate(products):
            fits = self._least_squares(total - own, between[self._folds != fold], STRENGTHS)
            targets = np.tile(np.eye(len(self._level)), len(STRENGTHS))
            to_residuals = np.vstack([-np.hstack(list(fits)), targets])
            for rows, table in self._table(fold):
                residuals = (table @ to_residuals).reshape(len(rows), len(STRENGTHS), -1)
                errors[rows], plain[rows] = (residuals**2).sum(axis=2), residuals[:, 0]
        noise = (centre_within(plain, environment, weights) ** 2).sum(axis=1)
        # Kish's effective rows in each environment.
        size = self._sizes**2 / np.bincount(environment, weights**2).clip(1e-300)
        noise *= (size / (size - 1).clip(1))[environment]
        excess = sum_by(errors - noise[:, None], environment, weights) / self._sizes[:, None]
        worst = np.quantile(
            excess, 1 - _WORST_SHARE, axis=0, weights=self._sizes, method="inverted_cdf"
        )
        near = worst <= worst.min() + _LEAST_GAIN * np.average(errors[:, 0], weights=weights)
        return float(STRENGTHS[near.argmax()])

    @cached_property
    def _folds(self) -> Ints:
        """Of each environment."""
        return assign_folds(np.arange(len(self._sizes)), _MOST_FOLDS, self._seed)

    def _table(self, fold: int) -> Iterator[tuple[Ints, Matrix]]:
        """That of a fold's rows, with their positions, in parts that fit the processor's cache."""
        from scipy import sparse

        own = np.flatnonzero(self._folds[self._environment] == fold)
        if not isinstance(self._x, np.ndarray):
            rest = np.column_stack([np.ones(len(own)), self._targets[own]])
            yield own, sparse.hstack([self._x[own], sparse.csr_array(rest)], "csr", float)
            return
        for rows in np.split(own, range(_ROWS_AT_ONCE, len(own), _ROWS_AT_ONCE)):
            table = np.empty((len(rows), self._width + len(self._level)))
            np.subtract(self._x[rows], self._centre, out=table[:, : self._width - 1])
            table[:, self._width - 1], table[:, self._width :] = 1, self._targets[rows]
            yield rows, table

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """Each fold's sums of the table's products, and each environment's means × √(its size)."""
        columns = self._width + len(self._level)
        products = np.zeros((self._folds.max() + 1, columns, columns))
        sums = np.zeros((len(self._sizes), columns))
        for fold, into in enumerate(products):
            for rows, table in self._table(fold):
                codes, position = np.unique(self._environment[rows], return_inverse=True)
                sums[codes] += sum_by(table, position, self._weights[rows])
                into += gram(table, self._weights[rows])
        return products, sums / np.sqrt(self._sizes[:, None])

    def _least_squares(self, products: Floats, between: Floats, strengths: Floats) -> Floats:
        """(strengths, inputs and the intercept, targets), from the `_moments` of some rows.

        Where the plain problem's curvature is the identity, a strength changes it only along the
        principal axes of the environments' means. So one factorisation serves every strength.
        """
        from scipy.linalg import solve_triangular

        width = self._width
        penalties = np.append(np.full(width - 1, self.plain.penalty / self._variance), 0)
        root = _cholesky(products[:width, :width], penalties)
        both = np.hstack([products[:width, width:], between[:, :width].T])
        plain, means = np.hsplit(solve_triangular(root, both, lower=True), [len(self._level)])
        squares, axes = principal_axes(means.T, relative=1e-14)
        more = strengths[:, None, None] - 1
        pull = plain + more * (means @ between[:, width:])
        white = pull - axes @ ((1 - 1 / (1 + more * squares[:, None])) * (axes.T @ pull))
        values = solve_triangular(root, np.hstack(list(white)), trans="T", lower=True)
        return np.array(np.hsplit(values, len(strengths)))

    def _logistic(self, products: Floats, between: Floats, strength: float) -> Floats:
        """L-BFGS from the plain fit, in coordinates where the curvature is about 1."""
        from scipy.linalg import solve_triangular
        from scipy.optimize import minimize

        y, classes, weights, plain = self._y, self._classes, self._weights, self.plain
        width, x = self._width, self._x
        x = x - self._centre.astype(x.dtype) if self._centre.any() else x
        # The intercept's weak prior is that of `fit_ridge`.
        penalties = np.append(np.full(width - 1, plain.penalty), 0.05)[:, None]
        curvature = products + (strength - 1) * between.T @ between
        root = _cholesky(self._variance * curvature[:width, :width], penalties[:, 0])
        axes = solve_triangular(root, np.eye(width), lower=True).T
        pull = (strength - 1) / self._variance
        start = plain.coefficients if self._axes is None else self._axes.T @ plain.coefficients
        start = np.vstack([start, plain.intercept + self._centre @ start])

        def objective(flat: Floats) -> tuple[float, Floats]:
            values = start + axes @ flat.reshape(width, -1)
            margin = x @ values[:-1].astype(x.dtype) + values[-1]
            loss, residuals = loss_and_residual(margin, y, classes, weights=weights)
            sums = sum_by(residuals, self._environment)
            means = sums / self._sizes[:, None]
            # The slope of the probabilities in the margin, times the row's environment's mean.
            chance, own = mean_from_margin(margin, classes), means[self._environment]
            through = chance * (own - (chance * own).sum(axis=1, keepdims=True))
            each = residuals + pull * weights[:, None] * through
            slope = penalties * values - np.vstack([x.T @ each.astype(x.dtype), each.sum(axis=0)])
            penalty = pull * (sums * means).sum() + (penalties * values**2).sum()
            return loss + float(penalty) / 2, (axes.T @ slope).ravel()

        options = {"maxiter": 200, "gtol": 1e-3, "ftol": 1e-9}
        step = minimize(objective, 0 * start.ravel(), jac=True, method="L-BFGS-B", options=options)
        return np.asarray(start + axes @ step.x.reshape(width, -1))


def _cholesky(curvature: Floats, penalties: Floats) -> Floats:
    """Of the penalised curvature. The least penalty outweighs the rounding in its sums."""
    least = 1e-12 * max(1.0, curvature.diagonal().max())
    return np.linalg.cholesky(curvature + np.diag(penalties.clip(least)))
