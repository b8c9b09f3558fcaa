"""Where plugins come from, and which of those the user has disabled. Nothing is imported here."""

import contextlib
import importlib
import os
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from platformdirs import user_config_path

from auditor.api import InputError
from auditor.engine.files import read_text, write_atomically
from auditor.engine.plugins.single_files import file_version, module_name, plugin_files

_OURS = "confound-auditor"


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
            return importlib.import_module(module_name(self.place))
        return self.place.load()


def find_origins() -> list[Origin]:
    """Ours come first, so that it is a newcomer with a taken id that gets refused."""
    origins = [
        Origin(point.name, point.dist.name, point.dist.version, point)
        for point in entry_points(group="auditor")
        if point.dist and not _merely_lies_here(Path(str(point.dist.locate_file(""))))
    ]
    origins.sort(key=lambda origin: not origin.built_in)
    for path in plugin_files():
        version = ""
        with contextlib.suppress(InputError):  # Loading it gives the same error, by name.
            version = file_version(path)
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
