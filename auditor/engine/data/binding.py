"""Applies the roles to a table, giving the dataset that plugins see."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from auditor.api import (
    FEWEST_SUBJECTS,
    Dataset,
    Finding,
    Floats,
    Identifier,
    InputError,
    Ints,
    Mask,
    Option,
    Roles,
    Rows,
    Source,
    Table,
    Task,
    count_distinct,
    count_units,
)
from auditor.engine.data.censoring import with_censoring_weights
from auditor.engine.data.chosen_rows import ChosenRows, choose_rows
from auditor.engine.data.columns import Column, table_column
from auditor.engine.data.copies import independent_units
from auditor.engine.data.dependence import with_dependent_rows_joined
from auditor.engine.data.design_columns import untagged_design
from auditor.engine.data.disclosure import shared_flow
from auditor.engine.data.environments import environment_column, read_environments
from auditor.engine.data.events import read_outcome
from auditor.engine.data.filters import filtered
from auditor.engine.data.grouping_columns import date_columns, grouping_columns
from auditor.engine.data.identifiers import find_identifiers, named_like_people, named_like_subjects
from auditor.engine.data.nesting import without_nested
from auditor.engine.data.quantity_columns import extreme_weight, filled_in, read_weights, scaled
from auditor.engine.data.reading import ColumnReading
from auditor.engine.data.role_rules import column_kind, complete_roles, with_embedding
from auditor.engine.data.row_notes import (
    describe_blank_columns,
    describe_units,
    describe_weights_and_events,
)
from auditor.engine.data.short_follow_up import late_entries
from auditor.engine.data.target import check_magnitude
from auditor.engine.data.times import check_times_differ, time_column

_MOST_LEVELS = 500_000
# Learners hold their inputs in single precision.
_LARGEST_INPUT = 1e36
# In cells. pandas is quicker on columns joined in one block, but joining them takes two copies.
_MOST_TO_JOIN = 20_000_000


@dataclass(frozen=True)
class Binding:
    data: Dataset
    rows_read: int
    dropped: dict[str, int]
    """The flow from the rows read to the rows used, in order, as a report may show it."""
    notes: tuple[str, ...]
    readings: dict[str, ColumnReading]
    """How each covariate and confounder was read."""
    findings: tuple[Finding, ...]
    """Faults that every audit reports, whichever checks it runs."""


def bind(table: Table, roles: Roles, source: Source, *, has_model: bool = False) -> Binding:
    """`has_model` is whether the user brings one as a file or an object, and not as a column."""
    table = filtered(table, roles)
    cells, given = table.cells, roles
    scans = table.arrays
    regions = scans.regions.columns if scans and scans.regions else ()
    roles = with_embedding(roles, table.embedding)
    roles = complete_roles(
        roles, list(cells.columns), table.file_column, source, table.index_columns, regions
    )
    target, keys = read_outcome(table, roles), _read_keys(table, roles)
    weights = read_weights(table, roles.weight) if roles.weight else None
    sites = keys["environment"].values if "environment" in keys else None
    unit = _subject_codes(keys["subject"].values) if roles.subject else np.arange(len(cells))
    if scans and scans.review and scans.review.person is not None:
        unit = scans.review.person[scans.index]
    chosen = choose_rows(target, keys, weights, unit, table.dropped)
    keep, unscored = chosen.keep, chosen.unscored

    used = dict.fromkeys(roles.inputs + roles.subgroups)
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        typed = threads.map(lambda name: _read_input(table, name, roles), used)
        columns = dict(zip(used, typed, strict=True))
    typing_notes = [note for each in (*keys.values(), *columns.values()) for note in each.notes]
    readings = {name: column.reading for name, column in columns.items()}
    unread = [finding for column in columns.values() for finding in column.findings]
    # Column by column, so that a large table is never held twice.
    inputs, unscored_inputs = {}, {}
    for name in used:
        values = columns.pop(name).values
        inputs[name], unscored_inputs[name] = _taken(values, keep), _taken(values, unscored)

    y, copies = target.values[keep], 0
    unit_of_kept: Ints = pd.factorize(unit[keep])[0]
    if unit_of_kept.max() < 4:
        raise InputError(
            f'Column "{roles.subject}" names only {unit_of_kept.max() + 1} subjects, too few to '
            "split. Choose a column that identifies each person.",
            Option("subject"),
        )
    if not roles.subject and table.arrays is None:
        outcome = target.follow_up.time[keep] if target.follow_up else y
        unit_of_kept = independent_units(_frame(inputs, roles.inputs, len(y)), outcome)
        copies = len(y) - count_distinct(unit_of_kept)
    site_of_kept = None if sites is None else sites[keep]
    identifiers, suspected = _identify(table, keep, inputs, y, site_of_kept, roles)

    unlabelled = None
    if sites is not None and unscored.any():
        own = sites[unscored].cat.remove_unused_categories().cat
        unlabelled = Rows(
            x=_frame(unscored_inputs, roles.covariates, len(own.codes)),
            z=_frame(unscored_inputs, roles.confounders, len(own.codes)),
            arrays=None if table.arrays is None else table.arrays.take(unscored),
            environment=own.codes.to_numpy().astype(int),
            environments=tuple(own.categories),
            unit=pd.factorize(unit[unscored])[0],
            row=cells.index.to_numpy()[unscored],
            weight=scaled(filled_in(weights.values[unscored], own.codes)) if weights else None,
        )
    environments = read_environments(
        site_of_kept,
        roles,
        unit_of_kept if suspected is None else suspected,
        list(unlabelled.environments) if unlabelled else [],
    )
    settled: dict[str, object] = {"task": target.task, "where": tuple(table.filters.values())}
    if environments.external:
        settled["trained_on"] = _trained_on_none(roles, has_model)
    time = keys.get("time")
    data = Dataset(
        x=_frame(inputs, roles.covariates, len(y)),
        z=_frame(inputs, roles.confounders, len(y)),
        arrays=None if table.arrays is None else table.arrays.take(keep),
        environment=environments.codes,
        environments=environments.names,
        unit=unit_of_kept,
        row=cells.index.to_numpy()[keep],
        y=y,
        task=Task(target.task),
        classes=(),
        held_out=environments.held_out,
        roles=roles.model_copy(update=settled),
        identifiers=identifiers,
        suspected_subject=suspected,
        copies=copies,
        unlabelled=unlabelled,
        subgroups=_frame(inputs, tuple(dict.fromkeys(roles.subgroups)), len(y)),
        time=time.values.to_numpy()[keep] if time else None,
        time_is_date=bool(time and time.reading.dates is not None),
        external=environments.external,
        weight=scaled(weights.values[keep]) if weights else None,
        follow_up=target.follow_up and target.follow_up.take(keep),
    )
    small = f"environment of under {FEWEST_SUBJECTS} subjects"
    data = _without(data, environments.codes < 0, small, chosen)
    late_notes: list[str] = []
    if data.follow_up is not None:
        late, late_notes = late_entries(data, grouping_columns(table, data, readings))
        data = _without(data, late, "entered too late to reach the horizon", chosen)
    if roles.time and data.time is not None:
        check_times_differ(roles.time, data.time)
    target = target.restricted_to(keep)
    y = target.values.astype(int) if target.classes else target.values
    data = replace(data, y=y, classes=target.classes, grades=target.grades)

    every_column = grouping_columns(table, data, readings)
    data = replace(data, dates=date_columns(table, data, every_column))
    data, nested = without_nested(data, every_column, given)
    data, few_groups, dependent = with_dependent_rows_joined(data, every_column, table)
    data, censoring = with_censoring_weights(data, table)

    notes = [
        *table.notes,
        *target.notes,
        *late_notes,
        *censoring,
        *describe_weights_and_events(data),
    ]
    notes += [*environments.notes, *nested, *few_groups, *describe_units(data)]
    notes += [*(weights.notes if weights else ()), *typing_notes, *describe_blank_columns(data)]
    findings = [*target.findings, *(weights.findings if weights else ()), *unread, *dependent]
    findings += [*extreme_weight(data), *untagged_design(table, roles)]
    findings += [*chosen.findings(data, roles.horizon)]
    rows_read = len(cells) + sum(table.dropped.values())
    flow = shared_flow(chosen.dropped, table)
    return Binding(data, rows_read, flow, tuple(notes), readings, tuple(findings))


def _without(data: Dataset, left_out: Mask, reason: str, chosen: ChosenRows) -> Dataset:
    """`left_out` marks rows of `data`, which `chosen` then counts among those dropped."""
    if not left_out.any():
        return data
    rows = np.zeros_like(chosen.keep)
    rows[chosen.keep] = left_out
    chosen.drop({reason: rows})
    data = data.take(~left_out)
    suspected = None if data.suspected_subject is None else pd.factorize(data.suspected_subject)[0]
    return replace(data, unit=pd.factorize(data.unit)[0], suspected_subject=suspected)


def personal_columns(table: Table, data: Dataset) -> list[pd.Series]:
    """The cells of every column that names people, whatever its role."""
    names = {data.roles.subject, *(each.column for each in data.identifiers if each.is_personal)}
    return [cells for name, cells in table.cells.items() if name in names]


def _read_keys(table: Table, roles: Roles) -> dict[str, Column]:
    keys = {}
    if roles.environment:
        keys["environment"] = environment_column(table, roles.environment_columns, roles.bins)
    elif roles.bins or roles.holdout:
        what = "Binning" if roles.bins else "Holding out"
        raise InputError(f"{what} needs an environment column.", Option("environment"))
    if roles.subject:
        keys["subject"] = table_column(table, roles.subject, ids=True)
    if roles.time:
        keys["time"] = time_column(table, roles.time)
    return keys


def _trained_on_none(roles: Roles, has_model: bool) -> str:
    """What it means for the user's model that every environment is held out."""
    if not (has_model or roles.predictions):
        raise InputError(
            "Every environment is held out. Leave at least one to train on, or audit a model of "
            "your own (--prediction)."
        )
    if roles.trained_on == "all":
        raise InputError(
            "Every environment is held out, yet your model is stated to have been trained on all "
            "of these rows. Hold out only those that it never saw, or change that statement.",
            Option("trained_on", ("none",)),
        )
    return "none"


