"""Inverse-probability-of-censoring weights: who stands in for those who left before the horizon.

Each environment has its own curve of censoring, which is Kaplan and Meier's unless a column clearly
bears on who is lost. That column's groups then multiply the hazard, as in a stratified Cox model.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Dataset, Floats, FollowUp, Ints, Mask, Table, format_names
from auditor.api.follow_up import CENSORED
from auditor.api.stats import Bins
from auditor.engine.data.grouping_columns import read_untyped

# The chance that a column is taken up although censoring depends on none.
_ALPHA = 0.001
_MOST_COLUMNS = 4
_FEWEST_LOST, _LOST_IN_A_GROUP, _GROUPS = 30, 40, (3, 10)
_ROUNDS = 5
# A column that all but settles who is lost was recorded afterwards, as another follow-up time is.
_LARGEST_RATIO = 100
_LARGEST_WEIGHT = 50


@dataclass(frozen=True)
class _RiskSets:
    """Who was at risk of censoring at each time. A step is one time in one environment."""

    step: Ints
    """For each row. Steps are in order of environment, and then of time."""
    first: Ints
    last: Ints
    """For each step, the first and last of its environment."""
    lost: Mask
    weight: Floats

    @classmethod
    def of(cls, follow_up: FollowUp, environment: Ints, weight: Floats) -> Self:
        cut = follow_up.to_horizon()
        times, rank = np.unique(cut.time, return_inverse=True)
        steps, step = np.unique(environment * len(times) + rank, return_inverse=True)
        own = steps // len(times)
        ends = np.searchsorted(own, own), np.searchsorted(own, own, side="right") - 1
        return cls(step, *ends, (cut.status == CENSORED) & ~follow_up.is_known, weight)

    def exposure(self, ratio: Floats) -> Floats:
        """Each row's expected number of censorings, given its hazard `ratio` (Breslow)."""
        lost, at_risk = self._totals(self.lost), self._at_risk(ratio)
        return np.asarray(ratio * self._summed(lost / at_risk, with_own=self.lost))

    def chance_followed(self, ratio: Floats) -> Floats:
        """Of lasting until just before each row's time. With ratios of 1, this is Kaplan–Meier."""
        leaving = self._totals(self.lost * ratio)
        share = (leaving / self._at_risk(ratio)).clip(max=1 - 1e-12)
        hazard = -np.log1p(-share) * self._totals(self.lost) / leaving.clip(1e-300)
        return np.asarray(np.exp(-ratio * self._summed(hazard, with_own=False)))

    def _totals(self, values: Floats | Mask) -> Floats:
        return np.bincount(self.step, self.weight * values).astype(float)

    def _at_risk(self, ratio: Floats) -> Floats:
        """An event comes before a censoring at the same time, so it is no longer at risk."""
        through = self._totals(ratio).cumsum()
        later = through[self.last] - through
        return np.asarray((later + self._totals(self.lost * ratio)).clip(1e-300))

    def _summed(self, by_step: Floats, with_own: Mask | bool) -> Floats:
        before = by_step.cumsum() - by_step
        return np.asarray((before - before[self.first])[self.step] + with_own * by_step[self.step])


