"""What an image's voxels hold, and how their intensities are put on one scale."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import Mask
from auditor_plugins.loaders.nifti.headers import Scan
from auditor_plugins.loaders.nifti.interpolation import Voxels
from auditor_plugins.loaders.nifti.names import is_segmentation
from auditor_plugins.loaders.nifti.records import Content
from auditor_plugins.loaders.nifti.resampling import occupied

_VOXELS_EXAMINED = 300_000
_VERY_FEW_LABELS, _FEW_LABELS = 5, 20
_LEAST_INTERIOR = 0.3


def content_of(scan: Scan, voxels: NDArray[Any]) -> Content:
    """Binary voxels have one value besides 0. Labels are whole numbers from 0 upwards that the
    file declares to be labels, or that are few, or that each fill regions."""
    box = voxels.T[occupied(voxels.T)]
    if box.dtype.kind == "f" and not np.isfinite(box).all():
        box = np.nan_to_num(box, posinf=0, neginf=0)
    filled = np.count_nonzero(box)
    if not filled or filled == np.count_nonzero(box == (box.max() or box.min())):
        return "binary"
    planes = box[:: math.ceil(box.size / _VOXELS_EXAMINED)]
    if planes.min() < 0 or (planes.dtype.kind == "f" and (planes % 1).any()):
        return "intensities"
    values, counts = np.unique(planes, return_counts=True)
    # Low counts are few too, but their largest values are rare.
    common = counts.min() >= max(4, planes.size / 1000)
    declared = scan.file.declares_labels or is_segmentation(scan.path)
    if declared or len(values) <= (_FEW_LABELS if common else _VERY_FEW_LABELS):
        return "labels"
    # Most voxels of a typical label have it again beside them in both directions. Those of a
    # typical intensity do not, however flat the background is.
    inner = planes[:, 1:, 1:]
    alike = inner[(inner == planes[:, :-1, 1:]) & (inner == planes[:, 1:, :-1])]
    inside = np.bincount(np.searchsorted(values, alike), minlength=len(values))
    return "labels" if np.median(inside / counts) > _LEAST_INTERIOR else "intensities"


def normalised(volume: Voxels, inside: Mask | None, how: str) -> Voxels:
    """The foreground is the mask, or else what is brighter than half the mean. 0 stays 0."""
    size = np.abs(volume)
    foreground = volume[size >= size.mean() / 2 if inside is None else inside].astype(float)
    if how == "mean":
        centre, scale = 0.0, float(np.abs(foreground).mean())
    else:
        centre, scale = float(foreground.mean()), float(foreground.std())
    return np.where(volume == 0, 0, (volume - centre) / (scale or 1)).astype(np.float32)
