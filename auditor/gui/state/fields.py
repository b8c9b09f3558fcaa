"""A plugin's settings model as the fields of a form, and typed text as values."""

import contextlib
import csv
import io
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cache
from operator import methodcaller
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from auditor.api import InputError, Plugin, Settings
from auditor.api.formats import format_label
from auditor.engine.plugins.declarations import shown_settings
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study, is_path_setting

FieldKind = Literal["switch", "choice", "number", "text", "path", "list", "json"]
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


@dataclass(frozen=True)
class FormField:
    name: str
    title: str
    help: str
    kind: FieldKind
    default: Any
    """As it would stand in a study file."""
    optional: bool
    choices: tuple[Any, ...]
    names: str | None = None
    """What its values name, such as "column", where that is known only with a study open."""
    examples: tuple[str, ...] = ()
    """Usual values of one that is typed."""

    def format(self, value: Any) -> str:
        if value is None:
            return ""
        if self.kind == "list" and isinstance(value, list | tuple):
            return ", ".join(map(_quoted, value))
        return json.dumps(value) if isinstance(value, dict | list) else str(value)

    def parse(self, text: str) -> Any:
        """A value for pydantic to convert and judge."""
        if not text and self.optional:
            return None
        if self.kind == "list":
            return next(csv.reader([text], skipinitialspace=True), [])
        if self.kind == "json":
            with contextlib.suppress(ValueError):
                return json.loads(text)
        return text


# Finding it takes a while, and every form asks for it after every edit.
settings_model: Callable[..., type[Settings]] = cache(methodcaller("settings_model"))


def form_fields(plugin: type[Plugin]) -> list[FormField]:
    model = settings_model(plugin)
    defaults = model().model_dump(mode="json")
    return [
        _describe(name, info, defaults.get(name)) for name, info in shown_settings(model).items()
    ]


def own_values(study: Study, plugin: type[Plugin]) -> dict[str, Any]:
    """Plugins of different kinds may share an id, and so a table of settings."""
    fields = settings_model(plugin).model_fields
    return {k: v for k, v in study.settings.get(plugin.id, {}).items() if k in fields}


def field_problems(study: Study, plugin: type[Plugin]) -> dict[str, str]:
    """Messages by field. One about several fields together is under the empty name."""
    try:
        settings_model(plugin)(**own_values(study, plugin))
    except ValidationError as error:
        return {
            str(problem["loc"][0]) if problem["loc"] else "": problem["msg"].rstrip(".") + "."
            for problem in reversed(error.errors())
        }
    return {}


def with_setting(study: Study, plugin: type[Plugin], field: FormField, value: Any) -> Study:
    """A bad value is kept as typed, so that it stops an audit instead of being ignored."""
    model, own = settings_model(plugin), own_values(study, plugin) | {field.name: value}
    for values in (own, {field.name: value}):
        with contextlib.suppress(ValidationError):
            value = model(**values).model_dump(mode="json")[field.name]
            break
    table = study.settings.get(plugin.id, {}) | {field.name: value}
    if value == field.default:
        del table[field.name]
    settings = {id: kept for id, kept in (study.settings | {plugin.id: table}).items() if kept}
    return study.model_copy(update={"settings": settings})


def check_savable(study: Study, registry: Registry) -> None:
    """TOML has no null, so a setting that was emptied would come back as its default."""
    for plugin in (entry.plugin for entry in registry.entries):
        values = own_values(study, plugin)
        for field in form_fields(plugin):
            if values.get(field.name, "") is None and field.default is not None:
                raise InputError(
                    f"A study file cannot record that {plugin.id}.{field.name} is not set. "
                    "Give it a value, then save again."
                )


def typed_number(text: str) -> float | None:
    """With either decimal mark, and perhaps in per cent."""
    text = text.strip().replace(",", ".")
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None
    return float(f"{value:.12g}") if math.isfinite(value) else None


def _describe(name: str, info: FieldInfo, default: Any) -> FormField:
    annotation = info.annotation
    union = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    types = [
        get_args(member)[0] if get_origin(member) is Annotated else member
        for member in union
        if member is not NoneType
    ]
    optional = NoneType in union
    choices = tuple(choice for member in types for choice in _choices(member))
    extra = info.json_schema_extra if isinstance(info.json_schema_extra, dict) else {}
    names = str(extra["names"]) if "names" in extra else None
    examples = tuple(map(str, info.examples or ()))
    if names:
        # Such as "auto" or "none", which stand beside the names.
        usual = [default] if isinstance(default, str) and default else []
        choices = tuple(dict.fromkeys([*usual, *examples]))
    kind: FieldKind
    if types == [bool] and not optional:
        kind = "switch"
    elif is_path_setting(name):
        kind = "path"
    elif all(map(_choices, types)):
        kind = "choice"
    else:
        kind = _typed_kind(next(member for member in types if not _choices(member)))
    bounds = [
        f"{words} {getattr(rule, key)}"
        for rule in info.metadata
        for key, words in _BOUNDS.items()
        if getattr(rule, key, None) is not None
    ]
    sentences = [
        info.description,
        bounds and f"{' and '.join(bounds).capitalize()}.",
        kind == "list" and not names and "Separate values with commas.",
    ]
    title = info.title or format_label(name)
    help = " ".join(sentence for sentence in sentences if isinstance(sentence, str))
    return FormField(name, title, help, kind, default, optional, choices, names, examples)


def _choices(annotation: Any) -> tuple[Any, ...]:
    if annotation is bool:
        return (True, False)
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return tuple(member.value for member in annotation)
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _typed_kind(annotation: Any) -> FieldKind:
    if (get_origin(annotation) or annotation) in (tuple, list, set, frozenset):
        nested = any(get_origin(item) in (tuple, list, dict) for item in get_args(annotation))
        return "json" if nested else "list"
    kinds: dict[Any, FieldKind] = {int: "number", float: "number", str: "text", Path: "path"}
    return kinds.get(annotation, "json")


def _quoted(item: Any) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow([item])
    return line.getvalue()
