"""Proportional hazards: Cox's partial likelihood, and the risk by a horizon that follows from it.

A margin is a row's log hazard ratio. The event and a competing event each have their own, and each
counts the other as censoring (cause-specific hazards). `weights` are sampling weights.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.follow_up import CENSORED, COMPETING, EVENT, FollowUp
from auditor.api.stats.units import sum_by

LARGEST_MARGIN = 100.0
"""Margins are held within this, so that no sum of hazards overflows or vanishes."""
_MOST_PERIODS = 32
_TINY = 1e-150


class RiskSets:
    """Who is still followed at each event, with Efron's rule for events at one time.

    Of d tied events, the l-th (from 0) sees a risk set from which l / d of each of them has gone.
    """

    def __init__(self, time: Floats, event: Mask, weights: Floats | None = None) -> None:
        self.weights = np.ones(len(time)) if weights is None else weights
        self.event = event & (self.weights > 0)
        self._step = np.unique(time, return_inverse=True)[1]
        self._steps = int(self._step.max()) + 1
        # From here on, arrays have an entry for each event, in the order of time.
        self._at = np.sort(self._step[self.event])
        ties = np.bincount(self._at, minlength=self._steps)[self._at]
        self._gone = (np.arange(len(ties)) - np.searchsorted(self._at, self._at)) / ties
        self._mean_weight = np.bincount(self._step, self.weights * self.event)[self._at] / ties
        self._share_of_ties = 1 / ties

    def loss_and_expected(self, margin: Floats) -> tuple[float, Floats]:
        """Minus the log partial likelihood, and each row's weighted expected number of events.

        The loss's slope in the margin is the latter less `weights` × `event`.
        """
        margin = margin.astype(float).clip(-LARGEST_MARGIN, LARGEST_MARGIN)
        hazard, at_risk = self._hazards(margin)
        loss = self._mean_weight @ np.log(at_risk) - (self.weights * self.event) @ margin
        return float(loss), hazard * self._while_at_risk(self._mean_weight / at_risk)

    def exposures(self) -> Floats:
        """Each row's cumulative hazard when it left, if no input mattered (Nelson and Aalen's)."""
        return self._while_at_risk(self._mean_weight / self._hazards(0 * self.weights)[1])

    def jumps(self, margin: Floats) -> Floats:
        """The rise in the baseline's cumulative hazard at each distinct time (Breslow's)."""
        at_risk = self._hazards(margin)[1]
        return np.bincount(self._at, self._mean_weight / at_risk, self._steps).astype(float)

    def information(self, x: Floats, margin: Floats) -> Floats:
        """(k, k): the loss's curvature in the coefficients of `x` (rows, k)."""
        means, expected = self._means(x, margin), self.loss_and_expected(margin)[1]
        return np.asarray(x.T * expected @ x - means.T * self._mean_weight @ means)

    def scores(self, x: Floats, margin: Floats) -> Floats:
        """(rows, k): each row's weighted part of the log likelihood's slope (Lin and Wei's)."""
        means, (hazard, at_risk) = self._means(x, margin), self._hazards(margin)
        jumps = self._mean_weight / at_risk
        exposed = x * self._while_at_risk(jumps)[:, None]
        exposed -= self._while_at_risk(jumps[:, None] * means)
        own = x - self._by_time(means * self._share_of_ties[:, None])[self._step]
        return np.asarray((self.weights * self.event)[:, None] * own - hazard[:, None] * exposed)

    def _hazards(self, margin: Floats) -> tuple[Floats, Floats]:
        """Each row's weighted hazard ratio, and their sum over each event's risk set."""
        hazard = self.weights * _ratio(margin)
        return hazard, self._over_risk_sets(hazard).clip(_TINY)

    def _means(self, x: Floats, margin: Floats) -> Floats:
        """(events, k): the mean of `x` in each risk set, where a row counts by its hazard."""
        hazard, at_risk = self._hazards(margin)
        return np.asarray(self._over_risk_sets(x * hazard[:, None]) / at_risk[:, None])

    def _over_risk_sets(self, values: Floats) -> Floats:
        """From values for each row, their sum for each event."""
        later = _sums(values, self._step, self._steps)[::-1].cumsum(axis=0)[::-1]
        tied = self._by_time(values[self.event], self._step[self.event])
        return np.asarray(later[self._at] - (self._gone * tied[self._at].T).T)

    def _while_at_risk(self, values: Floats) -> Floats:
        """From values for each event, their sum for each row. It transposes `_over_risk_sets`."""
        missed = self._by_time((self._gone * values.T).T)[self._step]
        so_far = self._by_time(values).cumsum(axis=0)[self._step]
        return np.asarray(so_far - (self.event * missed.T).T)

    def _by_time(self, values: Floats, step: Ints | None = None) -> Floats:
        return _sums(values, self._at if step is None else step, self._steps)


