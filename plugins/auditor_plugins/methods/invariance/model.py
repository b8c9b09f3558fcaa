"""Trains the network on a backbone's features, and predicts with it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from auditor.api import (
    Arrays,
    Context,
    Dataset,
    FeatureMap,
    Floats,
    Model,
    Rows,
    Task,
)
from auditor.api.stats import log_shares, margin_from_logs, margin_width, prediction_from_margin
from auditor_plugins.methods.invariance.losses import EnvironmentLoss, InvarianceLoss
from auditor_plugins.shared.backbone_choice import AUTOMATIC, choose_backbone
from auditor_plugins.shared.neural.devices import BatchSize, choose_device
from auditor_plugins.shared.neural.networks import Architecture, Network
from auditor_plugins.shared.neural.training import (
    Objective,
    Reader,
    Schedule,
    in_batches,
    scaled_target,
    train_network,
)

_PREDICTING_BATCH = 4096
_GAIN_TO_KEEP = 0.85
_ATTEMPTS = 8


@dataclass(frozen=True)
class NetworkModel(Model):
    """The network reads (the backbone's features − `centre`) × `scale`, both (q,).

    `y_mean` and `y_sd` undo `scaled_target`.
    """

    backbone: FeatureMap
    centre: Floats
    scale: Floats
    network: Network
    task: Task
    y_mean: float
    y_sd: float

    @classmethod
    def fit(
        cls,
        train: Dataset,
        backbone_id: str,
        hidden: tuple[int, int],
        plain: Schedule,
        loss: EnvironmentLoss | None,
        context: Context,
    ) -> Self:
        """Trains on the mean loss by the schedule `plain`, and then on `loss`, if any."""
        if backbone_id == AUTOMATIC and train.arrays is None:
            backbone = context.backbone("identity").fit(train, context)
        else:
            backbone = choose_backbone(backbone_id, train, context).fit(train, context)
        features = _features(backbone, train)
        centre = features.mean(axis=0, dtype=float).astype(np.float32)
        # One scale for all: a backbone's small features, such as late components, stay small.
        scale = np.full_like(centre, 1 / (features.std(axis=0, dtype=float).max() or 1))
        network = _untrained(len(centre), train, hidden, context.seed)
        network.to(choose_device(context, len(train) * network.architecture.numbers_in_a_row))

        table = (features - centre) * scale
        train_network(network, _reader(table), train, Objective(train.task), plain, context)
        if isinstance(loss, InvarianceLoss):
            scores = _of_all_rows(network, network, table)
            y = torch.as_tensor(scaled_target(train), device=scores.device)
            environment = torch.tensor(train.environment, device=scores.device)
            if loss.sees_only_chance(scores, y, environment):
                context.note(
                    "In some fits an invariance penalty found no more than chance differences "
                    "between training environments, so the plain network was kept."
                )
                loss = None
            else:
                scale = scale * _relevance(network, table, train)
                table = (features - centre) * scale
        if loss is not None:
            train_network(network, _reader(table), train, loss, loss.schedule, context)
        target = train.task, float(train.y.mean()), float(train.y.std())
        return cls(backbone, centre, scale, network, *target)

    def predict(self, rows: Rows) -> Arrays:
        table = (_features(self.backbone, rows) - self.centre) * self.scale
        hidden = _of_all_rows(self.network.features, self.network, table)
        scores = self.network.head(hidden).detach().cpu().numpy().astype(float)
        if self.task.link == "log":
            scores = self.y_mean * np.exp(scores)
        elif self.task.link == "identity":
            scores = self.y_mean + self.y_sd * scores
        prediction = prediction_from_margin(scores, len(self.task.classes))
        return {"prediction": prediction, "features": hidden.cpu().numpy()}


def _features(backbone: FeatureMap, rows: Rows) -> Floats:
    """As float32, and a column of zeros if there are none."""
    features = backbone.transform(rows).astype(np.float32, copy=False)
    if not np.isfinite(features).all():
        raise FloatingPointError("The backbone gave NaN or infinite features.")
    return features if features.shape[1] else np.zeros((len(rows), 1), dtype=np.float32)


def _reader(*arrays: Floats) -> Reader:
    return lambda chosen: tuple(array[chosen] for array in arrays)


def _of_all_rows(function: Callable[..., Tensor], network: Network, *arrays: Floats) -> Tensor:
    """`function` of these arrays, a batch of rows at a time, on the network's device."""
    rows, batch = np.arange(len(arrays[0])), BatchSize(_PREDICTING_BATCH)
    return in_batches(function, _reader(*arrays), rows, batch, network.head.weight.device)


def _untrained(columns: int, train: Dataset, hidden: tuple[int, int], seed: int) -> Network:
    """It starts as the constant predictor, which is where a few rows should leave it."""
    classes = len(train.classes)
    shape = Architecture(
        columns=columns, hidden=hidden, outputs=margin_width(classes), direct=False
    )
    network = Network(shape, seed)
    start = margin_from_logs(log_shares(train.y, classes)[None])[0] if classes else np.zeros(1)
    with torch.no_grad():
        network.head.weight.zero_()
        network.head.bias.copy_(torch.from_numpy(start))
    return network


def _relevance(network: Network, table: Floats, train: Dataset) -> Floats:
    """(q,) factors from 0 to 1: the non-negative garrote, 1 − threshold / Wald statistic.

    The statistic is that of a factor on the input, from the empirical Fisher information
    Σ (xⱼ ∂loss/∂xⱼ)². For a linear model it is (βⱼ / its standard error)², about χ²₁ for noise.

    An invariance penalty is met on the training rows. Given a few dozen noise columns, the cheapest
    way to meet it is to fit their chance differences between environments and keep the spurious
    column. So before the penalty starts, these factors fade out the inputs that had no use.
    """
    objective, y = Objective(train.task), scaled_target(train)

    def squares(x: Tensor, target: Tensor) -> Tensor:
        with torch.enable_grad():
            scores = network(x.requires_grad_())
            total = objective.row_losses(scores, target).sum()
            residuals, slopes = torch.autograd.grad(total, (scores, x))
        return torch.column_stack([residuals[:, 0], slopes * x]).square().sum(0, keepdim=True)

    def loss(factors: Floats) -> float:
        scores = _of_all_rows(network, network, table * factors)
        return float(objective.row_losses(scores, torch.as_tensor(y, device=scores.device)).mean())

    sums = _of_all_rows(squares, network, table, y).sum(dim=0).cpu().numpy()
    dispersion = 1.0 if train.task.link == "logit" else max(float(sums[0]) / len(y), 1e-6)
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
