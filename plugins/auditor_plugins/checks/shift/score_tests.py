"""Score tests of whether some values differ between groups: jointly, and at their largest.

The score of a group g is Σ (1[g] − p(g|…)) × value. Its variance is that which it would have if
each unit's group were drawn anew from p(g|…). That variance pools every group's rows, so it is as
steady as a likelihood ratio's, yet it assumes nothing about how the values are distributed.

With sampling weights, the score is the weighted sum, and `Redraws` gives its moments.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from auditor.api import Floats, Ints
from auditor.api.stats import distinct_codes, gapless, principal_axes, relative_weights, sum_by
from auditor_plugins.shared.redraws import Redraws

# Among this many, the joint test sees one odd group nearly as well as a test of each would.
_FEW_GROUPS = 10
_MOST_JOINT_SCORES = 200
_UNITS_PER_JOINT_SCORE = 3
_FEWEST_ROWS_FOR_BETA = 200
# Scores have next to no variance along a weaker axis, and one odd row there would decide the test.
_LEAST_EIGENVALUE = 0.02


def any_of(*tests: tuple[float, float]) -> float:
    """The weighted Bonferroni p-value of (p-value, weight) pairs. An undefined one cannot win."""
    p_values, weights = np.array(tests).T
    return float(np.minimum(1, np.fmin.reduce(p_values * weights.sum() / weights)))


def squares_by_unit(values: Floats, unit: Ints, weights: Floats) -> Floats:
    """(k, terms): Σ over units of (Σ over its rows of weight × value)², for weights (k, rows)."""
    shared = np.flatnonzero(np.bincount(unit)[unit] > 1)
    alone = weights**2
    alone[:, shared] = 0
    squares = alone @ values**2
    if len(shared):
        values, unit = values[shared], gapless(unit[shared])
        for into, own in zip(squares, weights[:, shared], strict=True):
            totals = sum_by(values, unit, own)
            into += np.einsum("ij,ij->j", totals, totals)
    return np.asarray(squares)


class Cells:
    """The rows of one unit in one group, and the `redraws` of those rows as one."""

    def __init__(self, group: Ints, redraws: Redraws, unit: Ints, weights: Floats) -> None:
        groups = redraws.chances.shape[1]
        codes, self._cell = distinct_codes(gapless(unit) * groups + group)
        self._unit, self.group = np.divmod(codes, groups)
        self._weights, self._mass = weights, np.bincount(self._cell, weights)[:, None].astype(float)
        chances = sum_by(redraws.chances, self._cell, weights) / self._mass
        typical, relative = None, np.ones(len(codes))
        if redraws.typical is not None:
            typical = sum_by(redraws.typical, self._cell, weights) / self._mass
            relative = 1 / typical[np.arange(len(codes)), self.group]
        self.redraws = Redraws(chances, typical, relative, redraws.uneven)
        """For the `totals`, which hold the rows' own weights already."""
        self._siblings = np.bincount(self._unit)[self._unit, None]
        if self._siblings.max() == 1:
            return
        # How unevenly a unit is spread over the groups, next to cells that fell at random.
        uneven = sum_by(self._mass * (np.eye(groups)[self.group] - chances), self._unit) ** 2
        at_random = sum_by(self._mass**2 * chances * (1 - chances), self._unit)
        ratio = uneven.sum(axis=1) / at_random.sum(axis=1).clip(1e-12)
        self._uneven = np.sqrt(ratio)[self._unit, None]

    def units_with(self, marked: Floats) -> Floats:
        """(groups, terms): how many units have a row that is `marked` 1, and not 0."""
        cells = sum_by(marked, self._cell)
        return sum_by(np.minimum(cells, 1, out=cells), self.group)

    def totals(self, values: Floats) -> Floats:
        """(cells, terms) of weighted sums, to be taken as independent.

        What a unit has in common, as a day does at every site, cancels in a comparison as far as
        the unit is evenly spread. Only the rest of it is kept.
        """
        totals = sum_by(values, self._cell, self._weights)
        if self._siblings.max() == 1:
            return totals
        # A cell that is all of its unit stays as it is.
        split = np.flatnonzero(self._siblings[:, 0] > 1)
        unit, mass, siblings = gapless(self._unit[split]), self._mass[split], self._siblings[split]
        common = mass * (sum_by(totals[split], unit) / sum_by(mass, unit))[unit]
        bessel = np.sqrt(siblings / (siblings - 1))
        totals[split] = (totals[split] - common) * bessel + common * self._uneven[split]
        return totals


