"""Applies the roles to a table, giving the dataset that plugins see."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditor.api import Dataset, InputError, Roles, Source, Table
from auditor.engine.binning import bin_column
from auditor.engine.blank_columns import describe_blank_columns
from auditor.engine.columns import Column, type_column
from auditor.engine.duplicates import independent_units
from auditor.engine.environments import read_environments
from auditor.engine.reading import ColumnReading
from auditor.engine.role_rules import column_kind, complete_roles
from auditor.engine.target import read_target

_FEWEST_ROWS = 20
_MOST_LEVELS = 500_000
# In cells. pandas is quicker on columns joined in one block, but joining them takes two copies.
_MOST_TO_JOIN = 20_000_000


@dataclass(frozen=True)
class Binding:
    data: Dataset
    rows_read: int
    dropped: dict[str, int]
    notes: tuple[str, ...]
    readings: dict[str, ColumnReading]
    """How each covariate and confounder was read."""


def bind(table: Table, roles: Roles, source: Source) -> Binding:
    cells = table.cells
    roles = complete_roles(roles, list(cells.columns), table.file_column, source)
    if roles.target is None:
        raise InputError("No target is chosen. Name the column to predict (--target).")

    target = read_target(cells[roles.target], roles, column_kind(roles, roles.target))
    keys: dict[str, Column] = {}
    if roles.bins and not roles.environment:
        raise InputError("Binning needs an environment column (--environment).")
    if roles.environment and roles.bins:
        keys["environment"] = bin_column(cells[roles.environment], roles.bins)
    elif roles.environment:
        keys["environment"] = type_column(cells[roles.environment], "categorical")
    if roles.subject:
        keys["subject"] = type_column(cells[roles.subject], identifier=True)

    keep = ~np.isnan(target.values)
    dropped = {**table.dropped, "missing target": int((~keep).sum())}
    for role, column in keys.items():
        known = column.values.notna().to_numpy()
        dropped[f"missing {role}"] = int((keep & ~known).sum())
        keep &= known
    dropped = {reason: count for reason, count in dropped.items() if count}
    _check_enough(int(keep.sum()), dropped)
    target = target.restricted_to(keep)

    sites = keys["environment"].values[keep] if "environment" in keys else None
    environments = read_environments(sites, roles, int(keep.sum()))
    unit = pd.factorize(keys["subject"].values[keep])[0] if roles.subject else np.arange(keep.sum())
    if unit.max() < 4:
        raise InputError(
            f'Column "{roles.subject}" names only {unit.max() + 1} subjects, too few to split. '
            "The subject column should identify each person."
        )
    inputs: dict[str, Any] = {}
    readings = {}
    typing_notes = [note for column in keys.values() for note in column.notes]
    for name in dict.fromkeys(roles.covariates + roles.confounders):
        column = type_column(cells[name], column_kind(roles, name))
        if column.kind == "categorical" and len(column.values.cat.categories) > _MOST_LEVELS:
            raise InputError(
                f'Column "{name}" has more than {_MOST_LEVELS:,} different values, too many for a '
                "category. If it is an id, tag it as the subject or leave it out (--ignore)."
            )
        inputs[name], readings[name] = column.values.array[keep], column.reading
        typing_notes += column.notes

    def frame(names: tuple[str, ...]) -> pd.DataFrame:
        columns = {name: inputs[name] for name in names}
        return pd.DataFrame(
            columns, index=pd.RangeIndex(len(unit)), copy=cells.size < _MOST_TO_JOIN
        )

    copies = []
    if not roles.subject and table.arrays is None:
        unit = independent_units(frame(tuple(inputs)), target.values)
        if repeated := len(unit) - unit.max() - 1:
            copies.append(
                f"{repeated:,} rows repeat another row in every input and the target. Copies were "
                "kept on one side of every split, and count once in every test."
            )

    data = Dataset(
        x=frame(roles.covariates),
        z=frame(roles.confounders),
        arrays=None if table.arrays is None else table.arrays.take(keep),
        environment=environments.codes,
        environments=environments.names,
        unit=unit,
        row=cells.index.to_numpy()[keep],
        y=target.values.astype(int) if target.classes else target.values,
        task=target.task,
        classes=target.classes,
        held_out=environments.held_out,
        roles=roles.model_copy(update={"task": target.task}),
    )
    notes = [*table.notes, *target.notes, *environments.notes, *copies, *typing_notes]
    notes += describe_blank_columns(data, _FEWEST_ROWS)
    rows_read = len(cells) + sum(table.dropped.values())
    return Binding(data, rows_read, dropped, tuple(notes), readings)


def _check_enough(rows: int, dropped: dict[str, int]) -> None:
    if rows < _FEWEST_ROWS:
        lost = ", ".join(f"{count:,} ({reason})" for reason, count in dropped.items())
        raise InputError(
            f"Only {rows} rows can be used, and an audit needs at least {_FEWEST_ROWS}."
            + (f" Left out: {lost}." if lost else "")
        )
