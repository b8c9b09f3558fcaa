"""Opens one NIfTI, MGH or NRRD file, or says why it cannot be used.

The loader and the window's viewer both read through this, so they show the same voxels in the same
place. The libraries are imported only when a file is opened.
"""

import math
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats
from auditor.api.errors import InputError, Option

_ENDING = re.compile(r"\.(?:(?:nii|hdr|img)(?:\.gz|\.bz2)?|mg[hz]|nrrd|nhdr)$", re.IGNORECASE)
_MOST_VOXELS = 300_000_000
_MOST_VOLUMES = 10_000
_BEST_COMPRESSION = {".gz": 1032, ".mgz": 1032, ".bz2": math.inf}
_WIDEST_SCANNER_MM = 3000
_FEWEST_VERTICES = 2000

_NIFTI_UNITS = {1: "m", 3: "um"}
_NIFTI_LABEL_INTENTS = (1002, 1003)
_NIFTI_STANDARD_SPACES = (3, 4, 5)
_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "um": 0.001, "micron": 0.001, "microns": 0.001}
# The signs that turn each of NRRD's anatomical spaces into RAS.
_NRRD_SPACES = {
    "ras": (1, 1, 1),
    "las": (-1, 1, 1),
    "lps": (-1, -1, 1),
    "right-anterior-superior": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "left-posterior-superior": (-1, -1, 1),
}


@dataclass(frozen=True)
class ScanFile:
    """A file whose header has been read and found usable."""

    path: Path
    shape: tuple[int, ...]
    """(x, y, z), in the file's own axis order."""
    volumes: int
    affine: Floats
    """(4, 4), from voxels to millimetres in RAS. Of a NIfTI file's two, it is the sform."""
    _open_series: Callable[[], AbstractContextManager[Any]]
    """Gives something to index as (x, y, z, volumes)."""
    oriented: bool
    """Whether the header says where the voxels lie."""
    mirrored_qform: Floats | None = None
    """A NIfTI file's other affine, if the two disagree about left and right."""
    declares_labels: bool = False
    wrong_unit: bool = False
    """Whether the header's unit made it too large for any scanner, so that it was read as mm."""
    standard_space: bool = False
    """Whether the header says that it lies in MNI space, or in another standard one."""

    @staticmethod
    def ending(name: str) -> str | None:
        """The ending of a file's name, such as ".nii.gz", if it is that of a scan."""
        found = _ENDING.search(name)
        return found[0] if found else None

    @staticmethod
    def stored_in(path: Path) -> list[Path]:
        """Every file that this one consists of: itself, or a header and then its voxels."""
        if path.suffix.lower() in (".nhdr", ".nrrd"):
            with suppress(InputError):  # It is refused when it is opened.
                if (data_file := _nrrd_header(path)[1]) != path and data_file.is_file():
                    return [path, data_file]
        pair = re.fullmatch(r"(.*)\.(?:hdr|img)(\.gz|\.bz2)?", path.name, re.IGNORECASE)
        if not pair:
            return [path]
        endings = ("hdr", "img") if path.name[len(pair[1]) + 1].islower() else ("HDR", "IMG")
        both = [path.with_name(f"{pair[1]}.{ending}{pair[2] or ''}") for ending in endings]
        return [file for file in both if file == path or file.exists()]

    @staticmethod
    def open(path: Path) -> "ScanFile":
        """Reads the header only."""
        if not _ENDING.search(path.name):
            raise InputError(
                f'"{path}" is not named as a NIfTI, MGH or NRRD file is, and no other format of '
                "images is read. Convert it to NIfTI."
            )
        is_nrrd = path.suffix.lower() in (".nhdr", ".nrrd")
        scan = _open_nrrd(path) if is_nrrd else _open_with_nibabel(path)
        if not np.isfinite(scan.affine).all() or np.linalg.cond(scan.affine[:3, :3]) > 1e6:
            raise InputError(
                f'The affine of "{path}" is singular or not finite. Repair its header.'
            )
        return scan

    def read(self, volumes: range = range(1)) -> NDArray[Any]:
        """The mean of these volumes: integers as stored, or scaled float32, perhaps not finite."""
        with _explained(self.path), self._open_series() as stored, np.errstate(all="ignore"):
            voxels: NDArray[Any] = stored[..., volumes[0]]
            if len(volumes) > 1:
                rest = (stored[..., volume] for volume in volumes[1:])
                voxels = sum(rest, voxels.astype(float)) / len(volumes)
            return voxels.astype(np.float32, copy=False) if voxels.dtype.kind == "f" else voxels


