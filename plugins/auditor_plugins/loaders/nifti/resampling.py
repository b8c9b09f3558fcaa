"""Moves a volume to another grid. Intensities are averaged, so that nothing small is skipped."""

from functools import lru_cache, reduce
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from numpy.typing import NDArray

from auditor.api import Floats, Ints
from auditor_plugins.loaders.nifti.grid import ROUNDING, Grid, enlarging
from auditor_plugins.loaders.nifti.interpolation import Voxels, trilinear

_PLANES_AT_ONCE = 8
# Their corners fit the processor's cache.
_POINTS_AT_ONCE = 8192


def resample(voxels: NDArray[Any], source: Grid, target: Grid) -> tuple[Voxels, int]:
    """Each target voxel's mean over the finite source voxels that it covers, or 0 if it has none.

    Also returns how many source voxels were not finite.
    """
    mapping = _mapping(source, target)
    weights, unknown = None, 0
    if voxels.dtype.kind == "f" and not (known := np.isfinite(voxels)).all():
        weights, unknown = known.astype(np.float32), known.size - int(np.count_nonzero(known))
        voxels = np.where(known, voxels, np.float32(0))
    drift = np.abs(mapping[:3, :3]) * target.shape
    follows = np.abs(mapping[:3, :3] / target.voxel).argmax(axis=1)
    drift[range(3), follows] = 0
    if len(set(follows)) == 3 and drift.max() < ROUNDING:
        total, weight = _aligned(voxels, weights, mapping, target.shape, follows)
    else:
        total, weight = _oblique(voxels, weights, mapping, target.shape)
    mean = np.divide(total, weight, out=np.zeros(target.shape, np.float32), where=weight > 1e-6)
    return mean, unknown


def resample_labels(voxels: NDArray[Any], source: Grid, target: Grid) -> tuple[Voxels, int]:
    """As `resample`, but each target voxel takes the value at its centre: labels have no mean."""
    from scipy.ndimage import affine_transform

    mapping = _mapping(source, target)
    # A centre often lies between two voxels. This settles which, however the file is stored.
    mapping[:3, 3] += mapping[:3, :3] @ np.full(3, ROUNDING / 5)
    labels = affine_transform(
        voxels, mapping, output_shape=target.shape, output=np.float32, order=0, mode="grid-constant"
    )
    unknown = voxels.size - int(np.count_nonzero(np.isfinite(voxels)))
    return np.nan_to_num(labels, posinf=0, neginf=0), unknown


def overlap(source: Grid, target: Grid) -> float:
    """About what share of the smaller field of view lies within the other."""
    lattice = (np.indices((6, 6, 6)).reshape(3, -1).T + 0.5) / 6
    shares = []
    for outer, inner in ((source, target), (target, source)):
        mapping = _mapping(outer, inner)
        points = (lattice * inner.shape - 0.5) @ mapping[:3, :3].T + mapping[:3, 3] + 0.5
        shares.append(((points >= 0) & (points <= outer.shape)).all(axis=1).mean())
    return float(max(shares))


def _mapping(source: Grid, target: Grid) -> Floats:
    """From target voxels to source voxels. Parallel single slices meet, whatever their depth."""
    mapping = np.linalg.solve(source.affine, target.affine)
    for axis in np.flatnonzero(np.array(source.shape) == 1):
        across = np.abs(mapping[axis, :3] / target.voxel).argmax()
        if target.shape[across] == 1:
            mapping[axis], mapping[:3, across] = 0, 0
            mapping[axis, across] = 1
    return mapping


def _aligned(
    voxels: Voxels, weights: Voxels | None, mapping: Floats, shape: tuple[int, ...], follows: Ints
) -> tuple[Voxels, Voxels]:
    """Source axis i runs along target axis `follows[i]`, so each can be averaged by itself."""
    shares = [
        _shares(voxels.shape[axis], shape[to], mapping[axis, to], mapping[axis, 3])
        for axis, to in enumerate(follows)
    ]
    total, weight = _average(voxels, weights, shares)
    return total.transpose(np.argsort(follows)), weight.transpose(np.argsort(follows))


def _average(voxels: Voxels, weights: Voxels | None, shares: list[Voxels]) -> tuple[Voxels, Voxels]:
    if weights is not None:
        return _contract(voxels, shares), _contract(weights, shares)
    x, y, z = (share.sum(axis=1) for share in shares)
    return _contract(voxels, shares), (z[:, None, None] * np.outer(y, x)).T


