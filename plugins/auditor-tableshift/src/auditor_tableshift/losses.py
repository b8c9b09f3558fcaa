"""The losses of the robust methods and of domain generalisation. This module imports torch."""

import torch
from torch import Tensor

from auditor.api import Dataset, Task
from auditor.api.stats import log_shares
from auditor.neural.alignment import AlignmentLoss, discrepancy, whitened
from auditor.neural.devices import CPU, sent
from auditor.neural.group_losses import WorstGroupLoss
from auditor.neural.invariance import IrmLoss
from auditor.neural.objective import Batch, Objective
from auditor.neural.schedule import row_weights

_DRAWS_IN_VALIDATION = 8
_PULL = 0.1


class TailLoss(Objective):
    """The conditional value at risk: the mean loss of the worst `share` of the rows."""

    schedule = WorstGroupLoss.schedule

    def __init__(self, task: Task, share: float) -> None:
        super().__init__(task)
        self.share = share

    def risk(self, batch: Batch) -> Tensor:
        losses, order = self.row_losses(batch.scores, batch.y).sort(descending=True)
        reached = batch.shares[order].cumsum(dim=0).clamp(max=self.share)
        return reached.diff(prepend=reached.new_zeros(1)) @ losses / self.share


class WorstClassLoss(WorstGroupLoss):
    def group(self, batch: Batch) -> Tensor:
        return batch.y.long()


class ShiftedClassesLoss(Objective):
    """The risk under an adversary's class shares π, with KL(π ‖ p) near `radius` at most.

    p are the shares in training. π takes steps of proximal mirror ascent: outside the ball it is
    first moved a tenth of the way back to p, on the log scale.
    """

    schedule = WorstGroupLoss.schedule
    usual: Tensor
    """log p."""
    shifted: Tensor
    """log π."""

    def __init__(self, train: Dataset, rate: float, radius: float) -> None:
        super().__init__(train.task)
        self.rate, self.radius = rate, radius
        usual = log_shares(train.y, len(train.classes), row_weights(train))
        for name in ("usual", "shifted"):
            self.register_buffer(name, torch.tensor(usual, dtype=torch.float32, device=CPU))

    def class_risks(self, batch: Batch) -> Tensor:
        """A class that the batch lacks has the overall risk."""
        losses = self.row_losses(batch.scores, batch.y)
        return batch.mean(losses) + batch.gaps(losses, batch.y.long(), len(self.usual))[0]

    def training_loss(self, batch: Batch) -> Tensor:
        risks = self.class_risks(batch)
        outside = self.shifted.exp() @ (self.shifted - self.usual) > self.radius
        pulled = self.shifted.lerp(self.usual, _PULL * outside)
        self.shifted = (pulled + self.rate * risks.detach()).log_softmax(dim=0)
        return self.shifted.exp() @ risks

    def validation_loss(self, batch: Batch) -> Tensor:
        """The worst risk in the ball, by its dual: the least τ (radius + log Σ p exp(risk/τ))."""
        risks = self.class_risks(batch)
        tau = torch.logspace(-3, 2, 200, device=risks.device)
        return (tau * (self.radius + (self.usual + risks / tau[:, None]).logsumexp(dim=1))).min()


class MixturesLoss(AlignmentLoss):
    """CausIRL's: the discrepancy between two random mixtures of the environments."""

    def penalty(self, batch: Batch) -> Tensor:
        # Validation must draw the same mixtures each time, or luck would choose the step to keep.
        fixed = None if self.training else torch.Generator(CPU).manual_seed(0)
        sides = []
        for _ in range(1 if self.training else _DRAWS_IN_VALIDATION):
            draws = torch.rand(self.environments + len(batch.y), generator=fixed, device=CPU)
            proportion, own = sent(draws, batch.y.device).tensor_split([self.environments])
            sides.append((own < proportion[batch.environment]).long())
        return discrepancy(self.kernel, whitened(batch), torch.stack(sides), 2, batch.shares)


class BottleneckLoss(Objective):
    def __init__(self, task: Task, bottleneck: float) -> None:
        super().__init__(task)
        self.bottleneck = bottleneck

    def risk(self, batch: Batch) -> Tensor:
        return super().risk(batch) + self.bottleneck * batch.variance(batch.features).mean()


class BottleneckIrmLoss(IrmLoss):
    def __init__(self, train: Dataset, strength: float, bottleneck: float) -> None:
        super().__init__(train, strength)
        self.plain = BottleneckLoss(train.task, bottleneck)

    def risk(self, batch: Batch) -> Tensor:
        return self.plain.risk(batch)


class MixupLoss(Objective):
    """λ loss(f(x̃), y) + (1 − λ) loss(f(x̃), y′) at x̃ = λx + (1 − λ)x′, with λ from a beta."""

    def __init__(self, task: Task, concentration: float) -> None:
        super().__init__(task)
        both = torch.tensor(concentration, device=CPU)
        self.proportions = torch.distributions.Beta(both, both)

    def training_loss(self, batch: Batch) -> Tensor:
        (table,), rows = batch.inputs, len(batch.y)
        # Partners are drawn by weight. A row has one of its own environment only if all are of it.
        chances = (batch.environment[:, None] != batch.environment) * batch.shares + 1e-12
        reached = chances.cumsum(dim=1)
        drawn = torch.rand(rows, 1, device=table.device) * reached[:, -1:]
        partner = torch.searchsorted(reached, drawn)[:, 0]
        own = sent(self.proportions.sample((rows,)), table.device)
        # Each row leads its own blend, so that a small environment gains no weight as a partner.
        own = own.maximum(1 - own)
        scores = batch.network(table[partner].lerp(table, own[:, None]))
        mine, theirs = (self.row_losses(scores, y) for y in (batch.y, batch.y[partner]))
        return batch.weighted(theirs.lerp(mine, own)).mean()
