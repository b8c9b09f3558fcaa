"""Reads the environment column: which rows belong together, and which are held out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import InputError, Ints, Roles, format_names
from auditor.engine.levels import find_level

_FEWEST_ROWS = 5
_MOST_ENVIRONMENTS = 500
_POOLED = "(small environments)"


@dataclass(frozen=True)
class Environments:
    codes: Ints
    names: tuple[str, ...]
    held_out: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()


def read_environments(values: pd.Series | None, roles: Roles, rows: int) -> Environments:
    """`values` is categorical with nothing missing, or None if the study has no environment."""
    if values is None:
        if roles.holdout:
            raise InputError("Holding out needs an environment column (--environment).")
        return Environments(np.zeros(rows, dtype=int), ("all rows",))

    values = values.cat.remove_unused_categories()
    levels = list(values.cat.categories)
    codes = values.cat.codes.to_numpy().astype(int)
    if len(levels) == 1:
        raise InputError(
            f'Column "{roles.environment}" has one value ("{levels[0]}") in all {rows:,} rows. '
            "An environment needs at least two: choose another column."
        )
    held = _held_out(levels, roles)
    sizes = np.bincount(codes)
    tiny = sizes < _FEWEST_ROWS
    if sizes[tiny].sum() > rows / 2 or (~tiny).sum() > _MOST_ENVIRONMENTS:
        raise InputError(
            f'Column "{roles.environment}" has {len(levels):,} different values in {rows:,} rows, '
            "too many to be environments. Bin it (--bin year, --bin month, --bin 4 for four equal "
            "groups, or --bin 40,60 for edges), or choose another column."
        )

    small = [level for level, size in zip(levels, tiny, strict=True) if size and level not in held]
    pooled = set(small) if len(small) > 1 else set()
    names = [level for level in levels if level not in pooled] + [_POOLED] * bool(pooled)
    position = np.array([names.index(_POOLED if level in pooled else level) for level in levels])
    notes = []
    if pooled:
        notes.append(
            f"{len(small):,} environments with fewer than {_FEWEST_ROWS} rows each were pooled as "
            f'"{_POOLED}": {format_names(small, most=20)}.'
        )
    if len(names) > 50:
        notes.append(
            f"There are {len(names)} environments. Binning them (--bin) into larger groups would "
            "give narrower intervals."
        )
    held_out = tuple(sorted(names.index(level) for level in held))
    return Environments(position[codes], tuple(names), held_out, tuple(notes))


def _held_out(levels: list[str], roles: Roles) -> set[str]:
    held = set()
    for typed in roles.holdout:
        level = find_level(levels, typed)
        if level is None:
            raise InputError(
                f'Column "{roles.environment}" has no environment "{typed}" to hold out. '
                f"It has {format_names(levels, most=20)}."
            )
        held.add(level)
    if len(held) == len(levels):
        raise InputError("Every environment is held out. Leave at least one to train on.")
    return held
