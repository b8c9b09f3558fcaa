"""Rows as a network reads them, standardised by the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Dataset, Encoder, Floats, Ints, Rows
from auditor.api.voxel_grid import (
    check_grid,
    coarsen,
    deviation_volume,
    factor_within,
    mean_volume,
)


@dataclass(frozen=True)
class ScanScaling:
    """Scans of `shape` are coarsened by `factor`, less the `mean` scan, over one `scale`."""

    shape: tuple[int, ...]
    factor: int
    scale: float
    mean: Floats


@dataclass(frozen=True)
class NetworkInputs:
    encoder: Encoder
    scans: ScanScaling | None = None

    @classmethod
    def of_table(cls, train: Dataset) -> Self:
        return cls(Encoder.fit(train.x))

    @classmethod
    def of_scans(cls, train: Dataset, most_voxels: int) -> Self:
        assert train.arrays is not None
        factor = factor_within(train.arrays.shape, most_voxels)
        mean = mean_volume(train.arrays, factor)
        scale = float(np.sqrt(np.mean(deviation_volume(train.arrays, factor, mean) ** 2))) or 1.0
        return cls(Encoder.fit(train.x), ScanScaling(train.arrays.shape, factor, scale, mean))

    def reader(self, rows: Rows) -> Callable[[Ints], tuple[Floats, ...]]:
        """From positions in `rows` to covariates and, if the network takes them, scans."""
        table, scaling = self.encoder.transform(rows.x), self.scans
        if scaling is None:
            return lambda chosen: (table[chosen],)
        scans = check_grid(rows.arrays, scaling.shape)
        return lambda chosen: (
            table[chosen],
            (coarsen(scans.read(chosen), scaling.factor) - scaling.mean) / scaling.scale,
        )
