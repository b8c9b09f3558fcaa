"""Applies the roles to a table, giving the dataset that plugins see."""

import difflib
import fnmatch
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditor.api import Dataset, InputError, Roles, Source, Table, format_names
from auditor.engine.binning import bin_column
from auditor.engine.columns import Column, Kind, type_column
from auditor.engine.duplicates import independent_units
from auditor.engine.environments import read_environments
from auditor.engine.target import read_target

_FEWEST_ROWS = 20
_MOST_LEVELS = 500_000


@dataclass(frozen=True)
class Binding:
    data: Dataset
    rows_read: int
    dropped: dict[str, int]
    notes: tuple[str, ...]


def complete_roles(
    roles: Roles, columns: list[str], file_column: str | None, source: Source
) -> Roles:
    """Check the roles against the columns, and fill in the environment and the covariates."""
    embedding = [
        column
        for name in roles.embedding
        for column in ([name] if name in columns else fnmatch.filter(columns, name) or [name])
    ]
    roles = roles.model_copy(update={"embedding": tuple(dict.fromkeys(embedding))})
    outputs = [c for name in roles.predictions for c in prediction_columns(name, columns)]
    _check_names(roles, columns, outputs)
    environment = roles.environment or file_column
    confounders = tuple(dict.fromkeys(roles.confounders + roles.orthogonalise))
    inputs = roles.covariates + roles.tiered + roles.embedding
    if not roles.covariates and not source.has_images:
        tagged = {roles.target, environment, roles.subject, file_column, *confounders, *outputs}
        tagged.update(roles.ignore)
        inputs += tuple(name for name in columns if name not in tagged)
    covariates = tuple(filter(set(inputs).__contains__, columns))
    roles = roles.model_copy(
        update={"environment": environment, "confounders": confounders, "covariates": covariates}
    )
    _check_conflicts(roles)
    return roles


def prediction_columns(name: str, columns: list[str]) -> list[str]:
    """The column of that name, or else one column for each class."""
    by_class = [column for column in columns if column.startswith(f"{name}_")]
    return by_class if name not in columns and len(by_class) > 1 else [name]


def column_kind(roles: Roles, name: str) -> Kind | None:
    """The type that the user asked for, if any."""
    if name in roles.categorical:
        return "categorical"
    return "numeric" if name in roles.numeric + roles.embedding else None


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
    typing_notes = [note for column in keys.values() for note in column.notes]
    for name in dict.fromkeys(roles.covariates + roles.confounders):
        column = type_column(cells[name], column_kind(roles, name))
        if column.kind == "categorical" and len(column.values.cat.categories) > _MOST_LEVELS:
            raise InputError(
                f'Column "{name}" has more than {_MOST_LEVELS:,} different values, too many for a '
                "category. If it is an id, tag it as the subject or leave it out (--ignore)."
            )
        inputs[name] = column.values.array[keep]
        typing_notes += column.notes

    def frame(names: tuple[str, ...], copy: bool = True) -> pd.DataFrame:
        columns = {name: inputs[name] for name in names}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(unit)), copy=copy)

    copies = []
    if not roles.subject and table.arrays is None:
        unit = independent_units(frame(tuple(inputs), copy=False), target.values)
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
    notes += _uninformative(data)
    rows_read = len(cells) + sum(table.dropped.values())
    return Binding(data, rows_read, dropped, tuple(notes))


def _check_names(roles: Roles, columns: list[str], outputs: list[str]) -> None:
    single = [name for name in (roles.target, roles.environment, roles.subject) if name is not None]
    several = roles.confounders + roles.orthogonalise + roles.covariates + roles.tiered
    several += (*roles.embedding, *outputs)
    present = set(columns)
    for name in (*single, *several, *roles.ignore, *roles.categorical, *roles.numeric):
        if name not in present:
            by_case = {column.casefold(): column for column in columns}
            close = difflib.get_close_matches(name.casefold(), by_case, n=1)
            hint = (
                f'Did you mean "{by_case[close[0]]}"?'
                if close
                else f"The columns are {format_names(columns, most=20)}."
            )
            raise InputError(f'There is no column "{name}". {hint}')


def _check_conflicts(roles: Roles) -> None:
    tags: dict[str, set[str | None]] = {
        "the target": {roles.target},
        "the environment": {roles.environment},
        "the subject": {roles.subject},
        "a confounder": set(roles.confounders),
        "a covariate": set(roles.covariates),
        "a prediction": set(roles.predictions),
        "ignored": set(roles.ignore),
        "causal": set(roles.causal),
        "arguably causal": set(roles.arguably_causal),
        "anti-causal": set(roles.anti_causal),
        "categorical": set(roles.categorical),
        "numeric": set(roles.numeric),
    }
    exclusive = {
        "the target": ["the environment", "the subject", "a confounder", "a covariate", "ignored"],
        "the environment": ["the subject", "a covariate", "ignored"],
        "the subject": ["a confounder", "a covariate"],
        "a prediction": ["the target", "the environment", "the subject", "a confounder"],
        "ignored": ["a confounder", "a covariate"],
        "causal": ["arguably causal", "anti-causal"],
        "arguably causal": ["anti-causal"],
        "categorical": ["numeric"],
    }
    for first, others in exclusive.items():
        for second in others:
            if both := sorted(name for name in tags[first] & tags[second] if name is not None):
                raise InputError(f'Column "{both[0]}" cannot be both {first} and {second}.')


def _check_enough(rows: int, dropped: dict[str, int]) -> None:
    if rows < _FEWEST_ROWS:
        lost = ", ".join(f"{count:,} ({reason})" for reason, count in dropped.items())
        raise InputError(
            f"Only {rows} rows can be used, and an audit needs at least {_FEWEST_ROWS}."
            + (f" Left out: {lost}." if lost else "")
        )


def _uninformative(data: Dataset) -> list[str]:
    """Say which covariates are blank or constant, everywhere or throughout an environment."""
    known = data.x.notna()
    blank = [name for name in data.x if not known[name].any()]
    constant = [name for name in data.x if known[name].all() and data.x[name].nunique() == 1]
    notes = [
        f"{what} in every row, and so of no use to a model: {format_names(map(str, names))}."
        for what, names in (("Blank", blank), ("Constant", constant))
        if names
    ]
    counts = known.drop(columns=blank).groupby(data.environment).sum()
    large = np.bincount(data.environment) >= _FEWEST_ROWS
    for code in np.flatnonzero(large & (counts == 0).any(axis=1).to_numpy())[:10]:
        names = counts.columns[counts.loc[code] == 0]
        notes.append(f'Blank throughout "{data.environments[code]}": {format_names(names)}.')
    return notes
