"""Columns that are a finer name for the environment, as a hospital is for its country."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.api import Dataset, Ints, Roles, count_distinct
from auditor.api.stats import is_category
from auditor.engine.data.grouping_columns import GroupingColumn
from auditor.engine.data.identifiers import named_like_people

# Of the rows outside the largest environment, the share that may lie away from their value's own.
_MOST_STRAYS = 0.05
_FEWEST_ROWS = 10
_FEWEST_SUBJECTS_IN_A_PLACE = 2.5
# Fewer levels than this, under a name that is no place's, may be one scale spelled in two ways.
_FEWEST_UNNAMED = 7


def is_nested(column: GroupingColumn, environment: Ints) -> bool:
    """Whether its values repeat, and each occurs in one environment, but for a few stray rows."""
    if not environment.any():
        return False
    sizes = np.bincount(column.codes + 1)
    repeats = (sizes[column.codes + 1] > 1) & (column.codes >= 0)
    if repeats.sum() < 0.8 * (len(environment) - sizes[0]) or repeats.mean() < 0.5:
        return False
    codes, where = column.codes[repeats], environment[repeats]
    elsewhere = len(where) - np.bincount(where).max()
    span = int(where.max()) + 1
    cell, cells = pd.factorize(codes * span + where)
    at_home = pd.Series(np.bincount(cell)).groupby(cells // span).max().sum()
    return bool(elsewhere >= _FEWEST_ROWS and len(where) - at_home <= _MOST_STRAYS * elsewhere)


def is_interleaved(column: GroupingColumn, environment: Ints) -> bool:
    """Whether a nested column's numbers pass from one environment to another and back again.

    Those of a measurement whose ranges merely do not overlap never do.
    """
    homes = pd.Series(environment).groupby(column.numbers).first().to_numpy()
    return bool(np.count_nonzero(np.diff(homes)) >= 2 * count_distinct(environment))


def without_nested(
    data: Dataset, columns: list[GroupingColumn], given: Roles
) -> tuple[Dataset, list[str]]:
    """Without the nested inputs that the user did not ask for, and a note on each nested one.

    `given` are the roles before any default was filled in.
    """
    ids = {each.column for each in data.identifiers if each.kind != "people"}
    inputs = [each for each in columns if each.is_input and each.name not in ids]
    # Whatever names or describes one person is nested too, if people stay at one site.
    most = count_distinct(data.subjects) / _FEWEST_SUBJECTS_IN_A_PLACE
    places = [each for each in inputs if _names_places(each, data.environment)]
    nested = [each.name for each in places if each.codes.max() < most]
    asked = {*given.covariates, *given.tiered, *given.subgroups, *data.roles.confounders}
    left_out = [name for name in nested if name not in asked]
    if len(left_out) == data.x.shape[1]:
        left_out = []
    notes = []
    for name in nested:
        fact = (
            f'Each value of "{name}" belongs to one "{data.roles.environment_name}", so it was '
            "taken for a finer name for the place"
        )
        notes.append(
            f"{fact} and left out of the inputs: no model could use it at a new one. To keep it, "
            "list the inputs (--covariate). If it is a measurement, code it alike everywhere."
            if name in left_out
            else f"{fact}. It stays an input, but environments are not compared on it."
        )
    kept = tuple(name for name in nested if name not in left_out)
    if not left_out:
        return replace(data, nested=kept), notes
    covariates = tuple(name for name in data.roles.covariates if name not in left_out)
    roles = {"covariates": covariates, "ignore": (*data.roles.ignore, *left_out)}
    new = data.unlabelled
    data = replace(
        data,
        x=data.x.drop(columns=left_out),
        roles=data.roles.model_copy(update=roles),
        nested=kept,
        unlabelled=new and replace(new, x=new.x.drop(columns=left_out)),
    )
    return data, notes


def _names_places(column: GroupingColumn, environment: Ints) -> bool:
    """In doubt it is a measurement, since to leave one out would hide a real difference."""
    if column.is_date or column.is_time or column.is_calendar or not column.holds_codes:
        return False
    if column.named_like_trait:
        return False
    if column.named_like_place or named_like_people(column.name):
        return column.named_like_place and is_nested(column, environment)
    groups, fewest = column.codes.max() + 1, max(_FEWEST_UNNAMED, 2 * count_distinct(environment))
    if groups < fewest or not is_nested(column, environment):
        return False
    if is_category(column.values):
        return not column.values.cat.ordered or is_interleaved(column, environment)
    # Codes are handed out in turn, so they leave few gaps.
    dense = np.nanmax(column.numbers) - np.nanmin(column.numbers) < 3 * groups
    return bool(dense) and is_interleaved(column, environment)
