"""The one training loop: AdamW on minibatches, stopped early on held-back subjects."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from auditor.api import Context, Dataset, Floats, Ints, assign_folds
from auditor_plugins.shared.neural.devices import BatchSize, training_precision
from auditor_plugins.shared.neural.networks import Network
from auditor_plugins.shared.neural.objectives import Objective, scaled_target
from auditor_plugins.shared.neural.optimiser import AdamW

Reader = Callable[[Ints], tuple[Floats, ...]]
"""Row positions to a network's float32 inputs, so that scans can stay on disk."""

_VALIDATION_FOLDS = 6
_MOST_VALIDATION_ROWS = 2000
_STEPS_BETWEEN_CHECKS = (10, 100)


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


def train_network(
    network: Network,
    read: Reader,
    train: Dataset,
    objective: Objective,
    schedule: Schedule,
    context: Context,
) -> None:
    """Train `network` on its device, and leave it with the weights that validated best."""
    device = network.head.weight.device
    y = torch.as_tensor(scaled_target(train), device=device)
    environment = torch.tensor(train.environment, device=device)
    random = np.random.default_rng(context.seed)
    fold = assign_folds(
        train.unit, _VALIDATION_FOLDS, context.seed, train.y if train.classes else None
    )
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
