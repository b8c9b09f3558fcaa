"""A cohort's average anatomy, and where and how well a scan fits it. It never sees the target."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from typing import Literal, Self

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from auditor.api import Floats, Mask
from auditor_plugins.loaders.nifti.grid import Grid
from auditor_plugins.loaders.nifti.interpolation import Voxels
from auditor_plugins.loaders.nifti.records import Anatomy, Tensors
from auditor_plugins.loaders.nifti.registration import Miniature, Registrar, points_of

_ROUNDS = 3
_DETAILS = 2048
# As a share of the field of view: 6 mm for a head.
_LEAST_DISPLACEMENT = 0.025
_LEAST_STRUCTURE = 0.25
_NO_MISFIT = 0.0005
_MIRROR = np.diag([-1.0, 1, 1])
_TILTS = [*Rotation.from_rotvec(np.vstack([np.eye(3), -np.eye(3)]) * 0.7).as_matrix(), np.eye(3)]


def _is_upright(turn: Floats) -> bool:
    """Whether the front stays in front and the top on top, to within 60 degrees."""
    return bool((np.diag(turn) > np.linalg.norm(turn, axis=0) / 2)[1:3].all())


_EVERY_ORDER = (
    np.eye(3)[list(axes)] * signs
    for axes in permutations(range(3))
    for signs in product((1, -1), repeat=3)
)
_FLIPS = [turn for turn in _EVERY_ORDER if not _is_upright(turn)]


@dataclass(frozen=True)
class Placement:
    pose: Floats
    misfit: float
    fault: Literal["empty", "flipped", "misaligned"] | None = None


@dataclass(frozen=True)
class Template:
    """`trust` weighs each voxel of `mean`: more where scans agree, and 0 where few reach."""

    mean: Miniature
    trust: Voxels
    anatomy: Anatomy
    rigid: bool

    @classmethod
    def restore(cls, anatomy: Anatomy, tensors: Tensors, channel: int, rigid: bool) -> Self:
        mean, trust = tensors[f"template {channel}"]
        return cls(
            Miniature(mean, Grid(mean.shape, np.array(anatomy.affine))), trust, anatomy, rigid
        )

    def tensors(self, channel: int) -> Tensors:
        return {f"template {channel}": np.stack([self.mean.values, self.trust])}

    @classmethod
    def at_poses(
        cls, scans: list[Miniature], poses: list[Floats], grid: Grid, *, in_place: bool, rigid: bool
    ) -> Self:
        """The average of the scans as these poses place them."""
        mean, trust = _average(scans, poses, grid)
        registrar = Registrar(mean, trust)
        low, misfit = np.quantile(list(map(registrar.misfit, scans, poses)), [0.25, 0.5]).tolist()

        def flipped(axis: int) -> float:
            turn = np.diag(np.where(np.arange(3) == axis, -1.0, 1))
            return registrar.register(mean, [registrar.centred(mean, turn)])[1]

        anatomy = Anatomy(
            affine=grid.affine.tolist(),
            misfit=misfit,
            scatter=np.log((misfit + _NO_MISFIT) / (low + _NO_MISFIT)) / 0.674,
            in_place=in_place,
            symmetric_axes=tuple(a for a in (1, 2) if flipped(a) < max(misfit, 0.02)),
        )
        return cls(mean, trust, anatomy, rigid)

    @cached_property
    def registrar(self) -> Registrar:
        # A scan in place is misaligned only if moving it helps. Stretching it would hide atrophy.
        return Registrar(self.mean, self.trust, self.rigid or self.anatomy.in_place)

    def place(self, scan: Miniature, pose: Floats) -> Placement:
        """`pose` is where the scan stays if this template is `in_place`. Else it is registered."""
        registrar, usual, stays = self.registrar, self.anatomy.misfit, self.anatomy.in_place
        if stays:
            misfit = registrar.misfit(scan, pose)
        else:
            pose, misfit = registrar.register(scan, [registrar.centred(scan)])
        if misfit < 2 * usual + 0.02:
            return Placement(pose, misfit)
        if scan.blurred(scan.grid.voxel.max()).values.var() < _LEAST_STRUCTURE * scan.values.var():
            return Placement(pose, misfit, "empty")

        tilted, upright = registrar.register(scan, [registrar.centred(scan, t) for t in _TILTS], 3)
        turned, flipped = registrar.register(scan, [registrar.centred(scan, t) for t in _FLIPS], 4)
        if _is_upright(turned) and np.linalg.det(turned) > 0 and flipped < upright:
            tilted, upright = turned, flipped
        if not stays and upright < misfit:
            pose, misfit = tilted, upright
        fits = 3 * usual + 0.1
        if flipped < min(0.6 * upright, 0.6 * misfit, fits):
            return Placement(pose, misfit, "flipped")
        if stays and upright < min(0.6 * misfit, fits) and self._far_apart(pose, tilted):
            return Placement(pose, misfit, "misaligned")
        return Placement(pose, misfit)

    def numbers(self, scan: Miniature, placed: Placement) -> dict[str, float]:
        """How the scan lies and fits, for comparing it with others."""
        grid, pose = self.mean.grid, placed.pose
        own, usual = self._asymmetry(scan, pose), self._usual_asymmetry
        cosine = own @ usual / (np.linalg.norm(own) * np.linalg.norm(usual) + 1e-9)
        numbers = {"misfit": placed.misfit, "handedness": float(cosine)}
        if self.anatomy.in_place:
            return numbers
        centre = apply_affine(pose, self.mean.centre)
        vectors = {
            "turn": Rotation.from_matrix(pose[:3, :3]).as_rotvec(degrees=True),
            "position": (centre - self.mean.centre) / grid.widest,
            "framing": (centre - scan.grid.centre) / grid.widest,
        }
        numbers["size"] = float(np.log(np.linalg.det(pose)) / 3)
        for name, vector in vectors.items():
            numbers |= {f"{name} {axis}": float(v) for axis, v in zip("xyz", vector, strict=True)}
        return numbers

    def details(self, scan: Miniature, pose: Floats) -> Voxels:
        """The scan's fine structure at fixed places, which is as personal as a fingerprint."""
        points = self._detail_points
        sharp, covered = scan.at(points, pose)
        smooth = scan.blurred(1.5 * self.mean.grid.voxel.mean()).at(points, pose)[0]
        return np.where(covered, sharp - smooth, np.float32(np.nan))

    @cached_property
    def _detail_points(self) -> Floats:
        points = points_of(self.mean.grid, self.mean.foreground & (self.trust > 0))
        return points[:, :: -(-points.shape[1] // _DETAILS) or 1]

    @cached_property
    def _mirror(self) -> Floats:
        """The pose that swaps the template's left and right."""
        return self.registrar.register(self.mean, [self.registrar.centred(self.mean, _MIRROR)])[0]

    def _asymmetry(self, scan: Miniature, pose: Floats) -> Floats:
        """The scan less its mirror image, without what an uneven gain of the scanner explains."""
        points, weights, lighting = self._for_asymmetry
        (here, seen), (there, also) = scan.at(points, pose), scan.at(points, pose @ self._mirror)
        difference = (here - there) * weights * (seen & also)
        return np.asarray(difference - lighting @ (difference @ lighting))

    @cached_property
    def _usual_asymmetry(self) -> Floats:
        return self._asymmetry(self.mean, np.eye(4))

    @cached_property
    def _for_asymmetry(self) -> tuple[Floats, Floats, Floats]:
        """Points, their weights, and an orthonormal basis of gains that rise from left to right."""
        chosen = self.mean.foreground & (self.trust > 0)
        points, weights = points_of(self.mean.grid, chosen), np.sqrt(self.trust[chosen])
        sideways = (points - self._mirror @ points)[0] * self.mean.values[chosen] * weights
        return points, weights, np.linalg.qr((sideways * points[1:]).T)[0]

    def _far_apart(self, first: Floats, second: Floats) -> bool:
        distances = np.linalg.norm((first - second) @ self._detail_points, axis=0)
        return bool(distances.mean() > _LEAST_DISPLACEMENT * self.mean.grid.widest)


def groupwise_poses(scans: list[Miniature], grid: Grid, rigid: bool) -> tuple[list[Floats], Mask]:
    """Poses that bring the scans together, and which scans then look like the rest."""
    middle = np.median([scan.centre for scan in scans], axis=0)
    poses = np.array([from_matvec(np.eye(3), scan.centre - middle) for scan in scans])
    typical = np.ones(len(scans), bool)
    for _ in range(_ROUNDS):
        chosen = [scan for scan, kept in zip(scans, typical, strict=True) if kept]
        registrar = Registrar(*_average(chosen, list(poses[typical]), grid), rigid)
        found = [registrar.register(s, [pose]) for s, pose in zip(scans, poses, strict=True)]
        poses, misfits = map(np.array, zip(*found, strict=True))
        typical = misfits <= max(2 * np.median(misfits), np.sort(misfits)[:5].max())
        # The typical pose is kept at none, so that the template lies where the scans do.
        turn = np.median(poses[typical, :3, :3], axis=0)
        if rigid:
            turn = Rotation.from_matrix(turn).as_matrix()
        centre = np.median([apply_affine(pose, middle) for pose in poses[typical]], axis=0)
        poses = poses @ np.linalg.inv(from_matvec(turn, centre - turn @ middle))
    return list(poses), typical


def _average(scans: list[Miniature], poses: list[Floats], grid: Grid) -> tuple[Miniature, Voxels]:
    """The mean and the trust. In each voxel, the extremes give way to the nearest other value."""
    points = points_of(grid, np.ones(grid.shape, bool))
    seen = [scan.at(points, pose) for scan, pose in zip(scans, poses, strict=True)]
    values, covered = (np.reshape(part, (-1, *grid.shape)) for part in zip(*seen, strict=True))
    values, ends = np.sort(values, axis=0), -(-len(scans) // 10)
    values = values.clip(values[ends], values[-ends - 1])
    mean = Miniature(values.mean(axis=0), grid)
    variance = gaussian_filter(values.var(axis=0), 1.5)
    least = np.median(variance[mean.foreground]) / 4 if mean.foreground.any() else 0
    trust = (covered.mean(axis=0) > 0.5) / (variance + least + 1e-6)
    return mean, trust.astype(np.float32)
