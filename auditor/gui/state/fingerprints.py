"""Tells whether a study's files are still those that were read."""

import contextlib
import hashlib
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from auditor.api import Exporter, InputError, Matching, format_names
from auditor.engine.deploy.saved_models import SUFFIX
from auditor.engine.files import sha256
from auditor.engine.plugins.file_parts import with_parts
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study, input_files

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


def _listing(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with contextlib.suppress(OSError):
            if path.is_file():
                digest.update(repr((path, _stamp(path)[:2])).encode())
    return digest.hexdigest()
