"""An audit's maps as NIfTI files in a folder."""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from auditor.api import InputError, ScanMap
from auditor.engine.audit.result import Audit
from auditor.engine.files import check_writable, explaining_os_errors, write_atomically
from auditor.engine.study import Study


def check_maps_folder(study: Study) -> None:
    """Refuse, before any work is done, maps that could not be made or written."""
    if study.maps is None:
        return
    if not study.data.has_images:
        raise InputError("Maps are made of scans. Give those with --images or --image-column.")
    nearest = next(path for path in (study.maps, *study.maps.parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f'Cannot write maps to "{study.maps}": "{nearest}" is not a folder.')
    check_writable(nearest / "map.nii.gz")


def save_maps(audit: Audit, folder: Path, inputs: Iterable[Path] = ()) -> list[Path]:
    """Returns the files. None of them replaces one of `inputs`, or a scan of the cohort."""
    if not audit.maps:
        raise InputError(
            "No maps were written, since the audit made none. They need a method that is trained "
            "on the scans and gives its gradient in each voxel, and a check that maps it."
        )
    with explaining_os_errors(f'Cannot make the folder "{folder}"'):
        folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{each.name}.nii.gz" for each in audit.maps]
    kept = [*inputs, *(path for _, path in (audit.matching.matched if audit.matching else ()))]
    for path in paths:
        check_writable(path, kept)
    for path, each in zip(paths, audit.maps, strict=True):
        write_atomically(path, gzip.compress(_nifti(each), mtime=0))
    return paths


def _nifti(found: ScanMap) -> bytes:
    from nibabel.nifti1 import Nifti1Extension, Nifti1Image
    from nibabel.spatialimages import HeaderDataError

    affine = np.reshape(found.affine, (4, 4))
    image = Nifti1Image(found.values, affine)
    try:
        # Some viewers read only the qform. It cannot hold a shear, and is then left unset.
        image.set_qform(affine, code="aligned", strip_shears=False)
    except HeaderDataError:
        image.set_qform(None)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = found.scale.encode("ascii", "replace")[:79]
    if found.volumes:
        names = json.dumps({"volumes": found.volumes}).encode()
        image.header.extensions.append(Nifti1Extension("comment", names))
    return image.to_bytes()
