"""Plugins that are a single .py file, which only the user can name: never a study or a folder.

The files are listed, one to a line, in a variable that worker processes inherit.
"""

import os
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

from auditor.api import InputError
from auditor.engine.files import located, sha256

VARIABLE = "AUDITOR_PLUGIN_FILES"
_PREFIX = "auditor_file_"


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
    os.environ[VARIABLE] = "\n".join(map(str, dict.fromkeys(files)))


def plugin_files() -> list[Path]:
    return [Path(line) for line in os.environ.get(VARIABLE, "").splitlines() if line]


def file_version(path: Path) -> str:
    return sha256(path)[:12]


def module_name(path: Path) -> str:
    """By content, so it hides no library and is the same on every machine of a cluster."""
    return _PREFIX + file_version(path)


class _Finder:
    """A job may hold one of a file's functions, and is unpickled before any plugin is loaded."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith(_PREFIX):
            for file in plugin_files():
                if file.is_file() and module_name(file) == name:
                    return spec_from_file_location(name, file)
        return None


sys.meta_path.append(_Finder)
