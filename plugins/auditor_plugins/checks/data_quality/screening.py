"""A quick look at how much each column says of the target, to find those worth a small model."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import Ints
from auditor.api.stats import bin_numbers, gapless, is_category, quantile_edges
from auditor_plugins.checks.data_quality.recovery import Recovery

_RANGES = 32


class Screen:
    """Looks at many samples of the rows of `x`."""

    def __init__(self, x: pd.DataFrame) -> None:
        self.x = x
        self._values = {
            str(name): values.array.codes if is_category(values) else values.to_numpy()
            for name, values in x.items()
        }

    def explained(self, columns: list[str], rows: Ints, recovery: Recovery) -> dict[str, float]:
        """The share of the target's variance that each column's coarse bins explain, best first.

        `recovery` is of these `rows`. A column that does not vary in them is left out.
        """
        target, weights = recovery.outputs, np.ones(len(rows))
        if recovery.discrete:
            weights = target @ (1 / target.sum(axis=0))
        target = target - weights @ target / weights.sum()
        squares = weights * (target**2).sum(axis=1)
        weighted, total, explained = target.T * weights, squares.sum(), {}
        for name in columns:
            bins = _bins(self._values[name][rows])
            if bins.min() == bins.max():
                continue
            per_mass = 1 / np.bincount(bins, weights).clip(1e-300)
            between = sum(np.bincount(bins, each) ** 2 @ per_mass for each in weighted)
            # What each row explains of itself, which is much where there are many small bins.
            chance = np.bincount(bins, weights * squares) @ per_mass
            explained[name] = (between - chance) / max(total - chance, 1e-12)
        return dict(sorted(explained.items(), key=lambda pair: -pair[1]))


def _bins(values: NDArray[Any]) -> Ints:
    """Of numbers, or of a category's codes. Blanks have a bin of their own."""
    if values.dtype.kind == "f":
        ranges = bin_numbers(quantile_edges(values, _RANGES), values)
        return np.where(np.isnan(values), _RANGES, ranges)
    levels = gapless(values.astype(int) + 1)
    if levels.max() <= len(levels) // 2:
        return levels
    # With a level for nearly every row, nothing would be left to explain.
    return np.where(np.bincount(levels)[levels] > 1, levels + 1, 0)
