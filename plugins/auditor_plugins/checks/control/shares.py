"""Shares of variance: concurvity, the mediated share of f_X, and the robustness value."""

import math

import numpy as np

from auditor.api import Estimate, Floats, Ints, count_distinct
from auditor_plugins.checks.control.held_out import HeldOut


def concurvity(sample: HeldOut, name: str, threshold: float) -> Estimate:
    """The held-out R² of the function of this confounder that the features and the other
    confounders predict best. Its p-value tests that it is above `threshold`."""
    own = sample.columns[name]
    left = _residual(sample.hidden[:, own], sample.hidden[:, sample.others(name)])
    worst = np.linalg.eigh(left.T @ left)[1][:, 0]
    whole = sample.basis[:, own] @ worst
    return _explained(whole, left @ worst, sample.rows.unit, len(worst), threshold)


def mediated_share(sample: HeldOut, name: str) -> Estimate:
    """Of the variance of held-out f_X, the share that this confounder explains."""
    effect = sample.input_effect - sample.input_effect.mean()
    basis = sample.basis[:, sample.columns[name]]
    return _explained(effect, _residual(effect, basis), sample.rows.unit, basis.shape[1])


def robustness_value(sample: HeldOut) -> Estimate:
    """Cinelli and Hazlett's, for held-out f_X as a predictor of the target given the confounders.

    A hidden cause could account for that link only by explaining this share of each of the two.
    """
    rows = sample.rows
    score, target = (_residual(values, sample.basis) for values in (sample.input_effect, rows.y))
    sizes = score.std(), target.std()
    if min(sizes) < 1e-12:
        return Estimate(0.0, 0.0, 0.0, n=len(rows))
    score, target = score / sizes[0], target / sizes[1]
    r = float(np.mean(score * target))
    influence = (score * target - r * (score**2 + target**2) / 2) / len(rows)
    correlation = Estimate.of(r, influence, rows.unit)

    def value(r: float) -> float:
        # f = t / √df = r / √(1 − r²). A score that points the wrong way has nothing to explain.
        f2 = max(r, 0.0) ** 2 / max(1 - r**2, 1e-12)
        return 2 / (1 + math.sqrt(1 + 4 / f2)) if f2 else 0.0

    return Estimate(value(r), value(correlation.low), value(correlation.high), n=len(rows))


def _residual(values: Floats, columns: Floats) -> Floats:
    """After least squares with an intercept, scaled up for the degrees of freedom that it used."""
    design = np.column_stack([np.ones(len(values)), columns])
    coefficients, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-6)
    freedom = max(1, len(values) - int(rank))
    return np.asarray((values - design @ coefficients) * math.sqrt(len(values) / freedom))


def _explained(
    whole: Floats, left: Floats, unit: Ints, columns: int, above: float = math.nan
) -> Estimate:
    """1 − Σleft² / Σwhole², no lower than 0, with its interval made on the log of that ratio.

    `columns` is how many functions of the confounder were tried on these rows. The p-value tests
    that the share is `above` that value, if one is given.
    """
    total, rest = float(whole @ whole), float(left @ left) + 1e-300
    if total < 1e-20:
        return Estimate.undefined("it does not vary", len(unit))
    # With nothing explained the rows show no spread, yet chance moves the share by χ²ₖ / n. That
    # has a variance of 2k / n², and of twice that where the folds train on each other's rows.
    chance = 2 * math.sqrt(columns) / count_distinct(unit)
    log = Estimate.of(math.log(rest / total), left**2 / rest - whole**2 / total, unit, chance)
    value, low, high = (max(0.0, 1 - math.exp(end)) for end in (log.value, log.high, log.low))
    return Estimate(value, low, high, log.tested("below", math.log(1 - above)).p_value, len(unit))
