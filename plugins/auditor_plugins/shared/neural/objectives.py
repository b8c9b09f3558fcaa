"""What training minimises."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from auditor.api import Dataset, Floats, TaskName


class Objective:
    """The mean loss over rows. Subclass it for a loss that treats environments differently.

    `scores` are (b, outputs) on the link scale, `y` is (b,) as `scaled_target` gives it, and
    `environment` (b,) holds each row's position in `Dataset.environments`.
    """

    def __init__(self, task: TaskName) -> None:
        self.task = task

    def row_losses(self, scores: Tensor, y: Tensor) -> Tensor:
        """(b,) negative log-likelihoods, up to a constant."""
        if self.task == "multiclass":
            return functional.cross_entropy(scores, y.long(), reduction="none")
        score = scores[:, 0]
        if self.task == "binary":
            return functional.binary_cross_entropy_with_logits(score, y, reduction="none")
        if self.task == "count":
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
    if train.task == "count":
        y = y / (y.mean() or 1)
    elif train.task == "continuous":
        y = (y - y.mean()) / (y.std() or 1)
    return y.astype(np.float32)
