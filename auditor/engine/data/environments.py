"""Reads the environment column: which rows belong together, and which are held out."""

import itertools
import math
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
from auditor.engine.data.columns import Column, table_column
from auditor.engine.data.dates import DATE, MONTH, days_since_1970, read_dates
from auditor.engine.data.identifiers import named_like_subjects
from auditor.engine.data.levels import require_levels
from auditor.engine.data.reading import ColumnReading
from auditor.engine.data.spellings import Spellings

_MOST_ENVIRONMENTS = 500
_POOLED = "(small environments)"
_PERIODS = {"year": "%Y", "month": "%Y-%m"}
_BINS = ColumnReading(kind="categorical")


@dataclass(frozen=True)
class Environments:
    codes: Ints
    """-1 for a row that is left out, since its environment is too small to show even in a pool."""
    names: tuple[str, ...]
    held_out: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()


def environment_column(table: Table, name: str, rule: str | None) -> Column:
    """The column as categories: its own values, or the bins of its dates or numbers.

    `rule` is "year", "month", a number of equally large bins, or edges such as "40,60".
    """
    if not rule:
        return table_column(table, name, "categorical")
    cells, column = table.cells[name], table_column(table, name, "numeric")
    numbers, dated = column.values, column.reading.dates
    if dated is not None:
        # New Year comes when the clock on the wall says so, and not in UTC.
        spellings, _ = Spellings.of(cells, table.notation(name)).without_missing()
        dates, _ = read_dates(spellings, spellings.matching(f"{DATE}|{MONTH}"), dated, local=True)
        numbers = pd.Series(spellings.spread(days_since_1970(dates)), cells.index, name=name)
    if rule in _PERIODS:
        if dated is None:
            raise InputError(
                f'Column "{name}" holds no dates, so it cannot be binned by {rule}. Give a '
                "number of bins, or their edges.",
                Option("bin"),
            )
        periods = pd.Categorical(dates.strftime(_PERIODS[rule]))
        by_row = periods.take(spellings.codes, allow_fill=True)
        notes = (*column.notes, f'Column "{name}" was binned by {rule}.')
        return Column(pd.Series(by_row, cells.index, name=name), _BINS, notes)

    known = numbers.dropna()
    edges = [edge for edge in _edges(known, rule) if known.min() < edge <= known.max()]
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


def read_environments(
    values: pd.Series | None, roles: Roles, subjects: Ints, unlabelled: list[str]
) -> Environments:
    """`values` is categorical with nothing missing, or None if the study has no environment.

    `unlabelled` are the column's other levels, whose rows have no outcome.
    """
    rows, column = len(subjects), roles.environment
    if values is None:
        return Environments(np.zeros(rows, dtype=int), ("all rows",))

    values = values.cat.remove_unused_categories()
    levels = list(values.cat.categories)
    if len(levels) == 1 and not unlabelled:
        raise InputError(
            f'Column "{column}" has one value ("{levels[0]}") in all {rows:,} rows. '
            "An environment needs at least two: choose another column."
        )
    if len(levels) >= FEWEST_SUBJECTS and not roles.bins and named_like_subjects(str(column)):
        raise InputError(
            f'Column "{column}" seems to name people, and a report names and describes each '
            "environment. Rename it if it names places, or else tag it as the subject.",
            Option("subject", (str(column),)),
        )
    # One with no outcomes may be named too, though nothing is trained on it anyway.
    complaint = f'Column "{column}" has no environment'
    held = set(require_levels(levels + unlabelled, roles.holdout, complaint)).intersection(levels)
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
    if refused := sorted(held.intersection(small)):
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
    if len(held) == len(names):
        raise InputError("Every environment is held out. Leave at least one to train on.")
    if len(names) > 50:
        notes.append(
            f"There are {len(names)} environments. Binning them (--bin) into larger groups would "
            "give narrower intervals."
        )
    position = pd.Index(names).get_indexer(pd.Index(np.where(tiny, _POOLED, levels)))
    held_out = tuple(sorted(names.index(level) for level in held))
    return Environments(position[codes], tuple(names), held_out, tuple(notes))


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
