"""Streams a cohort's files onto one grid and into the cache."""

import hashlib
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from auditor.api import Context, FileDigest, InputError, Mask
from auditor_plugins.nifti.cache import Entry, Stack, stored_files
from auditor_plugins.nifti.grid import Grid, choose_grid, fixed_grid
from auditor_plugins.nifti.resampling import Voxels, overlap, resample
from auditor_plugins.nifti.scan import Scan, open_scan
from auditor_plugins.nifti.settings import NiftiSettings

_VOXELS_AT_ONCE = 64_000_000
_LEAST_OVERLAP = 0.25


@dataclass(frozen=True)
class _Facts:
    sha256: bytes
    size: int
    unknown: int
    """Voxels that were NaN or infinite."""
    binary: bool


def build_stack(
    paths: list[Path], mask: Path | None, entry: Entry, settings: NiftiSettings, context: Context
) -> Stack:
    """Every header is checked before any voxel is read."""
    scans = [open_scan(path, settings.volume) for path in paths]
    notes: list[str] = []
    grid = _working_grid(scans, settings, notes)
    inside = _read_mask(mask, grid, notes) if mask else None

    largest = max(math.prod(scan.grid.shape) for scan in scans)
    threads = max(1, min(context.threads, _VOXELS_AT_ONCE // largest))
    prepare = partial(_prepare, grid=grid, inside=inside, normalise=settings.normalise)
    shape, facts = (len(scans), *grid.shape), []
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

    digest = FileDigest(
        name=f"{len(scans):,} images",
        sha256=hashlib.sha256(b"".join(fact.sha256 for fact in facts)).hexdigest(),
        size=sum(fact.size for fact in facts),
    )
    notes += _reading_notes(scans, facts, settings)
    stack = Stack(shape=shape, affine=grid.affine.tolist(), digest=digest, notes=tuple(notes))
    entry.finish(stack)
    return stack


def _working_grid(scans: list[Scan], settings: NiftiSettings, notes: list[str]) -> Grid:
    if settings.grid:
        grid = fixed_grid(settings.grid)
    else:
        grid = choose_grid([scan.grid for scan in scans], settings.resolution, notes)
    notes.append(f"The working grid has {grid.describe()}, in RAS order.")
    for scan in {scan.grid: scan for scan in scans}.values():
        _check_overlap(scan, grid)
    return grid


def _check_overlap(scan: Scan, grid: Grid) -> None:
    if overlap(scan.grid, grid) < _LEAST_OVERLAP:
        here, there = (", ".join(f"{mm:.0f}" for mm in g.centre) for g in (scan.grid, grid))
        raise InputError(
            f'"{scan.path}" lies mostly outside the working grid: its centre is at ({here}) mm, '
            f"and the grid's at ({there}) mm. Register the images to one space, or remove this one."
        )


def _read_mask(path: Path, grid: Grid, notes: list[str]) -> Mask:
    scan = open_scan(path, None)
    _check_overlap(scan, grid)
    inside = resample((scan.read() > 0).astype(np.float32), scan.grid, grid)[0] >= 0.5
    if not inside.any():
        raise InputError(f'The mask "{path}" keeps no voxel of the working grid. Choose another.')
    notes.append(f"A mask keeps {inside.sum():,} of its voxels; the others are 0.")
    return inside


def _prepare(scan: Scan, grid: Grid, inside: Mask | None, normalise: str) -> tuple[Voxels, _Facts]:
    voxels = scan.read()
    volume, unknown = resample(voxels, scan.grid, grid)
    if unknown == voxels.size:
        raise InputError(f'Every voxel of "{scan.path}" is NaN or infinite. Replace or remove it.')
    if inside is not None:
        volume[~inside] = 0
    binary = normalise != "none" and _is_binary(voxels)
    if normalise != "none" and not binary:
        volume = _normalised(volume, inside, normalise)
    digest, size = hashlib.sha256(), 0
    for path in stored_files(scan.path):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
            size += file.tell()
    return volume, _Facts(digest.digest(), size, unknown, binary)


def _is_binary(voxels: Voxels) -> bool:
    set_voxels = voxels[(voxels != 0) & np.isfinite(voxels)]
    return not len(set_voxels) or bool(set_voxels.min() == set_voxels.max())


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
    if blind := sum(not scan.oriented for scan in scans):
        notes.append(
            f"Headers that give no orientation ({blind:,}) were read as LAS and centred. Left and "
            "right may be swapped in those images."
        )
    if series := sum(scan.storage[0][3] > 1 for scan in scans):
        used = "the mean" if settings.volume == "mean" else f"volume {settings.volume}"
        notes.append(f"Of each series of volumes ({series:,} files), {used} was used.")
    if unknown := [fact.unknown for fact in facts if fact.unknown]:
        notes.append(
            f"{sum(unknown):,} NaN or infinite voxels in {len(unknown):,} of the images were left "
            "out of the averages. A working voxel with no other value is 0."
        )
    if settings.normalise == "none":
        notes.append("Intensities are as stored. For raw MRI, consider nifti.normalise.")
    else:
        binary = sum(fact.binary for fact in facts)
        notes.append(
            f"Each image was normalised by its own foreground ({settings.normalise})"
            + (f", apart from binary masks ({binary:,})." if binary else ".")
        )
    return notes
