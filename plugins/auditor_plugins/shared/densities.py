"""Where groups of rows share their inputs, from one cross-fitted model of p(group|x)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Context, Floats, Ints, Mask, assign_folds, count_distinct
from auditor.api.stats import Bins, log_chances
from auditor_plugins.shared.learner import Inputs, Learner

_FOLDS = 3


def balanced_sample(group: Ints, most: int, seed: int) -> Ints:
    """At most `most` positions, sorted. Large groups are thinned first, and small ones kept."""
    order = np.random.default_rng(seed).permutation(len(group))
    turn = pd.Series(group[order]).groupby(group[order]).cumcount().to_numpy()
    return np.sort(order[np.argsort(turn, kind="stable")[:most]])


@dataclass(frozen=True)
class Densities:
    """(rows, groups): p(x|group) for each row, up to a factor that the row's entries share."""

    values: Floats

    @classmethod
    def fit(cls, x: pd.DataFrame, group: Ints, unit: Ints, most: int, context: Context) -> Self:
        """`group` has codes with no gaps. Each fold's model learns from at most `most` rows."""
        groups = int(group.max()) + 1
        fold = assign_folds(unit, _FOLDS, context.seed, group)
        # The coding of columns looks at no group, so every fold can use the same one.
        coded_on = np.isin(np.arange(len(x)), balanced_sample(group, most, context.seed))
        inputs = Inputs.encode(x, coded_on)
        values = np.empty((len(x), groups))
        for number in np.unique(fold):
            others = np.flatnonzero(fold != number)
            train = others[balanced_sample(group[others], most, context.seed)]
            learner = Learner(
                validation=assign_folds(unit[train], 5, context.seed, group[train]) == 0,
                rows_per_unit=len(train) / count_distinct(unit[train]),
                seed=context.seed,
                threads=context.threads,
            )
            learned = learner.fit(inputs.take(train), group[train], groups)
            chances = np.exp(log_chances(learned.margin(inputs.take(fold == number))))
            seen = np.bincount(group[train], minlength=groups) + 0.5
            values[fold == number] = (chances + 1e-12) / seen
        return cls(values)

    def chance_of(self, group: int, sizes: Ints | Floats) -> Floats:
        """π = q / (p + q), for the group's density q and that of all the others together, p."""
        others = np.where(np.arange(len(sizes)) == group, 0, sizes)
        own = self.values[:, group]
        return np.asarray(own / (own + self.values @ (others / others.sum())))


def overlap_terms(chance: Floats, inside: Mask, weights: Floats) -> tuple[float, Floats]:
    """The overlap ∫2pq / (p + q), from 0 (apart) to 1 (alike), and each row's influence on it.

    It is four times the balanced Brier score of π. So a poor model can only overstate it.
    """
    errors = 2 * (inside - chance) ** 2
    side = inside.astype(int)
    shares = weights / np.bincount(side, weights)[side]
    means = np.bincount(side, shares * errors)
    return float(means.sum()), shares * (errors - means[side])


def telling_columns(x: pd.DataFrame, inside: Mask) -> list[str]:
    """Up to three columns that go far to tell the rows `inside` from the others, the best first."""
    ranges = int(np.clip(min(inside.sum(), (~inside).sum()) // 10, 2, 20))
    overlaps = {}
    for name, values in x.items():
        bins = Bins.of(values, ranges, ranges)
        q, p = (bins.totals(side / side.sum()) for side in (inside, ~inside))
        overlaps[str(name)] = (2 * p * q / (p + q).clip(1e-12)).sum()
    return [name for name in sorted(overlaps, key=overlaps.__getitem__)[:3] if overlaps[name] < 0.7]
