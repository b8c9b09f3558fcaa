"""Scores in a form that lets two reports be compared as pairs, though neither holds a row.

The units are dealt into groups by where their first row stands in the table, so two audits of one
table make the same groups. An estimate's error is the sum of its groups' influences, and the
variance of a difference is then the sum of the squares of the groups' differences. That holds
whether the audits share all their rows, some or none.
"""

from typing import Self

import numpy as np
from pydantic import FiniteFloat, model_validator

from auditor.api.fits import SplitKind
from auditor.api.record import Record
from auditor.api.stats import Estimate
from auditor.api.stats.estimate import Influence

# Each divides the one before, so the groups of a larger audit merge into those of a smaller.
GROUP_COUNTS = (64, 32, 16, 8)


class GroupedScore(Record):
    value: FiniteFloat
    influences: tuple[FiniteFloat, ...]
    """Each group's part of the error."""
    unseen: FiniteFloat = 0.0
    """As `Influence.unseen`."""


class GroupedScores(Record):
    """One model's scores on one kind of split. No group has under `FEWEST_SUBJECTS`."""

    method: str
    split: SplitKind
    rows: int
    groups: int
    digest: str
    """Of each group's number of rows and total outcome. It tells whether the rows are the same."""
    cut: FiniteFloat | None = None
    """The user's threshold, at which the scores of calls were taken."""
    scores: dict[str, GroupedScore]

    @model_validator(mode="after")
    def _groups_fit(self) -> Self:
        sizes = {len(score.influences) for score in self.scores.values()}
        if self.groups not in GROUP_COUNTS or sizes - {self.groups}:
            raise ValueError(f"Each score needs {self.groups} influences, one of {GROUP_COUNTS}")
        return self

    def estimate(self, name: str, groups: int) -> Estimate:
        """With this many groups as its units, so that two of them subtract as a pair."""
        score = self.scores[name]
        group = np.arange(self.groups) % groups
        return Estimate.from_influence(
            score.value, Influence.of(np.array(score.influences), group, score.unseen), self.rows
        )
