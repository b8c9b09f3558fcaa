"""The one training loop: AdamW on minibatches, stopped early on held-back subjects."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from auditor.api import Context, Dataset, Floats, Ints, Task, assign_folds
from auditor_plugins.shared.neural.devices import BatchSize, training_precision

Reader = Callable[[Ints], tuple[Floats, ...]]
"""Row positions to a network's float32 inputs, so that scans can stay on disk."""

_VALIDATION_FOLDS = 6
_MOST_VALIDATION_ROWS = 2000
_STEPS_BETWEEN_CHECKS = (10, 100)
_MOMENTUM, _MOMENTUM_OF_SQUARES, _EPSILON = 0.9, 0.999, 1e-8
_LARGEST_GRADIENT = 5.0


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    learning_rate: float
    weight_decay: float
    patience: int | None
    """Checks without a better validation loss before stopping. There is about one per epoch.

    With None, every row is trained on, the step size falls to 0 and the last weights are kept.
    """


class Objective:
    """The mean loss over rows. Subclass it for a loss that treats environments differently.

    `scores` are (b, outputs) on the link scale, `y` is (b,) as `scaled_target` gives it, and
    `environment` (b,) holds each row's position in `Dataset.environments`.
    """

    def __init__(self, task: Task) -> None:
        self.task = task

    def row_losses(self, scores: Tensor, y: Tensor) -> Tensor:
        """(b,) negative log-likelihoods, up to a constant."""
        if scores.shape[1] > 1:
            return functional.cross_entropy(scores, y.long(), reduction="none")
        score = scores[:, 0]
        if self.task.link == "logit":
            return functional.binary_cross_entropy_with_logits(score, y, reduction="none")
        if self.task.link == "log":
            return score.exp() - y * score
        return (score - y) ** 2 / 2

    def training_loss(self, scores: Tensor, y: Tensor, environment: Tensor, step: int) -> Tensor:
        return self.row_losses(scores, y).mean()

    def validation_loss(self, scores: Tensor, y: Tensor, environment: Tensor) -> Tensor:
        """Decides when to stop, and which step's weights to keep."""
        return self.row_losses(scores, y).mean()


def scaled_target(train: Dataset) -> Floats:
    """Class positions, counts over their mean, or standardised values: one step size suits all."""
    y = train.y.astype(float)
    if train.task.link == "log":
        y = y / (y.mean() or 1)
    elif train.task.link == "identity":
        y = (y - y.mean()) / (y.std() or 1)
    return y.astype(np.float32)


class AdamW:
    """AdamW on one vector, `weights`, of which the network's parameters are from now on views.

    torch's optimisers import its compiler, which takes longer than training a small network does,
    and they treat each layer by itself.
    """

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._parameters, self._decay, self._steps = list(network.parameters()), weight_decay, 0
        self.weights = _joined(self._parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        self._mean, self._squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        # Where a GradScaler looks for gradients.
        self.param_groups = [{"params": [self.weights]}]

    def differentiate(self, loss: Tensor) -> None:
        self.weights.grad = _joined(torch.autograd.grad(loss, self._parameters))

    def step(self, rate: float) -> None:
        """A gradient that is too long is shortened first."""
        gradient = self.weights.grad
        assert gradient is not None
        gradient /= (torch.linalg.vector_norm(gradient) / _LARGEST_GRADIENT).clamp(min=1)
        self._steps += 1
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._squares.lerp_(gradient.square(), 1 - _MOMENTUM_OF_SQUARES)
        # Both averages start from 0, and are corrected for that.
        root = math.sqrt(1 - _MOMENTUM_OF_SQUARES**self._steps)
        length = rate * root / (1 - _MOMENTUM**self._steps)
        self.weights.mul_(1 - rate * self._decay)
        self.weights.addcdiv_(self._mean, self._squares.sqrt().add_(_EPSILON * root), value=-length)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def train_network(
    network: nn.Module,
    read: Reader,
    train: Dataset,
    objective: Objective,
    schedule: Schedule,
    context: Context,
) -> None:
    """Train `network` on its device, and leave it with the weights that validated best."""
    device = next(network.parameters()).device
    y = torch.as_tensor(scaled_target(train), device=device)
    environment = torch.tensor(train.environment, device=device)
    random = np.random.default_rng(context.seed)
    fold = assign_folds(train.unit, _VALIDATION_FOLDS, context.seed, train.task.strata(train.y))
    held_back = random.permutation(np.flatnonzero(fold == 0))[:_MOST_VALIDATION_ROWS]
    # With a single subject there is nothing to hold back.
    rows = np.flatnonzero(fold > 0) if fold.any() else held_back
    if schedule.patience is None:
        rows = np.arange(len(train))

    precision = training_precision(device)
    scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)
    batch = BatchSize(min(schedule.batch, len(rows)))
    optimiser = AdamW(network, schedule.weight_decay)

    def backward(step: int, size: int) -> None:
        chosen = random.choice(rows, size, replace=False)
        # Copying to a GPU waits for it, so it comes before the step's work is queued.
        index, *inputs = tensors((chosen, *read(chosen)), device)
        with torch.autocast(device.type, precision, enabled=precision != torch.float32):
            scores = network(*inputs)
        loss = objective.training_loss(scores.float(), y[index], environment[index], step)
        optimiser.differentiate(scaler.scale(loss))

    def validation_loss() -> float:
        scores = in_batches(network, read, held_back, batch, device)
        index = torch.as_tensor(held_back, device=device)
        return float(objective.validation_loss(scores, y[index], environment[index]))

    interval = int(np.clip(len(rows) // batch.rows, *_STEPS_BETWEEN_CHECKS))
    best, best_loss, waited = None, math.inf, 0
    for step in range(schedule.steps):
        batch.attempt(partial(backward, step))
        fading = 1 - step / schedule.steps if schedule.patience is None else 1
        scaler.step(cast(torch.optim.Optimizer, optimiser), schedule.learning_rate * fading)
        scaler.update()
        context.progress(step / schedule.steps)
        due = schedule.patience and not (step + 1) % interval
        if not due and step + 1 < schedule.steps:
            continue
        waited += 1
        if (loss := validation_loss()) < best_loss:
            best, best_loss, waited = optimiser.weights.clone(), loss, 0
        elif waited == schedule.patience:
            break
    if best is None:
        raise FloatingPointError("Training gave no finite loss. Lower the learning rate.")
    optimiser.weights.copy_(best)
    if batch.rows < min(schedule.batch, len(rows)):
        context.note(f"The GPU ran out of memory, so the batch was cut to {batch.rows} rows.")


def tensors(arrays: tuple[Floats | Ints, ...], device: torch.device) -> list[Tensor]:
    return [torch.as_tensor(array, device=device) for array in arrays]


@torch.no_grad()
def in_batches(
    function: Callable[..., Tensor],
    read: Reader,
    rows: Ints,
    batch: BatchSize,
    device: torch.device,
) -> Tensor:
    """`function` of these rows' inputs, in full precision."""

    def apply(size: int) -> Tensor:
        parts = (rows[start : start + size] for start in range(0, len(rows), size))
        return torch.cat([function(*tensors(read(part), device)) for part in parts])

    return batch.attempt(apply)
