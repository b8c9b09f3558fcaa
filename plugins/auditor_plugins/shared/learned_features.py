"""A trained network as a feature map. This module imports torch."""

import math
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from auditor.api import Context, Dataset, Encoder, FeatureMap, Floats, ModelState, RowArrays, Rows
from auditor.api.stats import margin_width
from auditor.api.voxel_grid import CoarseGrid
from auditor.neural.devices import BatchSize, choose_device
from auditor.neural.networks import Architecture, Network
from auditor.neural.objective import Objective
from auditor.neural.schedule import Schedule
from auditor.neural.training import Reader, in_batches, train_network

_NUMBERS_IN_A_BATCH = 2**22
_SCANS_IN_A_GRADIENT = 64


@dataclass(frozen=True)
class ScanScaling:
    """A network reads scans on `grid`, less the `mean` scan, over one `scale`."""

    grid: CoarseGrid
    mean: Floats
    scale: float

    @classmethod
    def fit(cls, scans: RowArrays, most_voxels: int) -> Self:
        grid = CoarseGrid.within(scans.shape, most_voxels)
        mean = grid.mean(scans)
        return cls(grid, mean, float(np.sqrt(np.mean(grid.deviation(scans, mean) ** 2))) or 1.0)


@dataclass(frozen=True)
class LearnedFeatures(FeatureMap):
    """The last hidden layer, and then the encoded covariates. A table has no `scaling`."""

    encoder: Encoder
    scaling: ScanScaling | None
    network: Network

    @classmethod
    def fit(
        cls,
        train: Dataset,
        hidden: tuple[int, ...],
        most_voxels: int,
        schedule: Schedule,
        context: Context,
    ) -> Self:
        """`hidden` holds the dense layers' widths."""
        encoder, scans = Encoder.fit(train.x), train.arrays
        scaling = ScanScaling.fit(scans, most_voxels) if scans else None
        architecture = Architecture(
            columns=encoder.width,
            volume=scaling.grid.blocks if scaling else (),
            hidden=hidden,
            outputs=margin_width(len(train.classes)),
        )
        device = choose_device(context, schedule.batch * architecture.multiplications_in_a_row)
        fitted = cls(encoder, scaling, Network(architecture, context.seed).to(device))
        read = fitted.reader(train)
        train_network(fitted.network, read, train, Objective(train.task), schedule, context)
        return fitted

    def transform(self, rows: Rows) -> Floats:
        read, device = self.reader(rows), self.network.head.weight.device
        everything = np.arange(len(rows))
        features = in_batches(self.network.features, read, everything, self._batch(), device)
        return features.cpu().numpy()

    def gradient(self, rows: Rows, weights: Floats) -> Floats | None:
        scaling, device = self.scaling, self.network.head.weight.device
        if scaling is None:
            return None
        head = torch.tensor(weights, dtype=torch.float32, device=device)

        def of_each(table: Tensor, scans: Tensor) -> Tensor:
            with torch.enable_grad():
                score = self.network.features(table, scans.requires_grad_()) @ head
                return torch.autograd.grad(score.sum(), scans)[0]

        sample = np.arange(len(rows))[:: math.ceil(len(rows) / _SCANS_IN_A_GRADIENT)]
        each = in_batches(of_each, self.reader(rows), sample, self._batch(), device)
        mean = each.mean(dim=0).cpu().numpy() / scaling.scale
        return scaling.grid.spread(mean)

    def reader(self, rows: Rows) -> Reader:
        """From positions in `rows` to covariates and, if the network takes them, scans."""
        table, scaling = self.encoder.transform(rows.x), self.scaling
        if scaling is None:
            return lambda chosen: (table[chosen],)
        scans = scaling.grid.check(rows.arrays)
        return lambda chosen: (
            table[chosen],
            (scaling.grid.coarsen(scans.read(chosen)) - scaling.mean) / scaling.scale,
        )

    def _batch(self) -> BatchSize:
        return BatchSize(max(1, _NUMBERS_IN_A_BATCH // self.network.architecture.numbers_in_a_row))

    def state(self) -> ModelState:
        description = {
            "architecture": TypeAdapter(Architecture).dump_python(
                self.network.architecture, mode="json"
            ),
            "encoder": self.encoder.model_dump(mode="json"),
        }
        tensors = {name: value.cpu().numpy() for name, value in self.network.state_dict().items()}
        if scaling := self.scaling:
            description["scans"] = asdict(scaling.grid) | {"scale": scaling.scale}
            tensors["mean"] = scaling.mean
        return ModelState(description, tensors)

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> Self:
        saved = state.description
        architecture = TypeAdapter(Architecture).validate_python(saved["architecture"])
        # One pass over a table is a small problem, and the device must not depend on the rows.
        device = choose_device(context, math.inf if architecture.volume else 0)
        network = Network(architecture, seed=0).to(device)
        weights = {k: torch.tensor(state.tensors[k], device=device) for k in network.state_dict()}
        network.load_state_dict(weights)
        scaling = None
        if scans := saved.get("scans"):
            grid = CoarseGrid(tuple(scans["shape"]), scans["factor"])
            scaling = ScanScaling(grid, state.tensors["mean"], scans["scale"])
        return cls(Encoder(**saved["encoder"]), scaling, network)
