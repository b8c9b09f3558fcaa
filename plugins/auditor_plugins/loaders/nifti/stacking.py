"""Streams a cohort's files onto one grid and into the cache."""

import hashlib
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from auditor.api import Context, FileDigest, InputError, Mask, Option, ScanFile
from auditor_plugins.loaders.nifti.cache import Entry, Stack
from auditor_plugins.loaders.nifti.grid import Grid, choose_grid, fixed_grid
from auditor_plugins.loaders.nifti.names import is_segmentation
from auditor_plugins.loaders.nifti.resampling import (
    Voxels,
    occupied,
    overlap,
    resample,
    resample_labels,
)
from auditor_plugins.loaders.nifti.settings import NiftiSettings

Content = Literal["binary", "labels", "intensities"]

_VOXELS_EXAMINED = 300_000
_VERY_FEW_LABELS, _FEW_LABELS = 5, 20
_LEAST_INTERIOR = 0.3
_VOXELS_AT_ONCE = 64_000_000
_LEAST_OVERLAP = 0.25
_LARGEST_RATIO_OF_SCALES = 50


@dataclass(frozen=True)
class Scan:
    """One image of a cohort: where its voxels lie, and which of its volumes are used."""

    file: ScanFile
    grid: Grid
    """In the file's own axis order."""
    volumes: range
    """Those to average."""

    @property
    def path(self) -> Path:
        return self.file.path


@dataclass(frozen=True)
class _Facts:
    sha256: bytes
    size: int
    unknown: int
    """Voxels that were NaN or infinite."""
    content: Content


