"""Splits a rise in loss into the part from the inputs and the part from Y|X.

This is the decomposition of "Diagnosing Model Performance Under Distribution Shift". With p the
inputs' density at home and q that away, both sides are reweighted to s ∝ pq / (p + q). The rise in
loss that remains there is due to Y|X, and the rest of the rise to X. Y|X includes the base rate
here, so these are measures only. The verdict rests on `causes`.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Final, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyvander

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    Floats,
    Ints,
    Mask,
    Predictions,
)
from auditor.api.stats import (
    FEWEST_UNITS,
    THRESHOLD,
    apply_link,
    centre_within,
    curves,
    effective_units,
    kish_size,
    orthonormal,
    relative_weights,
    sample_rows,
    weights_at,
)
from auditor.api.thresholds import given_cut
from auditor_plugins.shared.densities import chance_of, fit_densities, input_overlap
from auditor_plugins.shared.drops.sides import Contrast

LEAST_OVERLAP = 0.05
_MOST_ROWS = 150_000
_MOST_TRAINING_ROWS = 6_000
_MOST_MOVED = 3
_SIDES: Final = ("id", "ood")


@dataclass(frozen=True)
class Comparison:
    """One method's rows at home and away, for one group of left-out environments."""

    left_out: tuple[str, ...]
    rows: Ints
    """Positions in the dataset."""
    unit: Ints
    away: Mask
    prediction: Floats
    loss: Floats
    """As `Task.errors`."""
    chance: Floats
    """q / (p + q) at each row's inputs."""
    moved: Floats
    """(rows, a few): the standardised numbers that `chance` follows most, the first most."""
    sampling: Floats | None = None
    """The rows' sampling weights."""

    @cached_property
    def shares(self) -> Floats:
        """Each row's part of its own side. They sum to 1 on each."""
        return self._by_side(relative_weights(self.sampling, len(self.rows)))

    @property
    def mass_away(self) -> float:
        return float(self.away.sum() if self.sampling is None else self.sampling[self.away].sum())

    @cached_property
    def weights(self) -> Floats:
        """Those that carry each side to the shared distribution. They sum to 1 on each."""
        return self._by_side(self.shares * np.where(self.away, 1 - self.chance, self.chance))

    def _by_side(self, raw: Floats) -> Floats:
        return np.asarray(raw / np.bincount(self.away, raw)[self.away.astype(int)])

    @cached_property
    def overlap(self) -> float:
        return min(1.0, input_overlap(self.chance, self.away, self.unit, self.sampling).value)

    @cached_property
    def total(self) -> Estimate:
        """The mean loss away less that at home."""
        away, home = (
            Estimate.mean(self.loss[s], self.unit[s], self.shares[s])
            for s in (self.away, ~self.away)
        )
        return away - home

    @cached_property
    def deviations(self) -> Floats:
        """Each row's loss less the mean of its side."""
        return centre_within(self.loss, self.away.astype(int), self.sampling)

    @cached_property
    def concept(self) -> Estimate:
        """The coefficient of "away" in a weighted regression of the loss, if the sides overlap.

        With exact weights it is the plain difference of weighted means. Estimated ones leave the
        sides a little unlike, and curves take up what that does to the loss: in π, in the
        prediction, and, since a fitted π blurs them, in the inputs that moved most.
        """
        away, unit, weights, prediction = self.away, self.unit, self.weights, self.prediction
        effective = min(kish_size(np.bincount(unit[s], weights[s])) for s in (away, ~away))
        if not (self.overlap >= LEAST_OVERLAP and effective >= FEWEST_UNITS):
            return Estimate(math.nan)
        size = int(np.clip(effective // 40, 2, 12))
        confidence = prediction if prediction.ndim == 1 else prediction.max(axis=1)
        # Ranks bunch the extremes together, and a squared error grows fastest there.
        odds = apply_link(self.chance, "logit").clip(-12, 12)
        blocks = [curves(self.chance, size), curves(confidence, size), odds[:, None]]
        blocks += [polyvander(each, 4)[:, 1:] for each in self.moved.T[: int(effective // 100)]]
        root, design = np.sqrt(weights), np.vstack([each.T for each in blocks])
        design *= root
        basis = orthonormal(design.T)
        side, loss = (root * v - basis @ (basis.T @ (root * v)) for v in (away, self.loss))
        contrast = side / (side @ side)
        rise = float(contrast @ loss)
        leverage = (np.einsum("ij,ij->i", basis, basis) + side * contrast).clip(max=0.9)
        return Estimate.of(rise, contrast * (loss - rise * side) / (1 - leverage), unit)


class Parts(NamedTuple):
    """Rises in loss. The two parts add up to the total, or are undefined together."""

    total: Estimate
    covariate: Estimate
    concept: Estimate

    @classmethod
    def of(cls, comparisons: list[Comparison]) -> "Parts":
        """The average over comparisons, each weighted by its rows away."""
        sizes = [each.mass_away for each in comparisons]
        rows = sum(int(each.away.sum()) for each in comparisons)
        total = Estimate.average([each.total for each in comparisons], sizes)
        concept = Estimate.average([each.concept for each in comparisons], sizes)

        def reported(estimate: Estimate) -> Estimate:
            """With no more degrees of freedom than the smallest side has."""
            value, error = estimate.value, estimate.standard_error
            return Estimate.normal(value, error, rows, total.units).tested("above")

        return cls(reported(total), reported(total - concept), reported(concept))


def find_comparisons(
    data: Dataset, x: pd.DataFrame, results: list[Predictions], context: CheckContext
) -> dict[str, list[Comparison]]:
    """By method, leaving out groups with too few rows on a side. p(group|x) is fitted once."""
    groups = sorted({fit.split.left_out for each in results for fit in each.fits})
    group = np.full(len(data), len(groups))
    for number, left_out in enumerate(groups):
        group[np.isin(data.environment, left_out)] = number
    tests = [fit.split.test for each in results for fit in each.fits]
    used: Ints = np.flatnonzero(np.bincount(np.concatenate(tests)))
    if len(used) > _MOST_ROWS:
        context.note(f"The drop was attributed on a random {_MOST_ROWS:,} of {len(used):,} rows.")
        used = sample_rows(used, _MOST_ROWS, context.seed)

    position = np.full(len(data), -1)
    position[used] = np.arange(len(used))

    def large_enough(fits: Predictions) -> bool:
        sides = (rows[position[rows] >= 0] for rows in (fits.rows(kind) for kind in _SIDES))
        return (
            min(effective_units(data.unit[s], weights_at(data.weight, s)) for s in sides)
            >= FEWEST_UNITS
        )

    compared = {
        each.request.method: list(
            filter(large_enough, (each.leaving_out(own).in_shared_windows() for own in groups))
        )
        for each in results
    }
    if not any(compared.values()):
        return {method: [] for method in compared}
    if len(used) > 1.5 * _MOST_TRAINING_ROWS:
        context.note(
            "To attribute the drop, the model that tells environments apart learned from "
            f"{_MOST_TRAINING_ROWS:,} rows in each fold."
        )
    present, codes = np.unique(group[used], return_inverse=True)
    x, weights = x.iloc[used], weights_at(data.weight, used)
    sizes = np.bincount(codes, weights)
    densities = fit_densities(x, codes, data.unit[used], _MOST_TRAINING_ROWS, context, weights)
    sampled = sample_rows(np.arange(len(x)), _MOST_TRAINING_ROWS, context.seed)

    @cache
    def for_group(left_out: tuple[int, ...]) -> tuple[Floats, Floats]:
        chance = chance_of(int(present.searchsorted(groups.index(left_out))), densities, sizes)
        return chance, _most_moved(x, chance, sampled, weights)

    def compare(fits: Predictions) -> Comparison:
        left_out = fits.fits[0].split.left_out
        rows = np.concatenate([fits.rows(kind) for kind in _SIDES])
        prediction = np.concatenate([fits.scored(kind) for kind in _SIDES]).astype(float)
        kept = position[rows] >= 0
        rows, prediction = rows[kept], prediction[kept]
        away = np.isin(data.environment[rows], left_out)
        cut = given_cut(data, fits)
        loss = data.task.errors(data.y[rows], prediction, THRESHOLD if cut is None else cut)
        chance, moved = (values[position[rows]] for values in for_group(left_out))
        names = tuple(data.environments[code] for code in left_out)
        own = weights_at(data.weight, rows)
        return Comparison(names, rows, data.unit[rows], away, prediction, loss, chance, moved, own)

    return {method: [compare(fits) for fits in own] for method, own in compared.items()}


def comparison_of(
    contrast: Contrast, data: Dataset, x: pd.DataFrame, context: CheckContext
) -> Comparison:
    """For environments that no fit left out on their own, with a model of p(away|x) for them."""
    sides = contrast.home, contrast.away
    away = np.repeat([False, True], [len(side.rows) for side in sides])
    kept = sample_rows(np.arange(len(away)), _MOST_ROWS, context.seed, away.astype(int))
    rows, away = np.concatenate([side.rows for side in sides])[kept], away[kept]
    prediction = np.concatenate([side.prediction for side in sides])[kept]
    x, unit, weights = x.iloc[rows], data.unit[rows], weights_at(data.weight, rows)
    densities = fit_densities(x, away.astype(int), unit, _MOST_TRAINING_ROWS, context, weights)
    chance = chance_of(1, densities, np.ones(2))
    sampled = sample_rows(np.arange(len(x)), _MOST_TRAINING_ROWS, context.seed, away.astype(int))
    names = tuple(data.environments[code] for code in contrast.environments)
    cut = THRESHOLD if contrast.away.cut is None else contrast.away.cut
    loss, moved = (
        data.task.errors(data.y[rows], prediction, cut),
        _most_moved(x, chance, sampled, weights),
    )
    return Comparison(names, rows, unit, away, prediction, loss, chance, moved, weights)


def _most_moved(x: pd.DataFrame, chance: Floats, rows: Ints, weights: Floats | None) -> Floats:
    """The numeric columns whose level or spread goes most with `chance` in `rows`, standardised."""

    def standardised(values: Floats) -> Floats:
        known = ~np.isnan(values)
        count = known.sum(axis=0)
        centred = np.where(known, values - np.nansum(values, axis=0) / count.clip(1), 0)
        spread = np.sqrt((centred**2).sum(axis=0) / (count - 1).clip(1))
        return np.asarray(centred / np.where(spread > 0, spread, 1)).clip(-5, 5)

    numbers = x.select_dtypes("number")
    own = relative_weights(weights_at(weights, rows), len(rows))
    values = standardised(numbers.iloc[rows].to_numpy(dtype=float))
    centred = own * (chance[rows] - (own * chance[rows]).mean())
    # The square of a standard normal value has a standard deviation of √2.
    ties = np.hypot(centred @ values, centred @ values**2 / 2**0.5)
    most = np.argsort(-ties, kind="stable")[:_MOST_MOVED]
    return standardised(numbers.iloc[:, most].to_numpy(dtype=float))
