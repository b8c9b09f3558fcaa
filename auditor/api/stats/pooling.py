"""Random-effects pooling, in which sites are the units: their mean, and the range for the next.

On the link scale a site's estimate is N(θ, v), and its true value θ is N(μ, τ²). With a flat prior
on μ and a half-t prior on τ, the next site's θ is a mixture of normals over a grid of τ. A few
sites say little of τ, and a range from one estimate of it would be too narrow.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from auditor.api.arrays import Floats
from auditor.api.stats.estimate import Estimate
from auditor.api.stats.links import Link, apply_link, inverse_link, link_slope

FEWEST_SITES = 3
"""With fewer, there is no range for the next site."""
_GRID = np.geomspace(0.003, 100, 70)
"""Values of τ, in multiples of its prior's scale."""
_LINEARISATIONS = 4
_DOUBTED_SHARE = 0.15
_TRUSTED_EVENTS = 20
"""A site with this many events has its own variance and the sites' common one count equally."""


@dataclass(frozen=True)
class Pooled:
    """What k sites say of their kind. Arrays with an entry for each site are on the link scale."""

    link: Link
    rows: int
    values: Floats
    variances: Floats
    """Of each site's value about its own truth."""
    _chances: Floats
    """The posterior of τ over its grid. The next three are for each τ there."""
    _between: Floats
    _means: Floats
    _mean_variances: Floats
    _hidden: float = 0.0
    """What τ² may lack because the sites' own variances were judged too large."""

    @classmethod
    def of(
        cls,
        estimates: Sequence[Estimate],
        link: Link = "identity",
        sizes: Sequence[float] | None = None,
        prior_scale: float = 0.5,
    ) -> Self:
        """Pool one or more sites' estimates, each with a value and a standard error.

        `prior_scale` is a large but plausible τ. Without `sizes` the standard errors are taken as
        they are, which suits large or published studies. A small site's error moves with its luck,
        which biases the mean. So give each site a size that does not, and to which its precision is
        about proportional: the rows behind a share, or the events expected. Shares and ratios may
        then also be 0, and shares 1.
        """
        values, errors = np.array([[each.value, each.standard_error] for each in estimates]).T
        rows = sum(each.n for each in estimates)
        if sizes is None:
            variances = (errors / link_slope(values, link)) ** 2
            return cls._fit(link, rows, apply_link(values, link), variances, prior_scale)

        size = np.asarray(sizes, dtype=float)
        dispersion = _dispersions(values, errors, size, link)
        if link == "identity":
            return cls._fit(link, rows, values, dispersion / size, prior_scale)._wary(prior_scale)
        # Half an event among all the sites keeps their common value inside its range.
        values = (values * size.sum() + 0.5) / (size.sum() + 1)
        common = np.average(values, weights=size)
        borrowed = 1 / link_slope(np.asarray(common), link)
        centres = apply_link((values * size + common * borrowed) / (size + borrowed), link)
        for _ in range(_LINEARISATIONS):
            # Penalised quasi-likelihood: the link is taken as straight about each likely truth.
            means = inverse_link(centres, link)
            slopes = link_slope(means, link).clip(1e-12)
            working = centres + (values - means) / slopes
            pooled = cls._fit(link, rows, working, dispersion / size / slopes, prior_scale)
            centres = centres + (pooled._shrunk() - centres).clip(-1, 1)
        # It understates τ for shares of a few rows each.
        return pooled._wary(prior_scale, 1.5 / np.median(size) if link == "logit" else 0.0)

    @classmethod
    def _fit(
        cls, link: Link, rows: int, values: Floats, variances: Floats, prior_scale: float
    ) -> Self:
        variances = variances.clip((1e-6 * prior_scale) ** 2)
        if len(values) > 1:
            # The prior follows the sites where they are far more alike, or less, than it supposes.
            statistic, per_variance = _cochran(values, variances)
            excess = math.sqrt(max(0.0, statistic - 2 * (len(values) - 1)) / per_variance)
            total = math.sqrt(max(statistic, len(values) - 1) / per_variance)
            prior_scale = max(3 * excess, min(prior_scale, 4 * total))
        between = _GRID * prior_scale
        if len(values) > 30:  # The posterior is then too narrow for the grid alone to resolve.
            near = total * np.geomspace(0.05, 2, 150)
            between = np.unique(np.r_[between, near])
        precisions = 1 / (variances + between[:, None] ** 2)
        mean_variances = 1 / precisions.sum(axis=1)
        means = precisions @ values * mean_variances
        misfit = (precisions * (values - means[:, None]) ** 2).sum(axis=1)
        # The restricted likelihood of τ.
        logs = (np.log(precisions).sum(axis=1) + np.log(mean_variances) - misfit) / 2
        chances = half_t_posterior(between, logs, prior_scale)
        return cls(link, rows, values, variances, chances, between, means, mean_variances)

    @cached_property
    def mean(self) -> Estimate:
        """The typical site's true value, with its 95% interval."""
        return self._estimate(self._mean_variances)

    @cached_property
    def next(self) -> Estimate:
        """The true value at a new site like these, with its 95% prediction interval."""
        if len(self.values) < FEWEST_SITES:
            reason = f"a range for the next site takes {FEWEST_SITES} sites or more"
            return Estimate.undefined(reason, self.rows)
        return self._estimate(self._next_variances)

    @property
    def prior(self) -> tuple[float, float]:
        """The mean and variance of a new site's true value, on the link scale. One site will do."""
        mean = float(self._chances @ self._means)
        return mean, float(self._chances @ (self._next_variances + (self._means - mean) ** 2))

    @property
    def between(self) -> float:
        """τ, the standard deviation of the sites' true values on the link scale: its median."""
        return float(np.interp(0.5, self._chances.cumsum() - self._chances / 2, self._between))

    @property
    def p_value(self) -> float:
        """Of Cochran's test that all the sites have the same true value."""
        from scipy import special

        if len(self.values) < 2:
            return math.nan
        return float(special.chdtrc(len(self.values) - 1, _cochran(self.values, self.variances)[0]))

    def chance_below(self, value: float) -> float:
        """That a new site's true value is below this one, which is on the estimates' scale."""
        return self._below(float(apply_link(np.asarray(value), self.link)), self._next_variances)

    @property
    def _next_variances(self) -> Floats:
        return self._between**2 + self._mean_variances + self._hidden

    def _wary(self, prior_scale: float, more: float = 0.0) -> Self:
        """Variances that rest on few events are approximate, which many sites do not mend."""
        typical = np.average(self.variances, weights=1 / (self.variances + self.between**2) ** 2)
        return replace(self, _hidden=min((_DOUBTED_SHARE + more) * float(typical), prior_scale**2))

    def _shrunk(self) -> Floats:
        """Each site's likely true value."""
        kept = 1 / (1 + self.variances / self._between[:, None] ** 2)
        return self._chances @ (self._means[:, None] * (1 - kept) + self.values * kept)

    def _below(self, value: float, variances: Floats) -> float:
        from scipy import special

        return float(self._chances @ special.ndtr((value - self._means) / np.sqrt(variances)))

    def _estimate(self, variances: Floats) -> Estimate:
        from scipy import optimize

        reach, precision = 3 * np.sqrt(variances), 1e-4 * math.sqrt(variances.min())
        ends = (self._means - reach).min(), (self._means + reach).max()
        quantiles = [
            optimize.brentq(lambda x, p: self._below(x, variances) - p, *ends, (p,), precision)
            for p in (0.5, 0.025, 0.975)
        ]
        value, low, high = inverse_link(np.array(quantiles), self.link).tolist()
        return Estimate(value, low, high, n=self.rows)


