"""Reads one NIfTI file, or says why it cannot be used."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray
from zlib_ng import gzip_ng, zlib_ng

from auditor.api import InputError
from auditor_plugins.nifti.grid import Grid

MOST_VOXELS = 300_000_000
_MOST_VOLUMES = 10_000
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # By NIfTI's codes for metres and microns.
_BEST_GZIP_RATIO = 1032
# zlib-ng's stubs declare its exception as an instance.
_BAD_GZIP = zlib.error, cast(type[Exception], zlib_ng.error)
_DAMAGE = (OSError, EOFError, ValueError, ImageFileError, HeaderDataError, *_BAD_GZIP)


@dataclass(frozen=True)
class Scan:
    """A file whose header has been read and found usable."""

    path: Path
    grid: Grid
    """In the file's own axis order."""
    oriented: bool
    """Whether the header says where the voxels lie."""
    data_file: Path
    storage: tuple[Any, ...]
    """Shape as (x, y, z, volumes), type, offset, slope and intercept."""
    volumes: range
    """Those to average."""

    def read(self) -> NDArray[Any]:
        """Voxels as stored if they are integers, or else scaled float32, perhaps not finite."""
        with _explained(self.path), _open(self.data_file) as file, np.errstate(all="ignore"):
            stored = ArrayProxy(file, self.storage, mmap=False)
            voxels: NDArray[Any] = stored[..., self.volumes[0]]
            if len(self.volumes) > 1:
                rest = (stored[..., volume] for volume in self.volumes[1:])
                voxels = sum(rest, voxels.astype(float)) / len(self.volumes)
            # gzip compares its checksum only at the end of the file.
            while _is_zipped(self.data_file) and file.read(2**20):
                pass
            return voxels.astype(np.float32, copy=False) if voxels.dtype.kind == "f" else voxels


def open_scan(path: Path, volume: int | Literal["mean"] | None) -> Scan:
    with _explained(path):
        image: Any = nibabel.load(path)
    if type(image) is nibabel.Cifti2Image:
        raise InputError(
            f'"{path}" is a CIFTI file, which holds values on a surface or between regions and is '
            "not a volume. Choose volumes (--set nifti.pattern=...), or put its values in a table."
        )
    if not issubclass(type(image), nibabel.Nifti1Pair):
        raise InputError(
            f'"{path}" is in Analyze or another format that is not NIfTI, so left and right cannot '
            "be told apart safely. Convert it to NIfTI."
        )
    proxy, header = image.dataobj, image.header
    shape = (*(int(size) for size in proxy.shape), 1, 1)[:3]
    count = math.prod(int(size) for size in proxy.shape[3:])
    if min(*shape, count) < 1 or math.prod(shape) > MOST_VOXELS or count > _MOST_VOLUMES:
        raise InputError(
            f'The header of "{path}" claims {" × ".join(f"{size:,}" for size in proxy.shape)} '
            f"voxels, and the limit is {MOST_VOXELS:,} in each of {_MOST_VOLUMES:,} volumes. "
            "If the file is not damaged, reduce its resolution."
        )
    if proxy.dtype.kind not in "iuf":
        raise InputError(f'"{path}" holds colour or complex voxels. Save one real value a voxel.')
    data_file = Path(image.file_map["image"].filename)
    _check_length(path, data_file, proxy.offset + math.prod(shape) * count * proxy.dtype.itemsize)

    affine = np.array(image.affine, dtype=float)
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
    grid = Grid(shape, affine)
    if not grid.is_sound:
        raise InputError(f'The affine of "{path}" is singular or not finite. Repair its header.')
    oriented = bool(header["sform_code"] or header["qform_code"])
    storage = ((*shape, count), proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
    return Scan(path, grid, oriented, data_file, storage, _chosen_volumes(path, count, volume))


def _open(path: Path) -> Any:
    """zlib-ng inflates a scan twice as fast as zlib does, and a mask twenty times."""
    if _is_zipped(path):
        return gzip_ng.open(path)  # type: ignore[no-untyped-call]
    return ImageOpener(str(path)).fobj


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _check_length(path: Path, data_file: Path, needed: int) -> None:
    if not data_file.is_file():
        raise InputError(
            f'"{path}" is only a header: its image file "{data_file.name}" is missing.'
        )
    ratio = _BEST_GZIP_RATIO if _is_zipped(data_file) else 1
    if data_file.stat().st_size * ratio < needed:
        raise InputError(
            f'"{data_file}" is truncated: it is too short for the {needed:,} bytes that its '
            "header describes. Copy or download it again."
        )


def _chosen_volumes(path: Path, count: int, volume: int | Literal["mean"] | None) -> range:
    if count == 1 or volume == "mean":
        return range(count)
    if volume is None or volume >= count:
        raise InputError(
            f'"{path}" is a time series or other stack of {count} volumes, and one 3D volume is '
            f"needed. Choose one from 0 to {count - 1} with --set nifti.volume=0, or average them "
            "with nifti.volume=mean."
        )
    return range(volume, volume + 1)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, PermissionError | FileNotFoundError):
            raise InputError(f'Cannot read "{path}": {error.strerror or error}.') from None
        cause = str(error).partition("\n")[0]
        raise InputError(
            f'"{path}" is truncated, damaged or not a NIfTI file ({cause}). '
            "Copy or download it again, or remove it."
        ) from None
