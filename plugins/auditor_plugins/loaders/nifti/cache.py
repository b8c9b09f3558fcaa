"""Keeps resampled cohorts on disk, under a name that changes with their files and settings."""

import hashlib
import math
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from zipfile import BadZipFile

import numpy as np

from auditor.api import InputError, ScanFile
from auditor_plugins.loaders.nifti.records import Stack, Tensors

_ABANDONED_SECONDS = 600


class Entry:
    """One cohort: a `.npy` and a `.npz` file, which count only once its `.json` is there."""

    def __init__(self, folder: Path, paths: Iterable[Path], settings: str) -> None:
        key = hashlib.sha256(settings.encode())
        for file in (file for path in paths for file in ScanFile.stored_in(path)):
            try:
                stat = file.stat()
            except OSError as error:
                cause = "it links to a file that is not there" if file.is_symlink() else None
                raise InputError(f'Cannot read "{file}": {cause or error.strerror}.') from None
            # A copy can keep the size and the modification time, but not the change time.
            facts = (file.absolute(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
            key.update(repr(facts).encode())
        self.volumes = folder / f"{key.hexdigest()[:32]}.npy"

    def read(self) -> tuple[Stack, Tensors] | None:
        try:
            stack = Stack.model_validate_json(self.volumes.with_suffix(".json").read_bytes())
            whole = np.load(self.volumes, mmap_mode="r").shape == stack.shape
            with np.load(self.volumes.with_suffix(".npz")) as archive:
                tensors = dict(archive)
            os.utime(self.volumes)
        except (OSError, ValueError, EOFError, BadZipFile):
            return None
        return (stack, tensors) if whole else None

    @contextmanager
    def writing(self, shape: tuple[int, ...], limit: float) -> Iterator[IO[bytes]]:
        """A file to append float32 volumes to. `limit` is the cache's size in bytes."""
        folder, size = self.volumes.parent, 4 * math.prod(shape)
        _evict(folder, limit - size)
        if size > shutil.disk_usage(folder).free:
            raise InputError(
                f'The images need {size / 1e9:,.1f} GB in "{folder}", more than is free. Make '
                "room, move the cache (AUDITOR_CACHE) or use larger voxels (nifti.resolution)."
            )
        with _atomically(self.volumes) as file:
            header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            yield file

    def finish(self, stack: Stack, tensors: Tensors) -> None:
        with _atomically(self.volumes.with_suffix(".npz")) as file:
            np.savez(file, allow_pickle=False, **tensors)
        with _atomically(self.volumes.with_suffix(".json")) as file:
            file.write(stack.model_dump_json().encode())


@contextmanager
def _atomically(path: Path) -> Iterator[IO[bytes]]:
    draft = None
    try:
        handle, draft = tempfile.mkstemp(".draft", dir=path.parent)  # Only its owner can read it.
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        Path(draft).replace(path)
    except OSError as error:
        raise InputError(f'Cannot write to the cache "{path.parent}": {error.strerror}.') from None
    finally:
        if draft:
            Path(draft).unlink(missing_ok=True)


def _evict(folder: Path, room: float) -> None:
    """Remove what killed audits left, then the least recently used cohorts beyond `room` bytes."""
    with suppress(OSError):  # Another audit may be clearing the same files.
        for draft in folder.glob("*.draft"):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()
        for volumes in sorted(folder.glob("*.npy"), key=lambda path: -path.stat().st_mtime):
            room -= volumes.stat().st_size
            if room < 0:
                volumes.with_suffix(".json").unlink(missing_ok=True)
                volumes.with_suffix(".npz").unlink(missing_ok=True)
                volumes.unlink()
