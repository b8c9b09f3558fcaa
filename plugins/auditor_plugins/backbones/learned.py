"""A trained network as a feature map. This module imports torch."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from auditor.api import Context, Encoder, FeatureMap, Floats, ModelState, Rows
from auditor.api.voxel_grid import spread
from auditor_plugins.backbones.inputs import NetworkInputs, ScanScaling
from auditor_plugins.shared.neural.devices import BatchSize, choose_device
from auditor_plugins.shared.neural.networks import Architecture, Network
from auditor_plugins.shared.neural.training import in_batches

_NUMBERS_IN_A_BATCH = 2**22
_SCANS_IN_A_GRADIENT = 64


@dataclass(frozen=True)
class LearnedFeatures(FeatureMap):
    """The last hidden layer, and then the encoded covariates."""

    inputs: NetworkInputs
    network: Network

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
