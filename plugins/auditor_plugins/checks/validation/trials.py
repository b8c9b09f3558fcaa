"""One criterion at one site: whether it is met, the test that it fails, and the rows it needs."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Estimate
from auditor.api.requirements import Requirement
from auditor.api.stats import Z_95, critical_value, link_slope
from auditor_plugins.checks.validation.kinds import Key
from auditor_plugins.checks.validation.readings import Reading, Sample
from auditor_plugins.checks.validation.sites import Site

_FEWEST_FOR_OWN_ERROR = 30
"""Units of the rarer class."""


@dataclass(frozen=True)
class Trial:
    """One criterion at one site."""

    key: Key
    requirement: Requirement
    estimate: Estimate
    p_value: float
    """Against the criterion's being met. NaN if the rows are too few to tell either way."""
    is_failed: bool = False
    """Whether a failure is shown beyond chance, among all the sites and criteria."""

    @classmethod
    def of(cls, key: Key, limits: Requirement, site: Site) -> Self:
        reading = site.readings[key]
        sides = [
            (end, sign)
            for end, sign in ((limits.least, -1), (limits.most, 1))
            if math.isfinite(end)
        ]
        tails = [_tail(key, reading, site.sample, end, sign) for end, sign in sides]
        p_value = math.nan if math.isnan(sum(tails)) else min(1.0, len(tails) * min(tails))
        return cls(key, limits, reading.estimate, p_value)

    @property
    def is_met(self) -> bool:
        """Whether its whole 95% interval meets the criterion."""
        inside = self.holds_for(self.estimate.low) and self.holds_for(self.estimate.high)
        return inside and not math.isnan(self.p_value)

    @property
    def is_suspect(self) -> bool:
        """Whether its whole 95% interval fails the criterion."""
        limits, found = self.requirement, self.estimate
        outside = found.high < limits.least or found.low > limits.most
        return outside and not math.isnan(self.p_value)

    def holds_for(self, value: float) -> bool:
        return self.requirement.least <= value <= self.requirement.most

    def growth(self, critical: float) -> float:
        """By what factor the rows must grow to settle it, if the estimate stays as it is.

        `critical` is the number of standard errors that shows a failure.
        """
        found, factors = self.estimate, []
        for limit in (self.requirement.least, self.requirement.most):
            half = found.high - found.value if limit > found.value else found.value - found.low
            factors.append((half / max(abs(limit - found.value), 1e-12)) ** 2)
        if self.holds_for(found.value):
            return max(factors)
        return factors[found.value > self.requirement.most] * (critical / Z_95) ** 2


def _tail(key: Key, reading: Reading, sample: Sample, limit: float, sign: int) -> float:
    """The chance of a value this far above the limit, or for a `sign` of −1 below, were it true."""
    from scipy import special

    link, found = key.kind.link, reading.working
    if found is None:
        is_perfect = sample.is_near_normal and reading.estimate.standard_error < 1e-9
        return float(sign * (reading.estimate.value - limit) <= 0) if is_perfect else math.nan
    if link == "identity":
        if not sample.is_near_normal:
            return math.nan
        gap, error = sign * (found.value - key.kind.stretch.forward(limit)), found.standard_error
        if key.name == "net_benefit":  # The true positives that it lacks would add to its variance.
            error = math.sqrt(error**2 + abs(gap) * key.kind.stretch.slope(limit) / sample.units)
        return float(special.stdtr(max(4, sample.scarce - 1), -gap / max(error, 1e-12)))

    # Exact binomial or Poisson tails, at the size that would give this standard error.
    variance, size = float(link_slope(np.asarray(found.value), link)), reading.size
    if link == "log":  # The count of a common outcome is binomial, and steadier than Poisson's.
        size /= max(0.1, 1 - limit * size / sample.units)
    if variance > 0 and found.standard_error > 0:
        own = variance / found.standard_error**2
        size = own if sample.scarce >= _FEWEST_FOR_OWN_ERROR and link == "log" else min(own, size)
    # A few large units show little of their own variance.
    if sample.units < len(sample.y) / 2:
        size *= (critical_value(among=50) / critical_value(sample.units, among=50)) ** 2
    count = found.value * size
    if link == "log":
        if sign < 0:
            return float(special.gammaincc(count + 1, limit * size))
        return float(special.gammainc(count, limit * size)) if count > 0 else 1.0
    count, limit = (count, limit) if sign > 0 else (size - count, 1 - limit)
    return float(special.betainc(count, size - count + 1, limit)) if count > 0 else 1.0
