"""The groups of each tagged column, of each pair of them, and of each column within a site."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, Dataset, Ints, Mask
from auditor.api.formats import format_group
from auditor.api.stats import FEWEST_UNITS, Bins, count_distinct, rows_by_group

_MOST_LEVELS, _MOST_PAIRED_LEVELS = 20, 6
_MOST_PAIRS = 15
# In a smaller site, only a gross gap between groups could be told from chance.
_FEWEST_UNITS_OF_A_SITE, _MOST_SITES = 400, 20
# A number with no more values than this is a code, as of sex or race.
_MOST_CODES = 10


@dataclass(frozen=True, eq=False)
class Group:
    columns: tuple[str, ...]
    levels: tuple[str, ...]
    inside: Mask
    at_a_site: bool = False
    """Whether its last column is the environment, within which it is compared."""

    @property
    def keys(self) -> dict[str, str]:
        """For a finding or a measure."""
        return {"subgroup": " × ".join(self.columns), "level": " × ".join(self.levels)}

    @property
    def label(self) -> str:
        return format_group(**self.keys)

    @property
    def place(self) -> str:
        """For a sentence."""
        parts = zip(self.columns, self.levels, strict=True)
        return "where " + " and ".join(f'"{column}" is {level}' for column, level in parts)

    @property
    def others(self) -> str:
        """Where it is compared with, for a sentence."""
        return "in other groups there" if self.at_a_site else "in other groups"


def groupings(rows: Dataset) -> list[list[Group]]:
    """The groups of each column, and then of each pair, less any too small to show."""
    columns = {str(name): values for name, values in rows.subgroups.items()}
    found = [
        [
            Group((name,), (level,), own)
            for level, own in _bins(values, _MOST_LEVELS, rows).masks(rows.unit, FEWEST_SUBJECTS)
        ]
        for name, values in columns.items()
    ]
    for pair in list(combinations(columns, 2))[:_MOST_PAIRS]:
        first, second = (_bins(columns[name], _MOST_PAIRED_LEVELS, rows) for name in pair)
        width = len(second.labels)
        levels = [(a, b) for a in first.labels for b in second.labels]
        cells = Bins(first.codes * width + second.codes, tuple(map(str, range(len(levels)))))
        own = [
            Group(pair, levels[int(at)], mask) for at, mask in cells.masks(rows.unit, FEWEST_UNITS)
        ]
        # Where one column is a finer form of the other, their pairs are its groups over again.
        if len(own) > max(len(np.unique(first.codes)), len(np.unique(second.codes))):
            found.append(own)
    return found


def groupings_by_site(rows: Dataset) -> Iterator[tuple[Ints, list[list[Group]]]]:
    """The rows of each large site, with each column's groups among them.

    A gap at one site is diluted by the others, and gaps in opposite directions cancel.
    """
    sites, name = rows_by_group(rows.environment), rows.roles.environment_name
    if len(sites) < 2 or set(rows.roles.environment_columns) <= set(rows.subgroups):
        return
    bins = {str(c): _bins(own, _MOST_PAIRED_LEVELS, rows) for c, own in rows.subgroups.items()}
    for code in sorted(sites, key=lambda code: -len(sites[code]))[:_MOST_SITES]:
        at, site = sites[code], rows.environments[code]
        if count_distinct(rows.unit[at]) < _FEWEST_UNITS_OF_A_SITE:
            continue
        found = [
            [
                Group((column, name), (level, site), own, at_a_site=True)
                for level, own in replace(each, codes=each.codes[at]).masks(
                    rows.unit[at], FEWEST_UNITS
                )
            ]
            for column, each in bins.items()
        ]
        yield at, [groups for groups in found if len(groups) > 1]


def _bins(values: pd.Series, levels: int, rows: Dataset) -> Bins:
    ranges = _MOST_CODES if values.nunique() <= _MOST_CODES else 3
    return Bins.of(values, ranges, levels, rows.weight)