@contextmanager
def _nibabel_series(data_file: Path, storage: tuple[Any, ...]) -> Iterator[Any]:
    """`storage` is the shape, type, offset, slope and intercept."""
    from nibabel.arrayproxy import ArrayProxy
    from nibabel.openers import ImageOpener
    from zlib_ng import gzip_ng

    # zlib-ng inflates a scan twice as fast as zlib does, and a mask twenty times.
    zipped = data_file.suffix.lower() in (".gz", ".mgz")
    opener: Any = gzip_ng.open if zipped else lambda name: ImageOpener(name).fobj
    with opener(str(data_file)) as file:
        yield ArrayProxy(file, storage, mmap=False)
        # gzip compares its checksum only at the end of the file.
        while zipped and file.read(2**20):
            pass


@contextmanager
def _nrrd_series(path: Path, axes: list[int], shape: tuple[int, ...]) -> Iterator[Any]:
    import nrrd

    yield nrrd.read(str(path))[0].transpose(axes).reshape(shape, order="F")


def _open_with_nibabel(path: Path) -> ScanFile:
    import nibabel

    with _explained(path):
        image: Any = nibabel.load(path)
    is_nifti = issubclass(type(image), nibabel.Nifti1Pair)
    is_mgh = type(image) is nibabel.MGHImage
    on_surface = is_mgh and image.shape[1:3] == (1, 1) and image.shape[0] >= _FEWEST_VERTICES
    if on_surface or type(image) is nibabel.Cifti2Image:
        raise InputError(
            f'"{path}" is {"an MGH overlay" if on_surface else "a CIFTI file"}, which holds values '
            "on a surface or between regions and is not a volume. Put its values in a table, or "
            "choose the files that are volumes.",
            Option("nifti.pattern"),
        )
    if not (is_nifti or is_mgh):
        raise InputError(
            f'"{path}" is in Analyze or another format that is not NIfTI, so left and right cannot '
            "be told apart safely. Convert it to NIfTI."
        )
    proxy, header = image.dataobj, image.header
    shape, volumes = _checked_sizes(path, proxy.shape, real=proxy.dtype.kind in "iuf")
    data_file = Path(image.file_map["image"].filename)
    _check_present(path, data_file)
    needed = proxy.offset + math.prod(shape) * volumes * proxy.dtype.itemsize
    if data_file.stat().st_size * _BEST_COMPRESSION.get(data_file.suffix.lower(), 1) < needed:
        raise InputError(
            f'"{data_file}" is truncated: it is too short for the {needed:,} bytes that its '
            "header describes. Copy or download it again."
        )
    unit = _NIFTI_UNITS.get(int(header["xyzt_units"]) & 7, "mm") if is_nifti else "mm"
    to_mm, wrong_unit = _to_millimetres(image.affine, shape, unit)
    qform = _mirrored_qform(header) if is_nifti else None
    storage = ((*shape, volumes), proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
    return ScanFile(
        path,
        shape,
        volumes,
        to_mm @ image.affine,
        partial(_nibabel_series, data_file, storage),
        oriented=is_mgh or bool(header["sform_code"] or header["qform_code"]),
        mirrored_qform=None if qform is None else to_mm @ qform,
        standard_space=is_nifti
        and int(header["sform_code"] or header["qform_code"]) in _NIFTI_STANDARD_SPACES,
        declares_labels=is_nifti and int(header["intent_code"]) in _NIFTI_LABEL_INTENTS,
        wrong_unit=wrong_unit,
    )


def _mirrored_qform(header: Any) -> Floats | None:
    """Registration rightly moves the sform away from the qform, but it never mirrors it."""
    if header["sform_code"] and header["qform_code"]:
        with suppress(ValueError):  # Its quaternion is no rotation, so it says nothing.
            qform: Floats = header.get_qform()
            if np.linalg.det(qform) * np.linalg.det(header.get_sform()) < 0:
                return qform
    return None


def _open_nrrd(path: Path) -> ScanFile:
    header, data_file = _nrrd_header(path)
    if data_file.name.startswith("LIST") or "%" in data_file.name:
        raise InputError(f'"{path}" keeps its voxels in a series of files. Save it as one .nrrd.')
    _check_present(path, data_file)
    with _explained(path):
        sizes, kinds = header["sizes"], header.get("kinds", ())
        if (steps := header.get("space directions")) is None:
            lengths = np.nan_to_num(header.get("spacings", np.ones(len(sizes))), nan=1)
            domain = [at for at, kind in enumerate(kinds) if kind in ("domain", "space")]
            spatial = (domain or list(range(len(sizes))))[:3]
            directions = np.diag(lengths[spatial])
        else:
            # An axis that does not run through space, such as time, has no direction in it.
            spatial = [at for at, step in enumerate(steps) if np.nan_to_num(step[:3]).any()]
            directions = np.array([steps[at][:3] for at in spatial])
        affine = np.eye(4)
        affine[: directions.shape[1], : len(spatial)] = directions.T
        if len(spatial) == 2:
            normal = np.cross(affine[:3, 0], affine[:3, 1])
            affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
        origin = np.nan_to_num(header.get("space origin", np.zeros(3)))[:3]
        affine[: len(origin), 3] = origin
    others = [at for at in range(len(sizes)) if at not in spatial]
    shape, volumes = _checked_sizes(
        path,
        (*(*sizes[spatial], 1, 1)[:3], *sizes[others]),
        real=not any(kind.endswith("color") or kind == "complex" for kind in kinds),
    )
    space = re.sub("-time$|(?<=^[rl][ap]s)t$", "", header.get("space", "").lower())
    # ITK, which writes most of these files, takes a space that is not named to be LPS.
    affine = np.diag([*_NRRD_SPACES.get(space, _NRRD_SPACES["lps"]), 1]) @ affine
    to_mm, wrong_unit = _to_millimetres(affine, shape, (header.get("space units") or ["mm"])[0])
    return ScanFile(
        path,
        shape,
        volumes,
        to_mm @ affine,
        partial(_nrrd_series, path, spatial + others, (*shape, volumes)),
        oriented=space in _NRRD_SPACES and steps is not None,
        declares_labels="Segment0_ID" in header,
        wrong_unit=wrong_unit,
    )


def _nrrd_header(path: Path) -> tuple[dict[str, Any], Path]:
    """With the file that holds the voxels, which may be the same one."""
    import nrrd

    with _explained(path), path.open("rb") as file:
        header = nrrd.read_header(file)
    return header, path.parent / header.get("data file", header.get("datafile", path.name))


def _checked_sizes(path: Path, stored: tuple[int, ...], real: bool) -> tuple[tuple[int, ...], int]:
    """The shape of a volume, and the number of volumes."""
    sizes = [int(size) for size in stored]
    shape, volumes = (*sizes, 1, 1)[:3], math.prod(sizes[3:])
    if min(*shape, volumes) < 1 or math.prod(shape) > _MOST_VOXELS or volumes > _MOST_VOLUMES:
        raise InputError(
            f'The header of "{path}" claims {" × ".join(f"{size:,}" for size in sizes)} '
            f"voxels, and the limit is {_MOST_VOXELS:,} in each of {_MOST_VOLUMES:,} volumes. "
            "If the file is not damaged, reduce its resolution."
        )
    if not real:
        raise InputError(f'"{path}" holds colour or complex voxels. Save one real value a voxel.')
    return shape, volumes


def _check_present(path: Path, data_file: Path) -> None:
    if not data_file.is_file():
        raise InputError(
            f'"{path}" is only a header: its image file "{data_file.name}" is missing.'
        )


def _to_millimetres(affine: Floats, shape: tuple[int, ...], unit: str) -> tuple[Floats, bool]:
    """The scaling (4, 4) that follows the affine, and whether the unit had to be passed over."""
    factor = _MILLIMETRES.get(unit, 1.0)
    widest = (np.linalg.norm(affine[:3, :3], axis=0) * shape).max()
    wrong = bool(factor > 1 and widest * factor >= _WIDEST_SCANNER_MM)
    return np.eye(4) if wrong else np.diag([factor, factor, factor, 1]), wrong


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    from nibabel.filebasedimages import ImageFileError
    from nibabel.freesurfer.mghformat import MGHError
    from nibabel.spatialimages import HeaderDataError
    from nrrd.errors import NRRDError
    from zlib_ng import zlib_ng

    # zlib-ng's stubs declare its exception as an instance.
    bad_gzip = zlib.error, cast(type[Exception], zlib_ng.error)
    bad_header = ImageFileError, HeaderDataError, MGHError, NRRDError, LookupError, TypeError
    too_short = EOFError, StopIteration
    try:
        yield
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f'Cannot read "{path}": {error.strerror or error}.') from None
    except (OSError, ValueError, *too_short, *bad_header, *bad_gzip) as error:
        cause = str(error).partition("\n")[0] or "it ends too soon"
        raise InputError(
            f'"{path}" is truncated, damaged or not a NIfTI, MGH or NRRD file ({cause}). '
            "Copy or download it again, or remove it."
        ) from None