def half_t_posterior(grid: Floats, log_likelihood: Floats, scale: float) -> Floats:
    """The chance of each standard deviation in `grid`, under a half-t prior with 3 degrees of
    freedom and this `scale`."""
    logs = log_likelihood - 2 * np.log1p((grid / scale) ** 2 / 3)
    chances = np.exp(logs - logs.max()) * np.gradient(grid)
    return np.asarray(chances / chances.sum())


def _dispersions(values: Floats, errors: Floats, size: Floats, link: Link) -> Floats:
    """Each site's φ in variance = φ × V(value) / size. A small site borrows the others'."""
    events, squares = size * link_slope(values, link), (errors * size) ** 2
    squares[events < 1e-6 * size] = 0  # A share of 0 or 1 shows nothing of its spread.
    common = squares.sum() / events.sum() if squares.any() else 1.0
    return np.asarray((squares + _TRUSTED_EVENTS * common) / (events + _TRUSTED_EVENTS))


def _cochran(values: Floats, variances: Floats) -> tuple[float, float]:
    """Cochran's Q, and how much each unit of τ² adds to its mean of k − 1."""
    precisions = 1 / variances
    statistic = precisions @ (values - np.average(values, weights=precisions)) ** 2
    others = precisions.sum() - precisions
    return float(statistic), float(precisions @ others / precisions.sum())
