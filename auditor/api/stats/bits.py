"""Information in bits, as a gain in log-likelihood."""

import math

import numpy as np

from auditor.api.arrays import Floats, Ints
from auditor.api.stats.bases import normal_scores
from auditor.api.stats.weights import standard_deviation

BITS_PER_NAT = 1 / math.log(2)


def entropy(codes: Ints, weights: Floats | None = None) -> float:
    """Of codes from 0 upwards, in bits. Nothing can hold more information about them."""
    from scipy.special import entr

    totals = np.bincount(codes, weights)
    return float(entr(totals / totals.sum()).sum() * BITS_PER_NAT)


def bounded_bits(log_ratio: Floats) -> Floats:
    """Each row's gain in bits, from the natural log of one model's likelihood over another's.

    A thousandth of the other is mixed in, so that a confident mistake costs at most 10 bits.
    """
    return np.asarray(np.log2(0.999 * np.exp(log_ratio.clip(max=50)) + 0.001))


def near_normal(y: Floats, weights: Floats | None = None) -> Floats:
    """Standardised, as normal scores if far from bell-shaped. That changes no information."""

    def standardised(values: Floats) -> Floats:
        centred = values - np.average(values, weights=weights)
        return np.asarray(centred / standard_deviation(values, weights))

    if y.min() == y.max():
        return np.zeros(len(y))
    y = standardised(y)
    skew, fourth = (np.average(y * y * each, weights=weights) for each in (y, y * y))
    return standardised(normal_scores(y, weights)) if abs(skew) > 1 or fourth > 6 else y
