"""Linear and logistic regression on top of an offset, with the penalty chosen by the evidence.

scikit-learn's models take no offset. The marginal likelihood needs no validation rows, which
matters in a small environment.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats
from auditor.api.stats.links import expected, loss_and_residual, margin_width

_PENALTIES = np.logspace(-3, 7, 41)


@dataclass(frozen=True)
class Ridge:
    coefficients: NDArray[np.float32]
    """(columns, margin width)"""
    intercept: Floats

    def margin(self, x: NDArray[np.float32]) -> Floats:
        return np.asarray(x @ self.coefficients + self.intercept)


def fit_ridge(
    x: NDArray[np.float32],
    y: NDArray[Any],
    classes: int,
    *,
    offset: Floats | None = None,
    rows_per_unit: float = 1.0,
    penalty: float | None = None,
) -> Ridge:
    """Minimise the negative log-likelihood plus ½ × penalty × |coefficients|².

    Rows of one subject may be near copies, so `rows_per_unit` of them count as one in choosing the
    penalty.
    """
    # A weak prior keeps the intercept finite when a class is absent. On top of an offset, the
    # prior is that the offset is about right.
    prior = 1.0 if offset is not None else 0.05 if classes else 0.0
    base = np.zeros((len(y), margin_width(classes))) if offset is None else offset
    intercept = _fit_intercept(base, y, classes, prior)
    centre = x.mean(axis=0, dtype=float).astype(np.float32)
    centred = x - centre
    spectrum, axes = _principal_axes(centred)
    if not len(spectrum):
        return Ridge(np.zeros((x.shape[1], base.shape[1]), dtype=np.float32), intercept)

    loss, residual = loss_and_residual(base + intercept, y, classes)
    score = axes.T @ (centred.T @ residual.astype(np.float32))
    if classes:
        chance = expected(base + intercept, classes)
        weight = (chance * (1 - chance)).mean(axis=0)
        curvature = spectrum[:, None] * weight
        chosen = penalty or _logistic_penalty(score, curvature, rows_per_unit)
        problem = _Logistic(centred, axes, y, classes, base, prior, len(y) * weight + prior)
        rotated, intercept = problem.solve(np.zeros_like(curvature), intercept, curvature, chosen)
        # The first choice saw only one Newton step, which understates strong effects. MacKay's
        # update, effective parameters over squared norm, corrects it.
        for _ in range(0 if penalty else 3):
            effective = (curvature / (curvature + chosen)).sum()
            better = max(0.1, rows_per_unit * effective / max((rotated**2).sum(), 1e-30))
            if better > chosen / 1.5:
                break
            chosen = better
            rotated, intercept = problem.solve(rotated, intercept, curvature, chosen)
    else:
        chosen = penalty or _gaussian_penalty(score, spectrum, 2 * loss, len(y), rows_per_unit)
        rotated = score / (spectrum[:, None] + chosen)
    coefficients = (axes @ rotated).astype(np.float32)
    return Ridge(coefficients, intercept - centre @ coefficients)


def _fit_intercept(base: Floats, y: NDArray[Any], classes: int, prior: float) -> Floats:
    if not classes:
        return np.asarray((y[:, None] - base).sum(axis=0) / (len(y) + prior))

    # Newton's method. A step of at most 1 changes no curvature enough to overshoot for ever.
    intercept = np.zeros(base.shape[1])
    counts = np.bincount(y, minlength=classes)[-len(intercept) :]
    for _ in range(50):
        chance = expected(base + intercept, classes)
        total = chance.sum(axis=0)
        curvature = np.diag(total + prior) - chance.T @ chance
        step = np.linalg.solve(curvature, counts - total - prior * intercept)
        intercept += step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-3:
            break
    return intercept


def _principal_axes(centred: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """Eigenvalues (r,) and eigenvectors (columns, r) of XᵀX, without its null space."""
    wide = centred.shape[1] > len(centred)
    gram = centred @ centred.T if wide else centred.T @ centred
    spectrum, vectors = np.linalg.eigh(gram.astype(float))
    kept = spectrum > max(1e-6 * spectrum.max(initial=0), 1e-8)
    spectrum, vectors = spectrum[kept], vectors[:, kept]
    return spectrum, centred.T @ vectors / np.sqrt(spectrum) if wide else vectors


def _logistic_penalty(score: Floats, curvature: Floats, rows_per_unit: float) -> float:
    evidence = [
        (score**2 / (curvature + penalty) / rows_per_unit - np.log1p(curvature / penalty)).sum()
        for penalty in _PENALTIES
    ]
    return float(_PENALTIES[np.argmax(evidence)])


def _gaussian_penalty(
    score: Floats, spectrum: Floats, squares: float, rows: int, rows_per_unit: float
) -> float:
    """The noise variance is profiled out."""
    explained = (score**2 / (spectrum[:, None] + _PENALTIES)).sum(axis=0)
    left = np.maximum(squares - explained, 1e-9 * squares + 1e-300)
    complexity = np.log1p(spectrum[:, None] / _PENALTIES).sum(axis=0)
    return float(_PENALTIES[np.argmin((rows / rows_per_unit - 1) * np.log(left) + complexity)])


@dataclass(frozen=True)
class _Logistic:
    centred: NDArray[np.float32]
    axes: Floats
    y: NDArray[Any]
    classes: int
    base: Floats
    prior: float
    intercept_curvature: Floats

    def solve(
        self, rotated: Floats, intercept: Floats, curvature: Floats, penalty: float
    ) -> tuple[Floats, Floats]:
        """L-BFGS in coordinates where the curvature is about 1 in every direction."""
        from scipy.optimize import minimize

        scale = np.vstack([curvature + penalty, self.intercept_curvature]) ** -0.5
        penalties = np.append(np.full(len(rotated), penalty), self.prior)[:, None]

        def objective(flat: Floats) -> tuple[float, Floats]:
            values = flat.reshape(scale.shape) * scale
            margin = self.centred @ (self.axes @ values[:-1]).astype(np.float32)
            loss, residual = loss_and_residual(
                self.base + margin + values[-1], self.y, self.classes
            )
            slopes = self.axes.T @ (self.centred.T @ residual.astype(np.float32))
            gradient = penalties * values - np.vstack([slopes, residual.sum(axis=0)])
            return loss + float((penalties * values**2).sum()) / 2, (gradient * scale).ravel()

        start = (np.vstack([rotated, intercept]) / scale).ravel()
        options = {"maxiter": 200, "gtol": 1e-2, "ftol": 1e-7}
        best = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        values = best.x.reshape(scale.shape) * scale
        return values[:-1], values[-1]
