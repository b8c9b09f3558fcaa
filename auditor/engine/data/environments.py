"""Reads the environment columns: which rows belong together, and which are held out."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import (
    FEWEST_SUBJECTS,
    InputError,
    Ints,
    Option,
    Roles,
    Table,
    count_units,
    format_names,
)
from auditor.engine.data.columns import Column, local_dates, local_days, table_column
from auditor.engine.data.identifiers import named_like_subjects
from auditor.engine.data.levels import find_level, require_levels
from auditor.engine.data.reading import ColumnReading

_MOST_ENVIRONMENTS = 500
_POOLED = "(small environments)"
_PERIODS = {"year": "%Y", "month": "%Y-%m"}
_BETWEEN = " / "
_BINS = ColumnReading(kind="categorical")


@dataclass(frozen=True)
class Environments:
    codes: Ints
    """-1 for a row that is left out, since its environment is too small to show even in a pool."""
    names: tuple[str, ...]
    held_out: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    external: bool = False
    """As `Dataset.external`."""


def environment_column(table: Table, columns: str | tuple[str, ...], rule: str | None) -> Column:
    """Each row's environment. That of several columns is such as "North / 2021", or else blank."""
    names = (columns,) if isinstance(columns, str) else columns
    binned = binned_column(table, names, rule)
    parts = [categories(table, name, rule if name == binned else None) for name in names]
    if len(parts) == 1:
        return parts[0]
    codes = np.column_stack([part.values.cat.codes for part in parts])
    known = (codes >= 0).all(axis=1)
    present, own = np.unique(codes[known], axis=0, return_inverse=True)
    cells = [
        [str(part.values.cat.categories[code]) for part, code in zip(parts, each, strict=True)]
        for each in present
    ]
    # Quotes keep "a / b" with "c" apart from "a" with "b / c".
    levels = [_BETWEEN.join(f"'{v}'" if _BETWEEN in v else v for v in cell) for cell in cells]
    by_row = np.full(len(codes), -1)
    by_row[known] = own.ravel()
    values = pd.Series(pd.Categorical.from_codes(by_row, pd.Index(levels)), table.cells.index)
    return Column(values, _BINS, tuple(note for part in parts for note in part.notes))


def binned_column(table: Table, names: tuple[str, ...], rule: str | None) -> str | None:
    """Of several columns, the bins are for the one of dates, or else of most different numbers."""
    if not rule or len(names) == 1:
        return names[0] if rule else None
    fitness = dict.fromkeys(names, (False, 0))
    for name in names:
        with suppress(InputError):
            column = table_column(table, name, "numeric")
            fitness[name] = column.reading.dates is not None, column.values.nunique()
    return max(names, key=fitness.__getitem__)


def _held_out_levels(levels: list[str], roles: Roles) -> list[str]:
    """Those that `roles.holdout` names. A value of one of several columns names all with it."""
    complaint = f'Column "{roles.environment_name}" has no environment'
    count = len(roles.environment_columns)
    if count < 2:
        return require_levels(levels, roles.holdout, complaint)
    cells = {level: level.split(_BETWEEN) for level in levels if level.count(_BETWEEN) == count - 1}
    values = [list(dict.fromkeys(cell[at] for cell in cells.values())) for at in range(count)]

    def named_by(typed: str) -> list[str]:
        if typed in levels:
            return [typed]
        meant = {at: find_level(values[at], typed) for at in range(count)}
        meant = {at: value for at, value in meant.items() if value is not None}
        if len(meant) > 1:
            raise InputError(
                f'"{typed}" is a value of more than one column of "{roles.environment_name}". '
                f'Name each environment to hold out in full, as in "{levels[0]}".'
            )
        if not meant and len(parts := typed.split("/")) == count:
            meant = {at: find_level(values[at], part) for at, part in enumerate(parts)}
        found = [n for n, cell in cells.items() if all(cell[at] == v for at, v in meant.items())]
        return found if meant and found else require_levels(levels, [typed], complaint)

    return [level for typed in roles.holdout for level in named_by(typed)]


def categories(table: Table, name: str, rule: str | None, edges: Sequence[float] = ()) -> Column:
    """The column as categories: its own values, or the bins of its dates or numbers.

    `rule` is "year", "month", a number of equally large bins, or edges such as "40,60".
    `edges` are what that rule gave for other rows.
    """
    if not rule:
        return table_column(table, name, "categorical")
    cells, column = table.cells[name], table_column(table, name, "numeric")
    dated = column.reading.dates
    if rule in _PERIODS:
        if dated is None:
            raise InputError(
                f'Column "{name}" holds no dates, so it cannot be binned by {rule}. Give a '
                "number of bins, or their edges.",
                Option("bin"),
            )
        spellings, dates = local_dates(table, column)
        periods = pd.Categorical(dates.strftime(_PERIODS[rule]))
        by_row = periods.take(spellings.codes, allow_fill=True)
        notes = (*column.notes, f'Column "{name}" was binned by {rule}.')
        return Column(pd.Series(by_row, cells.index, name=name), _BINS, notes)

    numbers = pd.Series(local_days(table, column), cells.index, name=name)
    edges = edges or bin_edges(table, column, rule)
    if not edges:
        raise InputError(f'Binning "{name}" by "{rule}" puts every row in one bin.', Option("bin"))
    if dated:
        edges = sorted({float(math.ceil(edge)) for edge in edges})
    shown = [str(np.datetime64(int(e), "D")) if dated else f"{e:.15g}" for e in edges]
    between = [f"{low} to under {high}" for low, high in itertools.pairwise(shown)]
    labels = [f"under {shown[0]}", *between, f"{shown[-1]} and over"]
    values = pd.cut(numbers, [-np.inf, *edges, np.inf], right=False, labels=labels)
    notes = (*column.notes, f'Column "{name}" was binned at {", ".join(shown)}.')
    return Column(values, _BINS, notes)


