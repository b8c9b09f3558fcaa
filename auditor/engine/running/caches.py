"""The folders that outlive an audit: resampled scans, finished results and generated examples."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

from auditor.api import InputError, format_names
from auditor.engine.running.locked_folders import locked_folder, remove_abandoned

_NAME = "confound-auditor"
# These may lie among the caches, but are none.
_RESCUED, _RUNNING = "rescued", "running"


def cache_root() -> Path:
    """Always a folder of our own, so that clearing it can touch nothing else."""
    return _chosen_root() or user_cache_path(_NAME)


def cache_folder(name: str) -> Path:
    """Readable by its owner only."""
    return _private(cache_root() / name)


def rescue_folder() -> Path:
    """For results that could not be written. Not in the system's cache folder, which it empties."""
    return _private((_chosen_root() or user_data_path(_NAME)) / _RESCUED)


@contextlib.contextmanager
def using_caches() -> Iterator[None]:
    """Meanwhile `clear_caches`, in any program, leaves what an audit cannot do without."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(InputError):  # An audit of a table needs no cache.
            stack.enter_context(locked_folder(cache_folder(_RUNNING)))
        yield


def _chosen_root() -> Path | None:
    parent = os.environ.get("AUDITOR_CACHE")
    return Path(parent, _NAME).absolute() if parent else None


def _private(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # This fails on a folder of someone else's, whose contents could not be trusted.
        folder.parent.chmod(0o700)
        folder.chmod(0o700)
    except OSError as error:
        raise InputError(
            f'Cannot use "{folder}" as a cache: {error.strerror}. Name another folder in the '
            "variable AUDITOR_CACHE."
        ) from None
    return folder


def cache_sizes() -> dict[str, int]:
    """Bytes in each cache."""
    sizes = {}
    for folder in _folders():
        with contextlib.suppress(OSError):
            sizes[folder.name] = sum(p.stat().st_size for p in folder.rglob("*") if p.is_file())
    return sizes


def clear_caches() -> None:
    """Raises `InputError` if some had to stay for a running audit."""
    running = remove_abandoned(cache_root() / _RUNNING)
    # A lost result is made again, but each job reads the scans anew.
    kept = [folder for folder in _folders() if running and folder.name != "results"]
    for folder in _folders():
        if folder not in kept:
            shutil.rmtree(folder, ignore_errors=True)
    if kept:
        raise InputError(
            f"An audit is running and may be reading {format_names(f.name for f in kept)}, so "
            "only the finished results were cleared. Clear the cache again when it has ended."
        )


def _folders() -> list[Path]:
    folders = (path for path in cache_root().glob("*") if path.is_dir())
    return sorted(folder for folder in folders if folder.name not in (_RESCUED, _RUNNING))
