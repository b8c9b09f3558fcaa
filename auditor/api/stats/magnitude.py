"""The length of an estimated vector: how large a difference is when it can take many shapes."""

import math

import numpy as np

from auditor.api.arrays import Floats
from auditor.api.stats.estimate import Z_95, Estimate


def magnitude(
    vector: Floats, observed: Floats, implied: float, units: float, rows: int
) -> Estimate:
    """The length of `vector` (k,) without the part that noise adds, and a test that it is zero.

    `observed` is the vector's covariance (k, k), which allows for subjects and unequal variances,
    but looks too small when a few rows happen to agree. `implied` is the variance that each entry
    would have if all rows were alike. The test must reject under both: Hotelling's T² and χ².
    """
    from scipy import special

    spectrum, axes = np.linalg.eigh(observed)
    kept = spectrum > 1e-10 * max(spectrum.max(), implied)
    size, rank, square = len(vector), int(kept.sum()), float(vector @ vector)
    if units <= size + 1:
        return Estimate.undefined("there are too few independent rows", rows)
    p_value = float(special.chdtrc(size, square / implied) if implied > 0 else square == 0)
    if rank:
        hotelling = ((vector @ axes[:, kept]) ** 2 / spectrum[kept]).sum()
        ratio = hotelling * (units - rank) / (rank * (units - 1))
        p_value = max(p_value, float(special.fdtrc(rank, units - rank, ratio)))

    # The observed length is nearly normal about √(true length² + the noise in other directions).
    noise = max(float(spectrum.mean()), implied)
    along = float(vector @ observed @ vector) / square if square else 0.0
    reach, across = Z_95 * math.sqrt(max(noise, along)), (size - 1) * noise
    low = max(0.0, math.sqrt(square) - reach) ** 2 - across
    high = (math.sqrt(max(square, across)) + reach) ** 2 - across
    value, low, high = (math.sqrt(max(0.0, each)) for each in (square - size * noise, low, high))
    return Estimate(value, low, high, p_value, rows)