def plain_chances(group: Ints, weights: Floats | None = None) -> Floats:
    """(rows, groups): each group's share of the rows, or of their weights."""
    totals = np.bincount(group, weights)
    return np.tile(totals[:, None] / totals.sum(), len(group)).T


class ScoreTests:
    """`chances` is p(group|…) under the null hypothesis, of shape (rows, groups).

    The values to test, (rows, terms), have a weighted mean of about zero given the same things.
    `classes` are those of the outcome, on which the `weights` may depend.
    """

    def __init__(
        self,
        group: Ints,
        chances: Floats,
        unit: Ints,
        weights: Floats | None = None,
        classes: Ints | None = None,
    ) -> None:
        self._groups, self._unit = chances.shape[1], gapless(unit)
        # Of two groups, one's score is minus the other's.
        self._distinct = slice(1 if self._groups == 2 else 0, None)
        self._weights = relative_weights(weights, len(group))
        self._unexplained = chances * -self._weights[:, None]
        self._unexplained[np.arange(len(group)), group] += self._weights
        redraws = Redraws.of(group, chances, None if weights is None else self._weights, classes)
        clustered = self._unit.max() + 1 < len(unit)
        self._cells = Cells(group, redraws, unit, self._weights) if clustered else None
        self._redraws = self._cells.redraws if self._cells else redraws
        self._moments = [self._redraws.moment(power) for power in (2, 3, 4)]

    def levels(self, values: Floats) -> float:
        """The p-value for a few terms, such as residuals, that may differ in every group."""
        largest, by_term = self._term_by_term(values)
        return by_term if self._groups <= _FEW_GROUPS else any_of((by_term, 0.8), (largest, 0.2))

    def columns(self, values: Floats) -> float:
        """The p-value for many terms, of which one may differ much or all a little."""
        if not values.shape[1]:
            return 1.0
        largest, by_term = self._term_by_term(values)
        joint = self._all_at_once(values)
        if self._groups == 2:
            return any_of((largest, 0.8), (joint, 0.2))
        return any_of((largest, 0.35), (by_term, 0.45), (joint, 0.2))

    def _term_by_term(self, values: Floats) -> tuple[float, float]:
        """Bonferroni's p-values for the largest single score, and for one term in all groups."""
        totals = self._totals(values)
        plain, cautious = self._scores(values, totals)
        terms = values.shape[1]
        largest = self._p_value(cautious.max(), 1)
        if self._groups == 2:
            return (min(1.0, terms * largest),) * 2
        # Only the few terms with the largest scores can have the least p-value.
        likely = np.argsort(-cautious.sum(axis=0))[:5, None]
        by_term = min(self._joint(totals[:, at], plain[:, at], cautious[:, at]) for at in likely)
        return min(1.0, cautious.size * largest), min(1.0, terms * by_term)

    def _all_at_once(self, values: Floats) -> float:
        """Of all terms in all groups, or of as many principal components as the rows allow."""
        room = min(_MOST_JOINT_SCORES, len(self._redraws.chances) // _UNITS_PER_JOINT_SCORE)
        axes = principal_axes(values * np.sqrt(self._weights)[:, None], floor=1e-9, relative=1e-6)[
            1
        ]
        if not axes.size:
            return 1.0
        values = values @ axes[:, -max(1, room // self._groups) :]
        totals = self._totals(values)
        return self._joint(totals, *self._scores(values, totals))

    def _totals(self, values: Floats) -> Floats:
        """The part of each independent score that a redraw of the group leaves as it is."""
        totals = self._cells.totals(values) if self._cells else values
        if self._redraws.typical is None:
            return totals
        return np.asarray(totals * self._redraws.relative[:, None])

    def _scores(self, values: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """(groups, terms) of z, and of z² made safe against wrong chances and heavy tails."""
        (spread, skewed, peaked), squares = self._moments, totals * totals
        score = self._unexplained.T @ values
        implied = (spread.T @ squares).clip(1e-12)
        higher = squares * totals
        skew = skewed.T @ higher / implied**1.5
        fourth = np.multiply(higher, totals, out=higher)
        excess = np.ones_like(score)
        if self._cells:
            observed = squares_by_unit(values, self._unit, self._unexplained.T[self._distinct])
        else:
            # It is noisy in a small group, so it counts only beyond two of its standard errors.
            noise = np.sqrt((peaked - spread**2).clip(0).T @ fourth)
            seen = (self._unexplained**2).T @ (values * values)
            observed = seen - 2 * noise
            if np.ptp(relative := self._redraws.relative):
                # Where weights follow these values in one group alone, pooling hides it. `own` is
                # the design effect that the rows show, which scales the variance without one.
                once = squares / relative[:, None]
                own = seen / (((self._unexplained.T / relative) ** 2) @ once).clip(1e-300)
                even = replace(self._redraws, uneven=1.0).moment(2)
                excess = np.maximum(1, own * (even.T @ once) / implied)
        z = score / np.sqrt(implied)
        kurtosis = (peaked - 3 * spread**2).T @ fourth / implied**2
        tamed = z**2 / excess * _tail_factor(z / np.sqrt(excess), skew, kurtosis)
        by_units = np.minimum(tamed, score**2 / np.maximum(implied, observed))
        return z, np.where(observed > implied, by_units, tamed)

    @cached_property
    def _factors(self) -> Floats:
        """b, p and the variance of a redraw, as (3, groups, cells), for its masses a.

        Σₕ aₕ (1[h] − p)(1[h] − p)ᵀ = diag(a) − b pᵀ − p bᵀ, where b = a − ½ p Σ a.
        """
        chances, masses = self._redraws.chances, self._redraws.masses(2)
        halved = masses - chances * masses.sum(axis=1, keepdims=True) / 2
        return np.array([halved.T, chances.T, self._moments[0].T], dtype=np.float32)

    def _joint(self, totals: Floats, plain: Floats, cautious: Floats) -> float:
        """The χ² test of these scores, scaled as their safe forms are."""
        terms, values = totals.shape[1], np.ascontiguousarray(totals.T, dtype=np.float32)
        factors, scores = self._factors[:, self._distinct, None], plain[self._distinct].ravel()
        halved, chances, spread = (factors * values).reshape(3, -1, len(totals))
        covariance = -(halved @ chances.T).astype(float)
        covariance = covariance + covariance.T
        # Within a group those terms would cancel where p is near 1, so its variance stands in.
        for at, block in enumerate((spread @ values.T).reshape(-1, terms, terms)):
            own = slice(at * terms, (at + 1) * terms)
            covariance[own, own] = block
        scale = np.sqrt(covariance.diagonal().clip(1e-12))
        eigenvalues, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
        # With both of two groups' scores, each eigenvalue would be twice as large.
        kept = eigenvalues * plain.size / scores.size > _LEAST_EIGENVALUE
        if not kept.any() or not plain.any():
            return 1.0
        statistic = ((scores @ axes[:, kept]) ** 2 / eigenvalues[kept]).sum()
        return self._p_value(statistic * cautious.sum() / (plain**2).sum(), int(kept.sum()))

    def _p_value(self, statistic: float, free: int) -> float:
        """Over independent rows the statistic is n R², whose tail is a little lighter than χ²'s."""
        rows = len(self._unit)
        if self._cells or rows < _FEWEST_ROWS_FOR_BETA:
            return float(special.chdtrc(free, statistic))
        return float(special.betaincc(free / 2, (rows - 1 - free) / 2, min(1, statistic / rows)))


def _tail_factor(z: Floats, skew: Floats, kurtosis: Floats) -> Floats:
    """What turns z² into a deviance, for a sum with these cumulants.

    A few events in a small group give a large z far more often than a normal variable would. The
    skew is matched by a Poisson count, and what is left of the kurtosis by a difference of two.
    """
    u = np.where(np.abs(skew * z) < 1e-3, 1e-3, skew * z).clip(-0.999)
    poisson = 2 * ((1 + u) * np.log1p(u) - u) / u**2
    # On the light side a whole deviance would average more than 1, which adds up over groups.
    poisson = np.minimum(poisson, np.sqrt(poisson))
    u = (np.sqrt((kurtosis - skew**2).clip(0)) * np.abs(z)).clip(1e-3)
    return np.asarray(poisson * 2 * (u * np.arcsinh(u) - np.hypot(1, u) + 1) / u**2)
