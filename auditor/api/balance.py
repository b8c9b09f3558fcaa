"""Weights for rows, under which the confounders say nothing about the target.

They are the most even weights (entropy balancing) under which functions t(y) of the target keep
their means and are uncorrelated with functions b(z) of the confounders. So the target keeps its
distribution. The confounders need not: rows count least where one kind of outcome is all there is,
which keeps the weights moderate. Rows with sampling weights start from those.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from auditor.api.arrays import Floats
from auditor.api.dataset import Dataset
from auditor.api.formats import format_names
from auditor.api.stats import (
    FEWEST_UNITS,
    design_effect,
    effective_units,
    expansion,
    kish_size,
    normal_scores,
    relative_weights,
    standard_deviation,
    whitening,
)

_LARGEST_CORRELATION_LEFT = 0.1
_FEWEST_UNITS_OF_A_CLASS = 5
_LEAST_SHARE_KEPT = 0.03
_MOST_LEVELS = 200
_UNITS_PER_LEVEL = 5


@dataclass(frozen=True)
class Balance:
    """Pass `weights` to `Task.scores` or `Estimate.mean`, unless there is an `obstacle`."""

    weights: Floats
    """(n,), with a mean of 1. They include the rows' own weights."""
    factors: Floats
    """What the rows' own weights were multiplied by, as `CheckContext.score` takes it."""
    effective_units: float
    """How many independent rows or subjects the weighted rows are worth (Kish)."""
    correlation_before: float
    """The largest between any function of the target and any function of the confounders."""
    correlation_left: float
    """The same for the weighted rows."""
    obstacle: str | None = None
    """Why the weights are of no use, as a clause to follow "because"."""


def balancing_weights(rows: Dataset, confounders: Sequence[str] | None = None) -> Balance:
    """For these columns of `rows.z`, or all of them. A blank is a level, so every row is kept."""
    units = int(effective_units(rows.unit, rows.weight)) if len(rows) else 0
    own = relative_weights(rows.weight, len(rows))
    if units < FEWEST_UNITS or np.ptp(rows.y) == 0:
        reason = "there are too few rows" if units < FEWEST_UNITS else "the target does not vary"
        return Balance(own, np.ones(len(rows)), units, np.nan, np.nan, reason)
    names = list(rows.z.columns if confounders is None else confounders)
    size = 6 if units >= 1000 else 4 if units >= 200 else 3
    levels = min(_MOST_LEVELS, units // _UNITS_PER_LEVEL)
    columns = [expansion(rows.z[name], size, levels) for name in names]
    basis = _white(np.hstack([np.empty((len(rows), 0)), *columns]), rows.weight)
    target = _target_terms(rows)
    weights = _tilt(target, np.column_stack([np.ones(len(rows)), basis]), own)

    worth = kish_size(np.bincount(rows.unit, weights))
    before, left = (_largest_correlation(target, basis, w) for w in (own, weights))
    too_few = worth < max(FEWEST_UNITS, _LEAST_SHARE_KEPT * units)
    if len(rows.classes) == 2:
        rarer = min(
            kish_size(np.bincount(rows.unit, weights * (rows.y == code))) for code in (0, 1)
        )
        too_few |= rarer < _FEWEST_UNITS_OF_A_CLASS
    obstacle = None
    if too_few or left > _LARGEST_CORRELATION_LEFT:
        which = "confounder" if len(names) == 1 else "confounders"
        obstacle = f"too few rows that are alike in the {which} differ in the target"
    return Balance(weights, weights / own, worth, before, left, obstacle)


def where_unrelated(data: Dataset) -> str:
    """For a sentence about the balanced rows."""
    names = [str(name) for name in data.z.columns]
    which = "the confounders" if len(names) > 2 else format_names(names)
    return f"where {which} {'is' if len(names) == 1 else 'are'} unrelated to the outcome"


def _target_terms(rows: Dataset) -> Floats:
    if rows.classes:
        return _white(np.eye(len(rows.classes))[rows.y], rows.weight)
    # Plain ranks would leave the extremes tied to z, and they weigh most in a squared error.
    scores = normal_scores(rows.y, rows.weight)
    terms = np.column_stack([scores, scores**2, rows.y.clip(*np.quantile(rows.y, [0.005, 0.995]))])
    terms = terms[:, np.ptp(terms, axis=0) > 0]
    return _white(terms / standard_deviation(terms, rows.weight), rows.weight, floor=0.01)


def _white(columns: Floats, weights: Floats | None, floor: float = 1e-9) -> Floats:
    centred = columns - np.average(columns, axis=0, weights=weights) if columns.size else columns
    return np.asarray(centred @ whitening(centred, floor, weights=weights))


def _tilt(target: Floats, basis: Floats, own: Floats) -> Floats:
    """Weights ∝ `own` × exp(b(z)ᵀ Λ t(y)), with the Λ under which b(z) t(y)ᵀ has a mean of 0."""
    from scipy import optimize, special

    shape = basis.shape[1], target.shape[1]
    # The ridge keeps the weights finite where exact balance is impossible.
    ridge, before = 0.5 * design_effect(own) / len(target), np.log(own)

    def logits(flat: Floats) -> Floats:
        return np.asarray(before + (basis @ flat.reshape(shape) * target).sum(axis=1))

    def dual(flat: Floats) -> tuple[float, Floats]:
        logs = logits(flat)
        moments = basis.T @ (special.softmax(logs)[:, None] * target)
        return special.logsumexp(logs) + ridge * flat @ flat / 2, moments.ravel() + ridge * flat

    start = np.zeros(shape[0] * shape[1])
    best = optimize.minimize(dual, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-4})
    return np.asarray(len(target) * special.softmax(logits(best.x)))


def _largest_correlation(target: Floats, basis: Floats, weights: Floats) -> float:
    """The first canonical correlation. What has all but vanished under the weights is left out."""
    sides = []
    for columns in (target, basis):
        centred = (columns - weights @ columns / len(weights)) * np.sqrt(weights)[:, None]
        sides.append(centred @ whitening(centred, floor=0.1))
    cross = sides[0].T @ sides[1] / len(weights)
    return float(np.linalg.norm(cross, 2)) if cross.size else 0.0
