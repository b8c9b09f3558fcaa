"""Trains the network on a backbone's features, and predicts with it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from auditor.api import (
    Arrays,
    Backbone,
    Context,
    Dataset,
    FeatureMap,
    Floats,
    Model,
    Rows,
    TaskName,
)
from auditor.api.stats import margin_width, to_margin, to_prediction
from auditor_plugins.methods.invariance import PlainSettings
from auditor_plugins.methods.invariance.losses import EnvironmentLoss, InvarianceLoss
from auditor_plugins.methods.invariance.relevance import relevance
from auditor_plugins.shared.backbone_choice import AUTOMATIC, choose_backbone
from auditor_plugins.shared.neural.devices import BatchSize, choose_device
from auditor_plugins.shared.neural.networks import Architecture, Network
from auditor_plugins.shared.neural.objectives import Objective, scaled_target
from auditor_plugins.shared.neural.training import Reader, Schedule, in_batches, train_network

_PLAIN_BATCH = 128
_PATIENCE = 8
_PREDICTING_BATCH = 4096


@dataclass(frozen=True)
class NetworkModel(Model):
    """The network reads (the backbone's features − `centre`) × `scale`, both (q,).

    `y_mean` and `y_sd` undo `scaled_target`.
    """

    backbone: FeatureMap
    centre: Floats
    scale: Floats
    network: Network
    task: TaskName
    classes: int
    y_mean: float
    y_sd: float

    @classmethod
    def fit(
        cls,
        train: Dataset,
        settings: PlainSettings,
        context: Context,
        loss: EnvironmentLoss | None = None,
    ) -> Self:
        """Trains on the mean loss, which is also the warm-up, and then on `loss`, if any."""
        backbone = _backbone(settings.backbone, train, context).fit(train, context)
        features = _features(backbone, train)
        centre = features.mean(axis=0, dtype=float).astype(np.float32)
        # One scale for all: a backbone's small features, such as late components, stay small.
        scale = np.full_like(centre, 1 / (features.std(axis=0, dtype=float).max() or 1))
        network = _untrained(len(centre), train, settings, context.seed)
        network.to(choose_device(context, len(train) * network.architecture.numbers_in_a_row))

        read = _reader(features, centre, scale)
        plain = Schedule(
            settings.steps, _PLAIN_BATCH, settings.learning_rate, settings.weight_decay, _PATIENCE
        )
        train_network(network, read, train, Objective(train.task.name), plain, context)
        if isinstance(loss, InvarianceLoss):
            if _sees_only_chance(loss, network, read, train):
                context.note(
                    "In some fits an invariance penalty found no more than chance differences "
                    "between training environments, so the plain network was kept."
                )
                loss = None
            else:
                scale = scale * relevance(network, read, train)
        if loss is not None:
            read = _reader(features, centre, scale)
            train_network(network, read, train, loss, loss.schedule, context)
        target = train.task.name, len(train.classes), float(train.y.mean()), float(train.y.std())
        return cls(backbone, centre, scale, network, *target)

    def predict(self, rows: Rows) -> Arrays:
        read = _reader(_features(self.backbone, rows), self.centre, self.scale)
        device, batch = self.network.head.weight.device, BatchSize(_PREDICTING_BATCH)
        hidden = in_batches(self.network.features, read, np.arange(len(rows)), batch, device)
        scores = self.network.head(hidden).detach().cpu().numpy().astype(float)
        if self.task == "count":
            scores = self.y_mean * np.exp(scores)
        elif self.task == "continuous":
            scores = self.y_mean + self.y_sd * scores
        return {"prediction": to_prediction(scores, self.classes), "features": hidden.cpu().numpy()}


def _backbone(id: str, train: Dataset, context: Context) -> Backbone:
    if id == AUTOMATIC and train.arrays is None:
        return context.backbone("identity")
    return choose_backbone(id, train, context)


def _features(backbone: FeatureMap, rows: Rows) -> Floats:
    """As float32, and a column of zeros if there are none."""
    features = backbone.transform(rows).astype(np.float32, copy=False)
    if not np.isfinite(features).all():
        raise FloatingPointError("The backbone gave NaN or infinite features.")
    return features if features.shape[1] else np.zeros((len(rows), 1), dtype=np.float32)


def _sees_only_chance(loss: InvarianceLoss, network: Network, read: Reader, train: Dataset) -> bool:
    device = network.head.weight.device
    scores = in_batches(network, read, np.arange(len(train)), BatchSize(_PREDICTING_BATCH), device)
    y = torch.as_tensor(scaled_target(train), device=device)
    return loss.sees_only_chance(scores, y, torch.tensor(train.environment, device=device))


def _reader(features: Floats, centre: Floats, scale: Floats) -> Reader:
    return lambda chosen: ((features[chosen] - centre) * scale,)


def _untrained(columns: int, train: Dataset, settings: PlainSettings, seed: int) -> Network:
    """It starts as the constant predictor, which is where a few rows should leave it."""
    hidden, classes = (settings.width, settings.features), len(train.classes)
    shape = Architecture(
        columns=columns, hidden=hidden, outputs=margin_width(classes), direct=False
    )
    network = Network(shape, seed)
    start = np.zeros(1)
    if classes:
        counts = np.bincount(train.y, minlength=classes) + 0.5
        start = to_margin(np.log(counts / counts.sum())[None])[0]
    with torch.no_grad():
        network.head.weight.zero_()
        network.head.bias.copy_(torch.from_numpy(start))
    return network
