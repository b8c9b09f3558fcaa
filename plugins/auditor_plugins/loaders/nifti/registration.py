"""Affine registration of one small volume to a template.

It is the inverse compositional Gauss-Newton method of "Lucas-Kanade 20 Years On: A Unifying
Framework". The template's gradients are computed once for all scans, so a step is one interpolation
and one small regression. That needs no torch, which must not share the loader's process.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from nibabel.affines import from_matvec
from scipy.ndimage import binary_dilation

from auditor.api import Floats, Mask
from auditor_plugins.loaders.nifti.grid import Grid
from auditor_plugins.loaders.nifti.interpolation import Voxels, gaussian_blur, trilinear
from auditor_plugins.loaders.nifti.resampling import resample

_SIDE = 40
"""Scans are compared at this many voxels across, which is about 6 mm for a head."""
_BRIGHTEST = 2.5
_FOREGROUND = 0.3
# Each level's blur and the spacing of its points, both in the template's voxels.
_LEVELS = ((2.0, 3), (0.8, 2))
_MOST_STEPS = 20
_SETTLED = 0.02
_LARGEST_STRETCH = 1.5
_FEWEST_POINTS = 50


@dataclass(frozen=True)
class Miniature:
    """A scan at a low resolution, in units of its foreground's mean, which was `gain`."""

    values: Voxels
    grid: Grid
    gain: float = 1.0
    floor: float = 0.0
    """What was taken as the background's value, if that is negative."""

    @classmethod
    def of(cls, voxels: Voxels, grid: Grid, size: float) -> Self:
        """With voxels of `size` mm, or its own if they are nearly that large."""
        factors = np.minimum(size / grid.voxel, grid.shape)
        small = grid.coarsened(np.where(factors < 1.2, 1, factors))
        values = np.ascontiguousarray(resample(voxels, grid, small)[0])
        # Air is not 0 in CT, nor in a scan that was standardised.
        floor = min(float(np.quantile(values, 0.02)), 0) if values.min() < 0 else 0.0
        values -= floor
        gain = float(values[values >= values.mean() / 2].mean())
        # Vessels and fat are bright in places that differ from one person to the next.
        return cls((values / (gain or 1)).clip(0, _BRIGHTEST), small, gain, floor)

    @staticmethod
    def voxel_size(grid: Grid) -> float:
        return max(grid.widest / _SIDE, float(grid.voxel.min()))

    @cached_property
    def foreground(self) -> Mask:
        return self.values > _FOREGROUND

    @cached_property
    def centre(self) -> Floats:
        """Of the foreground, in mm."""
        if not self.foreground.any():
            return self.grid.centre
        plane = self.foreground.sum(axis=0)
        counts = self.foreground.sum(axis=(1, 2)), plane.sum(axis=1), plane.sum(axis=0)
        middle = [each @ np.arange(len(each)) / each.sum() for each in counts]
        return np.asarray(self.grid.affine[:3] @ [*middle, 1])

    def blurred(self, millimetres: float) -> Self:
        return replace(self, values=gaussian_blur(self.values, millimetres / self.grid.voxel))

    @cached_property
    def _from_millimetres(self) -> Floats:
        return np.linalg.inv(self.grid.affine)[:3]

    def at(self, points: Floats, pose: Floats) -> tuple[Voxels, Mask]:
        """Its values at `pose` (4, 4) times the `points` (4, n), and which of those it covers."""
        where = (self._from_millimetres @ pose @ points).astype(np.float32)
        edge = np.array(self.grid.shape, np.float32)[:, None] - 0.5
        covered = np.asarray(((where > -0.5) & (where < edge)).all(axis=0))
        return trilinear(self.values, where), covered


def points_of(grid: Grid, chosen: Mask) -> Floats:
    """(4, n): the centres of these voxels in mm, each followed by a 1."""
    voxels = np.argwhere(chosen).T
    return np.asarray(grid.affine @ np.vstack([voxels, np.ones(voxels.shape[1])]))


def _motions(rigid: bool) -> Floats:
    """(m, 3, 4): the small changes of a pose that a step may combine."""
    every = np.eye(12).reshape(3, 4, 3, 4)
    if not rigid:
        return every.reshape(12, 3, 4)
    turns = [every[a, b] - every[b, a] for a, b in combinations(range(3), 2)]
    return np.array([*turns, *every[:, 3]])


@dataclass(frozen=True)
class _Regression:
    """Of a scan's values at a level's points on the rows of `design` (5 + m, n)."""

    motions: Floats
    """(m, 12)."""
    design: Floats
    trust: Floats

    @cached_property
    def _weighted(self) -> Floats:
        return self.design * self.trust

    @cached_property
    def _normal(self) -> Floats:
        return self._weighted @ self.design.T

    def fit(self, seen: Voxels, covered: Mask) -> Floats:
        """The scans of a cohort cover nearly all points, so the rest are taken off the sums."""
        missed = self.design.compress(~covered, axis=1)
        normal = self._normal - (missed * self.trust[~covered]) @ missed.T
        normal.flat[:: len(normal) + 1] += 1e-6 * normal.trace()
        return np.linalg.solve(normal, self._weighted @ (seen * covered))


