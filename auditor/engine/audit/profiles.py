"""Each column's distribution and its relation to the target, by environment, for looking at.

These describe the rows and test nothing. They name levels, so they never enter a report.
"""

import contextlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import Floats, InputError, Ints, Roles, Table
from auditor.api.stats import quantile_edges
from auditor.engine.audit.preview import previewed_table
from auditor.engine.data.columns import Column, table_column
from auditor.engine.data.environments import environment_column
from auditor.engine.data.events import read_outcome
from auditor.engine.data.role_rules import column_kind
from auditor.engine.data.unlabelled import without_outcomes
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import Job

FEWEST_ROWS = 8
"""In a group whose mean target is given."""
_BARS = 12
_GROUPS = 5
_MOST_ENVIRONMENTS = 40
_MOST_PROFILED = 40_000
"""Columns times environments. Past it, fewer environments are kept."""


@dataclass(frozen=True)
class Profile:
    """One column. Each array has a row for each environment."""

    levels: tuple[str, ...]
    """Of the bars and groups of a category. Empty for numbers."""
    centres: Floats
    """(bars,) values of the column, or positions in `levels`."""
    shares: Floats
    """(environments, bars) of each environment's rows, so blanks leave a row short of 1."""
    x: Floats
    """(environments, groups) means of the column, in its fifths or at each of its few values."""
    y: Floats
    """(environments, groups) means of the target. NaN with too few rows."""


@dataclass(frozen=True)
class Profiles:
    environments: dict[str, int]
    """Rows in each, in the levels' order."""
    left_out: int
    """How many smaller environments there are besides."""
    target: str | None
    """What `Profile.y` is, such as 'Mean of "y"'."""
    columns: dict[str, Profile]
    unlabelled: tuple[str, ...] = ()
    """The environments that have no outcomes."""


@dataclass(frozen=True, kw_only=True)
class ProfileJob(Job):
    label: str = "Counting the values"

    def work(self, context: JobContext) -> Profiles:
        return profile_table(previewed_table(context)[0], self.study.roles)


def profile_table(table: Table, roles: Roles) -> Profiles:
    """Columns that cannot be typed are left out, and so are rows with no environment."""
    if column_of_sites := roles.environment or table.file_column:
        sites = environment_column(table, column_of_sites, roles.bins).values
    else:
        sites = pd.Series("All", table.cells.index, "category")
    sizes = sites.value_counts(sort=False)
    sizes = sizes[sizes > 0]
    most = min(_MOST_ENVIRONMENTS, max(4, _MOST_PROFILED // max(1, table.cells.shape[1])))
    kept = sizes[sizes.index.isin(sizes.nlargest(most).index)]
    codes = sites.cat.set_categories(list(kept.index)).cat.codes.to_numpy().astype(int)
    target, y = _target(table, roles)
    columns = {}
    for name in table.cells.columns:
        with contextlib.suppress(InputError):
            column = table_column(table, name, column_kind(roles, name))
            columns[name] = _profile(column, codes, kept.to_numpy(), y)
    environments = {str(name): int(rows) for name, rows in kept.items()}
    blank = sites[without_outcomes(sites, np.arange(len(y)), ~np.isnan(y))] if target else sites[:0]
    unlabelled = tuple(map(str, blank.unique()))
    return Profiles(environments, len(sizes) - len(kept), target, columns, unlabelled)


def _target(table: Table, roles: Roles) -> tuple[str | None, Floats]:
    """Of several classes, the commonest is set against the rest."""
    if roles.target is not None:
        with contextlib.suppress(InputError):
            target = read_outcome(table, roles)
            if target.follow_up is not None:
                return f"Share seen to have the {target.classes[1]}", target.values
            if not target.classes:
                return f'Mean of "{target.name}"', target.values
            known = ~np.isnan(target.values)
            commonest = int(np.bincount(target.values[known].astype(int)).argmax())
            shown = 1 if target.task == "binary" else commonest
            label = f'Share with "{target.name}" = {target.classes[shown]}'
            return label, np.where(known, target.values == shown, np.nan)
    return None, np.full(len(table.cells), np.nan)


def _profile(column: Column, environment: Ints, sizes: Ints, y: Floats) -> Profile:
    levels: tuple[str, ...] = ()
    if column.kind == "categorical":
        levels, x = _commonest(column.values)
    else:
        x = column.values.to_numpy()
    known = ~np.isnan(x) & (environment >= 0)
    x, y, environment = x[known], y[known], environment[known]
    ordered = np.sort(x)
    centres = np.arange(float(len(levels))) if levels else np.unique(ordered)
    if len(centres) <= _BARS:
        bars = groups = np.searchsorted(centres, x)
        width = len(centres)
    else:
        # The end bars take in the outer half per cent, so that one wild value flattens nothing.
        low, high = ordered[len(x) // 200], ordered[-1 - len(x) // 200]
        if low == high:
            low, high = ordered[0], ordered[-1]
        edges = np.linspace(low, high, _BARS + 1)
        centres = (edges[:-1] + edges[1:]) / 2
        bars = np.searchsorted(edges[1:-1], x, side="right")
        groups = np.searchsorted(quantile_edges(x, _GROUPS), x)
        width = _GROUPS

    def total(codes: Ints, across: int, weights: Floats | None = None) -> Floats:
        cells = np.bincount(environment * across + codes, weights, len(sizes) * across)
        return cells.reshape(len(sizes), across).astype(float)

    scored = (~np.isnan(y)).astype(float)
    rows = total(groups, width, scored)
    rows[rows < FEWEST_ROWS] = np.nan
    means = (total(groups, width, each * scored) / rows for each in (x, np.nan_to_num(y)))
    return Profile(levels, centres, total(bars, len(centres)) / sizes[:, None], *means)


def _commonest(values: pd.Series) -> tuple[tuple[str, ...], Floats]:
    """The levels that get a bar, in their own order, and each row's position among them."""
    codes, names = values.cat.codes.to_numpy(), values.cat.categories
    sizes = np.bincount(codes[codes >= 0], minlength=len(names))
    lumped = len(names) > _BARS
    kept = np.sort(np.argsort(-sizes, kind="stable")[: _BARS - 1 if lumped else _BARS])
    position = np.append(np.full(len(names), float(len(kept))), np.nan)
    position[kept] = np.arange(len(kept))
    others = [f"({len(names) - len(kept):,} other levels)"] if lumped else []
    return (*map(str, names[kept]), *others), position[codes]