def bin_edges(table: Table, column: Column, rule: str) -> list[float]:
    """Those of a rule that part these rows. Years and months have none."""
    known = pd.Series(local_days(table, column)).dropna()
    edges = [] if rule in _PERIODS else _edges(known, rule)
    return [edge for edge in edges if known.min() < edge <= known.max()]


def read_environments(
    values: pd.Series | None, roles: Roles, subjects: Ints, unlabelled: list[str]
) -> Environments:
    """`values` is categorical with nothing missing, or None if the study has no environment.

    `unlabelled` are the column's other levels, whose rows have no outcome.
    """
    rows, column = len(subjects), roles.environment_name
    if values is None:
        return Environments(np.zeros(rows, dtype=int), ("all rows",))

    values = values.cat.remove_unused_categories()
    levels = list(values.cat.categories)
    # One with no outcomes may be named too, though nothing is trained on it anyway.
    held = set(_held_out_levels(levels + unlabelled, roles)).intersection(levels)
    if len(levels) == 1 and not (unlabelled or held):
        raise InputError(
            f'Column "{column}" has one value ("{levels[0]}") in all {rows:,} rows. '
            "An environment needs at least two: choose another column."
        )
    people = [name for name in roles.environment_columns if named_like_subjects(name)]
    if len(levels) >= FEWEST_SUBJECTS and not roles.bins and people:
        raise InputError(
            f'Column "{people[0]}" seems to name people, and a report names and describes each '
            "environment. Rename it if it names places, or else tag it as the subject.",
            Option("subject", (people[0],)),
        )
    codes = values.cat.codes.to_numpy().astype(int)
    tiny = count_units(subjects, codes) < FEWEST_SUBJECTS
    if tiny[codes].mean() > 0.5 or (~tiny).sum() > _MOST_ENVIRONMENTS:
        few = f", most of them with under {FEWEST_SUBJECTS} subjects" if tiny.mean() > 0.5 else ""
        raise InputError(
            f'Column "{column}" has {len(levels):,} different values in {rows:,} rows{few}: '
            "too many to be environments. Choose another column, or bin it: by year, by month, "
            "into a number of equal groups such as 4, or at edges such as 40,60.",
            Option("bin"),
        )
    small = [level for level, is_tiny in zip(levels, tiny, strict=True) if is_tiny]
    external = len(held) == len(levels)
    if not external and (refused := sorted(held.intersection(small))):
        raise InputError(
            f"{format_names(refused)} cannot be held out: scores on fewer than {FEWEST_SUBJECTS} "
            "subjects would show their outcomes. Hold out a larger environment."
        )

    names, notes = [level for level in levels if level not in small], []
    too_few = f"Environments with fewer than {FEWEST_SUBJECTS} subjects each were"
    listed = format_names(small, most=20)
    if len(np.unique(subjects[tiny[codes]])) >= FEWEST_SUBJECTS:
        names.append(_POOLED)
        notes.append(f'{too_few} pooled as "{_POOLED}": {listed}.')
    elif small:
        notes.append(f"{too_few} left out, as even pooled they would show an outcome: {listed}.")
    external |= len(held) == len(names)
    if len(names) > 50:
        notes.append(
            f"There are {len(names)} environments. Binning them (--bin) into larger groups would "
            "give narrower intervals."
        )
    position = pd.Index(names).get_indexer(pd.Index(np.where(tiny, _POOLED, levels)))
    held_out = () if external else tuple(sorted(names.index(level) for level in held))
    return Environments(position[codes], tuple(names), held_out, tuple(notes), external)


def _edges(known: pd.Series, rule: str) -> list[float]:
    try:
        if rule.isdigit() and len(known):
            shares = np.linspace(0, 1, min(int(rule), len(known)) + 1)[1:-1]
            return sorted({float(f"{edge:.6g}") for edge in np.quantile(known, shares)})
        return sorted({float(edge) for edge in rule.split(",") if edge.strip()})
    except ValueError:
        raise InputError(
            f'Cannot bin by "{rule}". Give year, month, a number of bins such as 4, or edges such '
            'as 40,60 (a single edge as "40,").',
            Option("bin"),
        ) from None
