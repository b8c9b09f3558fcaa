"""The losses of IRMv1, V-REx and GroupDRO. Shapes are as in `Objective`."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from auditor.api import Dataset
from auditor_plugins.shared.neural.training import Objective, Schedule

_RISING_STEPS = 60
_SOFTENING_ENDS_BETWEEN = (80, 160)
_SOFTEST = 0.1
_PRIOR_ROWS = 20


class EnvironmentLoss(Objective):
    """What a trained network goes on to minimise. Environments are compared within a batch, so a
    `schedule` has large ones. `strength` is the method's penalty or rate."""

    schedule: ClassVar[Schedule]

    def __init__(self, train: Dataset, strength: float) -> None:
        super().__init__(train.task)
        self.sizes, self.strength = np.bincount(train.environment), strength

    def row_losses(self, scores: Tensor, y: Tensor) -> Tensor:
        """Half the deviance: the constant matters once environments are compared."""
        losses = super().row_losses(scores, y)
        return losses + torch.xlogy(y, y) - y if self.task.link == "log" else losses

    def by_environment(self, values: Tensor, environment: Tensor) -> tuple[Tensor, Tensor]:
        """Each environment's mean less the overall one (0 if it is absent), and its row count."""
        zeros = values.new_zeros(len(self.sizes))
        counts = zeros.index_add(0, environment, torch.ones_like(values))
        return zeros.index_add(0, environment, values - values.mean()) / counts.clamp(min=1), counts


class InvarianceLoss(EnvironmentLoss, ABC):
    """(mean loss + λ × penalty) / (1 + λ), with λ rising geometrically to `strength`."""

    # No early stopping: held-back rows would prefer the network that the penalty moved least.
    schedule = Schedule(steps=200, batch=4096, learning_rate=7e-3, weight_decay=0.01, patience=None)

    @abstractmethod
    def compared(self, scores: Tensor, y: Tensor, step: int) -> Tensor:
        """(b,) values whose mean should be the same in every environment."""

    def softening(self, step: int) -> float:
        """The factor on a classifier's scores while environments are compared. It rises to 1.

        A confident classifier can look alike everywhere while it leans on a spurious column, and
        the plain network starts near that false minimum. Soft scores hide nothing.
        """
        rising = float(np.interp(step, _SOFTENING_ENDS_BETWEEN, (_SOFTEST, 1)))
        return rising if self.task.link == "logit" else 1.0

    def penalty(self, scores: Tensor, y: Tensor, environment: Tensor, step: int) -> Tensor:
        return self.variance_between(self.compared(scores, y, step), environment)

    def training_loss(self, scores: Tensor, y: Tensor, environment: Tensor, step: int) -> Tensor:
        weight: float = (1 + self.strength) ** min(1, (step + 1) / _RISING_STEPS) - 1
        risk = self.row_losses(scores, y).mean()
        return (risk + weight * self.penalty(scores, y, environment, step)) / (1 + weight)

    def variance_between(self, values: Tensor, environment: Tensor) -> Tensor:
        """The variance of environments' means, weighted by their rows, less what chance can give.

        Only a constant prediction removes the chance part, so the plain variance would collapse the
        model. Within the reach of chance the value is 0, but the gradient still lowers the ratio of
        the variance to σ², which shrinking the scores does not change.
        """
        between, error, freedom = self._analyse(values, environment)
        ratio = between / error.clamp(min=1e-15)
        return between - error * ratio.minimum(_chi_square_bound(freedom, 3)).detach()

    def sees_only_chance(self, scores: Tensor, y: Tensor, environment: Tensor) -> bool:
        """Whether three or more environments already agree as well as can be expected.

        Making many agree exactly would cost the model all that it knows. Two cost little.
        """
        between, error, freedom = self._analyse(self.compared(scores, y, 0), environment)
        return bool(between < error * _chi_square_bound(freedom - 1, 2))

    def _analyse(self, values: Tensor, environment: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The variance between, σ²/b and K − 1. By chance the first is the second times a χ²."""
        gaps, counts = self.by_environment(values, environment)
        rows, present = len(values), (counts > 0).sum()
        between = counts @ gaps**2 / rows
        error = (values.var(correction=0) - between) / (rows - present).clamp(min=1)
        return between, error, present - 1


def _chi_square_bound(freedom: Tensor, deviations: float) -> Tensor:
    """The mean of a χ², plus this many of its standard deviations."""
    return freedom + deviations * (2 * freedom).sqrt()


class VrexLoss(InvarianceLoss):
    def compared(self, scores: Tensor, y: Tensor, step: int) -> Tensor:
        w = self.softening(step)
        return self.row_losses(w * scores, y) / w


class IrmLoss(InvarianceLoss):
    """The penalty is the mean over environments of (∂ risk(w × scores) / ∂w)² at w = 1: the square
    of the mean slope, plus the variance of the slopes."""

    def penalty(self, scores: Tensor, y: Tensor, environment: Tensor, step: int) -> Tensor:
        variance = super().penalty(scores, y, environment, step)
        return self._slopes(scores, y, 1.0).mean() ** 2 + variance

    def compared(self, scores: Tensor, y: Tensor, step: int) -> Tensor:
        return self._slopes(scores, y, self.softening(step))

    def _slopes(self, scores: Tensor, y: Tensor, w: float) -> Tensor:
        dummy = scores.new_full((len(scores), 1), w, requires_grad=True)
        total = self.row_losses(dummy * scores, y).sum()
        return torch.autograd.grad(total, dummy, create_graph=True)[0][:, 0]


class WorstEnvironmentLoss(EnvironmentLoss):
    """Environments' risks, weighted by exponentiated gradient ascent (Sagawa and others)."""

    schedule = Schedule(steps=500, batch=1024, learning_rate=3e-3, weight_decay=0.01, patience=10)

    _state: tuple[Tensor, Tensor] | None = None
    """Kept on the device from the first step, so that no step waits for a copy."""

    def training_loss(self, scores: Tensor, y: Tensor, environment: Tensor, step: int) -> Tensor:
        losses = self.row_losses(scores, y)
        if self._state is None:
            sizes = losses.new_tensor(self.sizes)
            self._state = _shrinkage(sizes), sizes.sign().log()
        shrinkage, log_weights = self._state
        gaps = self.by_environment(losses, environment)[0] * shrinkage
        log_weights += self.strength * gaps.detach()
        return losses.mean() + log_weights.softmax(dim=0) @ gaps

    def validation_loss(self, scores: Tensor, y: Tensor, environment: Tensor) -> Tensor:
        losses = self.row_losses(scores, y)
        gaps, counts = self.by_environment(losses, environment)
        return losses.mean() + (gaps * _shrinkage(counts)).max()


def _shrinkage(rows: Tensor) -> Tensor:
    """Pulls a risk towards the overall one, or a few unlucky rows would always be the worst."""
    return rows / (rows + _PRIOR_ROWS)


LOSS_OF_METHOD = {"irm": IrmLoss, "vrex": VrexLoss, "groupdro": WorstEnvironmentLoss}
