"""How far predictions may be off before it matters, and the outcome for each group of rows."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np

from auditor.api import Dataset, Estimate, Outcome
from auditor.api.stats import judge_all
from auditor_plugins.checks.calibration.agreement import Agreement
from auditor_plugins.checks.calibration.strata import Stratum

# The level's interval must lie within its limit. That of a finer departure, such as a curve,
# need only lie within this many times the limit, if the estimate itself is within it.
_CURVE_SLACK = 1.5


@dataclass(frozen=True, eq=False)
class Departure:
    """One way in which a group's predictions may be off."""

    kind: Literal["level", "slope", "curve"]
    size: Estimate
    """In multiples of the most that does not matter, whichever the direction."""
    position: int = 0
    """Among the group's `agreements` or `odds_gaps`."""


@dataclass(frozen=True)
class Verdict:
    stratum: Stratum
    outcome: Outcome
    departures: tuple[Departure, ...]
    """Those that have this outcome. The level comes first, since it is the simplest to read."""

    @property
    def is_off(self) -> bool:
        """Whether it is a concern, or would be one if it were the only group that was tested."""
        sizes = (each.size for each in self.departures)
        return self.outcome == "concern" or any(s.low > 1 and s.p_value < 0.01 for s in sizes)

    @property
    def least(self) -> float:
        return max(each.size.low for each in self.departures)

    @property
    def most(self) -> float:
        return max(each.size.high for each in self.departures)


@dataclass(frozen=True)
class Limits:
    distance: float
    """Between predictions and mean outcomes, in the target's unit."""
    odds: float
    """The factor by which a class's odds may differ between groups."""
    ratio: float
    """The factor by which a class's odds may differ from those predicted, or a slope from 1."""
    share: float
    """`distance`, as a share of the target's mean absolute deviation."""

    @classmethod
    def of(cls, minimum: float, data: Dataset) -> Self:
        # A class of rate p deviates by 2p(1 − p), so a share m of that is 2m in log-odds. The level
        # of one group is known better than a difference of two, and is held to two thirds of it.
        distance = minimum * data.task.typical_deviation(data.y, data.weight)
        return cls(distance, math.exp(2 * minimum), math.exp(4 * minimum / 3), minimum)

    def errors(self, stratum: Stratum) -> list[Departure]:
        """From the outcomes of its own rows."""
        found = []
        for at, each in enumerate(stratum.agreements):
            level, limit = each.excess, self.distance
            if stratum.scored.rows.classes:
                level, limit = each.log_odds_ratio, math.log(self.ratio)
            found.append(Departure("level", _relative(level, limit, limit), at))
            if each.spread > 0:
                found.append(Departure("slope", self._slope(each, stratum), at))
        return [*found, self.curve(stratum, "calibration_error")]

    def gaps(self, stratum: Stratum) -> list[Departure]:
        """From the outcomes of other rows with the same prediction."""
        gaps, limit = tuple(each.level for each in stratum.odds_gaps), math.log(self.odds)
        if not stratum.scored.rows.classes:
            gaps, limit = (stratum.level_gap,), self.distance
        known = ((at, gap) for at, gap in enumerate(gaps) if not gap.undefined_because)
        levels = (Departure("level", _relative(gap, limit, limit), at) for at, gap in known)
        slopes = (
            Departure("slope", _with_slack(_relative(each.tilt, limit, limit)), at)
            for at, each in enumerate(stratum.odds_gaps)
            if not each.tilt.undefined_because
        )
        return [*levels, *slopes, self.curve(stratum, "calibration_gap")]

    def curve(self, stratum: Stratum, measure: str) -> Departure:
        rows, prediction, limit = stratum.scored.rows, stratum.scored.prediction, self.distance
        if rows.classes:
            # A class that is rare in all may be common in this group.
            limit = max(limit, self.share * rows.task.typical_deviation(rows.y, rows.weight))
        if rows.task.is_binary and prediction.any():
            # A rare class has a few high risks, which the same change in odds moves much further.
            mean = partial(np.average, weights=rows.weight)
            risks = (prediction * mean(rows.y) / mean(prediction)).clip(max=1)
            limit = max(limit, math.log(self.odds) * np.sqrt(mean((risks * (1 - risks)) ** 2)))
        size = _relative(stratum.rates[measure], limit, limit)
        # With heavy tails one term may be real while another, which is noise, makes the size.
        p_value = size.p_value if size.low > 0 else 1.0
        return Departure("curve", replace(_with_slack(size), p_value=p_value))

    def _slope(self, agreement: Agreement, stratum: Stratum) -> Estimate:
        """The slope of predictions that barely vary may be anything."""
        least = self.distance
        if stratum.scored.rows.classes:
            # Among several classes there is usually one that no model can predict.
            least = math.log(self.ratio if agreement.label is None else self.odds)
        below = max(1 - 1 / self.ratio, least / agreement.spread)
        above = max(self.ratio - 1, least / agreement.spread)
        slope = agreement.slope
        # A model that is nearly always sure and right has a steep slope, which harms no one.
        if slope.value > self.ratio and agreement.correction < self.distance / 2:
            return Estimate(0.0, 0.0, 0.0)
        return _relative(replace(slope - 1, p_value=slope.p_value), below, above)


def _with_slack(size: Estimate) -> Estimate:
    return replace(size, high=max(size.value, size.high / _CURVE_SLACK))


def _relative(estimate: Estimate, below: float, above: float) -> Estimate:
    """Its distance from 0, in multiples of the limit on that side."""
    ends = estimate.value, estimate.low, estimate.high
    if any(map(math.isnan, ends)) or not min(below, above) > 0:
        return Estimate(0.0, 0.0, math.inf)
    value, low, high = (end / above if end > 0 else end / below for end in ends)
    return Estimate(abs(value), max(0, low, -high), max(-low, high), estimate.p_value)


def verdicts(departures: dict[Stratum, list[Departure]], alpha: float) -> dict[Stratum, Verdict]:
    """A group is a concern if one departure is, and clear if all are."""
    sizes = {each: each.size for own in departures.values() for each in own}
    outcomes, found = judge_all(sizes, 1.0, alpha), {}
    order: tuple[Outcome, ...] = "concern", "inconclusive", "clear"
    for stratum, own in departures.items():
        outcome = min((outcomes[each] for each in own), key=order.index)
        alike = sorted((d for d in own if outcomes[d] == outcome), key=_simplest_and_largest)
        found[stratum] = Verdict(stratum, outcome, tuple(alike))
    return found


def _simplest_and_largest(departure: Departure) -> tuple[int, float]:
    return ("level", "slope", "curve").index(departure.kind), -departure.size.value
