"""A model's rates and its sites' verdicts at a range of thresholds, for the window's slider.

The difference between two thresholds describes the rows that lie between them. `disclosable`
chooses where figures can be given so that those rows are never of just a few subjects.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from pydantic import FiniteFloat, NonNegativeInt, model_validator

from auditor.api.arrays import Ints
from auditor.api.dataset import FEWEST_SUBJECTS
from auditor.api.record import Number, Record
from auditor.api.stats import Outcome

Bounded = tuple[FiniteFloat, Number, Number]
"""A value, and the ends of its 95% interval."""


class SweptMeasure(Record):
    name: str
    label: str
    """For a heading."""
    meaning: str = ""
    """A few words to follow its value."""
    is_share: bool = False


class SweptThreshold(Record):
    value: FiniteFloat
    """As a study would state it."""
    label: str
    is_reported: bool = False
    """Whether the report's own findings and measures are at this threshold."""
    remark: str = ""


class SiteVerdict(Record):
    outcome: Outcome
    label: str


class SweptRows(Record):
    """One environment, or all the rows. Each tuple has an entry for each threshold."""

    environment: str | None = None
    rows: NonNegativeInt
    flagged: tuple[NonNegativeInt | None, ...]
    """The number of rows that are called positive. None where the figures are withheld."""
    figures: tuple[tuple[Bounded | None, ...], ...]
    """One for each measure, or None if it is undefined. Empty where they are withheld."""
    verdicts: tuple[NonNegativeInt, ...] = ()
    """Positions in the sweep's `verdicts`: what an audit at each threshold would say."""
    reported: NonNegativeInt | None = None
    """Likewise, of what this report says."""


class ThresholdSweep(Record):
    method: str
    caption: str = ""
    """Which rows the figures are of, and which of them are flagged."""
    criteria: str = ""
    """What the verdicts are against."""
    verdicts_move: bool = True
    """False if none of the criteria depends on the threshold."""
    thresholds: tuple[SweptThreshold, ...]
    """In increasing order."""
    measures: tuple[SweptMeasure, ...]
    verdicts: tuple[SiteVerdict, ...] = ()
    together: SweptRows
    sites: tuple[SweptRows, ...] = ()

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        count = len(self.thresholds)
        if not count:
            raise ValueError("A sweep needs a threshold")
        for rows in (self.together, *self.sites):
            if {len(rows.flagged), len(rows.figures), len(rows.verdicts) or count} != {count}:
                raise ValueError(f"Each site needs an entry for each of {count} thresholds")
            for flagged, figures in zip(rows.flagged, rows.figures, strict=True):
                if len(figures) != (0 if flagged is None else len(self.measures)):
                    raise ValueError("A count of flagged rows goes with a figure for each measure")
            if any(
                at is not None and at >= len(self.verdicts)
                for at in (*rows.verdicts, rows.reported)
            ):
                raise ValueError("A site has a verdict that the sweep does not list")
        return self


def disclosable(
    steps: Ints,
    subjects: Ints,
    sites: Ints,
    count: int,
    fixed: Collection[int],
    shown: Collection[int],
) -> dict[int, set[int]]:
    """Those of `count` thresholds that can have figures, each with the sites that can have theirs.

    For each row, `steps` is how many of the increasing thresholds flag it, and `subjects` and
    `sites` are codes. `fixed` are the thresholds at which the report has every site's figures
    anyway. Only the sites in `shown` are wanted.
    """
    cells: dict[int, list[set[int]]] = {
        site: [set() for _ in range(count + 1)] for site in pd.unique(sites).tolist()
    }
    few = few_subjects_by_cell(sites * (count + 1) + steps, subjects)
    for cell, subject in zip(*(each.tolist() for each in few), strict=True):
        cells[cell // (count + 1)][cell % (count + 1)].add(subject)
    everyone = [_union(own) for own in zip(*cells.values(), strict=True)]
    sizes, candidates = np.bincount(sites), list(range(count))
    by_size = sorted(cells, key=lambda site: sizes[site])

    while True:
        kept = _apart(everyone, candidates, fixed, may_be_empty=False)
        own = {site: _apart(cells[site], kept, fixed, may_be_empty=True) for site in shown}
        found = {at: {site for site in own if at in own[site]} for at in kept}
        for (before, at), (_, after) in pairwise(pairwise([-1, *kept, count])):
            if at in fixed or len(found[at]) == len(cells):
                continue
            # The total less the sites that are shown gives the sum of the others. Whatever is
            # worked out from that spans, at each of them, one of the two steps beside it.
            hidden = _union(
                _thinner(cells[site], before, at, after) for site in cells.keys() - found[at]
            )
            if len(hidden) >= FEWEST_SUBJECTS:
                continue
            thinner = {site: _thinner(cells[site], before, at, after) for site in by_size}
            for site in sorted(thinner, key=lambda site: -min(len(thinner[site]), FEWEST_SUBJECTS)):
                if len(hidden) < FEWEST_SUBJECTS:
                    hidden |= thinner[site]
                    found[at].discard(site)
            if len(hidden) < FEWEST_SUBJECTS:
                candidates.remove(at)
                break
        else:
            return found


def few_subjects_by_cell(cells: Ints, subjects: Ints) -> tuple[Ints, Ints]:
    """Up to `FEWEST_SUBJECTS` subjects from each cell, as codes of the cells and of the subjects.

    They are enough to tell whether any union of cells has too few.
    """
    span = int(subjects.max()) + 1
    pairs = np.sort(cells.astype(int) * span + subjects)
    cell, subject = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], span)
    kept = np.ones(len(cell), dtype=bool)
    kept[FEWEST_SUBJECTS:] = cell[FEWEST_SUBJECTS:] != cell[:-FEWEST_SUBJECTS]
    return cell[kept], subject[kept]


def _union(cells: Iterable[set[int]]) -> set[int]:
    """Their subjects, or else some of them that are already enough."""
    found: set[int] = set()
    for cell in cells:
        found |= cell
        if len(found) >= FEWEST_SUBJECTS:
            break
    return found


def _thinner(cells: Sequence[set[int]], before: int, at: int, after: int) -> set[int]:
    """The subjects of whichever step beside the threshold `at` has fewer."""
    return min(_between(cells, before, at), _between(cells, at, after), key=len)


def _between(cells: Sequence[set[int]], lower: int, upper: int) -> set[int]:
    """The subjects that the `lower` threshold flags and the `upper` does not."""
    return _union(cells[lower + 1 : upper + 1])


def _apart(
    cells: Sequence[set[int]], candidates: Sequence[int], fixed: Collection[int], may_be_empty: bool
) -> list[int]:
    """The `fixed` thresholds, and other candidates with enough subjects on either side."""
    kept = [-1]
    for at in candidates:
        following = min((each for each in fixed if each > at), default=len(cells) - 1)
        sides = len(_between(cells, kept[-1], at)), len(_between(cells, at, following))
        if at in fixed or all(n >= FEWEST_SUBJECTS or (may_be_empty and not n) for n in sides):
            kept.append(at)
    return kept[1:]
