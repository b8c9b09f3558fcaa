"""The one training loop: AdamW on minibatches, stopped early on held-back subjects."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from auditor.api import Context, Dataset, Floats, Ints, assign_folds
from auditor.neural.devices import BatchSize, seeded, training_precision
from auditor.neural.objective import Batch, Objective, row_weights, scaled_target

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
    averaging: int = 1
    """The weights that are validated and kept are a moving average over about this many steps."""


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
        self.weights.grad = _joined(
            torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        )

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
    """Train `network` on its device, and leave it as it validated best, in evaluation mode.

    It maps what `read` gives to (b, outputs) scores. If it does so as `head(features(...))`, the
    objective is shown those features. `train.weight` is heeded, and dropout follows the seed.
    """
    device = next(network.parameters()).device
    y = torch.as_tensor(scaled_target(train), device=device)
    environment = torch.tensor(train.environment, device=device)
    weight = None if (given := row_weights(train)) is None else torch.tensor(given, device=device)
    trunk, head = _parts(network)
    both = nn.ModuleList([network, objective.to(device)]).train()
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
    optimiser = AdamW(both, schedule.weight_decay)
    average = optimiser.weights.clone() if schedule.averaging > 1 else optimiser.weights
    # Buffers, such as a batch normalisation's running means, belong with their step's weights.
    state = [average, *network.buffers()]

    def scored(index: Tensor, features: Tensor, step: int, inputs: Sequence[Tensor] = ()) -> Batch:
        return Batch(
            head(features).float(),
            y[index],
            environment[index],
            None if weight is None else weight[index],
            step,
            features.float(),
            tuple(inputs),
            network,
        )

    def backward(step: int, size: int) -> None:
        chosen = random.choice(rows, size, replace=False)
        # Copying to a GPU waits for it, so it comes before the step's work is queued.
        index, *inputs = tensors((chosen, *read(chosen)), device)
        with torch.autocast(device.type, precision, enabled=precision != torch.float32):
            seen = scored(index, trunk(*inputs), step, inputs)
        optimiser.differentiate(scaler.scale(objective.training_loss(seen)))

    @torch.no_grad()
    def validation_loss(step: int) -> float:
        latest = optimiser.weights.clone()
        optimiser.weights.copy_(average)
        both.eval()
        features = in_batches(trunk, read, held_back, batch, device)
        seen = scored(torch.as_tensor(held_back, device=device), features, step)
        loss = float(objective.validation_loss(seen))
        optimiser.weights.copy_(latest)
        both.train()
        return loss

    interval = int(np.clip(len(rows) // batch.rows, *_STEPS_BETWEEN_CHECKS))
    best, best_loss, waited = None, math.inf, 0
    with seeded(context.seed):
        for step in range(schedule.steps):
            batch.attempt(partial(backward, step))
            fading = 1 - step / schedule.steps if schedule.patience is None else 1
            scaler.step(cast(torch.optim.Optimizer, optimiser), schedule.learning_rate * fading)
            scaler.update()
            if schedule.averaging > 1:
                # Early steps change much, so the average then reaches back less far.
                average.lerp_(optimiser.weights, 1 / min(schedule.averaging, 1 + step / 4))
            context.progress(step / schedule.steps)
            due = schedule.patience and not (step + 1) % interval
            if not due and step + 1 < schedule.steps:
                continue
            waited += 1
            if (loss := validation_loss(step)) < best_loss:
                best, best_loss, waited = [each.clone() for each in state], loss, 0
            elif waited == schedule.patience:
                break
    if best is None:
        raise FloatingPointError("Training gave no finite loss. Lower the learning rate.")
    for each, kept in zip(state, best, strict=True):
        each.copy_(kept)
    optimiser.weights.copy_(average)
    both.eval()
    if batch.rows < min(schedule.batch, len(rows)):
        context.note(f"The GPU ran out of memory, so the batch was cut to {batch.rows} rows.")


def _parts(network: Any) -> tuple[Callable[..., Tensor], Callable[[Tensor], Tensor]]:
    """A network that shows no features has its scores stand in for them."""
    if hasattr(network, "features") and hasattr(network, "head"):
        return network.features, network.head
    return network, nn.Identity()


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
