"""Dependence within the groups of a column, such as days, wards or batches."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.api import Dataset, Floats, Ints, Mask, count_units
from auditor.api.stats import FEWEST_UNITS, centre_within, is_category, sum_by
from auditor.engine.data.dependence.variables import LEAST_Z, Dependence, Variables, measure
from auditor.engine.data.grouping_columns import GroupingColumn
from auditor.engine.data.nesting import is_interleaved, is_nested

_LARGEST_SHARE = 0.25
# Times are compared with this many neighbours only, so that a trend or a step is no dependence.
_NEIGHBOURS = 8
# In units of its own variance. No few groups can then carry the test.
_MOST_FROM_A_GROUP = 4
_MOST_ROWS = 0.8


def may_be_clusters(column: GroupingColumn, data: Dataset) -> bool:
    """Whether its groups look like places, batches or times, and not like kinds of case."""
    if column.name in data.roles.confounders + data.roles.subgroups:
        return False
    if column.is_calendar or column.named_like_trait:
        return False
    if not column.holds_codes and column.values.iloc[:5000].is_unique:
        return False
    sizes = np.bincount(column.codes + 1)[1:]
    if len(sizes) < 4 or sizes[sizes > 1].sum() < len(data) / 2:
        return False
    if column.is_time or (column.named_like_cluster and column.holds_codes):
        return True
    if is_nested(column, data.environment):
        labels = is_category(column.values) or column.named_like_place
        return labels or is_interleaved(column, data.environment)
    if column.is_input or not column.holds_codes or len(sizes) < FEWEST_UNITS:
        return False
    # A column that is no input, and whose groups were written down together or filled by design.
    together = np.count_nonzero(np.diff(column.codes)) < 1.1 * len(sizes)
    return bool(together or sizes.var() < 0.1 * sizes.mean())


def group_units(codes: Ints) -> Ints:
    """A row with no value is a unit of its own."""
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def within_groups(
    column: GroupingColumn, variables: Variables, heads: Ints, rows: Ints, data: Dataset
) -> Dependence | None:
    """`heads` are the rows that stand for their subjects. `variables` are of `heads[rows]`."""
    unit, environment = group_units(column.codes[heads]), data.environment[heads]
    strata = environment[rows]
    if column.is_time:
        times = pd.Series(column.numbers[heads][rows]).groupby(strata).rank(method="dense")
        stretch = times.fillna(0).to_numpy(dtype=int) // _NEIGHBOURS
        strata = pd.factorize(stretch * len(data.environments) + strata)[0]
    z, fixed = _likeness(variables.values, unit[rows], strata)
    flagged = z > LEAST_Z
    if not is_nested(column, data.environment):
        # Whatever describes a group, as its size does a ward, is the same in all of its rows even
        # if they are independent. That matters only where environments are made of whole groups.
        flagged &= ~fixed | np.array([name is None for name in variables.names])
    if not flagged.any():
        return None
    found = measure(variables, flagged, unit, rows, environment[rows], environment)
    return found and replace(found, column=column)


def are_enough(unit: Ints, environment: Ints, held_out: tuple[int, ...], fewest: int) -> bool:
    """Whether the held-out environments, and those that hold most rows, have `fewest` each."""
    enough = count_units(unit, environment, max(held_out, default=0) + 1) >= fewest
    sizes = np.bincount(unit)
    return bool(
        len(sizes) >= FEWEST_UNITS
        and sizes.max() <= _LARGEST_SHARE * len(unit)
        and enough[environment].mean() >= _MOST_ROWS
        and (not held_out or enough[environment[np.isin(environment, held_out)]].mean() >= 0.5)
    )


def _likeness(values: Floats, unit: Ints, strata: Ints) -> tuple[Floats, Mask]:
    """For each variable, a z score of how alike a group's rows are, and whether they are equal."""
    centred = centre_within(values, strata)
    cell = pd.factorize(unit * (strata.max() + 1) + strata)[0]
    sizes = np.bincount(cell)[:, None]
    around = np.bincount(cell, np.bincount(strata)[strata])[:, None] / sizes
    sums, squares = sum_by(centred, cell), sum_by(centred**2, cell)
    # The products of a group's pairs add up to sums² − squares. If the stratum's rows are
    # exchangeable, centring alone makes each pair's correlation −1 / (its rows − 1).
    products = sums**2 - squares * (1 - (sizes - 1) / (around - 1).clip(1))
    products = np.minimum(products, _MOST_FROM_A_GROUP * squares)
    variance = 2 * (squares**2 - sum_by(np.square(centred**2), cell)).sum(axis=0)
    within = (squares - sums**2 / sizes).sum(axis=0)
    z = products.sum(axis=0) / np.sqrt(variance.clip(1e-6))
    return z, within < 0.01 * squares.sum(axis=0)
