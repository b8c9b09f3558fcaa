"""Looks for a change in each model's signals, overall and at each site, and judges them all."""

import math
from dataclasses import dataclass, replace

import numpy as np

from auditor.api import Ints, Outcome, holm
from auditor.api.stats import FEWEST_UNITS, Z_95, effective_units
from auditor_plugins.checks.trend.change_point import FEWEST_FOR_WANDER, Change, find_change
from auditor_plugins.checks.trend.histories import History
from auditor_plugins.checks.trend.signals import (
    Signal,
    block_series,
    scarcer_outcomes,
    signals,
    time_blocks,
)

_SUSPECT = 0.05
# Sites divide this by their rows, or one of many steady sites would nearly always be suspect.
_SUSPECT_AT_SITES = 0.1
# Sites are tested far out in the tail, where the sum of fewer outcomes is not near enough normal.
_FEWEST_OUTCOMES_AT_A_SITE = 30


@dataclass(frozen=True)
class Limits:
    """The smallest changes that are a concern."""

    ranking: float = 0.03
    odds: float = 1.25
    distance: float = 0.15
    slope: float = 0.2

    def of(self, signal: Signal, history: History) -> float:
        """On the signal's own scale."""
        level = math.log(self.odds) if history.rows.classes else self.distance
        return {"ranking": self.ranking, "level": level, "slope": self.slope}[signal.kind]


@dataclass(frozen=True)
class Drift:
    """The likeliest change in one signal."""

    history: History
    signal: Signal
    change: Change
    edges: Ints
    """The position of each block's first row, and then the number of rows."""
    least: float
    is_real: bool = False

    @property
    def site(self) -> str | None:
        return self.history.site

    @property
    def share(self) -> float:
        """Of the model's rows, those that were searched."""
        return len(self.history) / len(self.history.whole or self.history)

    @property
    def before(self) -> slice:
        """The rows to compare with. A ramp that starts at once has its first part."""
        blocks = len(self.edges) - 1
        shortest = blocks // 5 if self.change.is_gradual else 0
        return slice(0, self.edges[min(max(self.change.start, shortest), self.change.settled)])

    @property
    def after(self) -> slice:
        return slice(self.edges[self.change.settled], None)

    @property
    def start(self) -> float:
        return float(self.history.time[self.edges[self.change.start]])

    @property
    def plausible_start(self) -> tuple[float, float]:
        """With half a block more on each side, since a change seldom falls on an edge."""
        time, edges, (first, last) = self.history.time, self.edges, self.change.plausible
        earlier = time[edges[max(0, first - 1)] : edges[first]]
        low = earlier[len(earlier) // 2] if len(np.unique(earlier)) > 1 else time[edges[first]]
        return float(low), float(time[(edges[last] + edges[last + 1]) // 2])

    @property
    def harm(self) -> float:
        """The size that counts. Ranking may rise as it likes."""
        size = self.change.size.value
        return -size if self.signal.kind == "ranking" else abs(size)

    @property
    def sure_harm(self) -> float:
        """The low end of its interval."""
        return self.harm - Z_95 * self.change.size.standard_error

    @property
    def weight(self) -> tuple[bool, float]:
        """For choosing which to quote. A slope follows from a lost ranking, so it comes last."""
        return self.signal.kind != "slope", self.sure_harm / self.least

    @property
    def most_harm(self) -> float:
        """That any lasting change could do."""
        low, high = self.change.bounds
        return -low if self.signal.kind == "ranking" else max(-low, high)

    @property
    def is_for_the_better(self) -> bool:
        """Whether predictions that were off have come right."""
        if self.signal.ideal is None:
            return False
        was, now = (
            abs(self.signal.ratio(s) - self.signal.ideal) for s in (self.before, self.after)
        )
        return now < min(was, self.least / 2)

    @property
    def is_suspect(self) -> bool:
        """Whether it would be a concern as the audit's only test, or if only sites were tested."""
        level = min(_SUSPECT, _SUSPECT_AT_SITES * self.share) if self.site else _SUSPECT
        return (self.is_real or self.change.size.p_value < level) and self.harm > self.least

    @property
    def measures_wander(self) -> bool:
        return len(self.edges) > FEWEST_FOR_WANDER

    @property
    def wanders(self) -> bool:
        return self.change.wander > self.least

    @property
    def outcome(self) -> Outcome:
        if self.is_real and self.harm > self.least and not self.is_for_the_better:
            return "concern"
        settled = self.most_harm < self.least and not (self.is_suspect or self.wanders)
        return "clear" if settled else "inconclusive"


def find_drifts(histories: list[History], limits: Limits, alpha: float) -> list[list[Drift]]:
    """For each model, those of all its rows and then those of each site.

    Holm's correction runs over every model, site and signal. A test's part of `alpha` goes by its
    rows, so the sites together have at most as much as the test of all rows, however many they are.
    """
    from scipy import special

    found = [[*search(history, limits), *_at_sites(history, limits)] for history in histories]
    tests = [drift for own in found for drift in own]
    # `alpha` was lowered for the likeness of neighbouring units, which most of these tests measure.
    seen = histories[0].rows.variance_seen
    raised = float(2 * special.ndtr(special.ndtri(alpha / 2) * seen**0.5))
    p_values = [
        each.change.size.p_value * (alpha / raised if each.measures_wander else 1) for each in tests
    ]
    real = iter(holm(p_values, alpha, [each.share for each in tests]))
    return [[replace(drift, is_real=next(real)) for drift in own] for own in found]


def _at_sites(history: History, limits: Limits) -> list[Drift]:
    return [
        drift
        for site in history.by_site()
        if scarcer_outcomes(site) >= _FEWEST_OUTCOMES_AT_A_SITE
        for drift in search(site, limits)
        if scarcer_outcomes(site, drift.signal.position) >= _FEWEST_OUTCOMES_AT_A_SITE
    ]


def search(history: History, limits: Limits) -> list[Drift]:
    """The likeliest change in each signal, none of them yet judged to be real."""
    if effective_units(history.rows.subjects, history.rows.weight) < 2 * FEWEST_UNITS:
        return []
    block = time_blocks(history)
    edges, found = np.searchsorted(block, np.arange(block.max() + 2)), []
    for signal in signals(history, block) if block.any() else ():
        series = block_series(signal, history, block)
        if change := find_change(series, only_falls=signal.kind == "ranking"):
            found.append(Drift(history, signal, change, edges, limits.of(signal, history)))
    return found
