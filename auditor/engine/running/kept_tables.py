"""Keeps loaded tables in a temporary folder, so that a program's workers read each file once.

A table is reused only for the same bytes, source, loaders' settings, seed and software, and for
roles that are the same in every field that its loader looked at.
"""

import contextlib
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from auditor.api import Loader, Roles, Table
from auditor.engine.files import remove_oldest, sha256
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.store import read_mapped, write_mapped
from auditor.engine.study import Study, input_parts

_MOST_BYTES_OF_EARLIER_TABLES = 5 * 10**8


@dataclass(frozen=True)
class LoadedTable:
    table: Table
    notes: list[str]
    """Those that the loader gave to its context, and not to the table."""
    can_keep: bool


@dataclass(frozen=True)
class KeptTables:
    """It is only ever a saving: a table that cannot be kept or read back is loaded again."""

    folder: Path
    software: str

    def load(
        self, study: Study, registry: Registry, preview: bool, read: Callable[[Roles], LoadedTable]
    ) -> LoadedTable:
        """The study's table as it was kept, or else from `read`."""
        key, names = _identify(study, registry, preview)
        path = self.folder / f"{self.software[:16]}-{key}.table"
        # Unpickling is safe here, as no one else can write to the folder.
        with contextlib.suppress(Exception):
            roles_read, kept = read_mapped(path)
            if all(getattr(study.roles, field) == value for field, value in roles_read.items()):
                return cast(LoadedTable, kept)
        roles_read = {}
        fresh = read(_watched(study.roles, roles_read))
        # A file that the loader names, but did not declare in `parts`, could change unnoticed.
        all_declared = names.issuperset(file.name for file in fresh.table.files)
        if fresh.can_keep and all_declared and _identify(study, registry, preview)[0] == key:
            with contextlib.suppress(Exception):
                remove_oldest(self.folder.glob("*.table"), _MOST_BYTES_OF_EARLIER_TABLES)
                write_mapped(path, (roles_read, fresh))
        return fresh


def _identify(study: Study, registry: Registry, preview: bool) -> tuple[str, set[str]]:
    """A digest of all but the roles that a table depends on, and the names of its files."""
    loaders = registry.all(Loader)
    settings = {each.id: study.settings.get(each.id, {}) for each in loaders}
    files = input_parts(study.model_copy(update={"settings": settings, "models": ()}), registry)
    # By content: some disks note the time of a change only to the nearest two seconds.
    contents = [(file, file.is_file() and sha256(file)) for file in files]
    sources = [study.data.model_copy(update={"files": (file,)}) for file in study.data.files]
    abridged = preview and any(
        loader.preview is not Loader.preview and any(map(loader.accepts, sources))
        for loader in loaders
    )
    # A preview goes without a join that it cannot make yet.
    abridged |= preview and bool(study.data.join)
    facts = (contents, study.data, settings, study.seed, abridged)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:40], {file.name for file in files}


def _watched(roles: Roles, fields_read: dict[str, Any]) -> Roles:
    """A stand-in for the roles, which puts each field into `fields_read` as it is looked at."""

    class WatchedRoles(Roles):
        def __getattribute__(self, name: str) -> Any:
            if name in Roles.model_fields:
                fields_read[name] = getattr(roles, name)
            else:  # A method, such as one that dumps or compares them, may use any field.
                fields_read.update(roles)
            return getattr(roles, name)

    return object.__new__(WatchedRoles)
