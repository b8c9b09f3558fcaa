"""Volumes as the viewer needs them: in RAS order, cut into planes and coloured."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import PALETTE, Floats, Loader, ScanFile
from auditor.api.display import format_coordinate
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study

Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class Plane:
    """`across` and `up` are the volume's axes on screen. `edges` are left, right, top, bottom."""

    name: str
    across: int
    up: int
    edges: str

    @property
    def through(self) -> int:
        return 3 - self.across - self.up

    def cut(self, values: Floats, at: int) -> Floats:
        """(rows, columns), with the top row first."""
        section: Floats = np.moveaxis(values, self.through, 0)[at]
        return section.T[::-1]


PLANES = (
    Plane("Sagittal", 1, 2, "PASI"),
    Plane("Coronal", 0, 2, "LRSI"),
    Plane("Axial", 0, 1, "LRAP"),
)


@dataclass(frozen=True)
class Scan:
    """`values` is (x, y, z) in RAS order, shown from black at `low` to white at `high`."""

    values: Floats
    voxel_size: tuple[float, ...]
    low: float
    high: float
    note: str = ""
    origin: tuple[float, ...] | None = None
    """The centre of the first voxel in mm, if the grid lies along the world's axes."""

    @classmethod
    def of(cls, values: Floats, voxel_size: tuple[float, ...], note: str = "") -> Self:
        known = values[np.isfinite(values)]
        low = float(known.min()) if known.size else 0.0
        # Most voxels are empty background, and a few bright ones would dim all the rest.
        lit = known[known > low]
        high = float(np.percentile(lit, 99.5)) if lit.size else low + 1
        return cls(values, voxel_size, low, high, note)

    def coordinate(self, axis: int, at: int) -> str | None:
        """Where a slice lies in the world, if that is known."""
        if self.origin is None:
            return None
        return format_coordinate(axis, self.origin[axis] + at * self.voxel_size[axis])

    def pixels(self, plane: Plane, at: int, overlay: Floats | None, limit: float) -> Pixels:
        """(rows, columns, 3). The overlay is opaque at ±`limit` and invisible at zero."""
        grey = (plane.cut(self.values, at) - self.low) / (self.high - self.low)
        image = np.repeat(np.nan_to_num(grey).clip(0, 1)[..., None] * 255, 3, axis=2)
        if overlay is not None:
            image = tint(image * 0.7, plane.cut(overlay, at) / limit)
        return np.ascontiguousarray(image, dtype=np.uint8)


def tint(under: Floats, signed: Floats) -> Floats:
    """RGB `under`, drawn towards blue where `signed` is −1 and towards orange where it is 1."""
    negative, positive = (np.array(list(bytes.fromhex(colour[1:]))) for colour in PALETTE[:2])
    weight = np.nan_to_num(np.abs(signed)).clip(0, 1)[..., None]
    mixed: Floats = (
        under * (1 - weight) + np.where(signed[..., None] < 0, negative, positive) * weight
    )
    return mixed


def read_scan(path: Path) -> Scan:
    """At the file's own resolution, turned to the nearest RAS order."""
    import nibabel

    library: Any = nibabel
    file = ScanFile.open(path)
    volume = file.read().astype(np.float32)
    image_ras = library.as_closest_canonical(library.Nifti2Image(volume, file.affine))
    size = tuple(float(side) for side in library.affines.voxel_sizes(image_ras.affine))
    note = (
        f"{' × '.join(map(str, image_ras.shape))} voxels of "
        f"{' × '.join(f'{side:.3g}' for side in size)} mm, "
        f"stored as {''.join(library.aff2axcodes(file.affine))}."
    )
    if file.volumes > 1:
        note += f" This is the first of {file.volumes:,} volumes."
    if file.mirrored_qform is not None:
        note += " This is by the header's sform. By its qform, left and right are swapped."
    return Scan.of(np.asarray(image_ras.dataobj), size, note)


def thumbnail(path: Path, side: int) -> Pixels:
    """(side, 3 × side, 3): the three middle planes of a file, in true proportion."""
    scan = read_scan(path)
    shape, step = np.array(scan.values.shape), np.array(scan.voxel_size)
    offsets = ((np.arange(side) + 0.5) / side - 0.5) * (shape * step).max()
    tiles = []
    for plane in PLANES:
        pixels = scan.pixels(plane, shape[plane.through] // 2, None, 1)
        rows, columns = (
            np.floor(offsets / step[axis] + shape[axis] / 2).clip(-1, shape[axis]).astype(int) + 1
            for axis in (plane.up, plane.across)
        )
        tiles.append(np.pad(pixels, ((1, 1), (1, 1), (0, 0)))[np.ix_(rows, columns)])
    return np.ascontiguousarray(np.hstack(tiles))


def review_key(study: Study, registry: Registry) -> object:
    """All of a study that the verdicts on its scans depend on."""
    settings = [study.settings.get(loader.id) for loader in registry.all(Loader)]
    roles = study.roles
    return study.data, study.models, roles.subject, roles.environment, roles.where, settings


def overruled(study: Study, keys: tuple[str, str], codes: list[str], keep: bool | None) -> Study:
    """With these scans kept, left out or, for None, left to the checks. `keys` are the settings."""
    settings = {id: dict(table) for id, table in study.settings.items()}
    for key, wanted in zip(keys, (True, False), strict=True):
        id, name = key.split(".")
        table = settings.setdefault(id, {})
        listed = [code for code in table.pop(name, ()) if code not in codes]
        if listed := listed + (codes if keep is wanted else []):
            table[name] = listed
    return study.model_copy(update={"settings": {id: t for id, t in settings.items() if t}})
