"""The one training loop: AdamW on minibatches, stopped early on held-back subjects."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from auditor.neural.devices import CPU, BatchSize, seeded, sent, training_precision
from auditor.neural.objective import Batch, Objective
from auditor.neural.schedule import (
    LARGEST_GRADIENT,
    MOMENTUM,
    MOMENTUM_OF_SQUARES,
    Schedule,
    adam_step,
    row_weights,
    scaled_target,
    split_rows,
    steps_between_checks,
    validation_folds,
)

if TYPE_CHECKING:
    from auditor.api import Context, Dataset, Floats, Ints

Reader = Callable[["Ints"], tuple["Floats", ...]]
"""Row positions to a network's float32 inputs, so that scans can stay on disk."""

# With the same steps on still fewer rows, a network would learn less than it does on the CPU.
_MOST_BATCH_CUT = 4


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

    def differentiate(self, loss: Tensor) -> None:
        self.weights.grad = _joined(
            torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        )

    def step(self, rate: float) -> None:
        """A gradient that is too long is shortened first."""
        gradient = self.weights.grad
        assert gradient is not None
        gradient /= (torch.linalg.vector_norm(gradient) / LARGEST_GRADIENT).clamp(min=1)
        self._steps += 1
        self._mean.lerp_(gradient, 1 - MOMENTUM)
        self._squares.lerp_(gradient.square(), 1 - MOMENTUM_OF_SQUARES)
        length, epsilon = adam_step(rate, self._steps)
        self.weights.mul_(1 - rate * self._decay)
        self.weights.addcdiv_(self._mean, self._squares.sqrt().add_(epsilon), value=-length)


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
    fold = validation_folds(train, context.seed)
    train_on_folds(network, read, train, fold, objective, schedule, context)


def train_on_folds(
    network: nn.Module,
    read: Reader,
    train: Dataset,
    fold: Ints,
    objective: Objective,
    schedule: Schedule,
    context: Context,
) -> None:
    """As `train_network`, holding back the rows whose `fold` is 0."""
    device = next(network.parameters()).device
    y = torch.as_tensor(scaled_target(train), device=device)
    environment = torch.tensor(train.environment, device=device)
    weight = None if (given := row_weights(train)) is None else torch.tensor(given, device=device)
    trunk, head = _parts(network)
    both = nn.ModuleList([network, objective.to(device)]).train()
    random = np.random.default_rng(context.seed)
    rows, held_back = split_rows(fold, random)
    if schedule.patience is None:
        rows = np.arange(len(fold))

    wanted = min(schedule.batch, len(rows))
    batch = BatchSize(wanted, max(1, wanted // _MOST_BATCH_CUT))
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
        index, *inputs = tensors((chosen, *read(chosen)), device)
        with training_precision(device):
            seen = scored(index, trunk(*inputs), step, inputs)
        optimiser.differentiate(objective.training_loss(seen))

    @torch.no_grad()
    def validation_loss(step: int) -> float:
        latest = optimiser.weights.clone()
        optimiser.weights.copy_(average)
        both.eval()
        features = in_batches(trunk, read, held_back, batch, device)
        seen = scored(tensors((held_back,), device)[0], features, step)
        loss = float(objective.validation_loss(seen))
        optimiser.weights.copy_(latest)
        both.train()
        return loss

    interval = steps_between_checks(len(rows), batch.rows)
    best, best_loss, waited = None, math.inf, 0
    with seeded(context.seed):
        for step in range(schedule.steps):
            batch.attempt(partial(backward, step))
            fading = 1 - step / schedule.steps if schedule.patience is None else 1
            optimiser.step(schedule.learning_rate * fading)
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
    if batch.rows < wanted:
        context.note(f"The GPU ran out of memory, so the batch was cut to {batch.rows} rows.")


def _parts(network: Any) -> tuple[Callable[..., Tensor], Callable[[Tensor], Tensor]]:
    """A network that shows no features has its scores stand in for them."""
    if hasattr(network, "features") and hasattr(network, "head"):
        return network.features, network.head
    return network, nn.Identity()


def tensors(arrays: tuple[Floats | Ints, ...], device: torch.device) -> list[Tensor]:
    return [sent(torch.as_tensor(array, device=CPU), device) for array in arrays]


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
