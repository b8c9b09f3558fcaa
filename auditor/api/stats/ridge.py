"""Linear, logistic and Poisson ridge regression, with the penalty chosen by the evidence.

scikit-learn's models take no offset. The evidence, or marginal likelihood, needs no validation
rows, which matters in a small environment.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats
from auditor.api.stats.bases import principal_axes
from auditor.api.stats.links import (
    Link,
    link_slope,
    loss_and_residual,
    margin_width,
    mean_from_margin,
)
from auditor.api.stats.units import design_effect

_PENALTIES = np.logspace(-3, 7, 41)


@dataclass(frozen=True)
class Ridge:
    """`coefficients` is (columns, margin width), and `intercept` is (margin width,)."""

    coefficients: Floats
    intercept: Floats
    penalty: float = 1.0
    """The one that it was fitted with, given or chosen. Of no meaning if no column varied."""

    def margin(self, x: NDArray[np.float32]) -> Floats:
        """(rows, margin width), on the link scale and without any offset."""
        return _product(x, self.coefficients) + self.intercept


def fit_ridge(
    x: NDArray[np.float32],
    y: NDArray[Any],
    classes: int,
    *,
    link: Link = "identity",
    weights: Floats | None = None,
    offset: Floats | None = None,
    rows_per_unit: float = 1.0,
    penalty: float | None = None,
) -> Ridge:
    """Minimise the negative log-likelihood plus ½ × penalty × |coefficients|².

    `y` holds codes of `classes`, or else numbers in any unit whose mean follows `link`. `offset` is
    a margin that the fit adds to. `weights` are sampling weights, and never counts. Rows of one
    subject may be near copies, so `rows_per_unit` of them count as one in choosing the penalty.
    """
    link = "logit" if classes else link
    # A weak prior keeps the intercept finite when a class is absent. On top of an offset, the
    # prior is that the offset is about right.
    prior = 1.0 if offset is not None else 0.0 if link == "identity" else 0.05
    base = np.zeros((len(y), margin_width(classes))) if offset is None else offset
    if weights is not None:
        weights = weights / weights.mean()
    mean = x.mean(axis=0, dtype=float) if weights is None else weights @ x / len(y)
    centre = mean.astype(np.float32)
    centred = x - centre
    likelihood = _Likelihood(y, classes, link, weights, base, prior)
    intercept = likelihood.best_intercept()
    scaled = centred if weights is None else centred * np.sqrt(weights, dtype=np.float32)[:, None]
    spectrum, axes = principal_axes(scaled, floor=1e-8, relative=1e-6)
    if not len(spectrum):
        return Ridge(np.zeros((x.shape[1], base.shape[1])), intercept)

    loss, residual = loss_and_residual(base + intercept, y, classes, link, weights)
    score = axes.T @ _product(centred.T, residual)
    if weights is not None:
        # Uneven weights make the likelihood's slope vary by more than its curvature implies.
        rows_per_unit *= design_effect(weights, residual / weights.clip(1e-12)[:, None])
    if link == "identity":
        chosen = penalty or _gaussian_penalty(score, spectrum, 2 * loss, len(y), rows_per_unit)
        rotated = score / (spectrum[:, None] + chosen)
    else:
        slopes = link_slope(mean_from_margin(base + intercept, classes, link), link)
        slope = np.average(slopes, axis=0, weights=weights)
        curvature = spectrum[:, None] * slope
        chosen = penalty or _laplace_penalty(score, curvature, rows_per_unit)
        problem = centred, axes, np.vstack([curvature, len(y) * slope])
        rotated, intercept = likelihood.solve(*problem, chosen, 0 * curvature, intercept)
        # The first choice saw only one Newton step, which understates strong effects. MacKay's
        # update, effective parameters over squared norm, corrects it.
        for _ in range(0 if penalty else 3):
            effective = (curvature / (curvature + chosen)).sum()
            better = max(0.1, rows_per_unit * effective / max((rotated**2).sum(), 1e-30))
            if better > chosen / 1.5:
                break
            chosen = better
            rotated, intercept = likelihood.solve(*problem, chosen, rotated, intercept)
    coefficients = axes @ rotated
    return Ridge(coefficients, intercept - _product(centre, coefficients), chosen)


def _product(x: NDArray[np.float32], values: Floats) -> Floats:
    """x @ values in float32, which is quick. A power of two brings any values within its range."""
    size = np.ldexp(1.0, np.frexp(np.abs(values).max(initial=0))[1])
    return np.asarray(x @ (values / size).astype(np.float32) * size, dtype=float)


def _laplace_penalty(score: Floats, curvature: Floats, rows_per_unit: float) -> float:
    """The penalty with the most evidence, if the log-likelihood were quadratic."""
    evidence = [
        (score**2 / (curvature + penalty) / rows_per_unit - np.log1p(curvature / penalty)).sum()
        for penalty in _PENALTIES
    ]
    return float(_PENALTIES[np.argmax(evidence)])


def _gaussian_penalty(
    score: Floats, spectrum: Floats, squares: float, rows: int, rows_per_unit: float
) -> float:
    """The penalty with the most evidence, once the noise variance is profiled out."""
    explained = (score**2 / (spectrum[:, None] + _PENALTIES)).sum(axis=0)
    left = np.maximum(squares - explained, 1e-9 * squares + 1e-300)
    complexity = np.log1p(spectrum[:, None] / _PENALTIES).sum(axis=0)
    return float(_PENALTIES[np.argmin((rows / rows_per_unit - 1) * np.log(left) + complexity)])


@dataclass(frozen=True)
class _Likelihood:
    """Of margins that are added to `base`. `prior` is the penalty on the intercept."""

    y: NDArray[Any]
    classes: int
    link: Link
    weights: Floats | None
    base: Floats
    prior: float

    def best_intercept(self) -> Floats:
        """Newton's method. A step of at most 1 changes no curvature enough to overshoot."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        intercept = np.zeros(self.base.shape[1])
        observed = weights @ self.y
        if self.classes > 2:
            observed = np.bincount(self.y, weights, self.classes)
        for _ in range(50):
            mean = mean_from_margin(self.base + intercept, self.classes, self.link)
            total = weights @ mean
            if self.link == "identity":
                return np.asarray((observed - total) / (len(self.y) + self.prior))
            curvature = np.diag(total + self.prior)
            if self.link == "logit":
                curvature -= mean.T * weights @ mean
            step = np.linalg.solve(curvature, observed - total - self.prior * intercept)
            intercept += step / max(1.0, np.abs(step).max())
            if np.abs(step).max() < 1e-3:
                break
        return intercept

    def solve(
        self,
        centred: NDArray[np.float32],
        axes: Floats,
        curvature: Floats,
        penalty: float,
        rotated: Floats,
        intercept: Floats,
    ) -> tuple[Floats, Floats]:
        """Better values of the last two. `curvature` is along each axis, and then the intercept.

        L-BFGS runs in coordinates where the curvature is about 1 in every direction.
        """
        from scipy.optimize import minimize

        penalties = np.append(np.full(len(rotated), penalty), self.prior)[:, None]
        scale = (curvature + penalties) ** -0.5

        def objective(flat: Floats) -> tuple[float, Floats]:
            values = flat.reshape(scale.shape) * scale
            margin = self.base + centred @ (axes @ values[:-1]).astype(np.float32) + values[-1]
            loss, residual = loss_and_residual(
                margin, self.y, self.classes, self.link, self.weights
            )
            slopes = axes.T @ (centred.T @ residual.astype(np.float32))
            gradient = penalties * values - np.vstack([slopes, residual.sum(axis=0)])
            return loss + float((penalties * values**2).sum()) / 2, (gradient * scale).ravel()

        start = (np.vstack([rotated, intercept]) / scale).ravel()
        options = {"maxiter": 200, "gtol": 1e-2, "ftol": 1e-7}
        best = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        values = best.x.reshape(scale.shape) * scale
        return values[:-1], values[-1]
