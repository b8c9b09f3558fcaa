"""Sizes on the reader's scale in each environment, and which of them is the worst."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special

from auditor.api import Estimate, Floats, Measure
from auditor.api.stats import critical_value
from auditor_plugins.checks.shift.groups import Groups

Scale = Literal["odds_ratio", "difference", "spread_ratio"]
"""A ratio is held as its logarithm, and a difference is in standard deviations."""
Subject = Literal["label", "covariate", "conditional_covariate", "concept", "slope"]

# Two equal groups d standard deviations apart give d²/8 nats. So do a log odds ratio of 2d at a
# rate of a half, and a log ratio of spreads of d/√2.
_PER_DEVIATION: dict[Scale, float] = {"odds_ratio": 2, "difference": 1, "spread_ratio": 0.5**0.5}
_SIGN = 0.05
"""The p-value that is a sign of a difference, though it may not count among many tests."""


def least_size(bits: float, scale: Scale) -> float:
    """The size on this scale that is worth so many bits between two equal groups."""
    return math.sqrt(8 * math.log(2) * bits) * _PER_DEVIATION[scale]


@dataclass(frozen=True)
class Term:
    """What differs: an input, a class of the outcome, or the effect of the one on the other."""

    column: str | None = None
    level: str | None = None
    blank: bool = False
    """Whether it is the column's being missing."""
    outcome: str | None = None
    ranked: bool = False
    """Whether a skewed outcome was taken as normal scores."""

    @property
    def is_share(self) -> bool:
        return self.blank or self.level is not None


@dataclass(frozen=True)
class Difference:
    """Of one term, between one group and what it is set against."""

    subject: Subject
    scale: Scale
    group: int
    term: Term
    estimate: Estimate
    here: float
    there: float
    """The two means or shares, or NaN."""

    @property
    def bound(self) -> float:
        """How large it could be, in either direction."""
        return max(-self.estimate.low, self.estimate.high)

    @property
    def least(self) -> float:
        """How large it is at the least, as a standardised difference. It may be negative."""
        return max(self.estimate.low, -self.estimate.high) / _PER_DEVIATION[self.scale]

    @property
    def readable(self) -> Estimate:
        """With a ratio in place of its logarithm."""
        own = self.estimate
        if self.scale == "difference":
            return own
        value, low, high = np.exp(np.clip([own.value, own.low, own.high], -50, 50)).tolist()
        return Estimate(value, low, high, own.p_value, own.n)


@dataclass(frozen=True)
class Differences:
    """One kind of size. The arrays are (compared groups, terms), with NaN where undefined."""

    subject: Subject
    scale: Scale
    groups: Groups
    terms: tuple[Term, ...]
    value: Floats
    error: Floats
    p_value: float
    """Of the score tests that they are all zero."""
    here: Floats | None = None
    there: Floats | None = None
    complete: bool = True
    """Whether no class of the outcome was left out."""
    of_grades: bool = False
    """Whether the terms are an ordinal outcome's grades, beside the sizes of it as a number."""

    def worst(self, bits: float, alpha: float, alone: bool = False) -> Difference | None:
        """The largest that is both real and above the minimum, if there is one.

        A rejection speaks for the clearest difference. Any other must pass a test of its own, or
        the noise of a small site would be blamed for a trifle elsewhere. With `alone`, all must.
        """
        if not self.p_value <= alpha:
            return None
        real = self._p_values * self.value.size <= alpha
        real.flat[self._z.argmax()] |= not alone
        real &= np.abs(self.value) > least_size(bits, self.scale)
        if not real.any():
            return None
        return self._at_largest(np.where(real, np.abs(self.value) - self._half, -np.inf))

    def loosest(self) -> Difference | None:
        """The one that could be largest, among the groups that can be judged."""
        bounds = np.where(self.groups.judged[:, None], np.abs(self.value) + self._half, np.nan)
        if np.isnan(bounds).all():
            return None
        return self._at(*np.unravel_index(np.nanargmax(bounds), bounds.shape))

    def doubt(self, bits: float) -> Difference | None:
        """The one that stands in the way of a Clear, if any does.

        Nearly every scale has a grade too rare to bound, so of grades it takes a sign of a shift.
        """
        if self.of_grades:
            return self.worst(bits, _SIGN)
        found = self.loosest()
        return found if found and not found.bound < least_size(bits, self.scale) else None

    def clearest_by_group(self) -> list[Difference]:
        """For each compared group, the term that differs most clearly."""
        return [self._chosen(row, int(z.argmax())) for row, z in enumerate(self._z)]

    def measures(self) -> list[Measure]:
        """By environment: each class of the outcome, or the input that differs most clearly."""
        found = self.clearest_by_group()
        if self.terms[0].column is None:
            found = [self._at(*at) for at in np.ndindex(self.value.shape)]
        several_classes = len({term.outcome for term in self.terms}) > 1
        return [
            Measure.of(
                f"{self.subject}_{self.scale}",
                each.readable,
                "standard deviations" if self.scale == "difference" else None,
                environment=name,
                feature=each.term.column,
                level=each.term.outcome if several_classes or self.of_grades else None,
            )
            for each in found
            if (name := self.groups.names[each.group]) and not math.isnan(each.estimate.value)
        ]

    @cached_property
    def _units(self) -> Floats:
        return self.groups.fewest_effective

    @cached_property
    def _half(self) -> Floats:
        return np.asarray(self.error * np.array([[critical_value(each)] for each in self._units]))

    @cached_property
    def _z(self) -> Floats:
        return np.asarray(np.nan_to_num(np.abs(self.value) / self.error.clip(1e-12)))

    @cached_property
    def _p_values(self) -> Floats:
        return np.asarray(2 * special.stdtr(self._units[:, None] - 1, -self._z))

    def _at_largest(self, scores: Floats) -> Difference:
        return self._chosen(*np.unravel_index(scores.argmax(), scores.shape))

    def _chosen(self, row: int | np.intp, term: int | np.intp) -> Difference:
        """With an interval that allows for its term's having been picked from among the others."""
        found = self._at(row, term)
        own = found.estimate
        if self.terms[0].column is None:
            return found
        own = own.allowing_for_choice(len(self.terms), "below" if own.value > 0 else "above")
        own = replace(own, p_value=min(1.0, len(self.terms) * own.p_value))
        return replace(found, estimate=own)

    def _at(self, row: int | np.intp, term: int | np.intp) -> Difference:
        group, at = int(self.groups.compared[row]), (row, term)
        rows = int((self.groups.code == group).sum())
        value, error = float(self.value[at]), float(self.error[at])
        estimate = Estimate.normal(value, error, rows, self._units[row]).tested("either")
        here, there = (math.nan if a is None else float(a[at]) for a in (self.here, self.there))
        return Difference(self.subject, self.scale, group, self.terms[term], estimate, here, there)
