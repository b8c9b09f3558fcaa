"""The density of a regression's errors, which need not be bell-shaped or alike for all inputs.

Errors have about unit variance. `units` counts the independent ones among those learned from.
"""

import numpy as np
from scipy import ndimage
from scipy.optimize import minimize

from auditor.api import Floats, Mask

# This many errors get half of their shape from themselves, and half from a bell.
_UNITS_FOR_SHAPE = 100
_GRID = np.linspace(-10, 10, 801)
# Student's t with 30 degrees of freedom, so that one outlier has a bounded cost.
_BELL = (1 + _GRID**2 / 28) ** -15.5
_EXPERTS = 3
_UNITS_FOR_EXPERTS = 200


def log_density(errors: Floats, learn: Mask, units: float, inputs: Floats | None) -> Floats:
    """At every error, from the `learn` rows. `inputs` (rows, a few) may change the shape."""
    plain = np.interp(errors, _GRID, np.log(_kernel_estimate(errors[learn], units)))
    if inputs is None or units < _UNITS_FOR_EXPERTS:
        return plain
    scaled = (inputs - inputs[learn].mean(axis=0)) / inputs[learn].std(axis=0).clip(1e-9)
    design = np.column_stack([np.ones(len(errors)), scaled.clip(-4, 4)])
    weights = _fit_experts(errors[learn], design[learn])
    experts = np.logaddexp.reduce(_experts(weights, errors, design)[0], axis=0)
    mixed = np.logaddexp(np.log(0.98) + experts, np.log(0.02) + plain)
    # Akaike's rule: they must gain a nat for each parameter.
    return mixed if (mixed - plain)[learn].mean() * units > weights.size else plain


def _kernel_estimate(errors: Floats, units: float) -> Floats:
    """On `_GRID`."""
    step = _GRID[1] - _GRID[0]
    width = 0.9 * max(units, 2) ** -0.2
    # Drawn in, so that smoothing leaves the variance as it was.
    cells = np.rint((errors * np.sqrt(1 - width**2) - _GRID[0]) / step).clip(0, len(_GRID) - 1)
    counts = np.bincount(cells.astype(int), minlength=len(_GRID)) * units / max(1, len(errors))
    mass = ndimage.gaussian_filter1d(counts, width / step) + _UNITS_FOR_SHAPE * _BELL / _BELL.sum()
    return np.asarray(mass / mass.sum() / step)


def _experts(weights: Floats, errors: Floats, design: Floats) -> tuple[Floats, Floats]:
    """A mixture of normals whose shares, means and log spreads are linear in `design`.

    Returns log(share × density) as (experts, rows), and what its gradient needs: the shares, the
    standardised distances and the spreads, stacked.
    """
    gate, mean, log_spread = weights @ design.T
    log_share = gate - np.logaddexp.reduce(gate, axis=0)
    log_spread = log_spread.clip(-6, 6)
    spread = np.exp(log_spread)
    z = (errors - mean) / spread
    logs = log_share - log_spread - (z**2 + np.log(2 * np.pi)) / 2
    return logs, np.stack([np.exp(log_share), z, spread])


def _fit_experts(errors: Floats, design: Floats) -> Floats:
    """(3, experts, columns), with a standard normal prior on each weight."""
    start = np.zeros((3, _EXPERTS, design.shape[1]))
    start[1, :, 0] = np.quantile(errors, (np.arange(_EXPERTS) + 0.5) / _EXPERTS)
    start[2, :, 0] = -0.5

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(start.shape)
        logs, (share, z, spread) = _experts(weights, errors, design)
        total = np.logaddexp.reduce(logs, axis=0)
        own = np.exp(logs - total)
        slopes = np.stack([own - share, own * z / spread, own * (z**2 - 1)]) @ design
        return (flat @ flat / 2 - total.sum()) / len(z.T), (flat - slopes.ravel()) / len(z.T)

    options = {"maxiter": 60, "ftol": 3e-5}
    best = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(best.x.reshape(start.shape))
