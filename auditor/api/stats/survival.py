"""Statistics of censored times: the cumulative incidence of an event, and Harrell's concordance.

`weights` are sampling weights, and never counts. They must not allow for censoring as well.
"""

import math

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.follow_up import CENSORED, COMPETING, EVENT
from auditor.api.stats.estimate import Estimate
from auditor.api.stats.units import kish_size


def product_limit(
    time: Floats, ended: Mask, weights: Floats | None = None, earlier: Mask | None = None
) -> tuple[Floats, Floats]:
    """Kaplan and Meier's curve: the distinct times, and the share not yet `ended` just after each.

    Rows marked `earlier` leave first among those of their time. For the curve of censoring, these
    are the rows with an event.
    """
    weights = np.ones(len(time)) if weights is None else weights
    times, step = np.unique(time, return_inverse=True)
    at_risk = _at_risk(step, weights)
    if earlier is not None:
        at_risk -= np.bincount(step, weights * earlier)
    hazard = np.bincount(step, weights * ended) / at_risk.clip(1e-300)
    return times, np.cumprod((1 - hazard).clip(0))


class Incidence:
    """The chance of the event by each time, after Aalen and Johansen.

    With no competing event it is 1 − the Kaplan–Meier curve. `status` is as in `FollowUp`.
    """

    def __init__(
        self, time: Floats, status: Ints, unit: Ints, weights: Floats | None = None
    ) -> None:
        self._status, self._unit = status, unit
        self._weights = np.ones(len(time)) if weights is None else weights
        self._times, self._remaining = product_limit(time, status != CENSORED, self._weights)
        self._step = np.searchsorted(self._times, time)
        self._at_risk = _at_risk(self._step, self._weights)
        self._before = np.r_[1, self._remaining[:-1]]
        events = np.bincount(self._step, self._weights * (status == EVENT))
        self._jumps = self._before * events / self._at_risk

    def curve(self, times: Floats) -> Floats:
        """NaN beyond the longest follow-up, unless nobody is then left to have the event."""
        risks = np.r_[0, self._jumps.cumsum()][np.searchsorted(self._times, times, "right")]
        return np.where((times <= self._times[-1]) | (self._remaining[-1] < 1e-12), risks, np.nan)

    def at(self, time: float) -> Estimate:
        """With Wilson's interval, from each unit's influence."""
        value = float(self.curve(np.array([time]))[0])
        if math.isnan(value):
            return Estimate.undefined("nobody was followed for that long", len(self._unit))
        # F(t) = Σ S(s−) dΛ₁(s). An event at s adds S(s−) / Y(s) to it. Any exit at s takes away the
        # share 1 / (those who stay) of what is still to come, F(t) − F(s).
        reached = self._times <= time
        staying = self._at_risk * self._remaining / self._before.clip(1e-300)
        to_come = np.where(reached & (staying > 0), value - self._jumps.cumsum(), 0)
        of_event, of_exit = reached * self._before / self._at_risk, -to_come / staying.clip(1e-300)
        own = (self._status == EVENT) * of_event[self._step]
        own += (self._status != CENSORED) * of_exit[self._step]
        expected = np.bincount(self._step, self._weights * own) / self._at_risk
        influence = self._weights * (own - expected.cumsum()[self._step])
        known = (self._status != CENSORED) | (self._times[self._step] >= time)
        estimate = Estimate.of(value, influence, self._unit, weights=self._weights)
        fallback = kish_size(np.bincount(self._unit, self._weights * known))
        return estimate.as_share(fallback, most=len(self._unit))


def concordance(
    time: Floats,
    status: Ints,
    score: Floats,
    unit: Ints,
    weights: Floats | None = None,
    within: Ints | None = None,
) -> Estimate:
    """Harrell's C: of the pairs whose order is known, the share in which the higher score is first.

    Equal scores count as half. An event precedes a censoring at the same time, and two events at
    one time are no pair. After a competing event the event can never come, so such a row is later
    than every event (Wolbers and others, "Prognostic models with competing risks").

    With `within`, codes of groups, rows are paired only with their own group, which then counts by
    its pairs / rows, as for the AUC. It takes O(n log n) time.
    """
    rows = len(time)
    group = np.zeros(rows, dtype=int) if within is None else within.astype(int)
    weights = np.ones(rows) if weights is None else weights
    event = status == EVENT
    step = np.unique(np.where(status == COMPETING, np.inf, time), return_inverse=True)[1]
    key = (group * rows + step) * 2 + ~event
    order = np.argsort(key, kind="stable")
    key, group, event, weights = key[order], group[order], event[order], weights[order]
    rank = np.unique(score, return_inverse=True)[1][order]

    # Each event is paired with the rest of its group after it, and each row with the events before.
    after = np.searchsorted(key, key, "right"), np.searchsorted(group, group, "right")
    before = np.searchsorted(group, group), np.searchsorted(key, key)
    lower, later = _weight_below(rank, weights, *after)
    higher, earlier = _weight_below(rank.max() - rank, weights * event, *before)
    share = weights / np.bincount(group, weights)[group]
    agreeing, pairs = share * (event * lower + higher), share * (event * later + earlier)
    if not pairs.sum() > 1e-12:
        reason = "no two rows can be ordered in time" if event.any() else "no row has the event"
        return Estimate.undefined(reason, rows)

    # Every pair is counted twice in these sums, once for each of its rows.
    value = float(agreeing.sum() / pairs.sum())
    influence = 2 * (agreeing - value * pairs) / pairs.sum()
    unit = unit[order]
    fewest = min(kish_size(np.bincount(unit, share * side)) for side in (event * later, earlier))
    # One or two events show almost none of their spread.
    estimate = Estimate.of(value, influence, unit, 0.4 / fewest, weights)
    return estimate.as_share(fewest)


def _at_risk(step: Ints, weights: Floats) -> Floats:
    return np.bincount(step, weights)[::-1].cumsum()[::-1].astype(float)


def _weight_below(rank: Ints, weights: Floats, start: Ints, stop: Ints) -> tuple[Floats, Floats]:
    """For each row, among the rows from its `start` to its `stop`: the weight of those with a lower
    rank, where an equal one counts as half, and the weight of them all.

    This is a wavelet matrix. Rows are partitioned by each bit of their rank in turn, from the
    highest, and each range follows the rows that so far agree with its own row's rank.
    """

    def between(mass: Floats) -> Floats:
        running = np.r_[0, mass.cumsum()]
        return np.asarray(running[stop] - running[start])

    total, below, arranged = between(weights), np.zeros(len(rank)), rank
    for bit in reversed(range(int(rank.max()).bit_length())):
        is_low, own_is_high = (arranged >> bit) & 1 == 0, (rank >> bit) & 1 == 1
        below += own_is_high * between(weights * is_low)
        lows = np.r_[0, is_low.cumsum()]
        start, stop = (
            np.where(own_is_high, lows[-1] + end - lows[end], lows[end]) for end in (start, stop)
        )
        arranged, weights = (np.r_[each[is_low], each[~is_low]] for each in (arranged, weights))
    return below + between(weights) / 2, total
