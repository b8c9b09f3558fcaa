"""Estimates that carry each unit's influence on them, and the arithmetic that this allows.

A unit is whatever is independent: a subject, or else a row. To first order an estimate's error is
the sum of its units' influences. So its standard error, its covariance with another estimate from
the same units, and hence any paired difference or average, all follow from those.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, Self, TypeVar

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.stats.units import count_distinct, distinct_codes, effective_units, gapless, sum_by

Side = Literal["above", "below", "either"]
"""Where the truth lies, relative to the value that a test rejects."""

FEWEST_UNITS = 20
"""With fewer independent units than this on either side, no gap is claimed or ruled out."""
_TAIL = 0.025
Z_95 = 1.959963984540054
"""Half the width of a 95% interval, in standard errors, when there are many units."""
_Shares = TypeVar("_Shares", float, Floats)


@lru_cache(maxsize=1024)
def critical_value(units: float = math.inf, among: int = 1) -> float:
    """Half the width of a 95% interval, in standard errors, for a statistic of this many units.

    With `among`, the intervals of that many statistics hold all at once (Bonferroni).
    """
    from scipy import special

    return float(special.stdtrit(max(1, units - 1), 1 - _TAIL / among))


def wilson(share: _Shares, size: _Shares) -> tuple[Floats, Floats]:
    """The ends of Wilson's 95% interval for shares of `size` rows, which need not be whole."""
    centre = (share * size + Z_95**2 / 2) / (size + Z_95**2)
    variance = np.maximum(share * (1 - share), 0)
    half = Z_95 * np.sqrt(variance * size + Z_95**2 / 4) / (size + Z_95**2)
    low, high = np.maximum(centre - half, 0), np.maximum(centre + half, share)
    return np.minimum(low, share), np.minimum(high, 1)


def standard_error(influence: Floats, unit: Ints) -> float:
    """Of a statistic whose error is the sum of `influence` over rows, with units independent.

    For a mean, `influence` is (value − mean) / n.
    """
    return Influence.of(influence, unit).standard_error if len(unit) else math.nan


def covariance(influence: Floats, unit: Ints) -> Floats:
    """(k, k), of k statistics whose errors are the sums of `influence`, (rows, k), over rows."""
    units = count_distinct(unit)
    totals = influence if units == len(unit) else sum_by(influence, gapless(unit))
    return np.asarray(totals.T @ totals * bessel(units))


def bessel(units: int) -> float:
    """Corrects a variance for the mean's having been fitted. One unit shows no spread at all."""
    return units / (units - 1) if units > 1 else math.nan


