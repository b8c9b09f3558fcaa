"""Opens a cohort's files, and refuses those whose headers cannot be right."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from nibabel.affines import from_matvec
from nibabel.orientations import io_orientation

from auditor.api import Floats, InputError, Mask, Option, ScanFile
from auditor_plugins.loaders.nifti.grid import Grid
from auditor_plugins.loaders.nifti.resampling import overlap, resample
from auditor_plugins.loaders.nifti.settings import NiftiSettings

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


Case = tuple[Scan, ...]
"""A row's scans, one for each channel."""


def open_cases(files: list[tuple[Path, ...]], settings: NiftiSettings) -> list[Case]:
    cases = [tuple(scan for path in paths for scan in _open(path, settings)) for paths in files]
    if odd := next((case for case in cases if len(case) != len(cases[0])), None):
        raise InputError(
            f'"{odd[0].path}" gives {len(odd)} channels, and "{cases[0][0].path}" gives '
            f"{len(cases[0])}. Every row needs the same volumes.",
            Option("nifti.volume", ("0", "mean")),
        )
    return cases


def open_volume(path: Path, settings: NiftiSettings) -> Scan:
    """A mask, an atlas or a template, none of which may be a series."""
    if (volumes := ScanFile.open(path).volumes) > 1:
        raise InputError(f'"{path}" holds {volumes} volumes, and must be a single 3D image.')
    return _open(path, settings)[0]


def read_mask(path: Path, grid: Grid, settings: NiftiSettings) -> Mask:
    """Which voxels of the working grid it keeps."""
    scan = open_volume(path, settings)
    check_scale(scan, grid)
    check_overlap(scan, grid)
    inside = resample((scan.file.read() > 0).astype(np.float32), scan.grid, grid)[0] >= 0.5
    if not inside.any():
        raise InputError(f'The mask "{path}" keeps no voxel of the working grid. Choose another.')
    return inside


def _open(path: Path, settings: NiftiSettings) -> list[Scan]:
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
    if settings.space == "voxels":
        affine = _upright_and_centred(Grid(file.shape, affine))
    grid = Grid(file.shape, affine)
    if settings.volume == "all":
        return [Scan(file, grid, range(at, at + 1)) for at in range(file.volumes)]
    return [Scan(file, grid, _chosen_volumes(file, settings.volume))]


def _upright_and_centred(grid: Grid) -> Floats:
    """The nearest affine with no tilt, which puts the middle of the image at 0."""
    axis, sign = io_orientation(grid.affine).T
    steps = np.zeros((3, 3))
    steps[axis.astype(int), range(3)] = sign * grid.voxel
    return np.asarray(from_matvec(steps, -steps @ (np.array(grid.shape) - 1) / 2))


def _chosen_volumes(file: ScanFile, volume: int | Literal["mean"] | None) -> range:
    if file.volumes == 1 or volume == "mean":
        return range(file.volumes)
    if volume is None or volume >= file.volumes:
        raise InputError(
            f'"{file.path}" is a time series or other stack of {file.volumes} volumes, and one 3D '
            f"volume is needed. Choose one from 0 to {file.volumes - 1} by its number, "
            '"mean" to average them, or "all" to make each a channel.',
            Option("nifti.volume", ("0", "mean")),
        )
    return range(volume, volume + 1)


def check_scale(scan: Scan, typical: Grid) -> None:
    """A cropped image has a small field of view, but not small voxels as well."""
    ratios = scan.grid.widest / typical.widest, scan.grid.voxel.min() / typical.voxel.min()
    if min(ratios) > _LARGEST_RATIO_OF_SCALES or max(ratios) < 1 / _LARGEST_RATIO_OF_SCALES:
        raise InputError(
            f'"{scan.path}" has {scan.grid.describe()}, and other images have '
            f"{typical.describe()}. A header gives a wrong unit of length, such as metres or "
            "microns for millimetres. Repair it, or remove the image."
        )


def check_overlap(scan: Scan, grid: Grid) -> None:
    if overlap(scan.grid, grid) < _LEAST_OVERLAP:
        here, there = (", ".join(f"{mm:.0f}" for mm in g.centre) for g in (scan.grid, grid))
        raise InputError(
            f'"{scan.path}" lies mostly outside the working grid: its centre is at ({here}) mm, '
            f"and the grid's at ({there}) mm. Register the images to one space, or remove this one."
        )


def header_notes(scans: list[Scan], settings: NiftiSettings) -> list[str]:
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
    if (series := sum(scan.file.volumes > 1 for scan in scans)) and settings.volume != "all":
        used = "the mean" if settings.volume == "mean" else f"volume {settings.volume}"
        notes.append(f"Of each series of volumes ({series:,} files), {used} was used.")
    if settings.space == "voxels":
        notes.append("Images were stacked by their voxels, whatever position their headers give.")
    return notes
