"""Finds rows that are not independent, such as a day's or a ward's, and makes units of them."""

from dataclasses import replace

import numpy as np

from auditor.api import Dataset, Finding, Floats, Ints, Rows, Table, count_distinct
from auditor.api.stats import FEWEST_UNITS, is_category
from auditor.engine.data.dependence import groups, series
from auditor.engine.data.dependence.variables import Dependence, Variables, read_variables
from auditor.engine.data.dependence.wording import dependence_finding, few_groups_note
from auditor.engine.data.grouping_columns import GroupingColumn, read_untyped
from auditor.engine.data.nesting import is_nested

_FEWEST_ROWS = 60
# A larger table is judged on this many stretches of this many rows.
_STRETCHES, _STRETCH_ROWS = 10, 5000
_MOST_CANDIDATES, _MOST_CLOCKS = 6, 2
# Blocks replace a column's groups if they show this many times the design effect.
_BEYOND_GROUPS = 1.5


def with_dependent_rows_joined(
    data: Dataset, columns: list[GroupingColumn], table: Table
) -> tuple[Dataset, list[str], list[Finding]]:
    """With groups or blocks as the units if the rows call for it, and what there is to say."""
    # One row stands for each subject and each set of copies, whose likeness is allowed for already.
    _, heads, subject = np.unique(data.subjects, return_index=True, return_inverse=True)
    if data.roles.subject or data.roles.units == "rows" or len(heads) < _FEWEST_ROWS:
        return data, [], []
    in_order = np.argsort(heads)
    heads, subject = heads[in_order], np.argsort(in_order)[subject]
    rows = np.arange(len(heads))
    if len(rows) > _STRETCHES * _STRETCH_ROWS:
        rows = np.concatenate([part[:_STRETCH_ROWS] for part in np.array_split(rows, _STRETCHES)])

    people = {each.column for each in data.identifiers if each.kind == "subject"}
    columns = [each for each in columns if each.name not in people]
    candidates = [each for each in columns if groups.may_be_clusters(each, data)][:_MOST_CANDIDATES]
    labels = {each.column for each in data.identifiers} | set(data.nested)
    labels |= {each.name for each in candidates if each.holds_codes}
    inputs = [c for c in columns if c.name in data.roles.inputs and c.name not in labels]
    measured = [each for each in inputs if not each.is_time and not each.is_calendar]
    calendar = [each for each in inputs if each.is_calendar]
    variables = read_variables(data, measured, calendar, heads[rows])

    grouped, notes = _by_column(data, candidates, variables, heads, rows)
    serial = _by_order(data, columns, variables, heads, rows)
    found = _choose(grouped, serial)
    if found is None:
        return data, notes, []
    unlabelled = data.unlabelled and _joined_alike(data.unlabelled, found, table)
    data = replace(
        data,
        unit=found.unit[subject],
        ungrouped=data.unit,
        variance_seen=found.variance_seen,
        unlabelled=unlabelled,
    )
    return data, notes, [dependence_finding(found, data)]


def alpha_for(data: Dataset, alpha: float) -> float:
    """The level at which to test, for a false alarm to have the chance `alpha` with these units."""
    return stricter_alpha(alpha, data.variance_seen)


def stricter_alpha(alpha: float, variance_seen: float, freedom: int = 1) -> float:
    """The level for a χ² test whose variance is only this share of the true one."""
    if variance_seen == 1 or not alpha:
        return alpha
    from scipy import special

    return float(special.chdtrc(freedom, special.chdtri(freedom, alpha) / variance_seen))


def _by_column(
    data: Dataset, candidates: list[GroupingColumn], variables: Variables, heads: Ints, rows: Ints
) -> tuple[Dependence | None, list[str]]:
    """The groups with the largest design effect, and a note on nested ones that are too few."""
    usable, notes, environment = [], [], data.environment[heads]
    for column in candidates:
        found = groups.within_groups(column, variables, heads, rows, data)
        # A site's wards are part of what the site is. Its days are not, however few they are.
        fewest = FEWEST_UNITS // 2 if column.is_time else FEWEST_UNITS
        unit = groups.group_units(column.codes[heads])
        if groups.are_enough(unit, environment, data.held_out, fewest):
            usable += [found] if found else []
        elif count_distinct(unit) > len(data.environments) and is_nested(column, data.environment):
            notes += [few_groups_note(column.name, found)] if found or column.is_input else []
    best = max(usable, key=lambda each: (each.variable is None, each.design_effect), default=None)
    return best, notes


def _by_order(
    data: Dataset, columns: list[GroupingColumn], variables: Variables, heads: Ints, rows: Ints
) -> Dependence | None:
    """In the order of the file, or else in that of a column of times."""
    environment, used = data.environment[heads], heads[rows]
    keys = [(data.environment[used].astype(float), True), (data.y[used].astype(float), True)]
    # A measurement that is no input and only ever rises is more likely a clock than a sort key.
    keys += [
        (each.numbers[used], each.holds_codes)
        for each in columns
        if not each.is_time and (each.is_input or each.codes.max() < 0.9 * len(data))
    ]
    stretch = series.sorted_stretches(keys)
    place: Ints = np.arange(len(heads))
    if found := series.along_order(variables, place, rows, stretch, environment, 1):
        return found
    clocks = [each for each in columns if each.is_time and not is_category(each.values)]
    for column in clocks[:_MOST_CLOCKS]:
        times = column.numbers[heads]
        if np.isnan(times).mean() > 0.1 or (np.diff(times) >= 0).all():
            continue
        place, thinning = _place_in_time(times), len(heads) / len(rows)
        whole = np.zeros_like(rows)
        if found := series.along_order(variables, place, rows, whole, environment, thinning):
            return replace(found, column=column)
    return None


def _place_in_time(times: Floats) -> Ints:
    """Ties are shuffled, since the file may be sorted by something else."""
    shuffled = np.random.default_rng(0).permutation(len(times))
    return np.argsort(np.lexsort((shuffled, times)))


def _choose(grouped: Dependence | None, serial: Dependence | None) -> Dependence | None:
    """A column's groups, unless the likeness goes on from one group to the next."""
    if grouped is None or serial is None:
        return grouped or serial
    # Blocks end where the environment changes. If that is every few groups, they add nothing.
    if count_distinct(serial.unit) > count_distinct(grouped.unit) / 2.5:
        return grouped
    return serial if serial.design_effect > _BEYOND_GROUPS * grouped.design_effect else grouped


def _joined_alike(new: Rows, found: Dependence, table: Table) -> Rows:
    """The rows that have no outcomes, in units of the same kind."""
    place: Ints = np.arange(len(new))
    if found.column is not None:
        column = read_untyped(table, found.column.name, new.row)
        if found.block_rows is None:
            return replace(new, unit=groups.group_units(column.codes))
        place = _place_in_time(column.numbers)
    assert found.block_rows is not None
    return replace(new, unit=series.blocks(place, new.environment, found.block_rows))
