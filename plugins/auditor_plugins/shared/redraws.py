"""What a weighted score would be if each row's group were drawn anew, as a null hypothesis has it.

A row's sampling weight may depend on its group and its class, so a row that moves to another group
takes on that group's weight. Write w = u × r(group, class), where r is the mean weight there.
If the population has the chances p(g), a sampled row is in g with a chance proportional to
p(g) / r(g), and its score w × (1[g] − p(g)) has a mean of exactly zero. Its other moments pool the
rows of every group, so they stay steady where one group has few events.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Floats, Ints
from auditor.api.stats import variance_factor

# Rows of a prior on a cell's mean weight, for each unit of the relative variance within cells.
_PRIOR_ROWS = 5.0


def typical_weights(weights: Floats, group: Ints, groups: int, strata: Ints | None) -> Floats:
    """r, as (rows, groups): the mean weight in each group, among the rows of this row's stratum."""
    strata = np.zeros(len(group), dtype=int) if strata is None else strata
    shape = int(strata.max()) + 1, groups
    cell = strata * groups + group
    rows, totals = (
        np.bincount(cell, each, shape[0] * groups).reshape(shape) for each in (None, weights)
    )
    # A small cell borrows from its group and its stratum, as far as weights vary within cells.
    of_group = (totals.sum(axis=0) + 1e-9 * weights.mean()) / (rows.sum(axis=0) + 1e-9)
    of_stratum = ((totals / of_group).sum(axis=1) + 1e-9) / (rows.sum(axis=1) + 1e-9)
    deviations = (weights / (totals / rows.clip(1)).ravel()[cell] - 1) ** 2
    squares = np.bincount(cell, deviations, rows.size).reshape(shape)
    by_group, by_stratum = (
        squares.sum(axis, keepdims=True) / rows.sum(axis, keepdims=True).clip(1) for axis in (0, 1)
    )
    prior = _PRIOR_ROWS * np.maximum(by_group, by_stratum) + 1e-9
    return np.asarray((totals + prior * np.outer(of_stratum, of_group)) / (rows + prior))[strata]


def noise_weights(weights: Floats, y: Floats, mean: Floats, group: Ints) -> Floats:
    """(rows,): times w × μ(1 − μ), the variance of w × (y − μ) for a yes or no of mean μ.

    Unlike `outcome_variance`, it lets the weight of each outcome differ from group to group.
    """
    return weights * variance_factor(y, mean, *typical_weights(weights, y.astype(int), 2, group).T)


@dataclass(frozen=True)
class Redraws:
    """With equal weights, a row stays as it is in whichever group it is drawn into."""

    chances: Floats
    """(rows, groups): p(group|…) in the population, under the null hypothesis."""
    typical: Floats | None
    """r, in the same shape. None for equal weights."""
    relative: Floats
    """u, (rows,): each row's weight over the typical one of its own group."""
    uneven: Floats | float = 1.0
    """(groups,): the design effect of u in each group over that in all of them, if it is more.
    Its few events could not show that, and the other groups' rows would hide it."""

    @classmethod
    def of(cls, group: Ints, chances: Floats, weights: Floats | None, strata: Ints | None) -> Self:
        """`strata` are the classes of the outcome, if it has any."""
        if weights is None:
            return cls(chances, None, np.ones(len(group)))
        typical = typical_weights(weights, group, chances.shape[1], strata)
        relative = weights / typical[np.arange(len(group)), group]
        first, second = (np.bincount(group, relative**k, chances.shape[1]) for k in (1, 2))
        uneven = second / first.clip(1e-300) * first.sum() / second.sum()
        return cls(chances, typical, relative, uneven.clip(1))

    def masses(self, power: int) -> Floats:
        """(rows, groups): the chance that the row is drawn into each group, times r to `power`."""
        if self.typical is None:
            return self.chances
        drawn = self.chances / self.typical
        drawn /= drawn.sum(axis=1, keepdims=True)
        return np.asarray(drawn * self.typical**power * self.uneven ** (power - 1))

    def moment(self, power: int) -> Floats:
        """(rows, groups): the expectation of r × (1[g] − p(g)) to this `power`."""
        masses, there, elsewhere = self.masses(power), 1 - self.chances, -self.chances
        inside, outside = masses * there, masses.sum(axis=1, keepdims=True) - masses
        outside *= elsewhere
        for _ in range(power - 1):
            inside *= there
            outside *= elsewhere
        return np.asarray(np.add(inside, outside, out=inside))
