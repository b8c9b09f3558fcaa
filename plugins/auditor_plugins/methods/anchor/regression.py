"""Anchor regression on plain arrays, with each row's environment as the anchor.

For a strength γ and residuals r, it minimises

    ½ Σ r²  +  ½ (γ − 1) Σ_e n_e (mean of r in environment e)²  +  the ridge penalty

For classes, the first sum is the log loss, r is each indicator less its probability, and the second
sum is divided by the mean of p(1 − p), so that γ means the same.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import Floats, Ints, Mask, assign_folds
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

STRENGTHS = 2.0 ** np.arange(9)
_MOST_FOLDS = 10
_WORST_SHARE = 0.1
# A greater strength must lower the error by this share of the plain model's.
_LEAST_GAIN = 0.002


class AnchorProblem:
    """Training rows, and their plain ridge fit. `environment` has no unused code."""

    def __init__(
        self,
        x: NDArray[np.float32],
        y: NDArray[Any],
        classes: int,
        environment: Ints,
        weights: Floats | None,
        rows_per_unit: float,
        penalty: float | None,
    ) -> None:
        self.plain = fit_ridge(
            x, y, classes, weights=weights, rows_per_unit=rows_per_unit, penalty=penalty
        )
        self._y, self._classes, self._environment = y, classes, environment
        self._weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        self._sizes = np.bincount(environment, self._weights).clip(1e-12)
        self._centre = np.average(x, axis=0, weights=self._weights)
        self._x = x - self._centre
        self._variance = 1.0
        if classes:
            slopes = link_slope(mean_from_margin(self.plain.margin(x), classes), "logit")
            self._variance = max(1e-6, float(np.average(slopes, 0, self._weights).mean()))
        # Least squares on these, with this penalty, stands in for the log loss of classes.
        self._targets = np.eye(classes)[y] if classes > 2 else y[:, None].astype(float)
        self._squares_penalty = self.plain.penalty / self._variance

    def fit(self, strength: float) -> Ridge:
        if strength == 1 or len(self._sizes) == 1 or not self.plain.coefficients.any():
            return self.plain
        if self._classes:
            coefficients, intercept = self._logistic(strength)
        else:
            everywhere = np.ones(len(self._y), dtype=bool)
            [(coefficients, intercept)] = self._least_squares(everywhere, np.array([strength]))
        return Ridge(coefficients, intercept - self._centre @ coefficients, self.plain.penalty)

    def best_strength(self, seed: int) -> float:
        """The least of `STRENGTHS` that does about best in the worst environments left out.

        Each environment's error is counted beyond the plain fit's variance within it, so that the
        worst are those where a fit is off, and not those whose outcomes are noisy.
        """
        environment, weights = self._environment, self._weights
        errors = np.empty((len(STRENGTHS), len(self._y)))
        noise, folds = np.empty(len(self._y)), assign_folds(environment, _MOST_FOLDS, seed)
        for fold in np.unique(folds):
            left = folds == fold
            x, targets = self._x[left], self._targets[left]
            fits = self._least_squares(~left, STRENGTHS)
            for at, (coefficients, intercept) in enumerate(fits):
                residuals = targets - x @ coefficients - intercept
                errors[at, left] = (residuals**2).sum(axis=1)
                if at == 0:
                    within = centre_within(residuals, environment[left], weights[left])
                    noise[left] = (within**2).sum(axis=1)
        # Kish's effective rows in each environment.
        rows = self._sizes**2 / np.bincount(environment, weights**2).clip(1e-300)
        noise *= (rows / (rows - 1).clip(1))[environment]
        excess = sum_by((errors - noise).T, environment, weights) / self._sizes[:, None]
        worst = np.quantile(
            excess, 1 - _WORST_SHARE, axis=0, weights=self._sizes, method="inverted_cdf"
        )
        near = worst <= worst.min() + _LEAST_GAIN * np.average(errors[0], weights=weights)
        return float(STRENGTHS[near.argmax()])

    def _least_squares(self, rows: Mask, strengths: Floats) -> list[tuple[Floats, Floats]]:
        """Coefficients and an intercept for each strength, from these rows."""
        weights, width = self._weights[rows], self._x.shape[1]
        both = np.hstack([self._x[rows], self._targets[rows]])
        centre = weights @ both / max(weights.sum(), 1e-12)
        both -= centre
        between = self._between(both, rows)
        both *= np.sqrt(weights)[:, None]
        # Σ x xᵀ beside Σ x y: over all rows, and over the environments' means.
        total, between = both[:, :width].T @ both, between[:, :width].T @ between
        total[:, :width] += self._squares_penalty * np.eye(width)
        fits = []
        for strength in strengths:
            products = total + (strength - 1) * between
            coefficients = np.linalg.solve(products[:, :width], products[:, width:])
            fits.append((coefficients, centre[width:] - centre[:width] @ coefficients))
        return fits

    def _between(self, values: Floats, rows: Mask | slice = slice(None)) -> Floats:
        """Each environment's mean of `values`, which are of these rows, times √(its size)."""
        sums = sum_by(values, self._environment[rows], self._weights[rows])
        return np.asarray(sums / np.sqrt(self._sizes[: len(sums), None]))

    def _logistic(self, strength: float) -> tuple[Floats, Floats]:
        """L-BFGS from the plain fit, in coordinates where the curvature is about 1."""
        from scipy.optimize import minimize

        y, classes, weights, plain = self._y, self._classes, self._weights, self.plain
        design = np.column_stack([self._x, np.ones(len(y))])
        # The intercept's weak prior is that of `fit_ridge`.
        penalties = np.append(np.full(self._x.shape[1], plain.penalty), 0.05)[:, None]
        pieces = design * np.sqrt(weights)[:, None], np.sqrt(strength - 1) * self._between(design)
        roots = [np.sqrt(self._variance) * piece for piece in pieces]
        roots.append(np.diag(np.sqrt(penalties[:, 0])))
        squares, axes = principal_axes(np.vstack(roots), relative=1e-14)
        axes, pull = axes / np.sqrt(squares), (strength - 1) / self._variance
        start = np.vstack([plain.coefficients, plain.intercept + self._centre @ plain.coefficients])

        def objective(flat: Floats) -> tuple[float, Floats]:
            values = start + axes @ flat.reshape(len(squares), -1)
            margin = design @ values
            loss, residuals = loss_and_residual(margin, y, classes, weights=weights)
            sums = sum_by(residuals, self._environment)
            means = sums / self._sizes[:, None]
            # The slope of the probabilities in the margin, times the row's environment's mean.
            chance, own = mean_from_margin(margin, classes), means[self._environment]
            through = chance * (own - (chance * own).sum(axis=1, keepdims=True))
            slope = penalties * values - design.T @ (residuals + pull * weights[:, None] * through)
            penalty = pull * (sums * means).sum() + (penalties * values**2).sum()
            return loss + float(penalty) / 2, (axes.T @ slope).ravel()

        none = np.zeros(len(squares) * start.shape[1])
        options = {"maxiter": 200, "gtol": 1e-3, "ftol": 1e-10}
        step = minimize(objective, none, jac=True, method="L-BFGS-B", options=options).x
        values = start + axes @ step.reshape(len(squares), -1)
        return values[:-1], values[-1]
