"""Splits a drop into four causes, by steps that lead from the rows at home to those away.

1. Home is reweighted to the cases away, as far as it has such cases: harder cases.
2. The outcome's rate or level is moved to the one that those cases have away: the base rate.
3. The rows away take their place, reweighted to the same cases: a changed relation.
4. The rows away are taken as they are: unfamiliar cases.

With p the inputs' density at home and q that away, the shared cases have s ∝ pq / (q + 10p). That
is q, except for cases that are some ten times as common away as at home.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd

from auditor.api import Encoder, Estimate, Floats
from auditor.api.stats import (
    FEWEST_UNITS,
    apply_link,
    curves,
    fit_ridge,
    kish_size,
    log_probabilities,
    percentiles,
    sample_rows,
    weights_at,
)
from auditor_plugins.checks.attribution.parts import LEAST_OVERLAP, Comparison
from auditor_plugins.shared.drops.sides import Contrast, Side
from auditor_plugins.shared.drops.sizes import FEWEST_LARGE_UNITS, Drop

Cause = Literal["base_rate", "harder_cases", "unfamiliar_cases", "changed_relation"]
_STEPS: tuple[Cause, ...] = "harder_cases", "base_rate", "changed_relation", "unfamiliar_cases"
_UNFAMILIAR = 10.0
_MOST_TRAINING_ROWS = 6_000
_MOST_CLASSES = 3


@dataclass(frozen=True)
class Causes:
    parts: dict[Cause, Estimate]
    """In the score that dropped. They add up to `total`, and one that offsets it is negative."""
    total: Estimate
    levels: tuple[float, float]
    """The outcome's mean among the shared cases, at home and away."""
    predicts_otherwise: bool
    """Whether the predictions for those cases differ, so that they follow more than the inputs."""
    predictions_moved: bool
    """Of a number: whether they differ in their mean by more than the outcomes do."""

    @classmethod
    def average(cls, causes: Sequence[Self], rows: Sequence[float]) -> Self:
        parts = {
            cause: Estimate.average([each.parts[cause] for each in causes], rows)
            for cause in _STEPS
        }
        home, away = np.average([each.levels for each in causes], axis=0, weights=rows).tolist()
        total = Estimate.average([each.total for each in causes], rows)
        otherwise = all(each.predicts_otherwise for each in causes)
        return cls(parts, total, (home, away), otherwise, all(e.predictions_moved for e in causes))


def find_causes(
    drop: Drop, contrast: Contrast, comparison: Comparison, x: pd.DataFrame, seed: int
) -> Causes | None:
    """None if the sides share too few cases. `comparison` has the contrast's rows, or a sample."""
    if not comparison.overlap >= LEAST_OVERLAP:
        return None
    home, away = (s.take(np.isin(s.rows, comparison.rows)) for s in (contrast.home, contrast.away))
    is_away, design = comparison.away, _design(comparison, x.iloc[comparison.rows], seed)
    # A logistic regression's weights give both sides the same mean in each column of its design.
    mass = np.r_[_UNFAMILIAR * home.weights / home.weights.sum(), away.weights / away.weights.sum()]
    model = fit_ridge(design, is_away.astype(int), 2, weights=mass, penalty=0.1)
    other_side = np.exp(log_probabilities(model.margin(design)))
    shared_home = replace(home, weights=home.weights * other_side[~is_away, 1])
    shared_away = replace(away, weights=away.weights * other_side[is_away, 0])
    if not (_has_enough(shared_home) and _has_enough(shared_away)):
        return None

    def score(side: Side) -> Estimate:
        if drop.mending and drop.score.position is not None:
            return -side.intercept(drop.score.position)
        return contrast.score(side, drop.score)

    first, second, fourth, last = map(score, (home, shared_home, shared_away, away))
    if home.task.classes:
        sampling = weights_at(comparison.sampling, ~is_away)
        third = score(_with_rates_of(shared_away, shared_home, design[~is_away], sampling))
    else:
        mended_home, mended_away = _with_levels_mended(shared_home, shared_away)
        mended_home = mended_home.with_counts_as_low_as(mended_away)
        third = fourth + (score(mended_home) - score(mended_away))
    steps = pairwise([first, second, third, fourth, last])
    parts = {cause: before - after for cause, (before, after) in zip(_STEPS, steps, strict=True)}
    total = first - last
    if drop.mending:
        # What was split is the miscalibration. The rest of the drop a calibrated model has too.
        regained = drop.mending[-1]
        for cause, part in parts.items():
            share = part / total
            parts[cause] = (share - share.value) * regained.value + regained * share.value
        parts["harder_cases"] += drop.size - regained
        total = drop.size
    if any(np.isnan(part.high) for part in parts.values()):
        return None
    shared = shared_home, shared_away
    at_home, there = (float(np.average(side.y, weights=side.weights)) for side in shared)
    move = np.ptp([np.average(side.prediction, 0, side.weights) for side in shared])
    moved = not home.task.classes and bool(move > abs(there - at_home))
    return Causes(parts, total, (at_home, there), _predictions_differ(*shared), moved)