class _Level:
    """The template's points at one blur, and how their values change with each small motion."""

    def __init__(self, template: Miniature, trust: Floats, blur: float, spacing: int) -> None:
        grid = template.grid
        self.blur = blur * float(grid.voxel.mean())
        values = template.blurred(self.blur).values
        chosen = np.zeros(grid.shape, bool)
        chosen[::spacing, ::spacing, ::spacing] = True
        chosen &= binary_dilation(template.foreground, iterations=2) & (trust > 0)
        self.points = points_of(grid, chosen)
        self.radius = grid.widest / 3
        self.to_unit = from_matvec(np.eye(3) / self.radius, -template.centre / self.radius)
        unit = self.to_unit @ self.points
        slopes = np.array(np.gradient(values))[:, chosen]
        slopes = self.radius * np.linalg.inv(grid.affine[:3, :3]).T @ slopes
        changes = (slopes[:, None] * unit).reshape(12, -1)
        # A gain that varies linearly across the head, its mean last, and then an offset.
        self.lighting = np.vstack([values[chosen] * unit, unit[3]])
        self._regressions = {
            rigid: _Regression(
                motions, np.vstack([self.lighting, motions @ changes]), trust[chosen]
            )
            for rigid in (False, True)
            for motions in [_motions(rigid).reshape(-1, 12)]
        }

    def refine(self, scan: Miniature, pose: Floats, rigid: bool) -> Floats:
        """`scan` is blurred already. A step that would distort it beyond belief is not taken."""
        regression = self._regressions[rigid]
        for _ in range(_MOST_STEPS):
            seen, covered = scan.at(self.points, pose)
            if np.count_nonzero(covered) < _FEWEST_POINTS:
                break
            fitted = regression.fit(seen, covered)
            # seen(x) ≈ gain × template(x + step(x)), so the pose is followed by the step's inverse.
            step = (fitted[5:] @ regression.motions).reshape(3, 4) / max(fitted[3], 0.3)
            size = float(np.abs(step).max())
            change = np.eye(4)
            change[:3] += step * min(1, 0.2 / (size or 1))
            moved = pose @ np.linalg.solve(change @ self.to_unit, self.to_unit)
            axes, stretch, back = np.linalg.svd(moved[:3, :3])
            if np.abs(np.log(stretch)).max() > np.log(_LARGEST_STRETCH):
                break
            if rigid:
                moved[:3, :3] = axes @ back
            pose = moved
            if size * self.radius < _SETTLED * self.blur:
                break
        return pose

    def misfit(self, scan: Miniature, pose: Floats) -> float:
        """The share of the scan's variance that the template leaves, from 0 to 1."""
        seen, covered = scan.at(self.points, pose)
        if covered.sum() < max(_FEWEST_POINTS, len(covered) / 4) or not np.ptp(seen[covered]):
            return 1.0
        seen, lighting = seen[covered], self.lighting.compress(covered, axis=1)
        fitted = np.linalg.lstsq(lighting @ lighting.T, lighting @ seen, rcond=None)[0]
        return float((seen - fitted @ lighting).var() / seen.var()) if fitted[3] > 0 else 1.0


class Registrar:
    """A pose (4, 4) takes a point of the template to the same point of a scan, both in mm.

    `trust` weighs the template's voxels.
    """

    def __init__(self, template: Miniature, trust: Floats, rigid: bool = False) -> None:
        self.template, self.rigid = template, rigid
        self._coarse, self._fine = (_Level(template, trust, *level) for level in _LEVELS)

    def centred(self, scan: Miniature, turn: Floats | None = None) -> Floats:
        """The pose that puts the two centres together, after a `turn` (3, 3)."""
        turn = np.eye(3) if turn is None else turn
        return np.asarray(from_matvec(turn, scan.centre - turn @ self.template.centre))

    def misfit(self, scan: Miniature, pose: Floats) -> float:
        return self._fine.misfit(scan.blurred(self._fine.blur), pose)

    def register(
        self, scan: Miniature, starts: list[Floats], tries: int = 1
    ) -> tuple[Floats, float]:
        """The best pose and its misfit, from as many `tries` of the most promising `starts`."""
        coarse, fine = scan.blurred(self._coarse.blur), scan.blurred(self._fine.blur)
        if len(starts) > tries:
            starts = sorted(starts, key=lambda pose: self._coarse.misfit(coarse, pose))[:tries]
        poses = [self._coarse.refine(coarse, pose, rigid=True) for pose in starts]
        pose = min(poses, key=lambda pose: self._fine.misfit(fine, pose)) if tries > 1 else poses[0]
        pose = self._fine.refine(fine, pose, self.rigid)
        return pose, self._fine.misfit(fine, pose)
