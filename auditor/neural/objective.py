"""What the training loop minimises, and the batch of rows that it is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

if TYPE_CHECKING:
    from auditor.api import Task


@dataclass(frozen=True)
class Batch:
    """b rows, and what the network made of them. Take every mean with the methods here, and a loss
    is right under sampling weights and censoring."""

    scores: Tensor
    """(b, outputs) on the link scale."""
    y: Tensor
    """(b,) as `scaled_target` gives it."""
    environment: Tensor
    """(b,) positions in `Dataset.environments`."""
    weight: Tensor | None = None
    """(b,) with a mean near 1, or None if all rows count the same."""
    step: int = 0
    features: Tensor = field(default_factory=lambda: torch.empty(0))
    """(b, q): what the network's linear head reads."""
    inputs: tuple[Tensor, ...] = ()
    """What the network was given. Empty in validation."""
    network: Callable[..., Tensor] = field(default_factory=nn.Identity)
    """From other inputs to their scores."""

    def weighted(self, values: Tensor) -> Tensor:
        """(b, ...) values, each times its row's weight."""
        return (
            values if self.weight is None else (values.movedim(0, -1) * self.weight).movedim(-1, 0)
        )

    @property
    def shares(self) -> Tensor:
        """(b,) weights that sum to 1."""
        weight = torch.ones_like(self.y) if self.weight is None else self.weight
        return weight / weight.sum().clamp(min=1e-12)

    def mean(self, values: Tensor) -> Tensor:
        """Over the rows of (b,) or (b, q) values."""
        return values.mean(dim=0) if self.weight is None else self.shares @ values

    def variance(self, values: Tensor) -> Tensor:
        if self.weight is None:
            return values.var(dim=0, correction=0)
        return self.mean((values - self.mean(values)) ** 2)

    def gaps(self, values: Tensor, group: Tensor, groups: int) -> tuple[Tensor, Tensor]:
        """Each group's mean of (b,) values less the overall one, 0 if it is absent, and its total
        weight. `group` is (b,) codes below `groups`."""
        zeros = values.new_zeros(groups)
        totals = zeros.index_add(0, group, self.weighted(torch.ones_like(values)))
        sums = zeros.index_add(0, group, self.weighted(values - self.mean(values)))
        return sums / totals.where(totals > 0, 1), totals


class Objective(nn.Module):
    """The mean loss over rows. For another loss, override `training_loss`.

    Any parameters of its own, such as an adversary's, are trained along with the network's.
    """

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def row_losses(self, scores: Tensor, y: Tensor) -> Tensor:
        """(b,) halves of the deviance, which are 0 for a perfect prediction."""
        if scores.shape[1] > 1:
            return functional.cross_entropy(scores, y.long(), reduction="none")
        score = scores[:, 0]
        if self.task.link == "logit":
            return functional.binary_cross_entropy_with_logits(score, y, reduction="none")
        if self.task.link == "log":
            return score.exp() - y * score + torch.xlogy(y, y) - y
        return (score - y) ** 2 / 2

    def risk(self, batch: Batch) -> Tensor:
        # Over the batch's own total weight, a rare and heavy row would count for too little.
        return batch.weighted(self.row_losses(batch.scores, batch.y)).mean()

    def training_loss(self, batch: Batch) -> Tensor:
        return self.risk(batch)

    def validation_loss(self, batch: Batch) -> Tensor:
        """Of held-back rows. It decides when to stop, and which step's parameters to keep."""
        return self.risk(batch)
