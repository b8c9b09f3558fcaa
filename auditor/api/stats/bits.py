"""Information in bits, as a gain in log-likelihood."""

import math

import numpy as np

from auditor.api.arrays import Floats, Ints
from auditor.api.stats.bases import normal_scores

BITS_PER_NAT = 1 / math.log(2)


def entropy(codes: Ints) -> float:
    """Of codes from 0 upwards, in bits. Nothing can hold more information about them."""
    from scipy import stats

    return float(stats.entropy(np.bincount(codes), base=2))


def bounded_bits(log_ratio: Floats) -> Floats:
    """Each row's gain in bits, from the natural log of one model's likelihood over another's.

    A thousandth of the other is mixed in, so that a confident mistake costs at most 10 bits.
    """
    return np.asarray(np.log2(0.999 * np.exp(log_ratio.clip(max=50)) + 0.001))


def near_normal(y: Floats) -> Floats:
    """Standardised, as normal scores if far from bell-shaped. That changes no information."""
    from scipy import stats

    if y.min() == y.max():
        return np.zeros(len(y))
    y = (y - y.mean()) / y.std()
    if abs(stats.skew(y)) > 1 or stats.kurtosis(y) > 3:
        y = normal_scores(y)
    return np.asarray((y - y.mean()) / y.std())
