"""Linear, logistic and Poisson ridge regression, with the penalty chosen by the evidence.

scikit-learn's models take no offset. The evidence, or marginal likelihood, needs no validation
rows, which matters in a small environment.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Matrix
from auditor.api.stats.links import (
    Link,
    link_slope,
    loss_and_residual,
    margin_width,
    mean_from_margin,
)
from auditor.api.stats.matrices import Centred
from auditor.api.stats.units import design_effect

_PENALTIES = np.logspace(-3, 7, 41)


@dataclass(frozen=True)
class Ridge:
    """`coefficients` is (columns, margin width), and `intercept` is (margin width,)."""

    coefficients: Floats
    intercept: Floats
    penalty: float = 1.0
    """The one that it was fitted with, given or chosen. Of no meaning if no column varied."""

    def margin(self, x: Matrix) -> Floats:
        """(rows, margin width), on the link scale and without any offset."""
        return _product(x, self.coefficients) + self.intercept


def fit_ridge(
    x: Matrix,
    y: NDArray[Any],
    classes: int,
    *,
    link: Link = "identity",
    weights: Floats | None = None,
    offset: Floats | None = None,
    rows_per_unit: float = 1.0,
    penalty: float | None = None,
    start: Ridge | None = None,
    rough: bool = False,
) -> Ridge:
    """Minimise the negative log-likelihood plus ½ × penalty × |coefficients|².

    `x` is float32, and may be sparse.
    `y` holds codes of `classes`, or else numbers in any unit whose mean follows `link`. `offset` is
    a margin that the fit adds to. `weights` are sampling weights, and never counts. Rows of one
    subject may be near copies, so `rows_per_unit` of them count as one in choosing the penalty.
    `start` is a fit of the same problem on the first columns of `x`, which shortens the search.
    A `rough` fit ends once a step gains a 250th of what sampling noise costs. That is ample
    for predictions, but not for a test of the coefficients.
    """
    link = "logit" if classes else link
    # A weak prior keeps the intercept finite when a class is absent. On top of an offset, the
    # prior is that the offset is about right.
    prior = 1.0 if offset is not None else 0.0 if link == "identity" else 0.05
    base = np.zeros((1, margin_width(classes))) if offset is None else offset
    if weights is not None:
        weights = weights / weights.mean()
    centred = Centred(x, weights)
    likelihood = _Likelihood(y, classes, link, weights, base, prior)
    intercept, information = likelihood.best_intercept()
    spectrum, axes = centred.principal_axes(floor=1e-8, relative=1e-6)
    if not len(spectrum):
        return Ridge(np.zeros((x.shape[1], base.shape[1])), intercept)

    loss, residual = likelihood.loss_and_residual(np.tile(intercept[:, None], len(y)).T)
    score = axes.T @ (
        _product(centred.x.T, residual) - np.outer(centred.left, residual.sum(axis=0))
    )
    if weights is not None:
        # Uneven weights make the likelihood's slope vary by more than its curvature implies.
        rows_per_unit *= design_effect(weights, residual / weights.clip(1e-12)[:, None])
    if link == "identity":
        chosen = penalty or _gaussian_penalty(score, spectrum, 2 * loss, len(y), rows_per_unit)
        rotated = score / (spectrum[:, None] + chosen)
    else:
        curvature = spectrum[:, None] * information.diagonal() / len(y)
        chosen = penalty or _laplace_penalty(score, curvature, rows_per_unit)
        rotated = np.zeros_like(score)
        if start is not None:
            known = len(start.coefficients)
            rotated = axes[:known].T @ start.coefficients
            intercept = start.intercept + centred.mean[:known] @ start.coefficients
        # Sampling noise costs half a nat for each coefficient, so more of them allow more slack.
        slack = 1e-7 * score.shape[1]
        if rough:
            slack = max(slack, 2e-3 * _effective(curvature, chosen) / max(1, abs(loss)))
        problem = centred, axes, spectrum, information, slack
        rotated, intercept = likelihood.solve(*problem, chosen, rotated, intercept)
        # The first choice saw only one Newton step, which understates strong effects. MacKay's
        # update, effective parameters over squared norm, corrects it.
        for _ in range(0 if penalty else 3):
            effective = _effective(curvature, chosen)
            better = max(0.1, rows_per_unit * effective / max((rotated**2).sum(), 1e-30))
            if better > chosen / 1.5:
                break
            chosen = better
            rotated, intercept = likelihood.solve(*problem, chosen, rotated, intercept)
    coefficients = axes @ rotated
    return Ridge(coefficients, intercept - centred.mean @ coefficients, chosen)


def _product(x: Matrix, values: Floats) -> Floats:
    """x @ values in float32, which is quick. A power of two brings any values within its range.

    Each column of the result is contiguous, which makes sums over classes several times as fast.
    """
    size = np.ldexp(1.0, np.frexp(np.abs(values).max(initial=0))[1])
    return np.asarray(((values / size).astype(np.float32).T @ x.T).T * size, dtype=float)


def _effective(curvature: Floats, penalty: float) -> float:
    """The number of coefficients, each counted as far as the penalty leaves it free."""
    return float((curvature / (curvature + penalty)).sum())


def _laplace_penalty(score: Floats, curvature: Floats, rows_per_unit: float) -> float:
    """The penalty with the most evidence, if the log-likelihood were quadratic."""
    squares, curvature = score.reshape(-1, 1) ** 2 / rows_per_unit, curvature.reshape(-1, 1)
    evidence = squares / (curvature + _PENALTIES) - np.log1p(curvature / _PENALTIES)
    return float(_PENALTIES[evidence.sum(axis=0).argmax()])


def _gaussian_penalty(
    score: Floats, spectrum: Floats, squares: float, rows: int, rows_per_unit: float
) -> float:
    """The penalty with the most evidence, once the noise variance is profiled out."""
    explained = (score**2 / (spectrum[:, None] + _PENALTIES)).sum(axis=0)
    left = np.maximum(squares - explained, 1e-9 * squares + 1e-300)
    complexity = np.log1p(spectrum[:, None] / _PENALTIES).sum(axis=0)
    return float(_PENALTIES[np.argmin((rows / rows_per_unit - 1) * np.log(left) + complexity)])


class _Likelihood:
    """Of margins that are added to `base`, which has one row if all rows share it.

    `prior` is the penalty on the intercept.
    """

    def __init__(
        self,
        y: NDArray[Any],
        classes: int,
        link: Link,
        weights: Floats | None,
        base: Floats,
        prior: float,
    ) -> None:
        self.classes, self.link, self.prior = classes, link, prior
        # Log-odds have a bounded range, so single precision is ample for them.
        self.precision = np.float32 if link == "logit" else np.float64
        self.y: NDArray[Any] = y if classes > 2 else y.astype(self.precision)
        self.base: Floats = np.asfortranarray(base, self.precision)
        self.weights: Floats | None = None if weights is None else weights.astype(self.precision)

    def loss_and_residual(self, margin: Floats) -> tuple[float, Floats]:
        total = np.add(margin, self.base, dtype=self.precision)
        return loss_and_residual(total, self.y, self.classes, self.link, self.weights)

    def best_intercept(self) -> tuple[Floats, Floats]:
        """The intercept (width,), and the rows' information on it (width, width).

        By Newton's method. A step of at most 1 changes no curvature enough to overshoot.
        """
        rows = len(self.y)
        weights: NDArray[Any] = np.ones(rows) if self.weights is None else self.weights
        observed = weights @ self.y
        if self.classes > 2:
            observed = np.bincount(self.y, weights, self.classes)
        weights = np.full(1, float(rows)) if len(self.base) == 1 else weights
        weights, intercept = weights.astype(self.precision), np.zeros(self.base.shape[1])
        if self.link == "identity":
            total = weights @ self.base
            return (observed - total) / (rows + self.prior), np.full((1, 1), float(rows))
        for _ in range(50):
            margin = self.base + intercept.astype(self.precision)
            mean = mean_from_margin(margin, self.classes, self.link)
            total = (weights @ mean).astype(float)
            if self.classes > 2:
                # A shift of all classes alike changes nothing, and rounding must not say otherwise.
                total *= observed.sum() / total.sum()
                together = (mean.T * weights @ mean).astype(float)
                np.fill_diagonal(together, 0)
                information = np.diag(together.sum(axis=1)) - together
            else:
                information = np.diag(weights @ link_slope(mean, self.link))
            curvature = information + self.prior * np.eye(len(total))
            step = np.linalg.solve(curvature, observed - total - self.prior * intercept)
            intercept += step / max(1.0, np.abs(step).max())
            if np.abs(step).max() < 1e-3:
                break
        return intercept, information

    def solve(
        self,
        centred: Centred,
        axes: Floats,
        spectrum: Floats,
        information: Floats,
        slack: float,
        penalty: float,
        rotated: Floats,
        intercept: Floats,
    ) -> tuple[Floats, Floats]:
        """Better values of the last two. `information` is that of `best_intercept`.

        The curvature is about spectrum ⊗ information / rows. L-BFGS runs along the axes of both,
        scaled to make it about 1 in every direction, until a step gains under `slack` × the loss.
        """
        from scipy.optimize import minimize

        amounts, contrasts = np.linalg.eigh(information)
        penalties = np.append(np.full(len(rotated), penalty), self.prior)[:, None]
        curvature = np.outer(np.append(spectrum / len(self.y), 1), amounts.clip(0))
        scale = (curvature + penalties) ** -0.5

        def objective(flat: Floats) -> tuple[float, Floats]:
            values = (flat.reshape(scale.shape) * scale) @ contrasts.T
            coefficients = axes @ values[:-1]
            level = (values[-1] - centred.left @ coefficients).astype(self.precision)
            margin = (coefficients.astype(np.float32).T @ centred.x.T).T
            loss, residual = self.loss_and_residual(margin + level)
            sums = residual.sum(axis=0)
            slopes = (residual.astype(np.float32, copy=False).T @ centred.x).T
            slopes = slopes - centred.left[:, None] * sums
            gradient = penalties * values - np.vstack([axes.T @ slopes, sums])
            total = loss + float((penalties * values**2).sum()) / 2
            return total, (gradient @ contrasts * scale).ravel()

        start = (np.vstack([rotated, intercept]) @ contrasts / scale).ravel()
        options = {"maxiter": 200, "gtol": 1e-2, "ftol": slack}
        best = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        values = (best.x.reshape(scale.shape) * scale) @ contrasts.T
        return values[:-1], values[-1]
