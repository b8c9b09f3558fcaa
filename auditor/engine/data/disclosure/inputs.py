"""The rows as a check sees them, and as a model that will be saved sees them."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from auditor.api import (
    FEWEST_SUBJECTS,
    Dataset,
    Floats,
    InputError,
    Ints,
    Mask,
    Rows,
    count_units,
    format_names,
)
from auditor.api.stats import is_category
from auditor.engine.data.reading import OTHER_LEVELS

WITHHELD = "(withheld"
"""How the stand-in for a level starts, as in "(withheld 17)"."""

Limits = tuple[Floats, Floats]
AnyRows = TypeVar("AnyRows", bound=Rows)


def rows_for_checks(
    data: Dataset, limits: Limits | None, rare: dict[str, Mask] | None = None
) -> Dataset:
    """With `clusters` as the units, and a numbered stand-in for each level that may not be named.

    Rows that shared a level still do, so no statistic changes. `limits` are for the scans, and
    `rare` are the `rare_levels` of these very rows, if they are known already.
    """
    personal = {each.column for each in data.identifiers if each.is_personal}
    changed, unlabelled = {}, {}
    columns = input_columns(data)
    rare = rare_levels(columns, data) if rare is None else rare
    for name, values in columns.items():
        if name in personal or (name in rare and rare[name].any()):
            changed[name] = _disguised(values, None if name in personal else rare[name])
            if data.unlabelled is not None and name in data.roles.inputs:
                unlabelled[name] = _disguised_alike(data.unlabelled, name, values, changed[name])
    return replace(
        _with_columns(data, changed),
        unit=data.clusters,
        arrays=data.arrays and replace(data.arrays, limits=limits),
        unlabelled=data.unlabelled and _with_columns(data.unlabelled, unlabelled),
    )


def rows_for_saving(train: Dataset) -> tuple[Dataset, list[str]]:
    """The rows that a model which will be saved may learn from, and what was changed in them.

    Whatever levels a method then keeps are no one's own. For ranges, see `with_pooled_ends`.
    """
    notes, train = [], replace(train, subgroups=pd.DataFrame(), dates=pd.DataFrame())
    columns = input_columns(train)
    personal = [e.column for e in train.identifiers if e.is_personal and e.column in columns]
    if confounders := [name for name in personal if name in train.z]:
        raise InputError(
            f"The confounder {format_names(confounders)} seems to name people, so a model that "
            "controls for it cannot be saved. Tag it as the subject, or leave it out."
        )
    if personal:
        notes.append(f"The saved model leaves out {format_names(personal)}: it may name people.")
        train = replace(train, x=train.x.drop(columns=personal))
        if train.x.columns.empty and train.arrays is None and not train.supplied:
            raise InputError(f"{notes[0]} No input is then left.")
    changed, pooled = {}, []
    for name, values in input_columns(train).items():
        if not is_category(values):
            continue
        values = values.cat.remove_unused_categories()
        rare = rare_levels({name: values}, train)[name]
        changed[name] = _with_pooled_levels(values, rare, train)
        if rare.any():
            pooled.append(name)
    if pooled:
        notes.append(
            f"The saved model does not tell apart the levels of {format_names(pooled)} that fewer "
            f"than {FEWEST_SUBJECTS} subjects have."
        )
    arrays = train.arrays and replace(train.arrays, limits=voxel_limits(train))
    return replace(_with_columns(train, changed), arrays=arrays, unlabelled=None), notes


def with_pooled_ends(train: Dataset) -> Dataset:
    """With the most extreme subjects at each end of each number given their mean.

    These are the rows for a method that keeps a minimum or a maximum. A cap would bias its slopes.
    """
    numbers = numeric_inputs(train)
    changed = {name: pd.Series(_pooled_ends(numbers[name], train.subjects)) for name in numbers}
    y = (
        _pooled_ends(train.y, train.subjects)
        if train.task in ("ordinal", "continuous")
        else train.y
    )
    return replace(_with_columns(train, changed), y=y)


def voxel_limits(data: Dataset) -> Limits | None:
    """Each voxel's range without the few subjects at either end, widened by half on each side.

    Within it, a lesion that one person has leaves no outline in an average.
    """
    if (scans := data.arrays) is None:
        return None
    # For each sign and voxel, the highest values so far, one for each subject and the least first.
    tops = np.full((2, FEWEST_SUBJECTS, np.prod(scans.shape)), -np.inf, dtype=np.float32)
    for rows in pd.Series(data.row).groupby(data.subjects).indices.values():
        own = scans.read(np.asarray(rows)).reshape(len(rows), -1)
        for top, values in zip(tops, (-own.min(axis=0), own.max(axis=0)), strict=True):
            voxels = np.flatnonzero(values > top[0])
            top[0, voxels] = values[voxels]
            top[:, voxels] = np.sort(top[:, voxels], axis=0)
    low, high = np.sort([-tops[0, 0], tops[1, 0]], axis=0).reshape(2, *scans.shape)
    return low - (high - low) / 2, high + (high - low) / 2


def input_columns(rows: Rows) -> dict[str, pd.Series]:
    return {str(name): values for frame in _frames(rows).values() for name, values in frame.items()}


def numeric_inputs(rows: Rows) -> dict[str, Floats]:
    return {name: v.to_numpy() for name, v in input_columns(rows).items() if not is_category(v)}


def rare_levels(columns: dict[str, pd.Series], data: Dataset) -> dict[str, Mask]:
    """For each level of each of these that is a category, whether too few subjects have it."""
    found, enough = {}, FEWEST_SUBJECTS * np.bincount(data.subjects).max()
    for name, values in columns.items():
        if not is_category(values):
            continue
        codes, size = values.array.codes + np.intp(1), len(values.array.categories) + 1
        # No few subjects could have `enough` rows, so only the other levels' need counting.
        counts = np.bincount(codes, minlength=size)
        rare = counts < FEWEST_SUBJECTS
        if (unsure := ~rare & (counts < enough)).any():
            rows = unsure.take(codes).nonzero()[0]
            rare |= unsure & (count_units(data.subjects[rows], codes[rows], size) < FEWEST_SUBJECTS)
        found[name] = rare[1:]
    return found


def extreme_rows(values: Floats, subjects: Ints) -> Ints:
    """The rows of the highest values, down to that of the fifth subject. None if five share one."""
    known = np.flatnonzero(~np.isnan(values))
    size = 8 * FEWEST_SUBJECTS
    while len(known):
        # With one position alone, numpy is very slow where most values are equal.
        top = known[np.argpartition(-values[known], [0, min(size, len(known) - 1)])[:size]]
        top = top[np.argsort(-values[top])]
        firsts = np.sort(np.unique(subjects[top], return_index=True)[1])
        highest = values[top[firsts[:FEWEST_SUBJECTS]]]
        if len(highest) == FEWEST_SUBJECTS or size >= len(known):
            shared = len(highest) == FEWEST_SUBJECTS and highest.min() == highest.max()
            return known[:0] if shared else known[values[known] >= highest.min()]
        size *= 8
    return known


def _disguised(values: pd.Series, rare: Mask | None) -> pd.Series:
    """With stand-ins for the `rare` levels, or for all."""
    if not is_category(values):
        if values.is_unique:
            # The order of ids can leak the target, which a check must still be able to find.
            return values.rank()
        values = values.astype("category")
    levels = np.array(values.cat.categories, dtype=object)
    hidden = np.arange(len(levels)) if rare is None else np.flatnonzero(rare)
    levels[hidden] = [f"{WITHHELD} {code + 1})" for code in hidden]
    return values.cat.rename_categories(pd.Index(levels, dtype=str))


def _disguised_alike(rows: Rows, name: str, before: pd.Series, after: pd.Series) -> pd.Series:
    """The same column of other rows. Numeric ids that only those rows have become blank."""
    values = input_columns(rows)[name]
    if is_category(values):
        return values.cat.rename_categories(list(after.cat.categories))
    known = pd.Series(after.array, index=before.to_numpy())
    return known[~known.index.duplicated()].reindex(values.to_numpy()).reset_index(drop=True)


def _frames(rows: Rows) -> dict[str, Any]:
    return {name: getattr(rows, name) for name in ("x", "z", "subgroups") if hasattr(rows, name)}


def _with_columns(rows: AnyRows, columns: dict[str, pd.Series]) -> AnyRows:
    frames = {field: frame.copy(deep=False) for field, frame in _frames(rows).items()}
    for frame in frames.values():
        for name in filter(frame.__contains__, columns):
            frame[name] = columns[name]
    return replace(rows, **frames)


def _with_pooled_levels(values: pd.Series, rare_level: Mask, data: Dataset) -> pd.Series:
    """Rare levels become one level, or blanks if even that one would be rare."""
    rare = values.isin(values.cat.categories[rare_level]).to_numpy()
    common = values.mask(rare).cat.remove_unused_categories()
    if len(np.unique(data.subjects[rare])) < FEWEST_SUBJECTS:
        return common
    levels = common.cat.categories.union([OTHER_LEVELS], sort=False)
    return common.cat.set_categories(levels).mask(rare, OTHER_LEVELS)


def _pooled_ends(values: Floats, subjects: Ints) -> Floats:
    values = values.copy()
    for sign in (1, -1):
        if len(rows := extreme_rows(sign * values, subjects)):
            values[rows] = values[rows].mean()
    return values
