"""Distances between groups' features, for losses that make environments look alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from auditor.neural.objective import Batch, Objective

if TYPE_CHECKING:
    from auditor.api import Dataset

Kernel = Callable[[Tensor, Tensor], Tensor]
"""From two sets of whitened features, (a, q) and (b, q), to their (a, b) similarities."""

_RIDGE = 0.01
_PRECISIONS = (0.25, 1.0, 4.0)
# The similarities of all the rows that validate a network would take far more memory than they do.
_ROWS_AT_ONCE = 128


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


def moment_kernel(rows: Tensor, others: Tensor) -> Tensor:
    """Its discrepancy is CORAL's: the mean squared gap in the q means, plus that in the q × q
    second moments, which are the covariances once the means agree."""
    inner = rows @ others.T / rows.shape[1]
    return inner + inner**2


def gaussian_kernel(rows: Tensor, others: Tensor) -> Tensor:
    """Three bandwidths about the typical distance. Its discrepancy sees any kind of difference."""
    lengths = rows.square().mean(1, keepdim=True) + others.square().mean(1)
    distances = lengths.addmm(rows, others.T, alpha=-2 / rows.shape[1]).clamp(0, 20)
    return sum((torch.exp(-each * distances) for each in _PRECISIONS), rows.new_zeros(()))


def discrepancy(
    kernel: Kernel, features: Tensor, group: Tensor, groups: int, shares: Tensor
) -> Tensor:
    """Σₑ sₑ MMD²(group e, all rows), less what chance gives, where sₑ sums its rows' `shares`.

    That is half the mean MMD² over pairs of groups, without a term for each pair.
    Without the chance part, small groups would always seem to differ. `group` is (b,), or
    (groupings, b) for the mean over several ways of grouping the rows.
    """
    members = group.reshape(-1, len(features), 1) == torch.arange(groups, device=group.device)
    weights, parts, with_itself = members * shares[:, None], [], []
    for start in range(0, len(features), _ROWS_AT_ONCE):
        similarity = kernel(features[start : start + _ROWS_AT_ONCE], features)
        parts.append(torch.einsum("ab,dbg->dag", similarity, weights))
        with_itself.append(similarity.diagonal(start).clone())
    with_groups = torch.cat(parts, dim=1)
    means = with_groups[0].sum(dim=1)
    overall = shares @ means
    totals = (weights.sum(dim=1, keepdim=True) * members).sum(dim=2).clamp(min=1e-12)
    between = (shares / totals * (with_groups * members).sum(dim=2)).sum(dim=1) - overall
    spreads = torch.cat(with_itself) - 2 * means + overall
    chance = ((1 - totals) / totals * shares**2) @ spreads / (1 - shares @ shares).clamp(min=1e-6)
    return torch.mean(between - chance)


class AlignmentLoss(Objective):
    """The risk plus `strength` times the discrepancy between environments' features.

    Validation counts the penalty too, or it would prefer the step that had heeded it least.
    """

    def __init__(self, train: Dataset, strength: float, kernel: Kernel) -> None:
        super().__init__(train.task)
        self.environments = int(train.environment.max()) + 1
        self.strength, self.kernel = strength, kernel

    def penalty(self, batch: Batch) -> Tensor:
        groups = batch.environment, self.environments
        return discrepancy(self.kernel, whitened(batch), *groups, batch.shares)

    def training_loss(self, batch: Batch) -> Tensor:
        return self.risk(batch) + self.strength * self.penalty(batch)

    def validation_loss(self, batch: Batch) -> Tensor:
        return self.risk(batch) + self.strength * self.penalty(batch).clamp(min=0)
