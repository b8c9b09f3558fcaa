"""Where a study's files are, whether they are still as they were read, and where new ones go."""

import contextlib
import hashlib
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from auditor.api import Exporter, InputError, Matching, format_names
from auditor.engine.deploy.saved_models import SUFFIX
from auditor.engine.files import check_writable, sha256
from auditor.engine.models.user_models import reader_for
from auditor.engine.plugins.registry import Registry, with_parts
from auditor.engine.study import Study, input_files, with_paths

Fingerprints = dict[Path, str]
UNREADABLE = "unreadable"


def file_fingerprints(study: Study, registry: Registry) -> Fingerprints:
    """The SHA-256 of each table, model and other named file, and of its parts.

    A file is hashed again only once it has been touched, so this is cheap to call often.
    """
    found: Fingerprints = {}
    for path in input_files(study):
        found[path] = UNREADABLE
        with contextlib.suppress(OSError, InputError):
            for part in _parts(path, _stamp(path), registry):
                found[part] = UNREADABLE
                found[part] = _digest(part, _stamp(part))
    return found


def fingerprints(study: Study, registry: Registry, matching: Matching | None) -> Fingerprints:
    """Of the scans too. They are too large to hash here, so their sizes and times stand in."""
    found = file_fingerprints(study, registry)
    if folder := study.data.images:
        # The user may well save the study and its exports beside the scans.
        outputs = (".toml", ".png", SUFFIX, *(each.suffix for each in registry.all(Exporter)))
        found[folder] = _listing(
            path
            for path in sorted(folder.rglob("[!.]*"))
            if not path.name.lower().endswith(outputs)
            and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        )
    elif matching:
        found |= {path: _listing([path]) for _, path in matching.matched}
    return found


def model_layers(path: Path, registry: Registry) -> tuple[str, ...]:
    """The hidden layers of a network's file. None if it is no network, or cannot be read."""
    with contextlib.suppress(OSError):
        return _layers(path, _stamp(path), registry)
    return ()


def changed(before: Mapping[Path, str], now: Mapping[Path, str]) -> list[Path]:
    return [path for path, value in now.items() if before.get(path, value) != value]


def has_changed(paths: Collection[Path]) -> str:
    """Such as '"visits.csv" has changed on disk'."""
    names = format_names(path.name for path in paths)
    return f"{names} {'has' if len(paths) == 1 else 'have'} changed on disk"


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@lru_cache(maxsize=1024)
def _digest(path: Path, stamp: tuple[int, ...]) -> str:
    return sha256(path)


@lru_cache(maxsize=1024)
def _parts(path: Path, stamp: tuple[int, ...], registry: Registry) -> list[Path]:
    return with_parts(path, registry)


@lru_cache(maxsize=64)
def _layers(path: Path, stamp: tuple[int, ...], registry: Registry) -> tuple[str, ...]:
    with contextlib.suppress(InputError):
        return reader_for(path, registry).layers(path)
    return ()


def _listing(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with contextlib.suppress(OSError):
            if path.is_file():
                digest.update(repr((path, _stamp(path)[:2])).encode())
    return digest.hexdigest()


def lost_paths(study: Study) -> list[Path]:
    return [path for path in (*input_files(study), study.data.images) if path and not path.exists()]


def relocated(study: Study, lost: Path, found: Path) -> Study:
    """`lost` is now at `found`. Other lost paths follow, if they lie beside it as they used to."""

    def follow(path: Path) -> Path:
        if path == lost:
            return found
        if path.exists() or not path.is_relative_to(lost.parent):
            return path
        beside = found.parent / path.relative_to(lost.parent)
        return beside if beside.exists() else path

    return with_paths(study, follow)


def check_destination(path: Path, suffix: str, inputs: list[Path]) -> None:
    check_writable(path, inputs)
    if not path.name.lower().endswith(suffix):
        raise InputError(f'"{path.name}" was not written. End its name with {suffix}.')
