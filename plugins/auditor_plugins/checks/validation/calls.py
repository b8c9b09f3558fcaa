"""The rates and the net benefit of a model's calls at many thresholds, from one pass over its rows.

A cell is the rows of one class that the same thresholds flag. Every figure is a weighted mean of
a value that depends only on the cell. So it needs only the cells' weights, and its variance only
the sums over units of the products of a unit's weights in two cells.
"""

from dataclasses import dataclass

import numpy as np

from auditor.api import FEWEST_SUBJECTS, Estimate, Floats, Ints, Mask, count_distinct
from auditor.api.stats import bin_numbers, critical_value, effective_units, wilson
from auditor.api.stats.estimate import bessel
from auditor.api.sweeps import few_subjects_by_cell

RATES = {
    "sensitivity": "no row has the outcome",
    "specificity": "every row has the outcome",
    "positive_predictive_value": "no row is flagged",
    "negative_predictive_value": "every row is flagged",
    "flagged_share": "",
}
"""With the reason why each may be undefined."""


@dataclass(frozen=True)
class Figures:
    """One measure, as in `Estimate`. Each array has an entry for each threshold."""

    value: Floats
    low: Floats
    high: Floats
    standard_error: Floats
    rows: Ints
    units: Floats

    def at(self, place: int) -> Estimate:
        value, low, high, error, units = (
            float(each[place])
            for each in (self.value, self.low, self.high, self.standard_error, self.units)
        )
        return Estimate(
            value, low, high, n=int(self.rows[place]), standard_error=error, units=units
        )


class Calls:
    """Rows of two classes. Each of the `cuts`, in any order, flags the predictions above it.

    `unit` has codes from 0 with no gaps.
    """

    def __init__(
        self, y: Ints, prediction: Floats, unit: Ints, weights: Floats, cuts: Floats
    ) -> None:
        levels, place = np.unique(cuts, return_inverse=True)
        cells = np.arange(2 * len(levels) + 2)
        self._cell = 2 * bin_numbers(levels, prediction) + y
        self._flagged = cells // 2 > place[:, None]
        """(cuts, cells), as is `_is_case`."""
        self._is_case = np.broadcast_to(cells % 2 == 1, self._flagged.shape)
        self._unit, self._weights, self._units = unit, weights, int(unit.max()) + 1
        self._rows = np.bincount(self._cell, minlength=len(cells))
        self._mass = np.bincount(self._cell, weights, len(cells))
        # A unit of one row has a product only with itself.
        shared = np.flatnonzero((np.bincount(unit) > 1).take(unit))
        squares = weights**2
        squares[shared] = 0
        self._squares, self._products = np.bincount(self._cell, squares, len(cells)), None
        if len(shared):
            from scipy import sparse

            places = unit[shared], self._cell[shared]
            by_unit = sparse.csr_array((weights[shared], places), (self._units, len(cells)))
            self._products = (by_unit.T @ by_unit).toarray()

    @property
    def flagged_rows(self) -> Ints:
        return np.asarray(self._flagged @ self._rows)

    def rates(self) -> dict[str, Figures]:
        """Each of `RATES`, as from `ScoredRows.recall`. An undefined one is NaN, of no units."""
        counted, among = self._parts()
        value, variance = self._mean(counted, among)
        rows, hits = among @ self._rows, (among & counted) @ self._rows
        units = (among @ self._mass) ** 2 / self._sum_of_squares(among).clip(1e-300)
        # Rows that are all right, or all wrong, show no spread, yet are still uncertain.
        error = np.sqrt(variance + ((hits == 0) | (hits == rows)) / (units + 2) ** 2)
        value = value.clip(0, 1)
        spread = value * (1 - value)
        size = np.divide(
            spread, error**2, out=units.copy(), where=(spread > 1e-12) & (error > 1e-12)
        )
        parts = zip(value, *wilson(value, size), error, rows, units, strict=True)
        return {name: Figures(*own) for name, own in zip(RATES, parts, strict=True)}

    def net_benefit(self, probabilities: Floats, unseen: float) -> Figures:
        """True positives, less false ones at each threshold's odds, as a share of all the rows."""
        odds = probabilities / (1 - probabilities)
        gains = self._flagged * np.where(self._is_case, 1.0, -odds[:, None])
        value, variance = self._mean(gains, np.ones_like(self._flagged))
        error, units = np.sqrt(variance + unseen**2), effective_units(self._unit, self._weights)
        half = critical_value(units) * error
        sizes = np.full(len(odds), len(self._unit)), np.full(len(odds), units)
        return Figures(value, value - half, value + half, error, *sizes)

    def can_be_told(self, subject: Ints) -> dict[str, list[bool]]:
        """For each rate and threshold, whether it is a share of enough subjects."""
        cell, subject = few_subjects_by_cell(self._cell, subject)
        return {
            name: [count_distinct(subject[own[cell]]) >= FEWEST_SUBJECTS for own in among]
            for name, among in zip(RATES, self._parts()[1], strict=True)
        }

    def _parts(self) -> tuple[Mask, Mask]:
        """(rates, cuts, cells): those that each of `RATES` counts, and those it is a share of."""
        flagged, is_case = self._flagged, self._is_case
        among = is_case, ~is_case, flagged, ~flagged, np.ones_like(flagged)
        return np.array([*[flagged == is_case] * 4, flagged]), np.array(among)

    def _mean(self, values: Floats | Mask, among: Mask) -> tuple[Floats, Floats]:
        """Of `values` over the cells `among` these, along the last axis, and its variance."""
        mass = among @ self._mass
        mass = np.where(mass > 0, mass, np.nan)
        mean = (values * among) @ self._mass / mass
        deviations = among * (values - mean[..., None])
        squares = self._sum_of_squares(deviations)
        if self._products is not None:  # Where every unit's rows cancel, only rounding is left.
            squares[squares < 1e-13 * self._sum_of_squares(np.abs(deviations))] = 0
        return mean, squares * bessel(self._units) / mass**2

    def _sum_of_squares(self, values: Floats | Mask) -> Floats:
        """Over units, of the sum of a unit's weights times the `values` of their cells."""
        squares = np.square(values, dtype=float) @ self._squares
        if self._products is not None:
            squares += (values @ self._products * values).sum(axis=-1)
        return np.asarray(squares)
