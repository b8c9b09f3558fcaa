"""A trained network as a feature map. This module imports torch."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from auditor.api import Context, Dataset, Encoder, FeatureMap, Floats, ModelState, Rows
from auditor.api.stats import margin_width
from auditor.api.voxel_grid import (
    check_grid,
    coarsen,
    deviation_volume,
    factor_within,
    mean_volume,
    spread,
)
from auditor_plugins.shared.neural.devices import BatchSize, choose_device
from auditor_plugins.shared.neural.networks import Architecture, Network
from auditor_plugins.shared.neural.training import (
    Objective,
    Reader,
    Schedule,
    in_batches,
    train_network,
)

_NUMBERS_IN_A_BATCH = 2**22
_SCANS_IN_A_GRADIENT = 64


@dataclass(frozen=True)
class ScanScaling:
    """Scans of `shape` are coarsened by `factor`, less the `mean` scan, over one `scale`."""

    shape: tuple[int, ...]
    factor: int
    scale: float
    mean: Floats


@dataclass(frozen=True)
class NetworkInputs:
    """Rows as a network reads them, standardised by the training rows."""

    encoder: Encoder
    scans: ScanScaling | None = None

    @classmethod
    def fit(cls, train: Dataset, most_voxels: int | None) -> Self:
        """With no `most_voxels`, the network reads the covariates alone."""
        if most_voxels is None or train.arrays is None:
            return cls(Encoder.fit(train.x))
        factor = factor_within(train.arrays.shape, most_voxels)
        mean = mean_volume(train.arrays, factor)
        scale = float(np.sqrt(np.mean(deviation_volume(train.arrays, factor, mean) ** 2))) or 1.0
        return cls(Encoder.fit(train.x), ScanScaling(train.arrays.shape, factor, scale, mean))

    def reader(self, rows: Rows) -> Reader:
        """From positions in `rows` to covariates and, if the network takes them, scans."""
        table, scaling = self.encoder.transform(rows.x), self.scans
        if scaling is None:
            return lambda chosen: (table[chosen],)
        scans = check_grid(rows.arrays, scaling.shape)
        return lambda chosen: (
            table[chosen],
            (coarsen(scans.read(chosen), scaling.factor) - scaling.mean) / scaling.scale,
        )


@dataclass(frozen=True)
class LearnedFeatures(FeatureMap):
    """The last hidden layer, and then the encoded covariates."""

    inputs: NetworkInputs
    network: Network

    @classmethod
    def fit(
        cls,
        train: Dataset,
        inputs: NetworkInputs,
        hidden: tuple[int, ...],
        schedule: Schedule,
        context: Context,
    ) -> Self:
        """`hidden` holds the widths of the dense layers."""
        architecture = Architecture(
            columns=inputs.encoder.width,
            volume=inputs.scans.mean.shape if inputs.scans else (),
            hidden=hidden,
            outputs=margin_width(len(train.classes)),
        )
        device = choose_device(context, len(train) * architecture.numbers_in_a_row)
        network = Network(architecture, context.seed).to(device)
        train_network(
            network, inputs.reader(train), train, Objective(train.task), schedule, context
        )
        return cls(inputs, network)

    def transform(self, rows: Rows) -> Floats:
        read, device = self.inputs.reader(rows), self.network.head.weight.device
        everything = np.arange(len(rows))
        features = in_batches(self.network.features, read, everything, self._batch(), device)
        return features.cpu().numpy()

    def gradient(self, rows: Rows, weights: Floats) -> Floats | None:
        scaling, device = self.inputs.scans, self.network.head.weight.device
        if scaling is None:
            return None
        head = torch.tensor(weights, dtype=torch.float32, device=device)

        def of_each(table: Tensor, scans: Tensor) -> Tensor:
            with torch.enable_grad():
                score = self.network.features(table, scans.requires_grad_()) @ head
                return torch.autograd.grad(score.sum(), scans)[0]

        sample = np.arange(len(rows))[:: math.ceil(len(rows) / _SCANS_IN_A_GRADIENT)]
        each = in_batches(of_each, self.inputs.reader(rows), sample, self._batch(), device)
        mean = each.mean(dim=0).cpu().numpy() / scaling.scale
        return spread(mean, scaling.factor, scaling.shape)

    def _batch(self) -> BatchSize:
        return BatchSize(max(1, _NUMBERS_IN_A_BATCH // self.network.architecture.numbers_in_a_row))

    def state(self) -> ModelState:
        description = {
            "architecture": self.network.architecture.model_dump(mode="json"),
            "encoder": self.inputs.encoder.model_dump(mode="json"),
        }
        tensors = {name: value.cpu().numpy() for name, value in self.network.state_dict().items()}
        if scaling := self.inputs.scans:
            description["scans"] = {
                "shape": list(scaling.shape),
                "factor": scaling.factor,
                "scale": scaling.scale,
            }
            tensors["mean"] = scaling.mean
        return ModelState(description, tensors)

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> Self:
        saved = state.description
        architecture = Architecture(**saved["architecture"])
        # One pass over a table is a small problem, and the device must not depend on the rows.
        device = choose_device(context, math.inf if architecture.volume else 0)
        network = Network(architecture, seed=0).to(device)
        network.load_state_dict(
            {
                name: torch.tensor(state.tensors[name], device=device)
                for name in network.state_dict()
            }
        )
        scaling = saved.get("scans") and ScanScaling(**saved["scans"], mean=state.tensors["mean"])
        return cls(NetworkInputs(Encoder(**saved["encoder"]), scaling), network)
