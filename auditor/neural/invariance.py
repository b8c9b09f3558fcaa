"""The penalties of IRMv1 and V-REx, and how a trained network is brought to meet them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from auditor.neural.objective import Batch, Objective
from auditor.neural.schedule import Schedule, row_weights, scaled_target

if TYPE_CHECKING:
    from auditor.api import Dataset, Floats
    from auditor.neural.model import Trainer

_RISING_STEPS = 60
_SOFTENING_ENDS_BETWEEN = (80, 160)
_SOFTEST = 0.1
_GAIN_TO_KEEP = 0.85
_ATTEMPTS = 8


class InvarianceLoss(Objective, ABC):
    """(risk + λ × penalty) / (1 + λ), with λ rising geometrically to `strength`."""

    # Environments are compared within a batch, so it is large. There is no early stopping:
    # held-back rows would prefer the network that the penalty moved least.
    schedule = Schedule(steps=200, batch=4096, learning_rate=7e-3, weight_decay=0.01, patience=None)

    def __init__(self, train: Dataset, strength: float) -> None:
        super().__init__(train.task)
        self.environments, self.strength = int(train.environment.max()) + 1, strength

    @abstractmethod
    def compared(self, scores: Tensor, y: Tensor, step: int) -> Tensor:
        """(b,) values whose mean should be the same in every environment."""

    def impose(self, trainer: Trainer) -> bool:
        """Train a network that has learned the target further, on this loss. Whether it had to."""
        if not self.strength:
            return False
        if self.sees_only_chance(trainer.whole_batch()):
            trainer.context.note(
                "In some fits an invariance penalty found no more than chance differences "
                "between training environments, so it was left out."
            )
            return False
        trainer.fade(_relevance(trainer))
        trainer.run(self, self.schedule)
        return True

    def softening(self, step: int) -> float:
        """The factor on a classifier's scores while environments are compared. It rises to 1.

        A confident classifier can look alike everywhere while it leans on a spurious column, and
        the plain network starts near that false minimum. Soft scores hide nothing.
        """
        rising = float(np.interp(step, _SOFTENING_ENDS_BETWEEN, (_SOFTEST, 1)))
        return rising if self.task.link == "logit" else 1.0

    def penalty(self, batch: Batch) -> Tensor:
        return self.variance_between(self.compared(batch.scores, batch.y, batch.step), batch)

    def training_loss(self, batch: Batch) -> Tensor:
        weight: float = (1 + self.strength) ** min(1, (batch.step + 1) / _RISING_STEPS) - 1
        return (self.risk(batch) + weight * self.penalty(batch)) / (1 + weight)

    def variance_between(self, values: Tensor, batch: Batch) -> Tensor:
        """The variance of environments' means, weighted by their rows, less what chance can give.

        Only a constant prediction removes the chance part, so the plain variance would collapse the
        model. Within the reach of chance the value is 0, but the gradient still lowers the ratio of
        the variance to σ², which shrinking the scores does not change.
        """
        between, error, freedom = self._analyse(values, batch)
        ratio = between / error.clamp(min=1e-15)
        return between - error * ratio.minimum(_chi_square_bound(freedom, 3)).detach()

    def sees_only_chance(self, batch: Batch) -> bool:
        """Whether three or more environments already agree as well as can be expected.

        Making many agree exactly would cost the model all that it knows. Two cost little.
        """
        between, error, freedom = self._analyse(self.compared(batch.scores, batch.y, 0), batch)
        return bool(between < error * _chi_square_bound(freedom - 1, 2))

    def _analyse(self, values: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The variance between, σ²/b and K − 1. By chance the first is the second times a χ²."""
        gaps, totals = batch.gaps(values, batch.environment, self.environments)
        present = (totals > 0).sum()
        between = totals @ gaps**2 / totals.sum()
        error = (batch.variance(values) - between) / (len(values) - present).clamp(min=1)
        if batch.weight is not None:
            error = error * _design_effect(values.detach(), gaps.detach(), totals, batch)
        return between, error, present - 1


def _design_effect(values: Tensor, gaps: Tensor, totals: Tensor, batch: Batch) -> Tensor:
    """By what factor the weights raise the variance between that chance gives.

    That is Σₑ (1 − sₑ) Σᵢ (sᵢ rᵢ)² / sₑ, for the shares s of rows i and environments e, and the
    residuals r. With equal weights it would be (K − 1) σ² / b.
    """
    own = (totals / totals.sum())[batch.environment].clamp(min=1e-12)
    squares = (values - batch.mean(values) - gaps[batch.environment]) ** 2
    leverage = (1 - own) / own * batch.shares**2
    usual = ((totals > 0).sum() - 1) * batch.mean(squares) / len(values)
    return leverage @ squares / usual.clamp(min=1e-30)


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

    def penalty(self, batch: Batch) -> Tensor:
        variance = super().penalty(batch)
        return batch.mean(self._slopes(batch.scores, batch.y, 1.0)) ** 2 + variance

    def compared(self, scores: Tensor, y: Tensor, step: int) -> Tensor:
        return self._slopes(scores, y, self.softening(step))

    def _slopes(self, scores: Tensor, y: Tensor, w: float) -> Tensor:
        dummy = scores.new_full((len(scores), 1), w, requires_grad=True)
        total = self.row_losses(dummy * scores, y).sum()
        return torch.autograd.grad(total, dummy, create_graph=True)[0][:, 0]


def _relevance(trainer: Trainer) -> Floats:
    """(q,) factors from 0 to 1: the non-negative garrote, 1 − threshold / Wald statistic.

    The statistic is that of a factor on the input, from the empirical Fisher information
    Σ (xⱼ ∂loss/∂xⱼ)². For a linear model it is (βⱼ / its standard error)², about χ²₁ for noise.
    With weights w, the information is the sandwich (Σ w g²)² / Σ w² g².

    An invariance penalty is met on the training rows. Given a few dozen noise columns, the cheapest
    way to meet it is to fit their chance differences between environments and keep the spurious
    column. So before the penalty starts, these factors fade out the inputs that had no use.
    """
    train, network, table = trainer.rows, trainer.network, trainer.table
    objective, y, whole = Objective(train.task), scaled_target(train), trainer.whole_batch()
    weight = row_weights(train)

    def squares(x: Tensor, target: Tensor, factor: Tensor) -> Tensor:
        with torch.enable_grad():
            scores = network(x.requires_grad_())
            total = objective.row_losses(scores, target).sum()
            residuals, slopes = torch.autograd.grad(total, (scores, x))
        each = torch.column_stack([residuals[:, 0], slopes * x]).square()
        return (each * factor[:, None]).sum(0, keepdim=True)

    def summed(factor: Floats) -> Floats:
        return network.over_rows(squares, table, y, factor).sum(dim=0).cpu().numpy()

    def loss(factors: Floats) -> float:
        scores = network.over_rows(network, table * factors)
        return float(whole.mean(objective.row_losses(scores, whole.y)))

    sums = summed(np.ones_like(y) if weight is None else weight)
    dispersion = 1.0 if train.task.link == "logit" else max(float(sums[0]) / len(y), 1e-6)
    if weight is not None:
        sums = sums * (sums / summed(weight**2).clip(min=1e-30))
    wald = sums[1:] / dispersion**2 / train.rows_per_subject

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