def _contract(volume: Voxels, shares: list[Voxels]) -> Voxels:
    """NIfTI stores z slowest, so a slab of planes is contiguous, and fits the processor's cache."""
    box = occupied(volume.T)
    z, y, x = (share[:, side] for share, side in zip(shares[::-1], box, strict=True))
    planes = np.zeros((len(z), len(y), len(x)), np.float32)
    reached = np.flatnonzero(z.sum(axis=1))
    for start in range(0, len(reached), _PLANES_AT_ONCE):
        targets = reached[start : start + _PLANES_AT_ONCE]
        sources = _extent(z[targets].sum(axis=0))
        slab = volume.T[box][sources].astype(np.float32, order="C", copy=False)
        mean = z[targets, sources] @ slab.reshape(len(slab), -1)
        planes[targets] = y @ mean.reshape(-1, *slab.shape[1:]) @ x.T
    return planes.T


def occupied(volume: Voxels) -> tuple[slice, slice, slice]:
    """A box outside which all is 0. Most of a mask lies there."""
    raw = np.ascontiguousarray(volume).view(np.uint8)  # The largest byte is quick to find.
    first = _extent(raw.reshape(len(raw), -1).max(axis=1))
    shadow = raw[first].max(axis=0, initial=0)
    last = shadow.max(axis=0).reshape(volume.shape[2], -1).max(axis=1)
    return first, _extent(shadow.max(axis=1)), _extent(last)


def _extent(values: NDArray[Any]) -> slice:
    """From the first value that is not 0 to the last."""
    found = values.nonzero()[0]
    return slice(found[0], found[-1] + 1) if len(found) else slice(0)


@lru_cache(maxsize=32)
def _shares(sources: int, targets: int, step: float, start: float) -> Voxels:
    """(targets, sources): how much of each target voxel's length each source voxel fills."""
    edges = start + step * (np.arange(targets + 1) - 0.5) + 0.5
    if np.abs(edges - edges.round()).max() < ROUNDING < abs(step) / 2:
        edges = edges.round()
    low, high = np.sort([edges[:-1], edges[1:]], axis=0)[:, :, None]
    cells = np.arange(sources)
    length = (np.minimum(high, cells + 1) - np.maximum(low, cells)).clip(0)
    return np.asarray(length / (high - low), dtype=np.float32)


def _oblique(
    voxels: Voxels, weights: Voxels | None, mapping: Floats, shape: tuple[int, ...]
) -> tuple[Voxels, Voxels]:
    """Average to about half the target's voxel size, then interpolate at points within each."""
    factors = np.maximum(np.linalg.norm(mapping[:3, :3], axis=1) / 2 + ROUNDING, 1).astype(int)
    shares = [
        _shares(size, -(-size // factor), factor, (factor - 1) / 2)
        for size, factor in zip(voxels.shape, factors, strict=True)
    ]
    mapping = np.linalg.solve(enlarging(factors), mapping)
    points = np.ceil(np.linalg.norm(mapping[:3, :3], axis=0) - 0.2).clip(1).astype(int)
    mapping = mapping @ enlarging(1 / points)
    # Within a border of zeros.
    both = np.zeros((*(len(share) + 2 for share in shares), 2), np.float32)
    inner = both[1:-1, 1:-1, 1:-1]
    inner[..., 0], inner[..., 1] = _average(voxels, weights, shares)
    mapping[:3, 3] += 1
    lattices = (mapping @ from_matvec(np.diag(points), offset) for offset in np.ndindex(*points))
    summed = reduce(np.add, (_on_lattice(both, lattice, shape) for lattice in lattices))
    total, weight = np.moveaxis(summed / np.float32(points.prod()), -1, 0)
    # Interpolation reaches a voxel past the image's edge, where nothing was measured.
    return total, np.where(weight < 0.25, 0, weight)


def _on_lattice(volumes: Voxels, mapping: Floats, shape: tuple[int, ...]) -> Voxels:
    """(*shape, k) from `volumes` (x, y, z, k), where `mapping` puts each of those voxels."""
    x, y, z = (np.outer(mapping[:3, axis], np.arange(side)) for axis, side in enumerate(shape))
    plane = (y[:, :, None] + z[:, None]).reshape(3, 1, -1).astype(np.float32)
    starts = (x + mapping[:3, 3:]).astype(np.float32)[:, :, None]
    step = max(1, _POINTS_AT_ONCE // plane.shape[2])
    slabs = [
        trilinear(volumes, (starts[:, first : first + step] + plane).reshape(3, -1))
        for first in range(0, shape[0], step)
    ]
    return np.vstack(slabs).reshape(*shape, -1)
