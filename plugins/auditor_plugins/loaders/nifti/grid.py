"""Voxel grids, and the choice of the one that a cohort is put on."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from nibabel.orientations import inv_ornt_aff, io_orientation

from auditor.api import Floats, InputError, Ints, Option

ROUNDING = 0.05
"""Positions closer than this many voxels are the same."""
_KEPT_VOXELS = 300_000
_REDUCED_VOXELS = 150_000
_MOST_VOXELS = 20_000_000


@dataclass(frozen=True, eq=False)
class Grid:
    """`affine` (4, 4) maps the centre of a voxel to millimetres."""

    shape: tuple[int, ...]
    affine: Floats

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._exactly == other._exactly

    def __hash__(self) -> int:
        return hash(self._exactly)

    @property
    def _exactly(self) -> tuple[tuple[int, ...], bytes]:
        return self.shape, self.affine.tobytes()

    @property
    def voxel(self) -> Floats:
        """Its size along each axis, in mm."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def centre(self) -> Floats:
        return np.asarray(self.affine[:3] @ [*(np.array(self.shape) - 1) / 2, 1])

    @property
    def widest(self) -> float:
        """The longest side of its field of view, in mm."""
        return float((self.voxel * self.shape).max())

    def describe(self) -> str:
        sizes = [f"{size:.3g}" for size in self.voxel]
        millimetres = sizes[0] if len(set(sizes)) == 1 else " × ".join(sizes)
        return f"{' × '.join(map(str, self.shape))} voxels of {millimetres} mm"

    def in_ras(self) -> "Grid":
        """The same voxels, with the axes turned and flipped to point right, forward and up."""
        turn = io_orientation(self.affine)
        shape = tuple(self.shape[axis] for axis in np.argsort(turn[:, 0]))
        back = inv_ornt_aff(turn, self.shape)
        return Grid(shape, self.affine @ back)

    def same_as(self, other: "Grid") -> bool:
        drift = np.abs(self.affine - other.affine)[:3] @ [*np.array(self.shape) - 1, 1]
        return self.shape == other.shape and bool((drift < ROUNDING * self.voxel).all())

    def coarsened(self, factors: Floats) -> "Grid":
        """Voxels `factors` times as large, over the same field of view."""
        shape = np.ceil(np.array(self.shape) / factors - 1e-3)
        overhang = np.floor((shape * factors - self.shape) / 2 + 0.1)
        step = enlarging(factors)
        step[:3, 3] -= overhang
        return Grid(tuple(map(int, shape)), self.affine @ step)


def enlarging(factors: Floats | Ints) -> Floats:
    """From voxels `factors` times as large, starting at the same corner, to the present ones."""
    step = np.diag([*factors, 1.0])
    step[:3, 3] = (factors - 1) / 2
    return step


def fixed_grid(numbers: tuple[float, ...]) -> Grid:
    affine = np.vstack([np.reshape(numbers[3:], (3, 4)), [0, 0, 0, 1]])
    whole = all(size >= 1 and size % 1 == 0 for size in numbers[:3])
    if not (whole and np.isfinite(affine).all() and np.linalg.cond(affine[:3, :3]) < 1e6):
        raise InputError("The setting nifti.grid is not a shape followed by an invertible affine.")
    return _within_limit(Grid(tuple(map(int, numbers[:3])), affine))


def choose_grid(grids: list[Grid], resolution: float | None, notes: list[str]) -> Grid:
    """The working grid, in RAS order, for images on `grids`."""
    if (base := shared_grid(grids)) is None:
        base = common_view(grids)
        notes.append(
            "The images are on different grids, so they were resampled in world space to one "
            "field of view. They were not registered: a voxel is the same anatomy in every image "
            "only if they were aligned beforehand."
        )
    elif others := sum(n for grid, n in Counter(grids).items() if not grid.in_ras().same_as(base)):
        notes.append(
            f"{others:,} of the {len(grids):,} images are on another grid than the rest, and were "
            "resampled to it in world space."
        )
    return working_grid(base, resolution, notes)


def shared_grid(grids: list[Grid]) -> Grid | None:
    """The one, in RAS order, that most of these are."""
    turned = {grid: grid.in_ras() for grid in set(grids)}
    base = _commonest([turned[grid] for grid in grids])
    return base if 2 * sum(turned[grid].same_as(base) for grid in grids) > len(grids) else None


def working_grid(base: Grid, resolution: float | None, notes: list[str]) -> Grid:
    """The field of view of `base`, at the `resolution` in mm or at one that suits its size."""
    factors = _factors(base, resolution)
    if resolution and (base.voxel > resolution * 1.01).any():
        notes.append(f"Voxels that were already larger than {resolution:g} mm kept their size.")
    if (factors > 1).any():
        notes.append(f"Images were reduced from {base.describe()} (nifti.resolution).")
    return _within_limit(base.coarsened(factors))


def _commonest(grids: list[Grid]) -> Grid:
    """The grid that most images share, if there is one: the one nearest their median."""
    shape = Counter(grid.shape for grid in grids).most_common(1)[0][0]
    alike = [grid for grid in grids if grid.shape == shape]
    affines = np.array([grid.affine for grid in alike])
    return alike[int(np.abs(affines - np.median(affines, axis=0)).sum(axis=(1, 2)).argmin())]


def common_view(grids: list[Grid]) -> Grid:
    """An upright box, each side of which lies beyond nine in ten of the images."""
    grids = [grid.in_ras() for grid in grids]
    voxel = np.median([grid.voxel for grid in grids], axis=0)
    centres = np.array([grid.centre for grid in grids])
    reach = np.array([grid.voxel * grid.shape / 2 for grid in grids])
    low = np.quantile(centres - reach, 0.1, axis=0, method="lower")
    high = np.quantile(centres + reach, 0.9, axis=0, method="higher")
    shape = np.maximum(np.ceil((high - low) / voxel - ROUNDING), 1)
    flat = np.all([np.array(grid.shape) == 1 for grid in grids], axis=0)
    shape[flat] = 1
    affine = np.diag([*voxel, 1.0])
    affine[:3, 3] = np.where(flat, np.median(centres, axis=0), low + voxel / 2)
    return Grid(tuple(map(int, shape)), affine)


def _factors(grid: Grid, resolution: float | None) -> Floats:
    """How many times larger the working voxels are along each axis; never below 1."""
    if resolution is not None:
        factors = resolution / grid.voxel
        return np.clip(np.where(factors < 1.01, 1, factors), 1, grid.shape)
    if math.prod(grid.shape) <= _KEPT_VOXELS:
        return np.ones(3)
    finest = grid.voxel[np.array(grid.shape) > 1].min()
    steps: Iterator[Floats] = (
        np.clip(np.round(n * finest / grid.voxel), 1, grid.shape) for n in count(2)
    )
    return next(step for step in steps if np.ceil(grid.shape / step).prod() <= _REDUCED_VOXELS)


def _within_limit(grid: Grid) -> Grid:
    if math.prod(grid.shape) > _MOST_VOXELS:
        raise InputError(
            f"The working grid would have {grid.describe()}, and the limit is {_MOST_VOXELS:,} "
            "voxels. Choose larger ones, in mm.",
            Option("nifti.resolution"),
        )
    return grid
