"""What one covariate at a time says about the environment, from counts in its bins or levels.

Each measure is a gain in held-out log-likelihood, so that many rare levels earn nothing by chance.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import Dataset, Estimate, Floats, Ints, assign_folds
from auditor.api.coded_columns import CodedColumn
from auditor.api.stats import (
    BITS_PER_NAT,
    Influence,
    bounded_bits,
    effective_units,
    effective_weights,
    entropy,
    gapless,
    near_normal,
    standard_deviation,
)

_FOLDS = 10
_FEWEST_ROWS = 10
_MOST_CODES = 1000
_MOST_CELLS = 400_000
# How many imaginary rows pull each cell towards the model without the covariate.
_STRENGTHS = (0.1, 3.0, 30.0, 1000.0)


@dataclass(frozen=True)
class FeatureShifts:
    shift: Estimate
    """I(Xⱼ;E) in bits."""
    concept: Estimate
    """I(Y;E|Xⱼ) in bits."""
    move: float | None
    """The range of a number's environment means, in its standard deviations."""


class ShiftMeter:
    """For the columns of one dataset."""

    def __init__(self, data: Dataset, seed: int) -> None:
        self._environment, self._unit = gapless(data.environment), gapless(data.unit)
        self._fold = assign_folds(self._unit, _FOLDS, seed)
        self._rows = np.arange(len(data))
        self._environments = int(self._environment.max()) + 1
        self._units = int(self._unit.max()) + 1
        self._strengths = np.array(_STRENGTHS) * len(data) / self._units
        self._weights = effective_weights(data.weight, len(data))
        self._effective = effective_units(self._unit, data.weight)
        self._prior = np.bincount(self._environment, self._weights) / self._weights.sum()
        self._entropy = entropy(self._environment, data.weight)
        self._bins = round(self._effective ** (1 / 3)) + 2
        self._classes = int(gapless(data.y).max()) + 1 if data.classes else 0
        self._y: NDArray[Any] = (
            gapless(data.y) if data.classes else near_normal(data.y, data.weight)
        )

    def measure(self, column: CodedColumn) -> FeatureShifts:
        most = min(_MOST_CODES, _MOST_CELLS // (self._environments * max(1, self._classes)))
        codes = gapless(column.binned(self._bins).clip(max=most))
        shape = int(codes.max()) + 1, self._environments
        cell = codes * shape[1] + self._environment
        counts = self._elsewhere(cell, shape)
        total, own = counts.sum(axis=2, keepdims=True), self._fold * counts[0].size + cell
        options = [(counts + each * self._prior) / (total + each) for each in self._strengths]
        given_x = self._likeliest(options, own)
        gains = np.log(given_x.take(own) / self._prior[self._environment])
        model = self._class_gains if self._classes else self._numeric_gains
        concept = model(codes, cell, counts, given_x)
        free = shape[1] - 1
        return FeatureShifts(
            self._estimate(gains, (shape[0] - 1) * free),
            self._estimate(concept, shape[0] * free * max(1, self._classes - 1)),
            self._move(column),
        )

    def _move(self, column: CodedColumn) -> float | None:
        if column.numbers is None:
            return None
        known = ~np.isnan(column.numbers)
        values, environment = column.numbers[known], self._environment[known]
        weights, enough = self._weights[known], np.bincount(environment) >= _FEWEST_ROWS
        sums, mass = (
            np.bincount(environment, each)[enough] for each in (weights * values, weights)
        )
        means = sums / mass
        if len(means) < 2 or not np.ptp(values):
            return None
        return float(
            np.ptp(means) / standard_deviation(values, weights) * (1 - 1 / len(values)) ** 0.5
        )

    def _elsewhere(
        self, cell: Ints, shape: tuple[int, ...], values: Floats | float = 1.0
    ) -> Floats:
        """(folds, *shape): each cell's weighted total over the other folds."""
        size = math.prod(shape)
        totals = np.bincount(
            self._fold * size + cell, self._weights * values, minlength=_FOLDS * size
        )
        totals = totals.reshape(_FOLDS, *shape)
        return np.asarray(totals.sum(axis=0) - totals, dtype=float)

    def _likeliest(self, options: list[Floats], own: Ints) -> Floats:
        """The table of chances that best predicts the rows, whose flat positions are `own`."""
        mass = np.bincount(own, self._weights)
        used = np.flatnonzero(mass)
        return max(options, key=lambda chances: float(mass[used] @ np.log(chances.take(used))))

    def _class_gains(self, codes: Ints, cell: Ints, counts: Floats, given_x: Floats) -> Floats:
        """log p(y|x,e) − log p(y|x) for each row."""
        cell = self._y * counts[0].size + cell
        table = self._elsewhere(cell, (self._classes, *counts.shape[1:]))
        by_place = _shares(table.sum(axis=2, keepdims=True) + 0.5)
        overall = _shares(table.sum(axis=(2, 3), keepdims=True) + 0.5)
        in_bins = table.sum(axis=3, keepdims=True)
        options = []
        for strength in self._strengths[1:]:
            by_bin = _shares(in_bins + strength * overall)
            additive = _shares(by_bin * by_place / overall)
            # The second start suits a covariate that accounts for the differences in prevalence.
            options += [_shares(table + strength * start) for start in (additive, by_bin)]
        own = self._fold * table[0].size + cell
        best = self._likeliest(options, own)
        mixed = np.einsum("fybe,fbe->fyb", best, given_x)
        return np.asarray(np.log(best.take(own) / mixed[self._fold, self._y, codes]))

    def _numeric_gains(self, codes: Ints, cell: Ints, counts: Floats, given_x: Floats) -> Floats:
        """The same with a normal y in each cell, whose spread depends on the environment."""
        sums = self._elsewhere(cell, counts.shape[1:], self._y)
        by_place = sums.sum(axis=1, keepdims=True) / (counts.sum(axis=1, keepdims=True) + 1)
        options = []
        for strength in self._strengths[1:]:
            for start in (by_place, 0 * by_place):
                rest = (sums - counts * start).sum(axis=2, keepdims=True)
                start = start + rest / (counts.sum(axis=2, keepdims=True) + strength)
                options.append((sums + strength * start) / (counts + strength))
        own = self._fold, codes, self._environment
        best = min(options, key=lambda means: float(self._weights @ (self._y - means[own]) ** 2))
        apart = (self._y[:, None] - best[self._fold, codes]) ** 2
        squares = apart[self._rows, self._environment]
        shape, pull = (self._environments,), 10 * self._strengths[1]
        overall = np.average(squares, weights=self._weights)
        variance = self._elsewhere(self._environment, shape, squares) + pull * overall
        variance = (variance / (counts.sum(axis=1) + pull)).clip(1e-3)[self._fold]
        density = np.exp(-(apart / variance).clip(max=50) / 2) / np.sqrt(variance)
        mixed = (density * given_x[self._fold, codes]).sum(axis=1)
        return np.asarray(np.log(density[self._rows, self._environment] / mixed))

    def _estimate(self, gains: Floats, parameters: int) -> Estimate:
        bits = bounded_bits(gains)
        shares = self._weights / self._weights.sum()
        error = shares * (bits - shares @ bits)
        influence = Influence.at(np.arange(self._units), self._unit, error)
        value = min(self._entropy, max(0.0, float(shares @ bits)))
        found = Estimate.normal(value, influence.standard_error, len(bits), self._effective)
        # Learning k parameters costs about k/2n nats, so a shift of that size could go unseen.
        # The standard error shrinks with the estimate, and a difference of two is worth 2²/2n more.
        unseen = (parameters + 2**2) * BITS_PER_NAT / (2 * self._effective * (1 - 1 / _FOLDS))
        return replace(found, high=found.high + unseen).clipped(0, self._entropy)


def _shares(counts: Floats) -> Floats:
    """Of the classes, for `counts` (folds, classes, …)."""
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))
