"""The loss of the worst group of rows, as in GroupDRO."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from auditor.neural.objective import Batch, Objective
from auditor.neural.schedule import Schedule

if TYPE_CHECKING:
    from auditor.api import Ints, Task

_PRIOR_ROWS = 20


class WorstGroupLoss(Objective):
    """Groups' risks, weighted by exponentiated gradient ascent at this `rate` (Sagawa and others).

    `groups` has each training row's code. It is meant for a network that is already trained on the
    mean loss. Groups are compared within a batch, so `schedule` has large ones.
    """

    schedule = Schedule(steps=500, batch=1024, learning_rate=3e-3, weight_decay=0.01, patience=10)

    _state: tuple[Tensor, Tensor] | None = None
    """Kept on the device from the first step, so that no step waits for a copy."""

    def __init__(self, task: Task, groups: Ints, rate: float) -> None:
        super().__init__(task)
        self.sizes, self.rate = np.bincount(groups), rate

    def group(self, batch: Batch) -> Tensor:
        """(b,) codes, as in `groups`."""
        return batch.environment

    def training_loss(self, batch: Batch) -> Tensor:
        losses = self.row_losses(batch.scores, batch.y)
        if self._state is None:
            sizes = losses.new_tensor(self.sizes)
            self._state = _shrinkage(sizes), sizes.sign().log()
        shrinkage, log_weights = self._state
        gaps = batch.gaps(losses, self.group(batch), len(self.sizes))[0] * shrinkage
        log_weights += self.rate * gaps.detach()
        return batch.mean(losses) + log_weights.softmax(dim=0) @ gaps

    def validation_loss(self, batch: Batch) -> Tensor:
        losses, group = self.row_losses(batch.scores, batch.y), self.group(batch)
        gaps, totals = batch.gaps(losses, group, len(self.sizes))
        squares = totals.new_zeros(len(totals)).index_add(0, group, batch.shares**2)
        # Kish's effective number of rows in each group.
        rows = (totals / totals.sum()) ** 2 / squares.clamp(min=1e-30)
        return batch.mean(losses) + (gaps * _shrinkage(rows)).max()


def _shrinkage(rows: Tensor) -> Tensor:
    """Pulls a risk towards the overall one, or a few unlucky rows would always be the worst."""
    return rows / (rows + _PRIOR_ROWS)
