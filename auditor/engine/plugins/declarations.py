"""Reads what a plugin's module declares, and names the slips that authors make."""

import difflib
import inspect
import re

import pluggy
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from auditor.api import (
    API_VERSION,
    Backbone,
    Check,
    Concern,
    Estimator,
    Exporter,
    Loader,
    Method,
    ModelReader,
    Plugin,
    Remedy,
    Settings,
    Transform,
    format_names,
    hooks,
)
from auditor.engine.files import first_problem

KINDS: dict[str, type[Plugin]] = {
    "loader": Loader,
    "transform": Transform,
    "method": Method,
    "backbone": Backbone,
    "estimator": Estimator,
    "check": Check,
    "remedy": Remedy,
    "exporter": Exporter,
}
PLURALS = {kind: "remedies" if kind == "remedy" else f"{kind}s" for kind in KINDS}
_HOOKS = {f"auditor_{plural}": kind for kind, plural in PLURALS.items()}


class DeclarationError(Exception):
    """The message is complete, and meant for the plugin's author."""


def declared_plugins(module: object) -> list[tuple[str, type[Plugin]]]:
    """Each class that the module's hooks return, with its kind."""
    # A module that states no version is of the first, whichever is the present one.
    if (version := getattr(module, "AUDITOR_API", 1)) != API_VERSION:
        raise DeclarationError(
            f"It is written for version {version!r} of the plugin API, and this release has "
            f"version {API_VERSION}. Upgrade the older of the two."
        )
    manager = pluggy.PluginManager("auditor")
    manager.add_hookspecs(hooks)
    _check_hooks(module, manager)
    manager.register(module)
    found = []
    for hook, kind in _HOOKS.items():
        bases = (Loader, ModelReader) if kind == "loader" else KINDS[kind]
        for classes in getattr(manager.hook, hook)():
            if isinstance(classes, type):
                raise DeclarationError(f"{hook} must return a list: [{classes.__name__}].")
            for plugin in classes:
                if not (isinstance(plugin, type) and issubclass(plugin, bases)):
                    raise DeclarationError(
                        f"{hook} returns {plugin!r}, which is not a subclass of "
                        f"{KINDS[kind].__name__}."
                    )
                check_class(plugin)
                found.append((kind, plugin))
    if not found:
        raise DeclarationError(
            "It registers nothing. It needs a function that is marked @hookimpl, returns a list "
            f"of classes and has one of the names {', '.join(_HOOKS)}."
        )
    return found


def check_class(plugin: type[Plugin]) -> None:
    name = plugin.__name__
    texts = ("id", "title", "suffix") if issubclass(plugin, Exporter) else ("id", "title")
    lacks = [text for text in texts if not (isinstance(v := getattr(plugin, text, ""), str) and v)]
    if issubclass(plugin, ModelReader) and not hasattr(plugin, "suffixes"):
        lacks.append("suffixes")
    if lacks := lacks + sorted(getattr(plugin, "__abstractmethods__", ())):
        raise DeclarationError(f"The class {name} lacks {format_names(lacks)}.")
    if not re.fullmatch(r"[\w-]+", plugin.id):
        raise DeclarationError(f'The id "{plugin.id}" may hold only letters, digits, - and _.')
    if issubclass(plugin, Check):
        for field, kind in (("concerns", Concern), ("uses", str), ("builds_on", str)):
            given = getattr(plugin, field)
            if not (isinstance(given, tuple | list) and all(isinstance(e, kind) for e in given)):
                raise DeclarationError(f"{name}.{field} must be a tuple of {kind.__name__}.")
    model = plugin.settings_model()
    if (hasattr(plugin, "settings") and model is Settings) or not issubclass(model, Settings):
        raise DeclarationError(
            f"{name}.settings must be annotated with a subclass of Settings, as in "
            '"settings: MySettings".'
        )
    try:
        model()
    except ValidationError as error:
        raise DeclarationError(
            f"Every setting of {name} needs a valid default. {first_problem(error)}"
        ) from None


def shown_settings(model: type[Settings]) -> dict[str, FieldInfo]:
    """The fields that users see, which is all but those marked as hidden."""
    return {
        name: field
        for name, field in model.model_fields.items()
        if not (isinstance(extra := field.json_schema_extra, dict) and extra.get("hidden"))
    }


def _check_hooks(module: object, manager: pluggy.PluginManager) -> None:
    for name, _ in inspect.getmembers(module, inspect.isroutine):
        options = manager.parse_hookimpl_opts(module, name)
        hook = (options and options.get("specname")) or name
        if options is None and hook in _HOOKS:
            raise DeclarationError(f"The hook {name} lacks its @hookimpl.")
        if options is not None and hook not in _HOOKS:
            nearest = difflib.get_close_matches(hook, _HOOKS, n=1, cutoff=0)[0]
            raise DeclarationError(f"There is no hook {hook}. Did you mean {nearest}?")
