"""Shares of variance: concurvity, the mediated share of f_X, and the robustness value."""

import math

import numpy as np

from auditor.api import Estimate, Floats, Ints, count_distinct, standard_error
from auditor_plugins.checks.control.direct_effect import Z_95
from auditor_plugins.checks.control.held_out import HeldOut


def concurvity(sample: HeldOut, name: str) -> Estimate:
    """The held-out R² of the function of this confounder that the features and the other
    confounders predict best. Its `standard_error` is that of log(1 − R²)."""
    own = sample.columns[name]
    left = _residual(sample.hidden[:, own], sample.hidden[:, sample.others(name)])
    worst = np.linalg.eigh(left.T @ left)[1][:, 0]
    return _explained(sample.basis[:, own] @ worst, left @ worst, sample.rows.unit, len(worst))


def mediated_share(sample: HeldOut, name: str) -> Estimate:
    """Of the variance of held-out f_X, the share that this confounder explains."""
    effect = sample.outputs["input_effect"] - sample.outputs["input_effect"].mean()
    basis = sample.basis[:, sample.columns[name]]
    return _explained(effect, _residual(effect, basis), sample.rows.unit, basis.shape[1])


def mediated_effect(sample: HeldOut, name: str) -> Floats:
    """(p,) coefficients of the projection of f_X on the confounders that are orthogonalised."""
    chosen = np.zeros(sample.basis.shape[1])
    for other in (name, *sample.rows.roles.orthogonalise):
        chosen[sample.columns.get(other, slice(0))] = 1
    return np.linalg.lstsq(sample.basis * chosen, sample.outputs["input_effect"], rcond=1e-6)[0]


def robustness_value(sample: HeldOut) -> Estimate:
    """Cinelli and Hazlett's, for held-out f_X as a predictor of the target given the confounders.

    A hidden cause could account for that link only by explaining this share of each of the two.
    """
    rows = sample.rows
    score, target = (
        _residual(values, sample.basis) for values in (sample.outputs["input_effect"], rows.y)
    )
    sizes = score.std(), target.std()
    if min(sizes) < 1e-12:
        return Estimate(0.0, 0.0, 0.0, n=len(rows))
    score, target = score / sizes[0], target / sizes[1]
    r = float(np.mean(score * target))
    error = standard_error((score * target - r * (score**2 + target**2) / 2) / len(rows), rows.unit)

    def value(r: float) -> float:
        # f = t / √df = r / √(1 − r²). A score that points the wrong way has nothing to explain.
        f2 = max(r, 0.0) ** 2 / max(1 - r**2, 1e-12)
        return 2 / (1 + math.sqrt(1 + 4 / f2)) if f2 else 0.0

    return Estimate(value(r), value(r - Z_95 * error), value(r + Z_95 * error), n=len(rows))


def _residual(values: Floats, columns: Floats) -> Floats:
    """After least squares with an intercept, scaled up for the degrees of freedom that it used."""
    design = np.column_stack([np.ones(len(values)), columns])
    coefficients, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-6)
    freedom = max(1, len(values) - int(rank))
    return np.asarray((values - design @ coefficients) * math.sqrt(len(values) / freedom))


def _explained(whole: Floats, left: Floats, unit: Ints, columns: int) -> Estimate:
    """1 − Σleft² / Σwhole², no lower than 0, with its interval made on the log of that ratio.

    `columns` is how many functions of the confounder were tried on these rows.
    """
    total, rest = float(whole @ whole), float(left @ left) + 1e-300
    if total < 1e-20:
        return Estimate(math.nan, n=len(unit), undefined_because="it does not vary")
    # With nothing explained the rows show no spread, yet chance moves the share by χ²ₖ / n. That
    # has a variance of 2k / n², and of twice that where the folds train on each other's rows.
    chance = 2 * math.sqrt(columns) / count_distinct(unit)
    error = math.hypot(standard_error(left**2 / rest - whole**2 / total, unit), chance)
    value, low, high = (max(0.0, 1 - rest / total * math.exp(z * error)) for z in (0, Z_95, -Z_95))
    return Estimate(value, low, high, n=len(unit), standard_error=error)
