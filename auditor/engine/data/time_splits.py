"""Splits in which no model learns from a row as late as one that it scores.

For each set of left-out environments, the other rows are cut into stretches of time. Each stretch
but the first is a window, which is scored by a model of the rows before it. The window's rows at
home (`id`) and away (`ood`) are scored by the same model, so a drop is never a matter of how much
had been learned.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import (
    Dataset,
    Floats,
    Ints,
    Mask,
    Split,
    SplitKind,
    count_distinct,
    format_names,
    format_time,
)

_WINDOWS, _WINDOWS_WITH_GROUPS = 4, 3
_PARTS = 3
# The first model learns from this many rows, unless that is over half of them.
_FIRST_ROWS = 100
_FEWEST_SUBJECTS, _FEWEST_UNITS, _FEWEST_UNLIKE = 10, 3, 3
# Shares of the training rows. Who comes back may depend on the outcome, so few subjects can be
# dropped without bias. A block of a series that straddles a cut is only a gap before the window.
_MOST_RETURNING, _MOST_STRADDLING = 0.02, 0.5
_MOST_UNFAMILIAR = 0.2


@dataclass(frozen=True)
class Timeline:
    data: Dataset
    time: Floats
    groups: list[tuple[int, ...]]
    """The sets of environments to leave out together."""
    in_parts: bool
    """Whether so many units span a cut that each part of them needs models of the other parts."""

    @classmethod
    def of(cls, data: Dataset, groups: list[tuple[int, ...]]) -> "Timeline":
        assert data.time is not None
        last = pd.Series(data.time).groupby(data.unit).transform("max").to_numpy()
        shares = [(last[data.time <= end] > end).mean() for end in _ends(data.time, _WINDOWS)]
        most = _MOST_RETURNING if data.ungrouped is None else _MOST_STRADDLING
        return cls(data, data.time, groups, bool(np.mean(shares) > most))

    @property
    def folds(self) -> int:
        """For each group and window. Several groups already share the rows at home among them."""
        data = self.data
        if not self.in_parts:
            return 1
        places = pd.Series(data.environment).groupby(data.unit).transform("nunique")
        if len(self.groups) == 1 or (places > 1).mean() > _MOST_RETURNING:
            return _PARTS
        return math.ceil(_PARTS / (len(self.groups) - 1))

    def splits(self, scorer: Ints, fold: Ints) -> Iterator[Split]:
        """`scorer` is the group whose models score each row at home, and `fold` its fold there."""
        data, time = self.data, self.time
        windows = _WINDOWS if len(self.groups) == 1 else _WINDOWS_WITH_GROUPS
        for number, group in enumerate(self.groups):
            away = np.isin(data.environment, group)
            parts = [(away | (scorer == number)) & (fold == each) for each in np.unique(fold)]
            trainable = {}
            for end in _ends(time[~away], windows):
                pasts = [self._past(~away, part, end) for part in parts]
                if all(map(self._is_enough, pasts)):
                    trainable[end] = pasts
            stops = [*trainable, np.inf][1:]
            for window, (end, stop) in enumerate(zip(trainable, stops, strict=True)):
                sides: dict[SplitKind, Mask] = {"ood": away, "id": ~away}
                for train, part in zip(trainable[end], parts, strict=True):
                    for kind, side in sides.items():
                        test = np.flatnonzero(part & side & (end < time) & (time <= stop))
                        # Unless it is held out, a row away is followed where it is at home.
                        followed = part & (~away | data.is_held_out) & (time > stop)
                        later = np.flatnonzero(followed & (window == 0 and kind == "id"))
                        if len(test):
                            yield Split(kind, group, train, test, window, later)

    def describe(self, splits: tuple[Split, ...]) -> str:
        data, name = self.data, self.data.roles.time
        if not splits:
            return f'No model could learn from earlier rows of "{name}" and score later ones.'
        windows = 1 + max(split.window for split in splits)
        text = f'Each model learned only from rows that are earlier in "{name}" than any it scored'
        text += (
            f", and was trained anew for each of {windows} stretches of time."
            if windows > 1
            else "."
        )
        if data.held_out:
            text += f" Held out and never trained on: {self._names(data.held_out)}."
        elif len(self.groups) == len(data.environments) > 1:
            text += " Each environment was also left out of training in turn."
        elif len(self.groups) > 1:
            text += f" The environments were also left out in turn, in {len(self.groups)} groups."
        if len(data.environments) > 1:
            text += (
                " In-distribution scores come from later rows of the other environments, and a "
                "drop compares rows that the same models scored."
            )
        if data.roles.subject:
            text += " A subject's rows stay on one side of every split."
        elif data.ungrouped is not None:
            text += " Each group or block of dependent rows stays on one side of every split."
        unscored = ~self._scored(splits, "id") & ~self._scored(splits, "ood")
        after = self.time[self.time > self.time[unscored].max(initial=-np.inf)]
        if unscored.any() and len(after):
            text += (
                f" {unscored.sum():,} rows, all from before "
                f"{format_time(after.min(), data.time_is_date)}, have too little past to learn "
                "from, and no trained model scored them."
            )
        elif unscored.any():
            text += f" No trained model scored {unscored.sum():,} rows, for want of earlier ones."
        return text

    def notes(self, splits: tuple[Split, ...]) -> Iterator[str]:
        data = self.data
        if not splits:
            yield (
                f'No model was trained: the earlier rows of "{data.roles.time}" have too few '
                "subjects or too few different outcomes, or no later row is left to score."
            )
            return
        if self.in_parts:
            who = "subjects" if data.ungrouped is None else "groups of dependent rows"
            yield (
                f"Many {who} have rows both before and after a cut in time. Each was scored by "
                "models that saw none of its rows, not even the earlier ones."
            )
        new = {code for group in self.groups for code in group}
        if never := sorted(new - set(data.environment[self._scored(splits, "ood")])):
            yield (
                f"Never scored as a new environment, since too few rows of the others are earlier: "
                f"{self._names(never)}."
            )
        home = [split for split in splits if split.kind == "id"]
        unfamiliar = [~np.isin(data.environment[s.test], data.environment[s.train]) for s in home]
        if home and (share := np.concatenate(unfamiliar).mean()) > _MOST_UNFAMILIAR:
            yield (
                f"The environments begin at different times, so {share:.0%} of the rows in "
                "distribution are of one that their model had not yet seen."
            )

    def _past(self, pool: Mask, part: Mask, end: float) -> Ints:
        """The rows of the `pool` up to this time, but for units that the model will score."""
        unit = self.data.unit
        scored = part if self.in_parts else part & (self.time > end)
        return np.flatnonzero(pool & (self.time <= end) & ~np.isin(unit, unit[scored]))

    def _is_enough(self, train: Ints) -> bool:
        data = self.data
        own = data.unit if data.ungrouped is None else data.ungrouped
        return bool(
            count_distinct(own[train]) >= _FEWEST_SUBJECTS
            and count_distinct(data.unit[train]) >= _FEWEST_UNITS
            and len(train) - np.unique_counts(data.y[train]).counts.max() >= _FEWEST_UNLIKE
        )

    def _scored(self, splits: tuple[Split, ...], kind: SplitKind) -> Mask:
        scored = np.zeros(len(self.data), dtype=bool)
        for split in splits:
            scored[split.test] |= split.kind == kind
        return scored

    def _names(self, codes: tuple[int, ...] | list[int]) -> str:
        return format_names(self.data.environments[code] for code in codes)


def _ends(time: Floats, windows: int) -> list[float]:
    """The last time of each training set. Rows of the same time are never parted."""
    values, counts = np.unique(time, return_counts=True)
    if len(values) < 2:
        return [float(values[0])]
    reached = counts.cumsum()[:-1] / len(time)
    first = min(0.5, max(1 / (windows + 1), _FIRST_ROWS / len(time)))
    wanted = np.linspace(first, 1, windows + 1)[:-1]
    return sorted({float(values[np.abs(reached - share).argmin()]) for share in wanted})
