"""A volume between its voxels, and blurred. Registration spends most of its time here.

Both give what scipy.ndimage does in its mode "nearest". That goes through the points one by one,
and takes several times as long.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from auditor.api import Floats

Voxels = NDArray[np.float32]

_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T


def trilinear(volume: Voxels, where: Voxels) -> Voxels:
    """(n, ...) from `volume` (x, y, z, ...), which is best C-contiguous, at the voxel positions
    `where` (3, n). Beyond an edge it keeps its value at that edge."""
    last, strides, corners = _layout(volume.shape[:3])
    where = where.clip(0, last)
    low = np.minimum(np.floor(where), np.maximum(last - 1, 0))
    index = (strides @ low).astype(np.intp) + corners
    rows = volume.reshape(-1, math.prod(volume.shape[3:]))
    values = rows.take(index, axis=0, mode="clip").reshape(8, -1)
    shares = np.stack([where - low] * rows.shape[1], axis=-1).reshape(3, -1)
    # Each axis in turn halves the eight corners.
    for half, share in zip((4, 2, 1), shares, strict=True):
        lower, values = values[:half], values[half:]
        values -= lower
        values *= share
        values += lower
    return values.reshape(-1, *volume.shape[3:])


@lru_cache(maxsize=32)
def _layout(shape: tuple[int, ...]) -> tuple[Voxels, Floats, NDArray[np.intp]]:
    """The last position on each axis (3, 1), the flat steps (3,), and those to corners (8, 1)."""
    last, strides = np.array(shape) - 1, np.array([shape[1] * shape[2], shape[2], 1])
    corners = _CORNERS @ (strides * (last > 0))
    return last.astype(np.float32)[:, None], strides.astype(float), corners[:, None]


def gaussian_blur(volume: Voxels, sigmas: Floats) -> Voxels:
    """`sigmas` (3,) are in voxels. For small volumes, as each axis is one matrix product."""
    x, y, z = map(_blurring, volume.shape, sigmas.tolist())
    return np.asarray(y @ (x @ volume.reshape(len(x), -1)).reshape(volume.shape) @ z.T)


@lru_cache(maxsize=32)
def _blurring(side: int, sigma: float) -> Voxels:
    from scipy.ndimage import gaussian_filter

    return np.asarray(gaussian_filter(np.eye(side, dtype=np.float32), (sigma, 0), mode="nearest"))
