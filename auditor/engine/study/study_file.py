"""The study as a TOML file, with paths relative to itself so that a folder can be moved whole."""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError

from auditor.api import InputError, Source
from auditor.engine.files import (
    check_format,
    first_problem,
    located,
    read_text,
    sha256,
    write_atomically,
)
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study, input_parts, with_paths

# Where git-annex, DataLad and DVC keep the content of the files that they replace with links.
_CONTENT_STORES = {".git", ".dvc"}
_HASHES = "sha256"


def starting_study(paths: list[Path]) -> Study:
    """The study in a lone TOML file, or else a new one on these data files."""
    if not any(path.suffix.lower() == ".toml" for path in paths):
        return Study(data=Source(files=tuple(path.absolute() for path in paths)))
    if len(paths) > 1:
        raise InputError("A study names its own data. Give the study file alone.")
    return load_study(paths[0])


def load_study(path: Path) -> Study:
    return parse_study(read_text(path), path)


def parse_study(text: str, path: Path) -> Study:
    """`path` is the file that holds `text`. No other file is touched."""
    content = _parse(text, path)
    content.pop(_HASHES, None)
    folder = _own_folder(path)
    for value in _strings(content):
        # Windows would contact that host, and offer it the user's credentials, on a mere look.
        if value.replace("\\", "/").startswith("//"):
            raise InputError(
                f'The study "{path}" points to the network address "{value}", which is not '
                "followed. Give the data's path relative to the study, or by a drive letter."
            )
    try:
        study = Study(**content)
    except ValidationError as error:
        raise InputError(f'The study "{path}" has a mistake at {first_problem(error)}') from None
    return with_paths(study, lambda relative: Path(os.path.normpath(folder / relative)))


def portable_text(portable: Study, hashes: dict[str, str]) -> str:
    """For a study whose paths are already as they should be written. `hashes` is by those paths."""
    content = portable.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    if portable.data.files:
        content["data"]["files"] = [file.as_posix() for file in portable.data.files]
    if portable.data.images:
        content["data"]["images"] = portable.data.images.as_posix()
    if portable.maps:
        content["maps"] = portable.maps.as_posix()
    if portable.data.atlas:
        content["data"]["atlas"] = portable.data.atlas.as_posix()
    if portable.models:
        content["models"] = [file.as_posix() for file in portable.models]
    if "settings" in content:
        content["settings"] = {
            id: {name: value for name, value in values.items() if value is not None}
            for id, values in content["settings"].items()
        }
    if hashes:
        content[_HASHES] = hashes
    return tomlkit.dumps({"format": portable.format, "seed": portable.seed, **content})


def save_study(study: Study, path: Path, registry: Registry | None = None) -> None:
    folder = path.parent.resolve()
    files = [file for file in input_parts(study, registry or Registry()) if file.is_file()]
    hashes = {_relative(file, folder).as_posix(): sha256(file) for file in files}
    portable = with_paths(study, lambda target: _relative(target, folder))
    write_atomically(path, portable_text(portable, hashes).encode())


def data_problems(path: Path, registry: Registry | None = None) -> list[str]:
    """Which of a saved study's files have moved, or have changed since it was saved."""
    text = read_text(path)
    study, saved = parse_study(text, path), _parse(text, path).get(_HASHES)
    folder, problems = _own_folder(path), []
    for file in filter(None, (*input_parts(study, registry or Registry()), study.data.images)):
        if not file.exists():
            problems.append(f'"{file}" is not where the study expects it.')
        elif isinstance(saved, dict) and file.is_file():
            before = saved.get(_relative(file, folder).as_posix())
            if before and before != sha256(file):
                problems.append(f'"{file.name}" has changed since the study was saved.')
    return problems


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        content = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = " Write paths with / and not \\." if "\\" in text else ""
        raise InputError(f'"{path}" is not valid TOML: {error}.{hint}') from None
    check_format(path, content, "study", newest=2)
    # Format 2 only added keys.
    return content | {"format": 2}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


def _own_folder(path: Path) -> Path:
    """The folder that the paths in this file start from. A shortcut to the file is followed."""
    while path.is_symlink() and path.exists() and not _CONTENT_STORES & set(path.readlink().parts):
        path = path.parent / path.readlink()
    return path.parent.resolve()


def _relative(target: Path, folder: Path) -> Path:
    real = located(target)
    return Path(os.path.relpath(real, folder)) if real.anchor == folder.anchor else target