def _read_input(table: Table, name: str, roles: Roles) -> Column:
    column = table_column(table, name, column_kind(roles, name))
    if column.kind == "numeric":
        check_magnitude(name, column.values.to_numpy(), _LARGEST_INPUT)
    elif len(column.values.cat.categories) > _MOST_LEVELS:
        raise InputError(
            f'Column "{name}" has more than {_MOST_LEVELS:,} different values, too many for a '
            "category. If it is an id, tag it as the subject, or else leave it out.",
            Option("ignore", (name,)),
        )
    return column


def _taken(values: pd.Series, rows: Mask) -> pd.Series:
    return pd.Series(values.array[rows], copy=False)


def _frame(columns: dict[str, pd.Series], names: tuple[str, ...], rows: int) -> pd.DataFrame:
    arrays = {name: columns[name].array for name in names}
    return pd.DataFrame(arrays, index=pd.RangeIndex(rows), copy=rows * len(names) < _MOST_TO_JOIN)


def _subject_codes(ids: pd.Series) -> Ints:
    """A row with no id is a subject of its own."""
    codes = pd.factorize(ids)[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _identify(
    table: Table,
    keep: Mask,
    inputs: dict[str, pd.Series],
    y: Floats,
    sites: pd.Series | None,
    roles: Roles,
) -> tuple[tuple[Identifier, ...], Ints | None]:
    """The columns that look like ids or names, and the subjects that one of them suggests."""

    def as_ids(name: str) -> pd.Series:
        return _taken(table_column(table, name, ids=True).values, keep)

    tagged = {roles.target, *roles.environment_columns, roles.time, roles.subject, *inputs}
    tagged |= {roles.event, roles.weight}
    untagged = [n for n in table.cells.columns if n not in tagged and named_like_people(n)]
    columns = inputs | {name: as_ids(name) for name in untagged}
    site = np.zeros(len(y), int) if sites is None else sites.cat.codes.to_numpy().astype(int)
    found = find_identifiers(columns, y, site, roles)
    for name in [each.column for each in found if each.kind == "subject" and each.column in inputs]:
        # Rows that share a filler, such as "no_file", are not one subject.
        if (ids := as_ids(name)).nunique() > columns[name].nunique():
            columns[name] = ids
            found = find_identifiers(columns, y, site, roles)
    for each in found:
        if each.kind == "subject":
            subjects = _subject_codes(columns[each.column])
            of_sites = (count_units(subjects, site) < FEWEST_SUBJECTS)[site].mean() > 0.5
            if named_like_subjects(each.column) or not of_sites:
                return tuple(found), subjects
    # An id with a value or two in each environment numbers the environments or their wards.
    return tuple(each for each in found if each.kind != "subject"), None
