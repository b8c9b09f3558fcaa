"""A few wild values of a numeric target would be most of its variance, and hide every effect."""

from dataclasses import replace

import numpy as np

from auditor.api import Dataset

_TAIL = 0.01
# In ranges of the middle 98% of values. For a normal target that is 25 standard deviations out.
_WILD = 5


def tame_target(data: Dataset) -> tuple[Dataset, int]:
    """The data with each wild value moved to the nearest other one, and how many were moved."""
    if data.classes or not len(data):
        return data, 0
    ranked = np.sort(data.y)
    edge = min(max(1, int(_TAIL * len(data))), len(data) // 2)
    low, high = ranked[edge], ranked[-1 - edge]
    wild = np.maximum(low - data.y, data.y - high) > _WILD * (high - low)
    # Where nearly all values are one, as with rare events, the others are the signal.
    if high <= low or not wild.any():
        return data, 0
    return replace(data, y=data.y.clip(data.y[~wild].min(), data.y[~wild].max())), int(wild.sum())
