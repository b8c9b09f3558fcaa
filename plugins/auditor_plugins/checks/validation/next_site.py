"""What the sites say of a new one: each measure's range, and the chance of meeting the criteria."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from auditor.api import Estimate, Floats, Ints
from auditor.api.requirements import Requirement
from auditor.api.stats import FEWEST_SITES, Pooled, standard_deviation
from auditor_plugins.checks.validation.kinds import Key
from auditor_plugins.checks.validation.readings import Reading, Sample

_DRAWS = 20_000


@dataclass(frozen=True)
class Range:
    """One measure over the sites, on the reader's scale."""

    key: Key
    pooled: Pooled
    sites: Ints
    """The positions of those that had rows enough to count."""

    @classmethod
    def of(cls, key: Key, readings: Sequence[Reading], rows: Sample) -> Self | None:
        """None with under two sites to pool. `rows` are those of all the sites."""
        usable = {at: each.working for at, each in enumerate(readings) if each.working}
        if len(usable) < 2:
            return None
        sizes = [readings[at].size for at in usable]
        pooled = Pooled.of(list(usable.values()), key.kind.link, sizes, _prior_scale(key, rows))
        return cls(key, pooled, np.array(list(usable)))

    @cached_property
    def mean(self) -> Estimate:
        return self._back(self.pooled.mean)

    @cached_property
    def next(self) -> Estimate:
        return self._back(self.pooled.next)

    @property
    def has_next(self) -> bool:
        return len(self.sites) >= FEWEST_SITES

    @property
    def precisions(self) -> Floats:
        """Of each site's value about the mean."""
        return 1 / (self.pooled.variances + self.pooled.between**2)

    @property
    def residuals(self) -> Floats:
        """How many standard deviations each site lies above the mean."""
        return np.asarray((self.pooled.values - self.pooled.prior[0]) * np.sqrt(self.precisions))

    def chance_below(self, limit: float) -> float:
        if math.isinf(limit):
            return float(limit > 0)
        return self.pooled.chance_below(self.key.kind.stretch.forward(limit))

    def _back(self, found: Estimate) -> Estimate:
        if found.undefined_because:
            return found
        value, low, high = map(self.key.kind.stretch.back, (found.value, found.low, found.high))
        back, at = Estimate(value, low, high, n=found.n), self.key.threshold
        if self.key.name == "net_benefit" and at and at.probability:
            return back.clipped(-at.probability / (1 - at.probability), 1.0)
        return back


def _prior_scale(key: Key, rows: Sample) -> float:
    """A large but plausible standard deviation between sites, on the scale of pooling."""
    if key.name == "net_benefit":  # It is at most the outcome's rate.
        return key.kind.stretch.forward(max(rows.mean_outcome, 1e-4)) / 2
    if key.name == "calibration_intercept" and not rows.task.classes:
        return float(standard_deviation(rows.y, rows.weights)) / 3 or 1.0
    # Fisher's z is half of a logit.
    return 0.25 if key.name == "rank_correlation" else 0.5


def chance_of_meeting(
    criteria: Mapping[Key, Requirement], ranges: Mapping[Key, Range], seed: int
) -> float:
    """That a new site meets them all. NaN if any has no range.

    The measures are joined by a Gaussian copula, with their correlations over these sites.
    """
    from scipy import special

    if not criteria or not all(key in ranges and ranges[key].has_next for key in criteria):
        return math.nan
    own = [ranges[key] for key in criteria]
    ends = np.array(
        [
            [ranges[key].chance_below(end) for end in (c.least, c.most)]
            for key, c in criteria.items()
        ]
    )
    if len(own) == 1:
        return float(ends[0, 1] - ends[0, 0])
    residuals = np.zeros((max(each.sites.max() for each in own) + 1, len(own)))
    for column, each in enumerate(own):
        residuals[each.sites, column] = each.residuals
    # One imaginary site with no correlations keeps those of a few real ones short of 1.
    products = residuals.T @ residuals + np.eye(len(own))
    correlations = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    draws = np.random.default_rng(seed).multivariate_normal(
        np.zeros(len(own)), correlations, _DRAWS
    )
    least, most = special.ndtri(ends.clip(0, 1)).T
    return float(((least <= draws) & (draws <= most)).all(axis=1).mean())
