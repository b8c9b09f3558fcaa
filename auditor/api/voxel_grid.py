"""Scans on a coarser copy of the working grid, made by averaging blocks of voxels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np

from auditor.api.arrays import Floats, RowArrays
from auditor.api.errors import InputError

_LARGEST_SIDE_OF_A_MAP = 64


@dataclass(frozen=True)
class CoarseGrid:
    """The working grid `shape`, in blocks of `factor` voxels a side. Channels stay apart."""

    shape: tuple[int, ...]
    factor: int

    @classmethod
    def within(cls, shape: tuple[int, ...], most: int) -> Self:
        """The finest one that has at `most` this many blocks."""
        grids = (cls(shape, factor) for factor in count(1))
        return next(grid for grid in grids if math.prod(grid.blocks[:3]) <= most)

    @classmethod
    def for_maps(cls, shape: tuple[int, ...]) -> Self:
        """The one on which a report's maps are drawn."""
        return cls(shape, math.ceil(max(shape[:3]) / _LARGEST_SIDE_OF_A_MAP))

    @property
    def blocks(self) -> tuple[int, ...]:
        """The shape of a coarse volume."""
        return (*(math.ceil(side / self.factor) for side in self.shape[:3]), *self.shape[3:])

    def affine(self, working: Floats) -> Floats:
        """(4, 4), from a block's centre to millimetres, given that of the working grid."""
        sides = np.minimum(self.shape[:3], self.factor)
        step = np.diag([*sides, 1.0])
        step[:3, 3] = (sides - 1) / 2
        return np.asarray(working @ step)

    def check(self, scans: RowArrays | None) -> RowArrays:
        """The scans, if a model that was fitted on this working grid can read them."""
        if scans is None:
            raise InputError("This model reads scans. Give them with --images or --image-column.")
        if tuple(scans.shape) != tuple(self.shape):
            raise InputError(
                f"This model was fitted on a grid of shape {tuple(self.shape)}, and these scans "
                f"have {tuple(scans.shape)}. Resample them to the grid of the training scans."
            )
        return scans

    def coarsen(self, volumes: Floats) -> Floats:
        """(n, *shape) to (n, *blocks). A block cut short by an edge averages what it has."""
        if (factor := self.factor) == 1:
            return volumes
        for axis in range(1, min(volumes.ndim, 4)):
            lines = np.moveaxis(volumes, axis, 0)
            total = lines[::factor].copy(order="K")
            for offset in range(1, factor):
                part = lines[offset::factor]
                total[: len(part)] += part
            total[:-1] /= factor
            total[-1] /= len(lines) - factor * (len(total) - 1)
            volumes = np.moveaxis(total, 0, axis)
        return volumes

    def spread(self, gradient: Floats) -> Floats:
        """A gradient with respect to each block, as one with respect to each voxel."""
        for axis, side in enumerate(self.shape[:3]):
            block = np.arange(side) // self.factor
            sizes = np.bincount(block)[block].reshape(-1, *[1] * (len(self.shape) - axis - 1))
            gradient = gradient.take(block, axis) / sizes
        return gradient

    def mean(self, scans: RowArrays, weights: Floats | None = None) -> Floats:
        """The cohort's average coarse volume, as float32."""
        volumes = map(self.coarsen, scans.batches())
        return _average(volumes, weights, len(scans)).astype(np.float32)

    def deviation(self, scans: RowArrays, mean: Floats, weights: Floats | None = None) -> Floats:
        """Each block's standard deviation over the cohort, given its `mean`."""
        squares = (np.square(self.coarsen(batch) - mean) for batch in scans.batches())
        return np.sqrt(_average(squares, weights, len(scans)))


def _average(batches: Iterable[Floats], weights: Floats | None, rows: int) -> Floats:
    total, start = np.zeros(()), 0
    for batch in batches:
        if weights is None:
            total = total + batch.sum(axis=0, dtype=float)
        else:
            total = total + np.tensordot(weights[start : start + len(batch)], batch, axes=1)
        start += len(batch)
    return np.asarray(total / (rows if weights is None else weights.sum()))
