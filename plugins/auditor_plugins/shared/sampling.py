"""Random samples that keep each subject's rows together."""

import numpy as np

from auditor.api import Dataset, Ints

# With fewer independent rows than this on either side, no gap is claimed or ruled out.
FEWEST_UNITS = 20


def sample_rows(data: Dataset, most: int, seed: int, strata: Ints | None = None) -> Dataset:
    """About `most` rows. With `strata`, the largest give way first and small ones stay whole."""
    if len(data) <= most:
        return data
    share = np.full(len(data), most / len(data))
    if strata is not None:
        sizes = np.bincount(strata)
        caps = np.arange(1, sizes.max() + 1)
        kept = np.cumsum(len(sizes) - np.searchsorted(np.sort(sizes), caps))
        share = caps[np.searchsorted(kept, most)] / sizes[strata]
    draw = np.random.default_rng(seed).random(data.unit.max() + 1)
    return data.take(draw[data.unit] < share)


def gapless(codes: Ints) -> Ints:
    return np.unique(codes, return_inverse=True)[1]