@dataclass(frozen=True)
class Influence:
    """Each unit's part of an estimate's error."""

    unit: Ints
    """The units' codes, in increasing order."""
    totals: Floats
    """Scaled so that their squares sum to the variance that the units show."""
    unseen: float = 0.0
    """A further standard error, which does not cancel in a paired difference."""

    @classmethod
    def of(cls, by_row: Floats, unit: Ints, unseen: float = 0.0) -> Self:
        """From each row's part, and the code of each row's unit."""
        return cls.at(*distinct_codes(unit), by_row, unseen)

    @classmethod
    def at(cls, codes: Ints, position: Ints, by_row: Floats, unseen: float = 0.0) -> Self:
        """As `of`, where each row's `position` among the sorted `codes` is known already."""
        totals = np.bincount(position, by_row).astype(float, copy=False)
        totals *= math.sqrt(bessel(len(codes)))
        return cls(codes, totals, unseen)

    @property
    def standard_error(self) -> float:
        return math.hypot(math.sqrt(self.totals @ self.totals), self.unseen)

    def has_units_of(self, other: "Influence") -> bool:
        return self.unit is other.unit or np.array_equal(self.unit, other.unit)

    def __add__(self, other: "Influence") -> "Influence":
        unseen = math.hypot(self.unseen, other.unseen)
        if self.has_units_of(other):
            return Influence(self.unit, self.totals + other.totals, unseen)
        codes, position = distinct_codes(np.concatenate([self.unit, other.unit]))
        totals = np.bincount(position, np.concatenate([self.totals, other.totals]))
        return Influence(codes, totals.astype(float, copy=False), unseen)

    def __mul__(self, factor: float) -> "Influence":
        return Influence(self.unit, self.totals * factor, self.unseen * abs(factor))


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, from `n` rows. NaN marks whatever is undefined.

    Make one with `mean`, `share` or `of`. Estimates then add, subtract and divide, and the result
    allows for the units that they have in common: `a - b` is a paired difference. Arithmetic
    leaves the p-value undefined, and `tested` gives one.
    """

    value: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    """Unadjusted, against "there is no effect"."""
    n: int = 0
    standard_error: float = math.nan
    undefined_because: str | None = None
    units: float = field(default=math.inf, compare=False)
    """How many independent units the standard error rests on. Under weights, it is Kish's size."""
    influence: Influence | None = field(default=None, repr=False, compare=False)
    """Without it, the estimate counts as independent of every other. It holds a number for each
    unit, so keep many estimates of a large table `unpaired`."""

    @classmethod
    def undefined(cls, because: str, n: int = 0) -> Self:
        return cls(math.nan, n=n, undefined_because=because)

    @classmethod
    def normal(cls, value: float, error: float, n: int = 0, units: float = math.inf) -> Self:
        """From a standard error alone, with Student's interval."""
        half = critical_value(units) * error
        return cls(value, value - half, value + half, n=n, standard_error=error, units=units)

    @classmethod
    def of(
        cls,
        value: float,
        influence: Floats,
        unit: Ints,
        unseen: float = 0.0,
        weights: Floats | None = None,
    ) -> Self:
        """A statistic whose error is the sum of `influence` (rows,) over rows.

        `unseen` is a further standard error, for what these rows happen not to show. `weights`
        are those that `influence` holds already: uneven ones leave fewer degrees of freedom.
        """
        codes, position = distinct_codes(unit)
        units = None if weights is None else effective_units(position, weights)
        by_unit = Influence.at(codes, position, influence, unseen)
        return cls.from_influence(value, by_unit, len(unit), units)

    @classmethod
    def from_influence(
        cls, value: float, influence: Influence, n: int, units: float | None = None
    ) -> Self:
        """As `of`, from the units' parts of the error."""
        error, units = influence.standard_error, units or len(influence.unit)
        half = critical_value(units) * error
        return cls(value, value - half, value + half, math.nan, n, error, None, units, influence)

    @classmethod
    def mean(
        cls, values: Floats, unit: Ints, weights: Floats | None = None, unseen: float = 0.0
    ) -> Self:
        """The mean of `values` (rows,). `weights` are sampling weights, and never counts."""
        if not len(values):
            return cls.undefined("there are no rows")
        shares = (
            np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
        )
        mean = float(shares @ values)
        return cls.of(mean, shares * (values - mean), unit, unseen, weights)

    @classmethod
    def share(cls, marked: Mask, unit: Ints, weights: Floats | None = None) -> Self:
        """The share of rows that are `marked`, with Wilson's interval."""
        mean = cls.mean(marked.astype(float), unit, weights)
        return mean.as_share(mean.units, most=len(marked))

    @staticmethod
    def average(estimates: Sequence["Estimate"], weights: Sequence[float]) -> "Estimate":
        """The weighted mean, as over sites or folds. The weights are taken as fixed.

        Its degrees of freedom are those of the smallest part, which errs on the side of caution.
        """
        total = float(sum(weights))
        first, *rest = (each * (w / total) for each, w in zip(estimates, weights, strict=True))
        return replace(sum(rest, first), n=sum(each.n for each in estimates))

    def as_share(self, fallback: float, most: float = math.inf) -> Self:
        """With Wilson's interval, at the number of rows that would give this standard error.

        That is `most` at the most, and `fallback` where the rows show no spread.
        """
        if math.isnan(self.value):
            return self
        value, error = min(1.0, max(0.0, self.value)), self.standard_error
        variance = value * (1 - value)
        size = min(most, variance / error**2) if variance > 1e-12 and error > 1e-12 else fallback
        low, high = wilson(value, size)
        # Two shares that agree on all of n units may still differ by 3 / n (the rule of three).
        share = self.allowing_in_pairs(1.5 / self.units)
        return share._with(value=value, low=float(low), high=float(high))

    def allowing_in_pairs(self, error: float) -> Self:
        """So that a paired difference of two such estimates has at least this standard error."""
        if not self.influence:
            return self
        unseen = max(self.influence.unseen, error / math.sqrt(2))
        return self._with(influence=Influence(self.influence.unit, self.influence.totals, unseen))

    def tested(self, side: Side, against: float = 0.0, least_error: float = 0.0) -> Self:
        """With the p-value of Student's test that the truth lies on that `side` of `against`."""
        from scipy import special

        gap = self.value - against
        gap = {"above": gap, "below": -gap, "either": abs(gap)}[side]
        error = float(np.maximum(self.standard_error, least_error))
        if error == 0:
            return self._with(p_value=float(not gap > 0))
        tail = float(special.stdtr(max(1, self.units - 1), -gap / error))
        return self._with(p_value=2 * tail if side == "either" else tail)

    def allowing_for_choice(self, among: int, side: Side) -> Self:
        """For the most extreme `among` several estimates, which was picked partly by luck.

        The interval is stretched on the `side` where the truth then lies.
        """
        stretch = critical_value(among=among) / critical_value()
        low, high = (self.value + stretch * (end - self.value) for end in (self.low, self.high))
        return self._with(
            low=self.low if side == "above" else low,
            high=self.high if side == "below" else high,
        )

    def clipped(self, least: float = -math.inf, most: float = math.inf) -> Self:
        """With its value and interval kept within the range that is possible."""
        value, low, high = np.clip([self.value, self.low, self.high], least, most).tolist()
        return self._with(value=value, low=low, high=high)

    def unless_few_units(self) -> "Estimate":
        """The value alone, with no interval, if it rests on fewer than `FEWEST_UNITS`."""
        return self if self.units >= FEWEST_UNITS else Estimate(self.value, n=self.n)

    def unpaired(self) -> Self:
        """Without the units' influences, and so without their memory."""
        return self._with(influence=None) if self.influence else self

    def __mul__(self, factor: float) -> "Estimate":
        ends = self.low * factor, self.high * factor
        low, high = ends if factor >= 0 else ends[::-1]
        return self._with(
            value=self.value * factor,
            low=low,
            high=high,
            p_value=math.nan,
            standard_error=self.standard_error * abs(factor),
            influence=self.influence and self.influence * factor,
        )

    def __add__(self, other: "Estimate | float") -> "Estimate":
        if not isinstance(other, Estimate):
            value, low, high = (each + other for each in (self.value, self.low, self.high))
            return self._with(value=value, low=low, high=high, p_value=math.nan)
        if reason := self.undefined_because or other.undefined_because:
            return Estimate.undefined(reason, self.n)
        value, units = self.value + other.value, min(self.units, other.units)
        own, its = self.influence, other.influence
        if own and its and own.has_units_of(its):
            both = own + its
            paired = Estimate.normal(value, both.standard_error, self.n, units)
            return paired._with(influence=both)

        # Newcombe's interval keeps the skew of the two that it is made from. Units that are in
        # both estimates make them correlated.
        either = self._by_unit + other._by_unit if own or its else None
        correlation, spread = 0.0, self.standard_error * other.standard_error
        if own and its and either and spread > 0:
            squares = [float(each.totals @ each.totals) for each in (either, own, its)]
            correlation = (squares[0] - squares[1] - squares[2]) / (2 * spread)

        def combined(a: float, b: float) -> float:
            return math.sqrt(max(a * a + b * b + 2 * correlation * a * b, 0))

        return Estimate(
            value,
            value - combined(self.value - self.low, other.value - other.low),
            value + combined(self.high - self.value, other.high - other.value),
            n=self.n,
            standard_error=combined(self.standard_error, other.standard_error),
            units=units,
            influence=either,
        )

    def __truediv__(self, other: "Estimate | float") -> "Estimate":
        divisor = other.value if isinstance(other, Estimate) else other
        if divisor == 0:
            return Estimate.undefined("it would be divided by zero", self.n)
        if not isinstance(other, Estimate):
            return self * (1 / divisor)
        # The delta method: a/b moves as (a − b × ratio) / b does.
        ratio = self.value / divisor
        return (self - other * ratio) / divisor + ratio

    def __neg__(self) -> "Estimate":
        return self * -1.0

    def __sub__(self, other: "Estimate | float") -> "Estimate":
        return self + -other

    def __rsub__(self, other: float) -> "Estimate":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def _with(self, **changes: Any) -> Self:
        """As `dataclasses.replace`, which would take longer than the arithmetic of a small site."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed

    @property
    def _by_unit(self) -> Influence:
        """Without an influence, all of its error is unseen."""
        return self.influence or Influence(np.empty(0, int), np.empty(0), self.standard_error)
