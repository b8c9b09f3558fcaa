"""The loss of DANN. This module imports torch."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from auditor.api import Dataset, Floats
from auditor.api.stats import log_shares
from auditor.neural.alignment import AlignmentLoss, gaussian_kernel, whitened
from auditor.neural.devices import CPU
from auditor.neural.objective import Batch
from auditor.neural.schedule import row_weights

_WIDTH = 64
_RISING_STEPS = 50
# The two networks circle each other for ever, unless the adversary is the quicker and is damped.
_GAIN, _DAMPING = 10.0, 0.05
# What an adversary can gain, in nats, is about this many times the kernel's discrepancy.
_NATS_PER_DISCREPANCY = 10


class Adversary(nn.Module):
    """From features to each environment's score. It starts near their `shares`, given as logs.

    Adam moves each parameter at one pace, so these are kept small and multiplied by a gain.
    """

    def __init__(self, features: int, shares: Floats) -> None:
        super().__init__()
        with CPU:
            self.hidden, self.head = nn.Linear(features, _WIDTH), nn.Linear(_WIDTH, len(shares))
            self.head.bias.data = torch.tensor(shares, dtype=torch.float32)
        for each in self.parameters():
            each.data /= _GAIN

    def forward(self, features: Tensor) -> Tensor:
        scores: Tensor = _GAIN * self.head(functional.silu(_GAIN * self.hidden(features)))
        return scores

    def squared_weights(self) -> Tensor:
        return _GAIN**2 * (self.hidden.weight.square().sum() + self.head.weight.square().sum())


class AdversarialLoss(AlignmentLoss):
    """The risk plus an adversary's loss, whose gradient reaches the features times −λ."""

    def __init__(self, train: Dataset, strength: float, features: int) -> None:
        super().__init__(train, strength, gaussian_kernel)
        shares = log_shares(train.environment, self.environments, row_weights(train))
        self.adversary = Adversary(features, shares)
        # The gradient that one environment's rows give shrinks as there are more environments.
        self.damping = _DAMPING * min(1, 3 * float(np.exp(2 * shares).sum()))

    def penalty(self, batch: Batch) -> Tensor:
        """For validation. The adversary's own loss would favour a moment when it is fooled."""
        return _NATS_PER_DISCREPANCY * super().penalty(batch)

    def training_loss(self, batch: Batch) -> Tensor:
        # An adversary that has learned nothing yet would only add noise.
        factor = self.strength * math.tanh(batch.step / _RISING_STEPS)
        features = whitened(batch)
        scores = self.adversary((1 + factor) * features.detach() - factor * features)
        losses = functional.cross_entropy(scores, batch.environment.long(), reduction="none")
        damping = self.damping * self.adversary.squared_weights()
        return self.risk(batch) + batch.weighted(losses).mean() + damping
