"""Which inputs a trained network uses by more than chance.

An invariance penalty is met on the training rows. Given a few dozen noise columns, the cheapest way
to meet it is to fit their chance differences between environments and keep the spurious column. So
before the penalty starts, the inputs that the plain network had no use for are faded out.
"""

import math

import numpy as np
import torch
from torch import Tensor

from auditor.api import Dataset, Floats, count_distinct
from auditor_plugins.shared.neural.devices import BatchSize
from auditor_plugins.shared.neural.networks import Network
from auditor_plugins.shared.neural.objectives import Objective, scaled_target
from auditor_plugins.shared.neural.training import Reader, in_batches

_BATCH = 4096
_GAIN_TO_KEEP = 0.85
_ATTEMPTS = 8


def relevance(network: Network, read: Reader, train: Dataset) -> Floats:
    """(q,) factors from 0 to 1: the non-negative garrote, 1 − threshold / Wald statistic.

    The statistic is that of a factor on the input, from the empirical Fisher information
    Σ (xⱼ ∂loss/∂xⱼ)². For a linear model it is (βⱼ / its standard error)², about χ²₁ for noise.
    """
    objective, y, rows = Objective(train.task.name), scaled_target(train), np.arange(len(train))
    device = network.head.weight.device

    def squares(table: Tensor, target: Tensor) -> Tensor:
        with torch.enable_grad():
            scores = network(table.requires_grad_())
            total = objective.row_losses(scores, target).sum()
            residuals, slopes = torch.autograd.grad(total, (scores, table))
        return torch.column_stack([residuals[:, 0], slopes * table]).square().sum(0, keepdim=True)

    def loss(factors: Floats) -> float:
        losses = in_batches(
            lambda table, target: objective.row_losses(network(table), target),
            lambda chosen: (read(chosen)[0] * factors, y[chosen]),
            rows,
            BatchSize(_BATCH),
            device,
        )
        return float(losses.mean())

    parts = in_batches(squares, lambda c: (*read(c), y[c]), rows, BatchSize(_BATCH), device)
    sums = parts.sum(dim=0).cpu().numpy()
    dispersion = 1.0 if train.classes else max(float(sums[0]) / len(rows), 1e-6)
    wald = sums[1:] / dispersion**2 * (count_distinct(train.unit) / len(rows))

    # The largest of q χ²₁ values is about 2 log q, and a network fits more than a line to each.
    threshold = 8 * math.log(2 * len(wald) + 1)
    everything: Floats = np.ones_like(wald)
    allowed = _GAIN_TO_KEEP * loss(everything) + (1 - _GAIN_TO_KEEP) * loss(0 * everything)
    # A signal that is spread over many weak or correlated inputs needs a lower threshold.
    for attempt in range(_ATTEMPTS):
        least = threshold / 2**attempt
        factors: Floats = 1 - least / wald.clip(min=least)
        if loss(factors) <= allowed:
            return factors
    return everything
