"""Tests of whether a model's outputs would fit the target far better if they were read otherwise.

Subjects are the independent units. SciPy is imported late, since the main process seldom needs it.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import Dataset, Estimate, Floats, Ints, Mask

# The chance that a model which has learned nothing is accused.
_ALPHA = 0.005
# On the scale of AUC − 0.5.
_SMALLEST_GAIN = 0.05


def gain_of(shares: Floats, unit: Ints, rivals: float = 1) -> Estimate:
    """How much better another reading fits, on the scale of AUC − 0.5, from each row's share.

    Its p-value is one-sided towards its sign, and allows for `rivals` readings (Bonferroni).
    """
    # The shares are not centred, as in a sign test, so a few rows can never make a gain clear.
    gain = Estimate.of(float(shares.sum()), shares, unit).tested("either")
    return replace(gain, p_value=gain.p_value / 2 * rivals)


def clearly_better(gain: Estimate) -> bool:
    return gain.value > _SMALLEST_GAIN and gain.p_value < _ALPHA


def clearly_worse(gain: Estimate) -> bool:
    return gain.value < -_SMALLEST_GAIN and gain.p_value < _ALPHA


def best_order(outputs: Floats, truth: Ints) -> Ints:
    """For each class in `truth`, the column of `outputs` (rows, classes) that ranks it best."""
    from scipy.optimize import linear_sum_assignment

    classes = range(outputs.shape[1])
    means = pd.DataFrame(_ranks(outputs)).groupby(truth).mean().reindex(classes, fill_value=0.0)
    # A tie keeps the order as it is.
    bonus = 1e-9 * np.eye(len(classes))
    return np.asarray(linear_sum_assignment(means.to_numpy() + bonus, maximize=True)[1])


def order_gain(outputs: Floats, truth: Ints, unit: Ints, order: Ints) -> Estimate:
    """Of reading class c from the column `order[c]`, and not from column c."""
    ranks, rows = _ranks(outputs), np.arange(len(truth))
    moved = max(2, int((order != np.arange(len(order))).sum()))
    shares = (ranks[rows, order[truth]] - ranks[rows, truth]) / np.bincount(truth)[truth] / moved
    return gain_of(shares, unit, math.perm(len(order), moved) / 2)


def ranks_backwards(values: Floats, data: Dataset) -> Ints | None:
    """The order of classes that fits far better, if any. For a numeric target it is empty.

    `values` has no blank. A model that fails only at some environments, or only where it is held
    out, was read correctly: that is for the checks to find.
    """
    outputs = np.column_stack([-values, values]) if data.task.is_binary else values
    order = best_order(outputs, data.y) if data.classes else np.empty(0, dtype=int)

    def gain(rows: Ints) -> Estimate:
        if data.classes:
            return order_gain(outputs[rows], data.y[rows], data.unit[rows], order)
        # Spearman's correlation is 12 times the mean product of centred ranks.
        products = _ranks(np.column_stack([values[rows], data.y[rows]])).prod(axis=1)
        return gain_of(-6 * products / len(rows), data.unit[rows])

    if not clearly_better(gain(np.arange(len(data)))):
        return None
    familiar = np.flatnonzero(_familiar(data))
    sound_somewhere = any(clearly_worse(gain(rows)) for rows in _environments(data))
    return None if sound_somewhere or gain(familiar).value <= _SMALLEST_GAIN else order


def far_outside(values: Floats, data: Dataset) -> bool:
    """Whether predictions of a numeric target, with no blank, are on another scale everywhere."""
    outside = (values < data.y.min()) | (values > data.y.max())
    # Capped so that squares cannot overflow. Their mean is 1 − R².
    errors = (np.abs(values - data.y) / (data.y.std() or 1.0)).clip(max=1e6) ** 2

    def far(rows: Ints | Mask) -> bool:
        share, error = outside[rows].mean(), errors[rows].mean()
        return bool((share > 0.5 and error > 4) or (share > 0.1 and error > 100))

    sound = [rows for rows in _environments(data) if len(rows) >= 20 and errors[rows].mean() < 1]
    return far(_familiar(data)) and not sound


def association(output: NDArray[Any], data: Dataset) -> Floats:
    """Each row's share of half the correlation of `output` with the target, in any class order."""

    def standardised(values: NDArray[Any], labels: bool) -> Floats:
        table = pd.get_dummies(values.ravel()) if labels else values.reshape(len(data), -1)
        numbers = pd.DataFrame(np.asarray(table, dtype=float)).replace([-np.inf, np.inf], np.nan)
        centred = (numbers - numbers.mean()).fillna(0).to_numpy()
        return np.asarray(centred / (np.linalg.norm(centred) or 1.0))

    outputs = standardised(output, output.dtype.kind not in "fiub")
    target = standardised(data.y, bool(data.classes))
    correlations = target.T @ outputs
    weights = correlations / (np.linalg.norm(correlations) or 1.0)
    # Products less squares, which sum to 1: each row's influence on a correlation.
    squares = (target**2).sum(axis=1) + (outputs**2).sum(axis=1) - 2 / len(data)
    products = ((target @ weights) * outputs).sum(axis=1)
    return np.asarray(products / 2 - np.linalg.norm(correlations) * squares / 4)


def _ranks(values: Floats) -> Floats:
    """Within each column, from −0.5 to 0.5, and 0 for a blank."""
    ranks = pd.DataFrame(values).rank(pct=True)
    return (ranks - ranks.mean()).fillna(0).to_numpy()


def _familiar(data: Dataset) -> Mask:
    """The rows that are not held out, if there are any."""
    held = data.is_held_out
    return held if held.all() else ~held


def _environments(data: Dataset) -> list[Ints]:
    return [np.flatnonzero(data.environment == code) for code in np.unique(data.environment)]
