"""Distances between groups' features, for losses that make environments look alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from auditor.neural.objective import Batch, Objective

if TYPE_CHECKING:
    from auditor.api import Dataset

Kernel = Callable[[Tensor], Tensor]
"""From (b, q) whitened features to their (b, b) similarities."""

_RIDGE = 0.01
_PRECISIONS = (0.25, 1.0, 4.0)


def whitened(batch: Batch) -> Tensor:
    """(b, q) features with mean 0, little correlation and a mean variance of 1.

    On raw ones, a network could meet any penalty by shrinking what tells the environments apart,
    and a classifier would still find it there. The whitening is not differentiated: that would
    leave no gradient where one direction gives the environment away entirely.
    """
    centred = batch.features - batch.mean(batch.features)
    covariance = (centred.T @ (centred * batch.shares[:, None])).detach()
    ridge = _RIDGE * covariance.diagonal().mean() + 1e-12
    identity = torch.eye(len(covariance), device=covariance.device)
    root = torch.linalg.cholesky_ex(covariance + ridge * identity).L
    white: Tensor = torch.linalg.solve_triangular(root, centred.T, upper=False).T
    return white / (batch.mean(white.detach() ** 2).mean() + 1e-12).sqrt()


def moment_kernel(features: Tensor) -> Tensor:
    """Its discrepancy is CORAL's: the mean squared gap in the q means, plus that in the q × q
    second moments, which are the covariances once the means agree."""
    inner = features @ features.T / features.shape[1]
    return inner + inner**2


def gaussian_kernel(features: Tensor) -> Tensor:
    """Three bandwidths about the typical distance. Its discrepancy sees any kind of difference."""
    inner = features @ features.T / features.shape[1]
    lengths = inner.diagonal()
    distances = (lengths[:, None] + lengths - 2 * inner).clamp(0, 20)
    return sum((torch.exp(-each * distances) for each in _PRECISIONS), inner.new_zeros(()))


def discrepancy(similarity: Tensor, group: Tensor, groups: int, shares: Tensor) -> Tensor:
    """Σₑ sₑ MMD²(group e, all rows), less what chance gives, where sₑ sums its rows' `shares`.

    That is half the mean MMD² over pairs of groups, without a term for each pair.
    Without the chance part, small groups would always seem to differ.
    """
    means = similarity @ shares
    overall = shares @ means
    totals = shares.new_zeros(groups).index_add(0, group, shares)[group].clamp(min=1e-12)
    members = group[:, None] == torch.arange(groups, device=group.device)
    with_own = (similarity @ (members * shares[:, None]) * members).sum(dim=1)
    between = (shares / totals) @ with_own - overall
    spreads = similarity.diagonal() - 2 * means + overall
    chance = ((1 - totals) / totals * shares**2) @ spreads / (1 - shares @ shares).clamp(min=1e-6)
    return between - chance


class AlignmentLoss(Objective):
    """The risk plus `strength` times the discrepancy between environments' features.

    Validation counts the penalty too, or it would prefer the step that had heeded it least.
    """

    def __init__(self, train: Dataset, strength: float, kernel: Kernel) -> None:
        super().__init__(train.task)
        self.environments = int(train.environment.max()) + 1
        self.strength, self.kernel = strength, kernel

    def penalty(self, batch: Batch) -> Tensor:
        similarity = self.kernel(whitened(batch))
        return discrepancy(similarity, batch.environment, self.environments, batch.shares)

    def training_loss(self, batch: Batch) -> Tensor:
        return self.risk(batch) + self.strength * self.penalty(batch)

    def validation_loss(self, batch: Batch) -> Tensor:
        return self.risk(batch) + self.strength * self.penalty(batch).clamp(min=0)
