"""What a network is trained on, at what pace and for how long. This module imports no torch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from auditor.api import Dataset, Floats, Ints

_VALIDATION_FOLDS = 6
_MOST_VALIDATION_ROWS = 2000
_STEPS_BETWEEN_CHECKS = (10, 100)
MOMENTUM, MOMENTUM_OF_SQUARES, _EPSILON = 0.9, 0.999, 1e-8
LARGEST_GRADIENT = 5.0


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


def adam_step(rate: float, steps: int) -> tuple[float, float]:
    """Adam's step size and epsilon at this step, corrected for averages that start at 0."""
    root = math.sqrt(1 - MOMENTUM_OF_SQUARES**steps)
    return rate * root / (1 - MOMENTUM**steps), _EPSILON * root


def steps_between_checks(rows: int, batch: int) -> int:
    return int(np.clip(rows // batch, *_STEPS_BETWEEN_CHECKS))


def validation_folds(train: Dataset, seed: int) -> Ints:
    """Fold 0 holds the subjects that are held back."""
    from auditor.api import assign_folds

    return assign_folds(train.unit, _VALIDATION_FOLDS, seed, train.task.strata(train.y))


def split_rows(fold: Ints, random: np.random.Generator) -> tuple[Ints, Ints]:
    """The positions of the rows to train on, and of those that decide when to stop."""
    held_back = random.permutation(np.flatnonzero(fold == 0))[:_MOST_VALIDATION_ROWS]
    # With a single subject there is nothing to hold back.
    return np.flatnonzero(fold > 0) if fold.any() else held_back, held_back


def row_weights(train: Dataset) -> Floats | None:
    """With a mean of 1, or None if all rows count the same."""
    if train.weight is None or not np.ptp(train.weight):
        return None
    return np.asarray(train.weight / train.weight.mean(), dtype=np.float32)


def target_scaling(train: Dataset) -> tuple[float, float]:
    """The target's weighted mean and standard deviation, which undo `scaled_target`."""
    mean = float(np.average(train.y, weights=train.weight))
    return mean, float(np.sqrt(np.average((train.y - mean) ** 2, weights=train.weight)))


def scaled_target(train: Dataset) -> Floats:
    """Class positions, counts over their mean, or standardised values: one step size suits all."""
    y, (mean, spread) = train.y.astype(float), target_scaling(train)
    if train.task.link == "log":
        y = y / (mean or 1)
    elif train.task.link == "identity":
        y = (y - mean) / (spread or 1)
    return y.astype(np.float32)
