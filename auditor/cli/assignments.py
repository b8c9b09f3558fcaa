"""Reads `--set ID.OPTION=VALUE`."""

import contextlib
import json
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from auditor.api import InputError
from auditor.engine.plugins.registry import Registry


def parse_assignments(assignments: list[str], registry: Registry) -> dict[str, dict[str, Any]]:
    settings: dict[str, dict[str, Any]] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        id, dot, name = key.strip().partition(".")
        if not (equals and dot):
            raise InputError(
                f'Cannot read --set "{assignment}". Write ID.OPTION=VALUE, such as xgboost.depth=3.'
            )
        if name in settings.setdefault(id, {}):
            raise InputError(f"--set {id}.{name} is given more than once. Give it once.")
        settings[id][name] = _typed(text, id, name, registry)
    return settings


def _typed(text: str, id: str, name: str, registry: Registry) -> Any:
    """The first reading that suits the field: as typed, as JSON, or as a list split at commas.

    If none does, the text is kept, and the engine's check of the settings explains why.
    """
    readings: list[Any] = [text]
    with contextlib.suppress(ValueError):
        readings.append(json.loads(text))
    readings.append(text.split(","))
    for entry in registry.entries:
        field = entry.plugin.settings_model().model_fields.get(name)
        if entry.plugin.id != id or field is None:
            continue
        adapter: TypeAdapter[Any] = TypeAdapter(cast(Any, field.annotation))
        for reading in readings:
            with contextlib.suppress(ValidationError):
                return adapter.dump_python(adapter.validate_python(reading), mode="json")
    return text
