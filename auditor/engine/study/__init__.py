"""The study: everything that the user chose."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from auditor.api import Device, InputError, Preset, Record, Roles, Source
from auditor.engine.files import first_problem
from auditor.engine.plugins.registry import Registry, with_parts

NO_REMEDY = "none"
"""As `Study.remedy`, it saves a model as it is."""


class Study(Record):
    """No `methods` or `checks` means the defaults for the data."""

    format: Literal[2] = 2
    credit: str | None = None
    """Whom the data is from. The report repeats it."""
    preset: Preset = "standard"
    transforms: tuple[str, ...] = ()
    """Applied in this order to the inputs of every method that is trained."""
    methods: tuple[str, ...] = ()
    models: tuple[Path, ...] = ()
    """Files of models that the user already has."""
    checks: tuple[str, ...] = ()
    estimator: str = "crossfit"
    remedy: str | None = None
    """The one that a saved model keeps. By default, the best that the audit found."""
    maps: Path | None = None
    """A folder to write the maps of scans to."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    device: Device = "auto"
    data: Source = Source()
    roles: Roles = Roles()
    settings: dict[str, dict[str, Any]] = Field(default_factory=dict)


def revise(study: Study, choices: dict[str, Any]) -> Study:
    """With these fields of the study, its roles or its source replaced. Settings are merged."""
    fields = study.model_dump()
    for name, value in choices.items():
        if name == "settings":
            for id, values in value.items():
                fields["settings"][id] = fields["settings"].get(id, {}) | dict(values)
        elif name in Roles.model_fields:
            fields["roles"][name] = value
        elif name in Source.model_fields:
            fields["data"][name] = value
        else:
            fields[name] = value
    try:
        return with_paths(Study(**fields), Path.absolute)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None


def is_path_setting(name: str) -> bool:
    return name.endswith("_file")


def setting_files(study: Study) -> list[Path]:
    tables = study.settings.values()
    return [Path(str(v)) for table in tables for k, v in table.items() if is_path_setting(k) and v]


def input_files(study: Study) -> list[Path]:
    """The files that the study names."""
    others = *study.data.join, *filter(None, [study.data.atlas])
    return [*study.data.files, *others, *study.models, *setting_files(study)]


def input_parts(study: Study, registry: Registry) -> list[Path]:
    """Those files and all that they consist of. No output may replace one."""
    return [part for file in input_files(study) for part in known_parts(file, registry)]


def setting_parts(study: Study, registry: Registry) -> list[Path]:
    """The files that settings name and all that they consist of, less any that is absent."""
    parts = (part for file in setting_files(study) for part in known_parts(file, registry))
    return [part for part in dict.fromkeys(parts) if part.is_file()]


def known_parts(path: Path, registry: Registry) -> list[Path]:
    """As `with_parts`, but a damaged file is no error until something needs to read it."""
    try:
        return with_parts(path, registry)
    except InputError:
        return [path]


def with_paths(study: Study, change: Callable[[Path], Path]) -> Study:
    source = study.data
    paths = {
        "files": tuple(map(change, source.files)),
        "images": source.images and change(source.images),
        "join": tuple(map(change, source.join)),
        "atlas": source.atlas and change(source.atlas),
    }
    settings = {
        id: {
            name: change(Path(str(value))).as_posix() if is_path_setting(name) and value else value
            for name, value in values.items()
        }
        for id, values in study.settings.items()
    }
    models = tuple(map(change, study.models))
    changes = {"data": source.model_copy(update=paths), "models": models, "settings": settings}
    return study.model_copy(update=changes | {"maps": study.maps and change(study.maps)})
