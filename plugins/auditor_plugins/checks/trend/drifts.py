"""Looks for a change in each of each model's signals, and judges them all together."""

import math
from dataclasses import dataclass, replace

import numpy as np

from auditor.api import Ints, Outcome, holm
from auditor.api.stats import FEWEST_UNITS, Z_95, effective_units
from auditor_plugins.checks.trend.change_point import FEWEST_FOR_WANDER, Change, find_change
from auditor_plugins.checks.trend.histories import History
from auditor_plugins.checks.trend.signals import Signal, block_series, signals, time_blocks

_SUSPECT = 0.05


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
    def weight(self) -> tuple[bool, float]:
        """For choosing which to quote. A slope follows from a lost ranking, so it comes last."""
        sure = self.harm - Z_95 * self.change.size.standard_error
        return self.signal.kind != "slope", sure / self.least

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
        """Whether it would be a concern if it were the audit's only test."""
        return self.change.size.p_value < _SUSPECT and self.harm > self.least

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
    """For each model. Holm's correction runs over every model and signal."""
    from scipy import special

    found = [_drifts(history, limits) for history in histories]
    if all(drift.measures_wander for own in found for drift in own):
        # `alpha` was lowered for the likeness of neighbouring units, which these tests measure.
        seen = histories[0].rows.variance_seen
        alpha = float(2 * special.ndtr(special.ndtri(alpha / 2) * seen**0.5))
    real = iter(holm([drift.change.size.p_value for own in found for drift in own], alpha))
    return [[replace(drift, is_real=next(real)) for drift in own] for own in found]


def _drifts(history: History, limits: Limits) -> list[Drift]:
    if effective_units(history.rows.subjects, history.rows.weight) < 2 * FEWEST_UNITS:
        return []
    block = time_blocks(history)
    edges, found = np.searchsorted(block, np.arange(block.max() + 2)), []
    for signal in signals(history, block) if block.any() else ():
        series = block_series(signal, history, block)
        if change := find_change(series, only_falls=signal.kind == "ranking"):
            found.append(Drift(history, signal, change, edges, limits.of(signal, history)))
    return found
