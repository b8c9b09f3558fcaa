"""Where plugins come from, and which of those the user has disabled. Nothing is imported here.

A plugin may be a single .py file, which only the user can name: never a study or a folder.
"""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.metadata import EntryPoint, entry_points
from importlib.util import spec_from_file_location
from itertools import groupby
from pathlib import Path

from platformdirs import user_config_path

from auditor.api import InputError
from auditor.engine.files import located, read_text, sha256, write_atomically

_OURS = "confound-auditor"
# Lists the single files, one to a line. Worker processes inherit it.
_VARIABLE = "AUDITOR_PLUGIN_FILES"
_PREFIX = "auditor_file_"


@dataclass(frozen=True)
class Origin:
    """An entry point of an installed package, or a file. It may hold several plugins."""

    name: str
    package: str
    version: str
    place: EntryPoint | Path

    @property
    def key(self) -> str:
        """Outlasts an upgrade of the package."""
        return f"{self.package}:{self.name}"

    @property
    def built_in(self) -> bool:
        return self.package == _OURS

    @property
    def is_file(self) -> bool:
        return isinstance(self.place, Path)

    def load(self) -> object:
        if isinstance(self.place, Path):
            return importlib.import_module(_module_name(self.place))
        return self.place.load()


def find_origins() -> list[Origin]:
    """Ours come first, so that it is a newcomer with a taken id that gets refused."""
    origins: list[Origin] = []
    for package, points in groupby(entry_points(group="auditor"), lambda point: point.dist):
        if package and not _merely_lies_here(Path(str(package.locate_file("")))):
            facts = package.metadata
            origins += [Origin(each.name, facts["Name"], facts["Version"], each) for each in points]
    origins.sort(key=lambda origin: not origin.built_in)
    for path in plugin_files():
        version = ""
        with contextlib.suppress(InputError):  # Loading it gives the same error, by name.
            version = _file_version(path)
        origins.append(Origin(path.name, path.name, version, path))
    return origins


def disabled_keys() -> set[str]:
    path = _choices_file()
    return set(read_text(path).splitlines()) if path.is_file() else set()


def set_enabled(origin: Origin, enabled: bool) -> None:
    keys = disabled_keys() - {origin.key} if enabled else disabled_keys() | {origin.key}
    path = _choices_file()
    with contextlib.suppress(OSError):  # The write then fails with a message.
        path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, "".join(f"{key}\n" for key in sorted(keys)).encode())


def _choices_file() -> Path:
    folder = os.environ.get("AUDITOR_CONFIG") or user_config_path(_OURS)
    return Path(folder, "disabled-plugins.txt")


def _merely_lies_here(folder: Path) -> bool:
    """A notebook or `python -m` searches the current folder, where a stranger's data may be."""
    installed = folder.absolute().name in ("site-packages", "dist-packages")
    return not installed and folder.is_dir() and folder.samefile(".")


def add_plugin_files(paths: Iterable[Path]) -> None:
    """For every later `Registry`, in this process and in workers that have yet to start."""
    files = plugin_files()
    for path in paths:
        if path.suffix != ".py" or not path.is_file():
            problem = "is not a .py file" if path.exists() else "does not exist"
            raise InputError(
                f'The plugin "{path}" {problem}. Name one .py file, or install a package with pip.'
            )
        files.append(located(path))
    os.environ[_VARIABLE] = "\n".join(map(str, dict.fromkeys(files)))


def plugin_files() -> list[Path]:
    return [Path(line) for line in os.environ.get(_VARIABLE, "").splitlines() if line]


def _file_version(path: Path) -> str:
    return sha256(path)[:12]


def _module_name(path: Path) -> str:
    """By content, so it hides no library and is the same on every machine of a cluster."""
    return _PREFIX + _file_version(path)


class _Finder:
    """A job may hold one of a file's functions, and is unpickled before any plugin is loaded."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith(_PREFIX):
            for file in plugin_files():
                if file.is_file() and _module_name(file) == name:
                    return spec_from_file_location(name, file)
        return None


sys.meta_path.append(_Finder)
