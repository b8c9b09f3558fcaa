"""The length of an estimated vector: how large a difference is when it can take many shapes."""

import math

import numpy as np
from scipy import sparse, stats

from auditor.api import Estimate, Floats, Ints

_Z = 1.959964


def covariance(influence: Floats, unit: Ints) -> Floats:
    """(k, k), of k statistics whose errors are the sums of `influence`, (rows, k), over rows."""
    totals = sparse.csr_array((np.ones(len(unit)), (unit, np.arange(len(unit))))) @ influence
    return np.asarray(totals.T @ totals)


def magnitude(vector: Floats, observed: Floats, implied: float, units: int, rows: int) -> Estimate:
    """The length without the part that noise adds, and a test that it is zero.

    `observed` is the vector's covariance, which allows for subjects and unequal variances, but
    looks too small when a few rows happen to agree. `implied` is the variance that each entry
    would have if all rows were alike. The test must reject under both.
    """
    spectrum, axes = np.linalg.eigh(observed)
    kept = spectrum > 1e-10 * max(spectrum.max(), implied)
    size, rank, square = len(vector), int(kept.sum()), float(vector @ vector)
    if units <= size + 1:
        return Estimate(math.nan, n=rows, undefined_because="there are too few independent rows")
    p_value = float(stats.chi2.sf(square / implied, size)) if implied > 0 else float(square == 0)
    if rank:
        hotelling = ((vector @ axes[:, kept]) ** 2 / spectrum[kept]).sum()
        ratio = hotelling * (units - rank) / (rank * (units - 1))
        p_value = max(p_value, float(stats.f.sf(ratio, rank, units - rank)))

    # The observed length is nearly normal about √(true length² + the noise in other directions).
    noise = max(float(spectrum.mean()), implied)
    along = float(vector @ observed @ vector) / square if square else 0.0
    reach, across = _Z * math.sqrt(max(noise, along)), (size - 1) * noise
    low = max(0.0, math.sqrt(square) - reach) ** 2 - across
    high = (math.sqrt(max(square, across)) + reach) ** 2 - across
    ends = (math.sqrt(max(0.0, each)) for each in (square - size * noise, low, high))
    return Estimate(next(ends), next(ends), next(ends), p_value, rows)
