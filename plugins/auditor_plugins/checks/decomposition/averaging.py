"""From each fit's terms to one set, with none negative and the identity between them kept."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from auditor.api import Estimate
from auditor_plugins.checks.decomposition.identity import HALVES, PREDICTIVE, TERMS

_Z = 1.96


def weighted_sum(estimates: list[Estimate], weights: list[float]) -> Estimate:
    """Of independent estimates. What an interval allows beyond noise does not average away."""
    weight = np.array(weights)
    value, low, high, error = np.array(
        [[e.value, e.low, e.high, e.standard_error] for e in estimates]
    ).T
    error = np.nan_to_num(error)
    down, up = (np.maximum(0, reach - _Z * error) for reach in (value - low, high - value))
    down, up = np.where(weight < 0, up, down), np.where(weight < 0, down, up)
    total, noise = float(weight @ value), float(np.linalg.norm(weight * error))
    return Estimate(
        total,
        total - _Z * noise - float(np.abs(weight) @ down),
        total + _Z * noise + float(np.abs(weight) @ up),
        n=sum(estimate.n for estimate in estimates),
        standard_error=noise,
    )


def never_negative(terms: dict[str, Estimate]) -> dict[str, Estimate]:
    """The nearest values that are all at least 0. The least certain terms move the most.

    Both of the chain rule's equations are left as near to true as the estimator had them.
    """
    values = np.array([estimate.value for estimate in terms.values()])
    if values.min() < 0:
        signs = {term.name: term.weight for term in TERMS} | {PREDICTIVE: -1.0}
        # I(φ;E) − I(φ;E|Y) = I(Y;E) − I(Y;E|φ)
        sides = dict(zip((term.name for term in HALVES), (-1.0, -1.0, 1.0, 1.0), strict=True))
        equations = [[each.get(name, 0.0) for name in terms] for each in (signs, sides)]
        errors = np.array([estimate.standard_error for estimate in terms.values()])
        system = np.vstack([np.diag(1e-6 / errors.clip(1e-5)), 100 * np.array(equations)])
        values = nnls(system, system @ values)[0]
    return {
        name: _moved(estimate, float(value))
        for (name, estimate), value in zip(terms.items(), values, strict=True)
    }


def _moved(estimate: Estimate, value: float) -> Estimate:
    """The interval still holds the value, and still reaches as far above it."""
    if math.isnan(estimate.low) or math.isnan(estimate.high):
        return replace(estimate, value=value)
    high = estimate.high + max(0.0, value - estimate.value)
    return replace(estimate, value=value, low=max(0.0, min(estimate.low, value)), high=high)
