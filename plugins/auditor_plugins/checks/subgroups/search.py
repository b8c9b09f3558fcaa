"""Searches short rules for the rows in which outcomes depart most from the predictions.

A rule scores the χ² of two corrections within its rows: one to the predictions' level, and one that
flattens their slope. Rows that are merely hard to predict need neither, and score nothing.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Floats, Ints, Mask
from auditor.api.stats import Bins, bin_numbers, is_category, quantile_edges

_RANGES = 20
_LEVELS = 30
_BEAM = 10
_MOST_CONDITIONS = 3

Rule = tuple[int, ...]
"""Positions in `Conditions.every`."""


@dataclass(frozen=True)
class Condition:
    column: str
    relation: str
    value: str = ""

    def __str__(self) -> str:
        return f'"{self.column}" {self.relation} {self.value}'.strip()


@dataclass(frozen=True)
class Conditions:
    """Every condition that a rule may use. Each is a run of neighbouring bins of one column."""

    every: list[Condition]
    family: Ints
    """Equal for cuts of one column that keep the same side. Each level has its own."""
    bins: Ints
    """(rows, columns), numbered on from one column to the next."""
    column: Ints
    first: Ints
    last: Ints
    """For each condition: its column's position, and the first and the last of its bins."""

    @classmethod
    def of(cls, x: pd.DataFrame) -> Self:
        every, runs, bins, start = [], [], np.empty(x.shape[::-1], np.int32), 0
        for position, (name, values) in enumerate(x.items()):
            codes, own = _levels(str(name), values) if is_category(values) else _cuts(values)
            blank = int(codes.max()) + 1
            own.append((Condition(str(name), "is blank"), blank, blank))
            every += [condition for condition, *_ in own]
            runs += [(position, start + first, start + last) for _, first, last in own]
            codes[pd.isna(values.array)] = blank
            np.add(codes, start, out=bins[position], casting="unsafe")
            start += blank + 1
        keys = [(e.column, e.relation, e.value if e.relation == "is" else "") for e in every]
        return cls(every, pd.factorize(pd.Series(keys))[0], bins.T, *np.array(runs).T)

    def meets(self, rule: Rule) -> Mask:
        """Which rows meet all of the conditions at these positions."""
        inside = np.ones(len(self.bins), dtype=bool)
        for at in rule:
            own = self.bins[:, self.column[at]]
            inside &= (int(self.first[at]) <= own) & (own <= int(self.last[at]))
        return inside

    def take(self, rows: Ints) -> Self:
        """Of these rows alone, with each row's bins side by side in memory."""
        return replace(self, bins=np.ascontiguousarray(self.bins.T.take(rows, axis=1).T))

    def sums(self, rows: Ints, values: Floats) -> Floats:
        """(conditions, k) sums of `values` (n, k), over those of these rows that meet each."""
        from scipy import sparse

        own, width = self.bins.take(rows, axis=0), self.bins.shape[1]
        starts = np.arange(0, own.size + 1, width, dtype=own.dtype)
        shape = self.last.max() + 1, len(rows)
        by_bin = sparse.csc_array((np.ones(own.size), own.ravel(), starts), shape) @ values[rows]
        running = np.vstack([np.zeros(values.shape[1]), by_bin.cumsum(axis=0)])
        return np.asarray(running[self.last + 1] - running[self.first])

    def describe(self, rule: Rule) -> str:
        """Such as '"age" is over 70 and "ward" is B'."""
        ordered = sorted(
            rule, key=lambda at: (self.column[at], self.every[at].relation != "is over")
        )
        return " and ".join(str(self.every[at]) for at in ordered)


def _levels(name: str, values: pd.Series) -> tuple[Ints, list[tuple[Condition, int, int]]]:
    bins = Bins.of(values, 0, _LEVELS)
    named = enumerate(bins.labels[:-2])
    rest = len(bins.labels) - 2
    return bins.codes.clip(max=rest), [(Condition(name, "is", text), k, k) for k, text in named]


