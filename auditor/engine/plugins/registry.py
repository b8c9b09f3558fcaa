"""Loads the plugins, and keeps going when one of them is broken."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from auditor.api import Backbone, InputError, Method, Plugin, format_names
from auditor.engine.plugins.declarations import KINDS, DeclarationError, declared_plugins
from auditor.engine.plugins.origins import Origin, disabled_keys, find_origins

__all__ = ["KINDS", "AllSettings", "Entry", "Registry", "Status", "configure", "with_parts"]

ALL_METHODS = "all"
AllSettings = Mapping[str, Mapping[str, Any]]
P = TypeVar("P", bound=Plugin)


@dataclass(frozen=True)
class Entry:
    kind: str
    plugin: type[Plugin]
    package: str
    package_version: str


@dataclass(frozen=True)
class Status:
    """What became of one origin. It gives all of its plugins or none."""

    origin: Origin
    enabled: bool = True
    entries: tuple[Entry, ...] = ()
    failure: str | None = None


class Registry:
    """The plugins of the entry-point group `auditor` and of `--plugin` files, less the disabled.

    `failures` maps the names of entry points and files to causes.
    """

    def __init__(self) -> None:
        self.statuses: list[Status] = []
        self.entries: list[Entry] = []
        self.failures: dict[str, str] = {}
        disabled = disabled_keys()
        for origin in find_origins():
            status = Status(origin, enabled=False) if origin.key in disabled else self._load(origin)
            self.statuses.append(status)
            self.entries += status.entries
            if status.failure:
                name = origin.key if origin.name in self.failures else origin.name
                self.failures[name] = status.failure

    @property
    def disabled(self) -> list[str]:
        return [status.origin.name for status in self.statuses if not status.enabled]

    def require_files(self) -> None:
        """Where no one sees the list of failures, an audit must not go on without a named file."""
        for status in self.statuses:
            if status.origin.is_file and status.failure:
                raise InputError(f'Cannot load "{status.origin.place}". {status.failure}')

    def _load(self, origin: Origin) -> Status:
        try:
            declared = declared_plugins(origin.load())
        except DeclarationError as error:
            return Status(origin, failure=str(error))
        except (Exception, SystemExit) as error:
            return Status(origin, failure=f"{type(error).__name__}: {error}")
        owners = {(entry.kind, entry.plugin.id): entry.package for entry in self.entries}
        for kind, plugin in declared:
            if owner := owners.get((kind, plugin.id)):
                taken = f'The {kind} id "{plugin.id}" is already taken, by {owner}.'
                return Status(origin, failure=taken)
            owners[kind, plugin.id] = origin.package
        entries = (Entry(*each, origin.package, origin.version) for each in declared)
        return Status(origin, entries=tuple(entries))

    def all(self, kind: type[P]) -> list[type[P]]:
        return [entry.plugin for entry in self.entries if issubclass(entry.plugin, kind)]

    def get(self, kind: type[P], id: str) -> type[P]:
        for plugin in self.all(kind):
            if plugin.id == id:
                return plugin
        known = format_names((plugin.id for plugin in self.all(kind)), most=50)
        raise InputError(
            f'There is no {kind.__name__.lower()} "{id}". Installed: {known}.{self._absent()}'
        )

    def method_ids(self, names: Iterable[str]) -> tuple[str, ...]:
        """Each family is replaced by its methods. It is named by its heading, in any case and with
        hyphens for spaces. "all" is every method that wraps no other. Other names stay."""
        installed, ids = self.all(Method), []
        for name in names:
            family = name.casefold().replace("-", " ")
            members = [m.id for m in installed if m.id == name] or [
                m.id
                for m in installed
                if m.family.casefold().replace("-", " ") == family
                or (family == ALL_METHODS and not m().wraps())
            ]
            ids += members or [name]
        return tuple(dict.fromkeys(ids))

    def create(self, kind: type[P], id: str, settings: AllSettings, /, **changes: Any) -> P:
        return configure(self.get(kind, id), {id: {**settings.get(id, {}), **changes}})

    def check_settings(self, settings: AllSettings) -> None:
        """Refuse a setting that no plugin has, or a value that it does not accept."""
        for id, values in settings.items():
            plugins = [entry.plugin for entry in self.entries if entry.plugin.id == id]
            if not plugins:
                raise InputError(
                    f'There are settings for "{id}", but no such plugin: see `auditor plugins`.'
                    + self._absent()
                )
            known = [name for plugin in plugins for name in plugin.settings_model().model_fields]
            if unknown := [name for name in values if name not in known]:
                raise InputError(
                    f'"{id}" has no setting {format_names(unknown)}. '
                    f"It has {format_names(known, most=30) or 'none'}."
                )
            for plugin in plugins:
                configure(plugin, settings)

    def _absent(self) -> str:
        sentences = ""
        if self.failures:
            sentences += f" Failed to load: {format_names(self.failures)} (see `auditor plugins`)."
        if self.disabled:
            sentences += f" Disabled in the window's plugin manager: {format_names(self.disabled)}."
        return sentences


def configure(plugin: type[P], settings: AllSettings) -> P:
    """An instance with its settings. Plugins of different kinds may share an id and its table."""
    model = plugin.settings_model()
    own = {k: v for k, v in settings.get(plugin.id, {}).items() if k in model.model_fields}
    try:
        return plugin(model(**own))
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join([plugin.id, *map(str, problem["loc"][:1])])
        raise InputError(
            f"The setting {name} cannot be {problem['input']!r}. {problem['msg']}."
        ) from None


def with_parts(path: Path, registry: Registry) -> list[Path]:
    """The file, then every other that it consists of. They lie in or below its folder.

    A folder of a model's weights stands for the files in it that a backbone reads.
    """
    if path.is_dir():
        inside = (part for backbone in registry.all(Backbone) for part in backbone.parts(path))
        return list(dict.fromkeys(inside)) or [path]
    if not path.is_file():
        return [path]
    parts = (part for entry in registry.entries for part in entry.plugin.parts(path))
    return list(dict.fromkeys([path, *parts]))
