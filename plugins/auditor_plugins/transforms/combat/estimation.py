"""ComBat on plain arrays, a batch of rows at a time. A feature is a column or a voxel.

A value at site s is modelled as

    x = mean + terms @ effect + deviation × (location[s] + scale[s] × noise)

where `terms` are the preserved covariates and the noise has variance 1. Harmonising sets each
site's location to 0 and its scale to 1. NaN marks a blank.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api import FEWEST_SUBJECTS, Floats, Ints, Mask
from auditor.api.stats import centre_within, gapless, principal_axes, sum_by

_CELLS_AT_ONCE = 2**21
_TINY = 1e-300
# A combination of terms with a smaller sum of squares within sites cannot be told from the sites.
_LEAST_SQUARES = 1e-3
# A column whose variance at a site is this many times the site's usual one, or that much less, is
# in another unit there.
_OTHER_UNIT = 25.0
_MOST_ITERATIONS, _TOLERANCE = 100, 1e-6


@dataclass(frozen=True)
class Features:
    """Rows of k features, which need not fit in memory."""

    read: Callable[[Ints], Floats]
    """A (rows, k) copy of the rows at these positions."""
    count: int
    weights: Floats
    """(rows,) sampling weights, with a mean of 1."""
    are_voxels: bool
    """Voxels have no blanks, and all of a scan's are in one unit."""

    def batches(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        step = max(1, _CELLS_AT_ONCE // self.count)
        for start in range(0, len(rows), step):
            yield rows[start : start + step], self.read(rows[start : start + step])


@dataclass(frozen=True)
class Moments:
    """Of one site's values less the preserved effects. Each is (k,)."""

    rows: Ints
    weight: Floats
    """Of those rows together."""
    size: Floats
    """Kish's effective number of them."""
    mean: Floats
    squares: Floats
    """Weighted, about the mean."""
    varies: Mask
    """Whether the values themselves are not all equal."""

    @classmethod
    def of(cls, features: Features, rows: Ints, terms: Floats, effect: Floats) -> Self:
        counted = np.zeros(features.count, dtype=int)
        total, squared_weights, mean, squares = np.zeros((4, features.count))
        low, high = np.full((2, features.count), np.nan)
        for batch, values in features.batches(rows):
            low = np.fmin(low, np.fmin.reduce(values))
            high = np.fmax(high, np.fmax.reduce(values))
            residuals = values - terms[batch] @ effect
            known, weights = ~np.isnan(residuals), features.weights[batch]
            residuals[~known] = 0
            added, squared = np.stack([weights, weights**2]) @ known
            own = weights @ residuals / added.clip(_TINY)
            # Chan's update, which keeps the digits of values that lie far from zero.
            share = added / (total + added).clip(_TINY)
            squares += weights @ ((residuals - own) * known) ** 2
            squares += total * share * (own - mean) ** 2
            mean += share * (own - mean)
            counted += known.sum(axis=0)
            total, squared_weights = total + added, squared_weights + squared
        size = total**2 / squared_weights.clip(_TINY)
        return cls(counted, total, size, mean, squares, low < high)


@dataclass(frozen=True)
class Harmoniser:
    """`mean` and `deviation` are (k,), `effect` is (terms, k), and the others are (sites, k).

    A deviation of 0 marks a feature that is left alone everywhere, and a location of NaN one that
    is left alone at that site.
    """

    mean: Floats
    deviation: Floats
    effect: Floats
    location: Floats
    scale: Floats

    @classmethod
    def fit(
        cls, features: Features, terms: Floats, sites: list[Ints], subjects: Ints, fewest: int
    ) -> Self:
        """`sites` holds each site's rows. A site's feature needs `fewest` values to be adjusted."""
        effect = _effect_within_sites(features, terms, sites)
        counted, total, squares = np.zeros((3, features.count))
        varies = np.zeros(features.count, dtype=bool)
        for rows in sites:
            # Sums only: every site's moments at once would be a large part of a cohort.
            own = Moments.of(features, rows, terms, effect)
            counted, total = counted + own.weight, total + own.weight * own.mean
            squares, varies = squares + own.squares, varies | own.varies
        kind = np.float32 if features.are_voxels else np.float64
        mean, deviation = (
            total / counted.clip(_TINY),
            np.sqrt(squares / counted.clip(_TINY)) * varies,
        )
        none = np.empty((0, features.count), kind)
        pooled = cls(mean.astype(kind), deviation.astype(kind), effect.astype(kind), none, none)
        fitted = pooled.with_sites(features, terms, sites, fewest)
        if features.are_voxels:
            return fitted
        # A site's mean is saved, so it must not be that of a few subjects with many rows each.
        few = np.array([_subjects_known(features, rows, subjects) for rows in sites])
        few = few < FEWEST_SUBJECTS
        return replace(
            fitted,
            location=np.where(few, np.nan, fitted.location),
            scale=np.where(few, 1.0, fitted.scale),
        )

    def with_sites(self, features: Features, terms: Floats, sites: list[Ints], fewest: int) -> Self:
        """With these sites after its own. Nothing else is learned from their rows."""
        more = (0, len(sites)), (0, 0)
        location = np.pad(self.location, more, constant_values=np.nan)
        scale = np.pad(self.scale, more, constant_values=1)
        for site, rows in enumerate(sites, start=len(self.location)):
            own = Moments.of(features, rows, terms, self.effect)
            usable = (own.rows >= fewest) & (self.deviation > 0)
            # A feature that is constant at a site can be moved, but has no scale to correct.
            location[site, usable] = (own.mean - self.mean)[usable] / self.deviation[usable]
            at = np.flatnonzero(usable & own.varies & (own.squares > 0) & (own.size > 1))
            variance = own.squares[at] / own.weight[at] * own.size[at] / (own.size[at] - 1)
            variance /= self.deviation[at].astype(float) ** 2
            scale[site, at] = np.sqrt(variance)
            if len(at) and not features.are_voxels:
                # A prior that took in such a column would distort all of the site's others.
                alike = np.abs(np.log(variance / np.median(variance))) < np.log(_OTHER_UNIT)
                at, variance = at[alike], variance[alike]
            shrunk = empirical_bayes(location[site, at].astype(float), variance, own.size[at])
            location[site, at], scale[site, at] = shrunk[0], np.sqrt(shrunk[1])
        return replace(self, location=location, scale=scale)

    def harmonise(self, values: Floats, terms: Floats, site: Ints) -> Floats:
        """Changes `values` (rows, k) in place. A row whose site is -1 stays as it is."""
        for code in np.unique(site[site >= 0]):
            rows = site == code
            expected = self.mean + terms[rows].astype(values.dtype) @ self.effect
            residuals = values[rows] - expected - self.deviation * self.location[code]
            adjusted = expected + residuals / self.scale[code]
            values[rows] = np.where(np.isnan(self.location[code]), values[rows], adjusted)
        return values


def empirical_bayes(location: Floats, variance: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """One site's estimates, each pulled towards those of its other features. All are (k,).

    The priors are normal and inverse gamma, with the moments of the estimates themselves.
    """
    if len(location) < 2 or not variance.var() > 0:
        return location, variance
    centre, spread = location.mean(), location.var(ddof=1)
    shape = 2 + variance.mean() ** 2 / variance.var(ddof=1)
    rate = variance.mean() * (shape - 1)
    shrunk = variance
    for _ in range(_MOST_ITERATIONS):
        moved = (rows * spread * location + shrunk * centre) / (rows * spread + shrunk)
        squares = (rows - 1) * variance + rows * (location - moved) ** 2
        before, shrunk = shrunk, (rate + squares / 2) / (rows / 2 + shape - 1)
        if np.abs(shrunk / before - 1).max() < _TOLERANCE:
            break
    return moved, shrunk


def _effect_within_sites(features: Features, terms: Floats, sites: list[Ints]) -> Floats:
    """(terms, k) weighted least-squares coefficients, beside an intercept for each site."""
    effect = np.zeros((terms.shape[1], features.count))
    if not terms.shape[1]:
        return effect
    rows = np.concatenate(sites)
    site = np.repeat(np.arange(len(sites)), [len(each) for each in sites])
    for known, columns in _patterns_of_blanks(features, rows):
        weights = features.weights[rows[known]]
        centred = centre_within(terms[rows[known]], site[known], weights)
        squares, axes = principal_axes(centred * np.sqrt(weights)[:, None], floor=_LEAST_SQUARES)
        solver, start = axes / squares @ (centred @ axes).T * weights, 0
        for batch, values in features.batches(rows[known]):
            effect[:, columns] += solver[:, start : start + len(batch)] @ values[:, columns]
            start += len(batch)
    return effect


def _patterns_of_blanks(features: Features, rows: Ints) -> Iterator[tuple[Mask, Ints | slice]]:
    """Each set of known rows, with the features that are known in just those."""
    if features.are_voxels:
        yield np.ones(len(rows), dtype=bool), slice(None)
        return
    known = ~np.isnan(features.read(rows))
    alike: dict[bytes, list[int]] = {}
    for column in np.flatnonzero(known.any(axis=0)).tolist():
        alike.setdefault(known[:, column].tobytes(), []).append(column)
    for columns in alike.values():
        yield known[:, columns[0]], np.array(columns)


def _subjects_known(features: Features, rows: Ints, subjects: Ints) -> Ints:
    """For each feature, how many of these rows' subjects have a value."""
    known = ~np.isnan(features.read(rows))
    return np.asarray((sum_by(known.astype(float), gapless(subjects[rows])) > 0).sum(axis=0))