def _cuts(values: pd.Series) -> tuple[Ints, list[tuple[Condition, int, int]]]:
    name, numbers = str(values.name), values.to_numpy(dtype=float)
    edges = quantile_edges(numbers, _RANGES)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) > _RANGES and len(edges) > 1:
        # Round cuts are easier to read, and are no subject's own value.
        digits = 1 - math.floor(math.log10(edges[-1] - edges[0]) - 0.5)
        edges = np.unique(edges.round(digits)) + 0.0
    codes = bin_numbers(edges, numbers)
    top, own = int(codes.max()), []
    for k, edge in enumerate(edges[:top]):
        lone = len(distinct) <= _RANGES
        below = ("is", distinct[0]) if lone and k == 0 else ("is up to", edge)
        above = ("is", distinct[-1]) if lone and k == top - 1 else ("is over", edge)
        own.append((Condition(name, below[0], f"{below[1]:.10g}"), 0, k))
        own.append((Condition(name, above[0], f"{above[1]:.10g}"), k + 1, top))
    return codes, own


@dataclass(frozen=True)
class Search:
    conditions: Conditions
    """Of the n rows that may be looked at."""
    moments: Floats
    """(n, 6), from `moments`."""
    fewest: int
    """Rows that a rule must hold."""
    _known: dict[Rule, dict[Rule, float]] = field(default_factory=dict, init=False)

    def best_rule(self) -> Rule:
        """By a beam search. It is empty if no rule holds enough rows."""
        found: dict[Rule, float] = {}
        beam: list[Rule] = [()]
        for _ in range(_MOST_CONDITIONS):
            longer = {rule: score for each in beam for rule, score in self._extended(each).items()}
            beam = sorted(longer, key=longer.__getitem__, reverse=True)[:_BEAM]
            found |= {rule: longer[rule] for rule in beam}
        best = max(found, key=found.__getitem__, default=())
        # A cut that was chosen before the other conditions were known may not be the best.
        for _ in range(2 * len(best)):
            for rest in (best[:at] + best[at + 1 :] for at in range(len(best))):
                found |= self._extended(rest)
            if best == (best := max(found, key=found.__getitem__)):
                break
        return best

    def _extended(self, rule: Rule) -> dict[Rule, float]:
        """The rule with one more condition: the best of each of the most promising families."""
        if rule not in self._known:
            self._known[rule] = self._best_additions(rule)
        return self._known[rule]

    def _best_additions(self, rule: Rule) -> dict[Rule, float]:
        conditions = self.conditions
        rows = np.flatnonzero(conditions.meets(rule))
        if len(rows) < self.fewest:
            return {}
        sums = conditions.sums(rows, self.moments)
        allowed = (sums[:, 0] >= self.fewest) & (sums[:, 0] < len(rows))
        # A segment is a minority. What most rows share is the model's overall calibration.
        allowed &= sums[:, 0] <= len(self.moments) * (0.5 if rule else 0.8)
        # The best of c conditions gains about 2 ln c by chance, so each must earn that.
        price = 2 * math.log(len(conditions.every) + 1) * (len(rule) + 1)
        scores, candidates = chi_square(sums) - price, np.flatnonzero(allowed)
        ranked = candidates[np.argsort(-scores[candidates], kind="stable")]
        best = ranked[np.sort(np.unique(conditions.family[ranked], return_index=True)[1])[:_BEAM]]
        return {tuple(sorted((*rule, at))): float(scores[at]) for at in best.tolist()}


def moments(residual: Floats, variance: Floats, position: Floats) -> Floats:
    """(n, 6) whose sums give `chi_square`: 1, r, r·p, v, v·p and v·p², for the position p."""
    powers = np.vander(position, 3, increasing=True)
    return np.column_stack(
        [np.ones(len(residual)), residual[:, None] * powers[:, :2], variance[:, None] * powers]
    )


def chi_square(sums: Floats) -> Floats:
    _, level, moment, variance, first, second = sums.T
    variance = variance.clip(1e-12)
    tilt, spread = moment - level * first / variance, second - first**2 / variance
    # A steeper slope means that the model ranks better there, which is no weakness.
    return np.asarray(level**2 / variance + tilt.clip(max=0) ** 2 / (spread + 1e-3 * variance))
