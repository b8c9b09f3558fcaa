"""Scans on a coarser copy of the working grid, made by averaging blocks of voxels."""

import math
from itertools import count

import numpy as np

from auditor.api.arrays import Floats, RowArrays
from auditor.api.errors import InputError

_LARGEST_SIDE_OF_A_MAP = 64


def coarse_shape(shape: tuple[int, ...], factor: int) -> tuple[int, ...]:
    return tuple(math.ceil(side / factor) for side in shape)


def factor_within(shape: tuple[int, ...], most_voxels: int) -> int:
    """The side of the smallest block that leaves at most `most_voxels`."""
    return next(f for f in count(1) if math.prod(coarse_shape(shape, f)) <= most_voxels)


def map_factor(shape: tuple[int, ...]) -> int:
    """The side of the blocks in which a report's maps are drawn."""
    return math.ceil(max(shape) / _LARGEST_SIDE_OF_A_MAP)


def coarsen(volumes: Floats, factor: int) -> Floats:
    """(n, *shape) to (n, *coarse_shape). A block cut short by an edge averages what it has."""
    if factor == 1:
        return volumes
    for axis in range(1, volumes.ndim):
        lines = np.moveaxis(volumes, axis, 0)
        total = lines[::factor].copy(order="K")
        for offset in range(1, factor):
            part = lines[offset::factor]
            total[: len(part)] += part
        total[:-1] /= factor
        total[-1] /= len(lines) - factor * (len(total) - 1)
        volumes = np.moveaxis(total, 0, axis)
    return volumes


def spread(gradient: Floats, factor: int, shape: tuple[int, ...]) -> Floats:
    """A gradient with respect to blocks, as one with respect to the voxels of the grid `shape`."""
    for axis, side in enumerate(shape):
        block = np.arange(side) // factor
        sizes = np.bincount(block)[block].reshape(-1, *[1] * (len(shape) - axis - 1))
        gradient = gradient.take(block, axis) / sizes
    return gradient


def mean_volume(scans: RowArrays, factor: int) -> Floats:
    """The cohort's average scan, as float32."""
    total = sum(coarsen(batch, factor).sum(axis=0, dtype=float) for batch in scans.batches())
    return np.asarray(total / len(scans), dtype=np.float32)


def deviation_volume(scans: RowArrays, factor: int, mean: Floats) -> Floats:
    """Each voxel's standard deviation over the cohort."""
    total = sum(
        np.square(coarsen(batch, factor) - mean).sum(axis=0, dtype=float)
        for batch in scans.batches()
    )
    return np.asarray(np.sqrt(total / len(scans)))


def check_grid(scans: RowArrays | None, shape: tuple[int, ...]) -> RowArrays:
    """The scans, if a model that was fitted on the grid `shape` can read them."""
    if scans is None:
        raise InputError("This model reads scans. Give them with --images or --image-column.")
    if tuple(scans.shape) != tuple(shape):
        raise InputError(
            f"This model was fitted on a grid of shape {tuple(shape)}, and these scans have "
            f"{tuple(scans.shape)}. Resample them to the grid of the training scans."
        )
    return scans
