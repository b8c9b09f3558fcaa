"""A column as a few groups of rows: its commonest levels, or ranges that hold equal numbers."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.formats import format_number
from auditor.api.stats.units import count_units

BLANK = "(blank)"
OTHER = "(other levels)"
# Comparing all rows with all edges at once would take a byte for each pair.
_COMPARED_AT_ONCE = 2**21


def is_category(values: pd.Series) -> bool:
    """Whether a column holds levels, and not numbers."""
    return isinstance(values.dtype, pd.CategoricalDtype)


def levels_by_size(codes: Ints, weights: Floats | None = None) -> tuple[Ints, Floats]:
    """The codes of a category that occur, commonest first, and their sizes. -1 is a blank.

    Ties go by first appearance, so that respelling the levels changes nothing.
    """
    present = pd.unique(codes).astype(int)
    present = present[present >= 0]
    sizes = np.bincount(codes + np.intp(1), weights)[present + 1]
    order = np.argsort(-sizes, kind="stable")
    return present[order], sizes[order]


def quantile_edges(numbers: Floats, most: int, weights: Floats | None = None) -> Floats:
    """The largest value in each but the last of at most `most` bins of about equal weight.

    `bin_numbers(edges, numbers)` gives the bins, for these numbers or for others. Equal
    numbers share a bin, each of a few distinct ones has its own, and NaN is ignored.
    """
    known = np.sort(numbers[~np.isnan(numbers)])
    below_largest = known[:-1][known[:-1] < known[1:]]
    if len(below_largest) < most:
        return below_largest
    if weights is None:
        quantiles = known[(len(known) - 1) * np.arange(1, most) // most]
    else:
        rows = weights[np.argsort(numbers)[: len(known)]]
        before = (rows.cumsum() - rows) / rows.mean()
        # The allowance for rounding makes equal weights give the same edges as none.
        wanted = (len(known) - 1) * np.arange(1, most) / most + 1e-4
        quantiles = known[np.searchsorted(before, wanted) - 1]
    # Where most rows share the largest value, that value is a bin of its own.
    return np.unique(np.minimum(quantiles, below_largest[-1]))


def bin_numbers(edges: Floats, numbers: Floats) -> Ints:
    """How many of the `edges` each number lies above. NaN lies above none.

    For a few dozen edges it takes a fraction of the time of `np.searchsorted`.
    """
    found, step = np.empty(len(numbers), dtype=int), 1 + _COMPARED_AT_ONCE // max(1, len(edges))
    for start in range(0, len(numbers), step):
        above = (numbers[start : start + step] > edges[:, None]).view(np.uint8)
        found[start : start + step] = above.sum(axis=0, dtype=np.min_scalar_type(len(edges)))
    return found


@dataclass(frozen=True)
class Bins:
    """`codes` are positions in `labels`. Blank rows have the last. A bin may be empty."""

    codes: Ints
    labels: tuple[str, ...]

    @classmethod
    def of(cls, values: pd.Series, ranges: int, levels: int, weights: Floats | None = None) -> Self:
        """At most `ranges` bins for numbers, or `levels` and one for the rest for a category."""
        if is_category(values):
            stored, names = values.array.codes, values.array.categories
            common = levels_by_size(stored, weights)[0][:levels]
            labels = [*map(str, names.array[common].tolist()), OTHER]
            position = np.full(len(names) + 1, len(common))
            position[common], position[-1] = np.arange(len(common)), len(labels)
            return cls(position.take(stored), (*labels, BLANK))
        numbers = values.to_numpy(dtype=float)
        codes, labels = _ranges(numbers, ranges, weights)
        codes[np.isnan(numbers)] = len(labels)
        return cls(codes, (*labels, BLANK))

    def masks(self, unit: Ints, fewest: int) -> list[tuple[str, Mask]]:
        """The label and the rows of each bin that holds at least `fewest` units."""
        units = count_units(unit, self.codes, len(self.labels))
        return [(self.labels[at], self.codes == at) for at in np.flatnonzero(units >= fewest)]

    def totals(self, weights: Floats | None = None) -> Floats:
        """The number of rows in each bin, or the sum of their `weights`."""
        return np.bincount(self.codes, weights, len(self.labels)).astype(float)

    def means(self, values: Floats, weights: Floats) -> Floats:
        """The weighted mean of `values` (rows,) in each bin, and 0 for a bin with no weight."""
        return np.asarray(self.totals(weights * values) / self.totals(weights).clip(1e-300))


def _ranges(numbers: Floats, most: int, weights: Floats | None) -> tuple[Ints, list[str]]:
    edges = quantile_edges(numbers, most, weights)
    codes, blank = bin_numbers(edges, numbers), np.isnan(numbers)
    largest = np.append(edges, numbers.max(initial=-np.inf, where=~blank))
    if ((largest.take(codes) == numbers) | blank).all():  # Each bin holds one value.
        return codes, [] if blank.all() else [_text(value) for value in largest]
    texts = [_text(edge) for edge in edges]
    inner = [f"over {low} to {high}" for low, high in pairwise(texts)]
    return codes, [f"up to {texts[0]}", *inner, f"over {texts[-1]}"]


def _text(value: float) -> str:
    return f"{value:.0f}" if value % 1 == 0 else format_number(value)