def causes_in(follow_up: FollowUp) -> tuple[int, ...]:
    """The event, and then the competing event if any row has it."""
    return (EVENT, COMPETING) if (follow_up.status == COMPETING).any() else (EVENT,)


@dataclass(frozen=True)
class Baseline:
    """`hazards` (periods, causes): what a row with margins of 0 meets, up to the horizon.

    It holds no time, and each period has many subjects' events, so it gives nobody's away.
    """

    hazards: Floats

    @classmethod
    def fit(
        cls, follow_up: FollowUp, margins: Floats, weights: Floats | None, fewest_events: float
    ) -> Self:
        """`margins` is (rows, causes). A period has about `fewest_events` events or more."""
        cut = follow_up.to_horizon()
        # Both causes empty a tied risk set, so they share the hazard of leaving it for either.
        either = RiskSets(cut.time, cut.status != CENSORED, weights)
        step = np.unique(cut.time, return_inverse=True)[1]
        leaving = np.bincount(step, either.weights * either.event).clip(_TINY)
        causes = zip(margins.T, causes_in(follow_up), strict=True)
        jumps = [
            either.jumps(margin) * np.bincount(step, either.weights * (cut.status == c)) / leaving
            for margin, c in causes
        ]
        events = np.bincount(step, either.event)
        periods = min(_MOST_PERIODS, events.sum() // fewest_events) if len(jumps) > 1 else 1
        period = ((events.cumsum() - events) * periods // max(1, events.sum())).astype(int)
        hazards = sum_by(np.column_stack(jumps), period.clip(0, max(0, int(periods) - 1)))
        if not hazards[:, 0].any():
            # Half an event, as no risk is known to be 0.
            hazards[0, 0] = 0.5 / np.average(_ratio(margins[:, 0]), weights=weights) / len(step)
        return cls(hazards[hazards.any(axis=1)])

    def risk(self, margins: Floats) -> Floats:
        """(rows,) chances of the event by the horizon: its cumulative incidence.

        That is Σ (still free of both) × (1 − exp(−both hazards)) × (the event's share of them).
        """
        ratios = _ratio(margins)
        risk, free = np.zeros(len(ratios)), np.ones(len(ratios))
        for period in self.hazards:
            both = (ratios @ period).clip(_TINY)
            leaving = free * -np.expm1(-both)
            risk += leaving * ratios[:, 0] * period[0] / both
            free -= leaving
        return risk.clip(0, 1)


def _ratio(margin: Floats) -> Floats:
    return np.asarray(np.exp(margin.clip(-LARGEST_MARGIN, LARGEST_MARGIN)))


def _sums(values: Floats, group: Ints, groups: int) -> Floats:
    """Of `values`, (rows,) or (rows, k), in each of this many groups."""
    if values.ndim == 1:
        return np.bincount(group, values, groups).astype(float)
    sums = np.zeros((groups, values.shape[1]))
    if len(group):
        sums[: group.max() + 1] = sum_by(values, group)
    return sums
