"""Tells a cap, such as 99999 for "that much or more", from a code for a missing value."""

from typing import Literal

import numpy as np

from auditor.api import Dataset, Floats, Mask, count_distinct
from auditor.api.stats import percentiles

Reading = Literal["runs up", "continues", "unclear", "code"]
"""The other values run up to it; its outcomes continue their trend; its outcomes stand out, but
follow no trend; or nothing speaks for a cap."""

_FEWEST_HIGHEST = 10
_Z = 2.58


def read_top(values: Floats, top: float, data: Dataset) -> Reading:
    """`values` has the dataset's rows, and then any that have no outcome."""
    others = values[(values != top) & ~np.isnan(values)]
    positive = np.sort(others[others > 0])
    if len(positive) < 2 * _FEWEST_HIGHEST or top <= positive[-1]:
        return "code"
    logs, highest = np.log(positive), max(_FEWEST_HIGHEST, len(positive) // 10)
    gap, capped = np.log(top) - logs[-1], (values == top).sum()
    # In a tail that thins as exp(−log(x) / scale), a cap on m rows has m(exp(gap / scale) − 1)
    # more in the gap below it. With none there, that number must be small.
    scale = (logs[-highest:] - logs[-highest - 1]).mean()
    if gap < scale * np.log1p(4 / capped) and capped >= 3:
        return "runs up"
    # Amounts have long tails, but no age or blood pressure comes near 999.
    reach = np.log(20) if (others == 0).mean() > 0.5 else 0.0
    if gap > max(reach, 3 * logs.std()):
        return "code"
    own = values[: len(data)]
    return _by_outcome(own == top, (own >= positive[-highest]) & (own < top), own < top, data)


def _by_outcome(marked: Mask, highest: Mask, others: Mask, data: Dataset) -> Reading:
    """Rows with a missing value are like the average row, and capped ones like the highest."""
    if not (marked.any() and highest.any()):
        return "code"
    if data.classes:
        shares = [
            np.bincount(data.y[rows], minlength=len(data.classes)) / rows.sum()
            for rows in (marked, others)
        ]
        outcome = (data.y == np.argmax(shares[0] - shares[1])).astype(float)
    else:
        outcome = percentiles(data.y)
    scores = (outcome - outcome[others].mean()) / (outcome.std() or 1)
    at_top, below = scores[marked].mean(), scores[highest].mean()
    top_error, below_error = (count_distinct(data.clusters[r]) ** -0.5 for r in (marked, highest))
    if abs(at_top) < _Z * top_error:
        return "code"
    at_top, below = abs(at_top), below * np.sign(at_top)
    falls_short = below - at_top > np.hypot(top_error, below_error)
    return "continues" if below > 2 * below_error and not falls_short else "unclear"