def with_censoring_weights(data: Dataset, table: Table) -> tuple[Dataset, list[str]]:
    """Also gives notes. The table's columns of predictions stand for any inputs that it lacks."""
    follow_up = data.follow_up
    if follow_up is None or follow_up.is_known.all():
        return data, []
    weight = np.ones(len(data)) if data.weight is None else data.weight
    frames = data.x, data.z, data.subgroups
    columns = {str(name): values for frame in frames for name, values in frame.items()}
    for name in filter(table.cells.columns.__contains__, data.roles.predictions):
        columns[name] = read_untyped(table, name, data.row).values
    if data.time is not None:
        columns[str(data.roles.time)] = pd.Series(data.time)
    for each in data.identifiers:
        columns.pop(each.column, None)
    everyone = _RiskSets.of(follow_up, data.environment, weight)
    ratio, common = _hazard_ratios(everyone, columns, np.ones(len(data)), _ALPHA, [])
    # A column may matter in one environment and not the next, so each large one has its own ratios.
    used = list(common)
    large = np.flatnonzero(np.bincount(data.environment, everyone.lost) >= _FEWEST_LOST)
    for code in large if len(data.environments) > 1 else ():
        rows = np.flatnonzero(data.environment == code)
        own = _RiskSets.of(follow_up.take(rows), data.environment[rows], weight[rows])
        there = {name: values.iloc[rows] for name, values in columns.items()}
        ratio[rows], more = _hazard_ratios(own, there, ratio[rows], _ALPHA / len(large), common)
        used += more
    weights = 1 / everyone.chance_followed(np.ones(len(data)))
    basis = "Censoring is taken to be unrelated to the outcome within an environment."
    if used:
        most = np.maximum(_LARGEST_WEIGHT, weights)
        weights = np.minimum(1 / everyone.chance_followed(ratio).clip(1e-12), most)
        basis = (
            f"Censoring clearly depends on {format_names(dict.fromkeys(used))}. The weights allow "
            "for that, so rates can differ from Kaplan–Meier's. It is taken to be unrelated to the "
            "outcome otherwise."
        )
    lost = int(everyone.lost.sum())
    note = (
        f"{lost:,} of {len(data):,} rows were censored before the horizon. The others are weighted "
        f"to stand for them, by their chance of being followed in their own environment. {basis}"
    )
    weighted = replace(follow_up, censoring_weight=np.where(everyone.lost, 0, weights))
    return replace(data, follow_up=weighted), [note]


def _hazard_ratios(
    sets: _RiskSets, columns: dict[str, pd.Series], ratio: Floats, alpha: float, known: list[str]
) -> tuple[Floats, list[str]]:
    """Each row's hazard of censoring beside its environment's, and the columns that decide it.

    The `known` columns, and then others one at a time by score tests, multiply the given `ratio`.
    """
    if (lost := int(sets.lost.sum())) < _FEWEST_LOST:
        return ratio, []
    count = int(np.clip(lost // _LOST_IN_A_GROUP, *_GROUPS))
    groups = {
        name: Bins.of(values, count, count).codes.astype("i1") for name, values in columns.items()
    }
    used = list(known)
    ratio = _fitted(sets, [groups[each] for each in used], ratio)
    while groups.keys() - used and len(used) < _MOST_COLUMNS:
        exposure = sets.exposure(ratio)
        tests = {n: _p_value(sets, exposure, each) for n, each in groups.items() if n not in used}
        name = min(tests, key=tests.__getitem__)
        if tests[name] * len(columns) > alpha:
            break
        alone = _fitted(sets, [groups[name]], np.ones(len(ratio)))
        if alone.max() > _LARGEST_RATIO * alone.min():
            del groups[name]
            continue
        used.append(name)
        ratio = _fitted(sets, [groups[each] for each in used], ratio)
    return ratio, used


def _p_value(sets: _RiskSets, exposure: Floats, group: Ints) -> float:
    """Of the log-rank test that the groups are lost as often as expected."""
    from scipy import special

    excess = np.bincount(group, sets.weight * (sets.lost - exposure))
    variance = np.bincount(group, sets.weight**2 * exposure)
    # The χ² tail is too light for a group that expects only a few.
    if (telling := np.bincount(group, exposure) >= 5).sum() < 2:
        return 1.0
    statistic = (excess[telling] ** 2 / variance[telling]).sum()
    return float(special.chdtrc(telling.sum() - 1, statistic))


def _fitted(sets: _RiskSets, groups: list[Ints], ratio: Floats) -> Floats:
    """Scales each group's ratio by its observed over its expected censorings, until they agree."""
    for _ in range(_ROUNDS):
        for group in groups:
            observed = np.bincount(group, sets.weight * sets.lost)
            expected = np.bincount(group, sets.weight * sets.exposure(ratio))
            ratio = ratio * ((observed + 1) / (expected + 1))[group]
    return ratio
