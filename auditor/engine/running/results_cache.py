"""Keeps finished fits and checks, so that an interrupted or revised audit repeats no work.

A result is named by everything that could change it: the data, the seed, the device, the code of
the plugins, the versions of the installed packages, and the settings that its job read. Which those
are is known only after the job has run, so that list is kept too.
"""

import contextlib
import hashlib
import os
import pickle
from pathlib import Path
from typing import Any, NamedTuple

from auditor.api import InputError
from auditor.engine.files import remove_oldest, sha256, write_atomically
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.caches import cache_folder
from auditor.engine.running.jobs import Failure, JobResult
from auditor.engine.study import Study, known_parts, setting_files

_MOST_BYTES = 2 * 10**9


class Key(NamedTuple):
    job: str
    device: str
    """The one that the job is offered, and never "auto"."""


class ResultsCache:
    """For one audit. It is only ever a saving: a cache that cannot be used is passed over."""

    def __init__(
        self, study: Study, registry: Registry, data: str, software: str, *, reuse: bool
    ) -> None:
        """`data` and `software` are digests that change when those do."""
        self._reuse = reuse
        self._study = study
        self._digests = {
            path: [sha256(part) for part in known_parts(path, registry) if part.is_file()]
            for path in setting_files(study)
        }
        facts = (data, software, study.seed, study.device, study.estimator, study.transforms)
        self._audit = hashlib.sha256(repr(facts).encode())

    def get(self, key: Key) -> JobResult | None:
        if self._reuse:
            # Unpickling is safe here, as no one else can write to the folder.
            with contextlib.suppress(Exception):
                result: JobResult = self._read(self._with_settings(key, self._read(key)))
                return result
        return None

    def put(self, key: Key, result: JobResult) -> None:
        findings = getattr(result.value, "findings", ())
        if isinstance(result.value, Failure) or any(f.outcome == "failed" for f in findings):
            return
        if not set(result.devices) <= {key.device, "cpu"}:
            return  # A plugin found a device of its own, which the key does not name.
        with contextlib.suppress(InputError, OSError):
            self._write(self._with_settings(key, result.consulted), result)
            self._write(key, result.consulted)

    def trim(self) -> None:
        """Drop the least recently used results beyond the size limit."""
        with contextlib.suppress(InputError, OSError):
            remove_oldest(cache_folder("results").glob("*.pickle"), _MOST_BYTES)

    def _with_settings(self, key: Key, ids: tuple[str, ...]) -> str:
        settings = {id: dict(sorted(self._study.settings.get(id, {}).items())) for id in ids}
        files = setting_files(self._study.model_copy(update={"settings": settings}))
        return repr((key, settings, [self._digests.get(path) for path in files]))

    def _read(self, key: Key | str) -> Any:
        os.utime(self._path(key))
        return pickle.loads(self._path(key).read_bytes())

    def _write(self, key: Key | str, value: Any) -> None:
        write_atomically(self._path(key), pickle.dumps(value, protocol=5), durable=False)

    def _path(self, key: Key | str) -> Path:
        name = self._audit.copy()
        name.update(repr(key).encode())
        return cache_folder("results") / f"{name.hexdigest()[:40]}.pickle"
