"""Times to an event, and the weights that turn them into an outcome at a horizon."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask

CENSORED, EVENT, COMPETING = 0, 1, 2
"""How a row's follow-up ended. After a competing event, the event can no longer happen."""


@dataclass(frozen=True)
class FollowUp:
    """For each row, how long it was followed and how that ended."""

    time: Floats
    status: Ints
    """`CENSORED`, `EVENT` or `COMPETING`."""
    horizon: float
    """The time by which a model predicts the event. An event at that very time counts."""
    censoring_weight: Floats | None = None
    """1 / the chance that the row's outcome at the horizon would be known, and 0 if it is not.

    None where `Dataset.weight` holds this factor already, or where every outcome is known."""

    @property
    def is_known(self) -> Mask:
        """Whether each row's outcome at the horizon is known: it was not censored before then."""
        return np.asarray((self.status != CENSORED) | (self.time >= self.horizon))

    @property
    def had_event(self) -> Mask:
        """Whether each row was seen to have the event by the horizon."""
        return np.asarray((self.status == EVENT) & (self.time <= self.horizon))

    def to_horizon(self) -> Self:
        """With whoever was followed beyond the horizon censored there."""
        status = np.where(self.time > self.horizon, CENSORED, self.status)
        return replace(self, time=np.minimum(self.time, self.horizon), status=status)

    def take(self, rows: Ints | Mask) -> Self:
        weight = None if self.censoring_weight is None else self.censoring_weight[rows]
        return replace(
            self, time=self.time[rows], status=self.status[rows], censoring_weight=weight
        )
