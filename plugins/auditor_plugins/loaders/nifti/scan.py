"""One image of a cohort: where its voxels lie, which volume is used, and what its values are."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from auditor.api import InputError, Option, ScanFile
from auditor_plugins.loaders.nifti.grid import Grid
from auditor_plugins.loaders.nifti.resampling import occupied
from auditor_plugins.loaders.nifti.settings import NiftiSettings

Content = Literal["binary", "labels", "intensities"]

_VOXELS_EXAMINED = 300_000
_VERY_FEW_LABELS, _FEW_LABELS = 5, 20
_LEAST_INTERIOR = 0.3


@dataclass(frozen=True)
class Scan:
    file: ScanFile
    grid: Grid
    """In the file's own axis order."""
    volumes: range
    """Those to average."""

    @property
    def path(self) -> Path:
        return self.file.path

    def read(self) -> NDArray[Any]:
        return self.file.read(self.volumes)


def open_scan(path: Path, settings: NiftiSettings) -> Scan:
    file = ScanFile.open(path)
    affine = file.affine
    if file.mirrored_qform is not None:
        if settings.transform is None:
            raise InputError(
                f'The header of "{path}" contradicts itself: its qform is the mirror image of its '
                "sform, so left and right are not known. Repair it, or choose the one to trust.",
                Option("nifti.transform", ("sform", "qform")),
            )
        if settings.transform == "qform":
            affine = file.mirrored_qform
    return Scan(file, Grid(file.shape, affine), _chosen_volumes(file, settings.volume))


def content_of(voxels: NDArray[Any], declared: bool) -> Content:
    """Binary voxels have one value besides 0. Labels are whole numbers from 0 upwards that the
    file has `declared` to be labels, or that are few, or that each fill regions."""
    box = voxels.T[occupied(voxels.T)]
    if box.dtype.kind == "f" and not np.isfinite(box).all():
        box = np.nan_to_num(box, posinf=0, neginf=0)
    if not box.size or np.count_nonzero(box) in (
        0,
        np.count_nonzero(box == (box.max() or box.min())),
    ):
        return "binary"
    planes = box[:: math.ceil(box.size / _VOXELS_EXAMINED)]
    if planes.min() < 0 or (planes.dtype.kind == "f" and (planes % 1).any()):
        return "intensities"
    values, counts = np.unique(planes, return_counts=True)
    # Low counts are few too, but their largest values are rare.
    common = counts.min() >= max(4, planes.size / 1000)
    if declared or len(values) <= (_FEW_LABELS if common else _VERY_FEW_LABELS):
        return "labels"
    # Most voxels of a typical label have it again beside them in both directions. Those of a
    # typical intensity do not, however flat the background is.
    inner = planes[:, 1:, 1:]
    alike = inner[(inner == planes[:, :-1, 1:]) & (inner == planes[:, 1:, :-1])]
    inside = np.bincount(np.searchsorted(values, alike), minlength=len(values))
    return "labels" if np.median(inside / counts) > _LEAST_INTERIOR else "intensities"


def _chosen_volumes(file: ScanFile, volume: int | Literal["mean"] | None) -> range:
    if file.volumes == 1 or volume == "mean":
        return range(file.volumes)
    if volume is None or volume >= file.volumes:
        raise InputError(
            f'"{file.path}" is a time series or other stack of {file.volumes} volumes, and one 3D '
            f"volume is needed. Choose one from 0 to {file.volumes - 1} with --set nifti.volume=0, "
            "or average them with nifti.volume=mean."
        )
    return range(volume, volume + 1)
