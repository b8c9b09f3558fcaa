"""Puts one row's scans on the working grid by a plan, and measures them. It reads no other scan."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import Floats, InputError, ScanFile
from auditor_plugins.loaders.nifti.contents import content_of, normalised
from auditor_plugins.loaders.nifti.grid import Grid
from auditor_plugins.loaders.nifti.headers import Case, Scan
from auditor_plugins.loaders.nifti.interpolation import Voxels
from auditor_plugins.loaders.nifti.records import Content, Measures, Plan, Tensors
from auditor_plugins.loaders.nifti.registration import Miniature
from auditor_plugins.loaders.nifti.resampling import resample, resample_labels
from auditor_plugins.loaders.nifti.template import Template

_VOXELS_EXAMINED = 300_000


@dataclass(frozen=True)
class Prepared:
    volume: Voxels
    """(x, y, z, channels)."""
    measures: tuple[Measures, ...]
    details: Voxels | None
    """Of the first channel, if it has a template."""
    sha256: bytes
    size: int
    """Of the files, in bytes."""


@dataclass(frozen=True)
class _Inspection:
    pose: Floats
    measures: dict[str, Any]
    details: Voxels | None = None


class Preparer:
    def __init__(self, plan: Plan, tensors: Tensors) -> None:
        self._plan, self._grid = plan, Grid(plan.shape, np.array(plan.affine))
        self._inside = tensors["mask"].astype(bool) if "mask" in tensors else None
        rigid = plan.registration == "rigid"
        self._templates = [
            Template.restore(channel.anatomy, tensors, at, rigid) if channel.anatomy else None
            for at, channel in enumerate(plan.channels)
        ]

    def __call__(self, case: Case) -> Prepared:
        """The first channel's pose serves for all, so they stay as the scanner put them."""
        pose: Floats = np.eye(4)
        volumes, measures, details = [], [], None
        for at, (scan, channel) in enumerate(zip(case, self._plan.channels, strict=True)):
            voxels = scan.file.read(scan.volumes)
            content = content_of(scan, voxels)
            seen = _Inspection(pose, {})
            if self._plan.reviewed:
                seen = self._inspect(at, scan, voxels, content, pose)
            if at == 0:
                pose, details = seen.pose, seen.details
            source = scan.grid
            if self._plan.registration != "none":
                source = Grid(source.shape, np.linalg.solve(pose, source.affine))
            move = resample_labels if channel.labels else resample
            volume, unknown = move(voxels, source, self._grid)
            if unknown == voxels.size and not self._plan.reviewed:
                raise InputError(
                    f'Every voxel of "{scan.path}" is NaN or infinite. Replace or remove it.'
                )
            if self._inside is not None:
                volume[~self._inside] = 0
            if channel.normalise != "none" and content != "binary" and not channel.labels:
                volume = normalised(volume, self._inside, channel.normalise)
            volumes.append(volume)
            found = seen.measures | ({"evident": "empty"} if unknown == voxels.size else {})
            measures.append(Measures(content=content, unknown=unknown, **found))
        digest, size = hashlib.sha256(), 0
        for path in dict.fromkeys(part for s in case for part in ScanFile.stored_in(s.path)):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
                size += file.tell()
        return Prepared(np.stack(volumes, -1), tuple(measures), details, digest.digest(), size)

    def _inspect(
        self, at: int, scan: Scan, voxels: NDArray[Any], content: Content, pose: Floats
    ) -> _Inspection:
        if content == "binary":
            highest, lowest = np.fmax.reduce(voxels, None), np.fmin.reduce(voxels, None)
            if not highest > lowest:
                return _Inspection(pose, {"evident": "empty" if highest else "blank"})
        template = self._templates[at]
        if content != "intensities" and not template:
            return _Inspection(pose, {})
        size = Miniature.voxel_size(template.mean.grid if template else self._grid)
        small = Miniature.of(voxels, scan.grid, size)
        numbers = _intensity_numbers(voxels, small)
        if template is None:
            return _Inspection(pose, {"numbers": numbers})
        placed = template.place(small, pose)
        details = template.details(small, placed.pose)
        numbers |= template.numbers(small, placed)
        if np.isfinite(details).any():
            numbers["grain"] = math.log(np.nanstd(details) + 1e-3)
        return _Inspection(placed.pose, {"numbers": numbers, "evident": placed.fault}, details)


def _intensity_numbers(voxels: NDArray[Any], small: Miniature) -> dict[str, float]:
    if not 0 < small.gain < math.inf:
        return {}
    highest = float(voxels.max())
    if not math.isfinite(highest):
        highest = float(voxels[np.isfinite(voxels)].max())
    planes = voxels[..., :: math.ceil(voxels.size / _VOXELS_EXAMINED)]
    lit = int(np.count_nonzero(planes > small.floor + small.gain / 2))
    return {
        "gain": math.log(small.gain),
        "background": float(np.quantile(small.values, 0.05)),
        "peak": math.log(max(highest - small.floor, small.gain) / small.gain),
        "saturation": int(np.count_nonzero(planes == highest)) / max(lit, 1),
        "filled": float(small.foreground.mean()),
    }
