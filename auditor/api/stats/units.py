"""Counts and sums by unit or group, and samples and folds that keep each unit whole."""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Ints, Mask, Matrix, dense

_COUNTED_SPAN, _ALWAYS_COUNTED = 12, 150_000
"""Codes are quicker to mark than to sort if the largest is under the first × rows + the second."""


def distinct_codes(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct codes in increasing order, and each row's position among them.

    Either may be `codes` itself.
    """
    if codes.ndim == 1 and (codes[1:] > codes[:-1]).all():
        return codes, np.arange(len(codes))
    if (is_present := _presence(codes)) is None:
        return np.unique(codes, return_inverse=True)
    if is_present.all():
        return np.arange(len(is_present)), codes.astype(int, copy=False)
    present, position = is_present.nonzero()[0], np.empty(len(is_present), dtype=int)
    position[present] = np.arange(len(present))
    return present, position.take(codes)


def _presence(codes: Ints) -> Mask | None:
    """Whether each code from 0 upwards occurs. None if that is far longer than the rows."""
    if not (codes.dtype.kind == "i" and codes.ndim == 1 and len(codes) and codes.min() >= 0):
        return None
    if (span := int(codes.max()) + 1) > _COUNTED_SPAN * len(codes) + _ALWAYS_COUNTED:
        return None
    is_present = np.zeros(span, dtype=bool)
    is_present[codes] = True
    return is_present


def count_distinct(codes: Ints) -> int:
    """Count the distinct values in an array of codes from 0 upwards."""
    if (is_present := _presence(codes)) is None:
        return len(distinct_codes(codes)[0])
    return int(np.count_nonzero(is_present))


def count_units(unit: Ints, groups: Ints, size: int = 0) -> Ints:
    """Count the distinct units in each group. Both are codes from 0; `size` is the least length."""
    if count_distinct(unit) == len(unit):
        return np.bincount(groups, minlength=size)
    unit, size = gapless(unit), max(size, int(groups.max()) + 1)
    span = int(unit.max()) + 1
    # Each unit is counted in one of its groups. Most have no other, which leaves little to hash.
    one_group = np.empty(span, dtype=int)
    one_group[unit] = groups
    rest = np.flatnonzero(one_group[unit] != groups)
    others = pd.unique(groups[rest].astype(int) * span + unit[rest]) // span
    return np.bincount(one_group, minlength=size) + np.bincount(others, minlength=size)


def kish_size(totals: Floats | Ints) -> float:
    """(Σ w)² / Σ w²: how many equal, independent units are worth as much as these total weights.

    With `np.bincount(unit, weights)`, a unit that has more rows also weighs more.
    """
    squares = totals @ totals
    return float(totals.sum() ** 2 / squares) if squares else 0.0


def design_effect(weights: Floats | None, errors: Floats | None = None) -> float:
    """Kish's: how many rows with these sampling weights are worth one row of equal weight.

    With `errors`, (rows,) or (rows, k), it is that of their mean. Where weights depend on the
    outcome, Kish's is then too large if the heavy rows err least, and too small if they err most.
    """
    if weights is None or not weights.any():
        return 1.0
    if errors is None or not errors.any():
        return len(weights) / kish_size(weights)
    squares = weights * (errors.reshape(len(weights), -1) ** 2).sum(axis=1)
    return float(np.average(weights, weights=squares) / weights.mean())


def effective_units(unit: Ints, weights: Floats | None = None) -> float:
    """The distinct units, over the design effect of their mean weights (Kish's effective size)."""
    units = count_distinct(unit)
    if weights is None:
        return units
    if units < len(unit):
        unit = gapless(unit)
        weights = np.bincount(unit, weights) / np.bincount(unit)
    return round(kish_size(weights), 6)


def gapless(codes: Ints) -> Ints:
    """Renumber codes from 0 upwards, in their order, so that none is left unused."""
    return distinct_codes(np.asarray(codes))[1]


def order_by_group(group: Ints) -> Ints:
    """The positions that sort codes from 0 upwards. Rows of one group stay in their order."""
    # Small integers are sorted by counting, several times as fast.
    return np.argsort(group.astype(np.min_scalar_type(group.max(initial=0))), kind="stable")


def rows_by_group(group: Ints) -> dict[int, Ints]:
    """The positions of each group's rows, by its code, for the codes that some row has."""
    order, ends = order_by_group(group), [0, *np.bincount(group).cumsum().tolist()]
    return {code: order[a:b] for code, (a, b) in enumerate(pairwise(ends)) if a < b}


def sample_units(
    unit: Ints, most: int, seed: int, strata: Ints | None = None, fewest: int = 1
) -> Mask:
    """Mark the rows of units drawn at random, until there are `most` rows and `fewest` units.

    With `strata`, each is drawn from in that way: large ones give way, and small ones stay whole.
    """
    if len(unit) <= most:
        return np.ones(len(unit), dtype=bool)
    strata = np.zeros(len(unit), dtype=int) if strata is None else strata
    sizes = np.sort(np.bincount(strata))
    # The most rows that one stratum may give. The k smallest give all of theirs, for the best k.
    cap = ((most - (sizes.cumsum() - sizes)) // np.arange(len(sizes), 0, -1)).max()

    # A cell is the rows of one unit in one stratum. Each stratum's cells are in the order drawn.
    span = int(unit.max()) + 1
    drawn = np.random.default_rng(seed).permutation(span)[unit]
    cells, cell = distinct_codes(strata.astype(int) * span + drawn)
    rows = np.bincount(cell)
    starts = np.searchsorted(cells, np.arange(len(sizes) + 1) * span)
    first = starts[:-1].repeat(np.diff(starts))
    before = rows.cumsum() - rows
    kept = (before - before[first] < cap) | (np.arange(len(cells)) - first < fewest)
    return np.asarray(kept[cell])


def sample_rows(rows: Ints, most: int, seed: int, strata: Ints | None = None) -> Ints:
    """At most `most` of these positions, in their order: `sample_units` with each row a unit."""
    return rows[sample_units(np.arange(len(rows)), most, seed, strata)]


def assign_folds(unit: Ints, folds: int, seed: int, strata: Ints | None = None) -> Ints:
    """A fold number for each row, the same for all rows of a unit, balanced over `strata`.

    With fewer units than folds, each unit is a fold of its own.
    """
    from sklearn.model_selection import KFold, StratifiedKFold

    _, first, position = np.unique(unit, return_index=True, return_inverse=True)
    if len(first) <= folds:
        return position
    labels = np.zeros(len(first), dtype=int) if strata is None else strata[first]
    can_stratify = np.unique(labels, return_counts=True)[1].max() >= folds
    splitter = (StratifiedKFold if can_stratify else KFold)(folds, shuffle=True, random_state=seed)
    fold = np.empty(len(first), dtype=int)
    with warnings.catch_warnings():
        # A stratum with fewer units than folds is simply absent from some of them.
        warnings.filterwarnings("ignore", "The least populated class")
        warnings.filterwarnings("ignore", "The number of unique classes")
        for number, (_, test) in enumerate(splitter.split(first, labels)):
            fold[test] = number
    return fold[position]


def sum_by(values: Matrix, group: Ints, weights: Floats | None = None) -> Floats:
    """(groups, k) sums of `values` (rows, k), with each row multiplied by its weight."""
    from scipy import sparse

    weights = np.ones(len(group)) if weights is None else weights
    shape = int(group.max()) + 1, len(group)
    return dense(sparse.csc_array((weights, group, np.arange(len(group) + 1)), shape) @ values)


def correlation_within(errors: Floats, unit: Ints, weights: Floats | None = None) -> float | None:
    """From 0 to 1, between the `errors` (rows, k) of two rows of one unit. None if none has two."""
    if count_distinct(unit) == len(unit) or not errors.any():
        return None
    weights = np.ones(len(unit)) if weights is None else weights
    squares = (errors**2).sum(axis=1)
    pairs = (np.bincount(unit, weights) ** 2).sum() - weights @ weights
    products = (sum_by(errors, unit, weights) ** 2).sum() - weights**2 @ squares
    return float(np.clip(products / pairs / np.average(squares, weights=weights), 0, 1))


def centre_within(values: Floats, group: Ints, weights: Floats | None = None) -> Floats:
    """`values`, (rows,) or (rows, k), less the weighted mean of each row's group."""
    sums: NDArray[Any]
    if values.ndim == 1:
        sums = np.bincount(group, values if weights is None else values * weights)
    else:
        sums = sum_by(values, group, weights)
    return np.asarray(values - (sums.T / np.bincount(group, weights).clip(1e-300)).T[group])
