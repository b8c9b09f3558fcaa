"""Reads the environment column: which rows belong together, and which are held out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, InputError, Ints, Roles, count_units, format_names
from auditor.engine.data.identifiers import named_like_subjects
from auditor.engine.data.levels import find_level

_MOST_ENVIRONMENTS = 500
_POOLED = "(small environments)"


@dataclass(frozen=True)
class Environments:
    codes: Ints
    """-1 for a row that is left out, since its environment is too small to show even in a pool."""
    names: tuple[str, ...]
    held_out: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()


def read_environments(
    values: pd.Series | None, roles: Roles, subjects: Ints, unlabelled: list[str]
) -> Environments:
    """`values` is categorical with nothing missing, or None if the study has no environment.

    `unlabelled` are the column's other levels, whose rows have no outcome.
    """
    rows, column = len(subjects), roles.environment
    if values is None:
        if roles.holdout:
            raise InputError("Holding out needs an environment column (--environment).")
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
            "environment. Tag it as the subject (--subject), or rename it if it names places."
        )
    held = _held_out(levels, roles, unlabelled)
    codes = values.cat.codes.to_numpy().astype(int)
    tiny = count_units(subjects, codes) < FEWEST_SUBJECTS
    if tiny[codes].mean() > 0.5 or (~tiny).sum() > _MOST_ENVIRONMENTS:
        few = f", most of them with under {FEWEST_SUBJECTS} subjects" if tiny.mean() > 0.5 else ""
        raise InputError(
            f'Column "{column}" has {len(levels):,} different values in {rows:,} rows{few}: '
            "too many to be environments. Bin it (--bin year, --bin month, --bin 4 for four equal "
            "groups, or --bin 40,60 for edges), or choose another column."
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


def _held_out(levels: list[str], roles: Roles, unlabelled: list[str]) -> set[str]:
    """One with no outcomes may be named too, though nothing is trained on it anyway."""
    held = set()
    for typed in roles.holdout:
        level = find_level(levels + unlabelled, typed)
        if level is None:
            raise InputError(
                f'Column "{roles.environment}" has no environment "{typed}" to hold out. '
                f"It has {format_names(levels + unlabelled, most=20)}."
            )
        held.add(level)
    return held.intersection(levels)