def build_stack(
    paths: list[Path],
    mask: Path | Mask | None,
    entry: Entry,
    settings: NiftiSettings,
    context: Context,
) -> Stack:
    """Every header is checked before any voxel is read. An array as `mask` is on the fixed grid."""
    scans = [_open_scan(path, settings) for path in paths]
    notes: list[str] = []
    grid = _working_grid(scans, settings, notes)
    inside = read_mask(mask, grid, settings) if isinstance(mask, Path) else mask
    if inside is not None:
        notes.append(f"A mask keeps {inside.sum():,} of its voxels; the others are 0.")

    largest = max(math.prod(scan.grid.shape) for scan in scans)
    threads = max(1, min(context.threads, _VOXELS_AT_ONCE // largest))
    shape = (len(scans), *grid.shape)

    def write(labels: bool) -> list[_Facts]:
        prepare = partial(
            _prepare, grid=grid, inside=inside, normalise=settings.normalise, labels=labels
        )
        facts = []
        with (
            entry.writing(shape, settings.cache_gb * 1e9) as file,
            threadpool_limits(1),
            ThreadPoolExecutor(threads) as pool,
        ):
            # Batches bound the memory when the disk is slower than the threads.
            for start in range(0, len(scans), 8 * threads):
                for volume, fact in pool.map(prepare, scans[start : start + 8 * threads]):
                    file.write(volume.tobytes())
                    facts.append(fact)
                    context.progress(len(facts) / len(scans))
        return facts

    labels = settings.values == "labels"
    facts = write(labels)
    # One map alone may hold a single label, so only the whole cohort shows what it is. A fixed
    # grid is that of a fitted model, whose images were averaged unless its settings say otherwise.
    if settings.values == "auto" and not settings.grid and _are_label_maps(scans, facts):
        labels, facts = True, write(labels=True)

    digest = FileDigest(
        name=f"{len(scans):,} images",
        sha256=hashlib.sha256(b"".join(fact.sha256 for fact in facts)).hexdigest(),
        size=sum(fact.size for fact in facts),
    )
    notes += _reading_notes(scans, facts, settings) + _value_notes(facts, labels, settings)
    stack = Stack(
        shape=shape, affine=grid.affine.tolist(), labels=labels, digest=digest, notes=tuple(notes)
    )
    entry.finish(stack)
    return stack


def read_mask(path: Path, grid: Grid, settings: NiftiSettings) -> Mask:
    """Which voxels of the working grid it keeps."""
    scan = _open_scan(path, settings.model_copy(update={"volume": None}))
    _check_scale(scan, grid)
    _check_overlap(scan, grid)
    inside = resample((scan.file.read() > 0).astype(np.float32), scan.grid, grid)[0] >= 0.5
    if not inside.any():
        raise InputError(f'The mask "{path}" keeps no voxel of the working grid. Choose another.')
    return inside


def _open_scan(path: Path, settings: NiftiSettings) -> Scan:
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


def _chosen_volumes(file: ScanFile, volume: int | Literal["mean"] | None) -> range:
    if file.volumes == 1 or volume == "mean":
        return range(file.volumes)
    if volume is None or volume >= file.volumes:
        raise InputError(
            f'"{file.path}" is a time series or other stack of {file.volumes} volumes, and one 3D '
            f"volume is needed. Choose one from 0 to {file.volumes - 1} by its number, "
            'or "mean" to average them.',
            Option("nifti.volume", ("0", "mean")),
        )
    return range(volume, volume + 1)


def _working_grid(scans: list[Scan], settings: NiftiSettings, notes: list[str]) -> Grid:
    distinct, grids = {scan.grid: scan for scan in scans}.values(), [scan.grid for scan in scans]
    fixed = fixed_grid(settings.grid) if settings.grid else None
    typical = fixed or sorted(grids, key=lambda grid: grid.widest)[len(grids) // 2]
    for scan in distinct:
        _check_scale(scan, typical)
    grid = fixed or choose_grid(grids, settings.resolution, notes)
    notes.append(f"The working grid has {grid.describe()}, in RAS order.")
    for scan in distinct:
        _check_overlap(scan, grid)
    return grid


def _check_scale(scan: Scan, typical: Grid) -> None:
    """A cropped image has a small field of view, but not small voxels as well."""
    ratios = scan.grid.widest / typical.widest, scan.grid.voxel.min() / typical.voxel.min()
    if min(ratios) > _LARGEST_RATIO_OF_SCALES or max(ratios) < 1 / _LARGEST_RATIO_OF_SCALES:
        raise InputError(
            f'"{scan.path}" has {scan.grid.describe()}, and other images have '
            f"{typical.describe()}. A header gives a wrong unit of length, such as metres or "
            "microns for millimetres. Repair it, or remove the image."
        )


def _check_overlap(scan: Scan, grid: Grid) -> None:
    if overlap(scan.grid, grid) < _LEAST_OVERLAP:
        here, there = (", ".join(f"{mm:.0f}" for mm in g.centre) for g in (scan.grid, grid))
        raise InputError(
            f'"{scan.path}" lies mostly outside the working grid: its centre is at ({here}) mm, '
            f"and the grid's at ({there}) mm. Register the images to one space, or remove this one."
        )


def _are_label_maps(scans: list[Scan], facts: list[_Facts]) -> bool:
    example = {fact.content: scan.path for scan, fact in zip(scans, facts, strict=True)}
    if "labels" in example and "intensities" in example:
        raise InputError(
            f'"{example["labels"]}" looks like a label map, whose numbers name regions, and '
            f'"{example["intensities"]}" holds intensities. Use images of one kind. If they are of '
            "one kind, their values can be declared.",
            Option("nifti.values", ("intensities", "labels")),
        )
    return "labels" in example


def _prepare(
    scan: Scan, grid: Grid, inside: Mask | None, normalise: str, labels: bool
) -> tuple[Voxels, _Facts]:
    voxels = scan.file.read(scan.volumes)
    volume, unknown = (resample_labels if labels else resample)(voxels, scan.grid, grid)
    if unknown == voxels.size:
        raise InputError(f'Every voxel of "{scan.path}" is NaN or infinite. Replace or remove it.')
    if inside is not None:
        volume[~inside] = 0
    content = _content_of(voxels, scan.file.declares_labels or is_segmentation(scan.path))
    if normalise != "none" and content != "binary" and not labels:
        volume = _normalised(volume, inside, normalise)
    digest, size = hashlib.sha256(), 0
    for path in ScanFile.stored_in(scan.path):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
            size += file.tell()
    return volume, _Facts(digest.digest(), size, unknown, content)


def _content_of(voxels: NDArray[Any], declared: bool) -> Content:
    """Binary voxels have one value besides 0. Labels are whole numbers from 0 upwards that the
    file has `declared` to be labels, or that are few, or that each fill regions."""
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
    if declared or len(values) <= (_FEW_LABELS if common else _VERY_FEW_LABELS):
        return "labels"
    # Most voxels of a typical label have it again beside them in both directions. Those of a
    # typical intensity do not, however flat the background is.
    inner = planes[:, 1:, 1:]
    alike = inner[(inner == planes[:, :-1, 1:]) & (inner == planes[:, 1:, :-1])]
    inside = np.bincount(np.searchsorted(values, alike), minlength=len(values))
    return "labels" if np.median(inside / counts) > _LEAST_INTERIOR else "intensities"


def _normalised(volume: Voxels, inside: Mask | None, how: str) -> Voxels:
    """The foreground is the mask, or else what is brighter than half the mean. 0 stays 0."""
    size = np.abs(volume)
    foreground = volume[size >= size.mean() / 2 if inside is None else inside].astype(float)
    if how == "mean":
        centre, scale = 0.0, float(np.abs(foreground).mean())
    else:
        centre, scale = float(foreground.mean()), float(foreground.std())
    return np.where(volume == 0, 0, (volume - centre) / (scale or 1)).astype(np.float32)


def _reading_notes(scans: list[Scan], facts: list[_Facts], settings: NiftiSettings) -> list[str]:
    notes = []
    if blind := sum(not scan.file.oriented for scan in scans):
        notes.append(
            f"Headers that give no orientation ({blind:,}) were read as LAS and centred, or for "
            "NRRD as LPS. Left and right may be swapped in those images."
        )
    if mirrored := sum(scan.file.mirrored_qform is not None for scan in scans):
        notes.append(
            f"Where a header's qform and sform are mirror images ({mirrored:,}), the "
            f"{settings.transform} was used."
        )
    if huge := sum(scan.file.wrong_unit for scan in scans):
        notes.append(
            f"Headers whose unit of length, such as metres, makes the image too large for any "
            f"scanner ({huge:,}) were read as millimetres."
        )
    if series := sum(scan.file.volumes > 1 for scan in scans):
        used = "the mean" if settings.volume == "mean" else f"volume {settings.volume}"
        notes.append(f"Of each series of volumes ({series:,} files), {used} was used.")
    if unknown := [fact.unknown for fact in facts if fact.unknown]:
        notes.append(
            f"{sum(unknown):,} NaN or infinite voxels in {len(unknown):,} of the images were left "
            "out of the averages. A working voxel with no other value is 0."
        )
    return notes


def _value_notes(facts: list[_Facts], labels: bool, settings: NiftiSettings) -> list[str]:
    counts = Counter(fact.content for fact in facts)
    if labels:
        notes = [
            "The images were taken as label maps (nifti.values). A working voxel has the label at "
            "its centre, and none is averaged or rescaled. Models see the labels as numbers."
        ]
    elif settings.normalise == "none":
        notes = ["Intensities are as stored. For raw MRI, consider nifti.normalise."]
    else:
        spared = f", apart from binary masks ({counts['binary']:,})" if counts["binary"] else ""
        notes = [f"Each image was normalised by its own foreground ({settings.normalise}){spared}."]
    taken, other = ("label maps", "intensities") if labels else ("intensities", "label maps")
    if unlike := counts["intensities" if labels else "labels"]:
        notes.append(f"Images that look like {other} ({unlike:,}) were read as {taken}.")
    if counts["binary"] and counts["intensities"]:
        notes.append(
            f"Some images are blank or binary masks ({counts['binary']:,}), and others hold "
            f"intensities ({counts['intensities']:,})."
        )
    return notes