def _predictions_differ(home: Side, away: Side) -> bool:
    """By far more than chance or imperfect weights would make them."""
    columns = (side.prediction.reshape(len(side.y), -1).T for side in (home, away))
    for pair in zip(*columns, strict=True):
        means, variances = [], []
        for side, values in zip((home, away), pair, strict=True):
            means.append(Estimate.mean(values, side.unit, side.weights).unpaired())
            variances.append(np.average((values - means[-1].value) ** 2, weights=side.weights))
        gap = means[0] - means[1]
        if abs(gap.value) > max(4 * gap.standard_error, 0.25 * np.sqrt(min(variances))):
            return True
    return False


def _design(comparison: Comparison, x: pd.DataFrame, seed: int) -> Floats:
    """Curves in what tells the sides apart, and in what the model makes of the inputs."""
    away = comparison.away
    fewest = min(kish_size(comparison.shares[side]) for side in (away, ~away))
    size = int(np.clip(round(fewest) // 100, 3, 8))
    # The predictions themselves may follow more than these inputs, and so would hide a change.
    ranks = percentiles(
        comparison.prediction.reshape(len(x), -1)[:, :_MOST_CLASSES], comparison.sampling
    )
    known = sample_rows(np.flatnonzero(~away), _MOST_TRAINING_ROWS, seed)
    inputs = Encoder.fit(x.iloc[known], most_levels=30).transform(x)
    weights = weights_at(comparison.sampling, known)
    fitted = (fit_ridge(inputs[known], rank[known], 0, weights=weights) for rank in ranks.T)
    indices = [ridge.margin(inputs)[:, 0] for ridge in fitted]
    odds = apply_link(comparison.chance, "logit").clip(-12, 12)
    numbers = np.column_stack([odds, *indices, comparison.moved])
    numbers = ((numbers - numbers.mean(axis=0)) / numbers.std(axis=0).clip(1e-9)).clip(-5, 5)
    columns = [curves(values, size) for values in (odds, *indices)]
    return np.hstack([*columns, numbers, numbers**2]).astype(np.float32)


def _has_enough(side: Side) -> bool:
    """By Kish's effective numbers of rows and of units."""
    rows, units = kish_size(side.weights), kish_size(np.bincount(side.unit, side.weights))
    return bool(rows >= FEWEST_UNITS and units >= FEWEST_LARGE_UNITS)


def _with_rates_of(away: Side, home: Side, design: Floats, sampling: Floats | None) -> Side:
    """Home, with each class's odds multiplied by one factor for all cases, to give the rates away.

    A row of class y then weighs c_y / Σ c_k p(k|x), which leaves the inputs as they are.
    """
    classes = len(home.task.classes)
    own = [
        curves(values, 4) for values in home.prediction.reshape(len(design), -1).T[:_MOST_CLASSES]
    ]
    design = np.hstack([design, *own]).astype(np.float32)
    ridge = fit_ridge(design, home.y, classes, weights=sampling)
    chances = np.exp(log_probabilities(ridge.margin(design)))
    wanted = np.bincount(away.y, away.weights, classes) / away.weights.sum()
    factors, weights = np.ones(classes), home.weights
    for _ in range(100):
        shares = np.bincount(home.y, weights, classes) / weights.sum()
        steps = np.divide(wanted + 1e-9, shares, where=shares > 0, out=np.ones(classes))
        if np.ptp(steps[shares > 0]) < 1e-4:
            break
        factors *= steps
        factors /= factors.max()
        weights = home.weights * factors[home.y] / (chances @ factors)
    return replace(home, weights=weights)


def _with_levels_mended(home: Side, away: Side) -> tuple[Side, Side]:
    """With the mean prediction in each environment moved to the outcome's mean there.

    An outcome that cannot be negative may have changed by a factor, so the better fit is taken.
    """

    def mended(side: Side, by_factor: bool) -> Side:
        mass, observed, expected = (
            np.bincount(side.environment, side.weights * values)[side.environment]
            for values in (1, side.y, side.prediction)
        )
        moved = side.prediction + (observed - expected) / mass.clip(1e-300)
        if by_factor:
            np.divide(side.prediction * observed, expected, where=expected > 0, out=moved)
        return replace(side, prediction=moved)

    def error(side: Side) -> float:
        return float(side.weights @ (side.y - side.prediction) ** 2)

    is_amount = min(home.y.min(), away.y.min()) >= 0
    by_factor = is_amount and error(mended(away, True)) < error(mended(away, False))
    return mended(home, by_factor), mended(away, by_factor)
