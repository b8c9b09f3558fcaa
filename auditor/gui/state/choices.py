"""Which plugins a study will use, and the edits that choose them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from auditor.api import (
    Check,
    Estimator,
    InputError,
    Loader,
    Method,
    ModelReader,
    Outline,
    Plugin,
    Source,
    Transform,
)
from auditor.engine.audit import plan
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study
from auditor.gui.state.fields import own_values
from auditor.gui.state.tagging import with_scale
from auditor.gui.state.wording import in_window_terms

ENCODINGS = (
    "utf-8",
    "cp1252",
    "latin-1",
    "utf-16",
    "cp1250",
    "cp1251",
    "mac-roman",
    "gb18030",
    "cp932",
)
# Where a study lists the chosen plugins of each kind.
_STUDY_FIELDS = {Method: "methods", Transform: "transforms", Check: "checks"}


@dataclass(frozen=True)
class Choices:
    study: Study
    outline: Outline
    registry: Registry

    def picked(self, kind: type[Plugin]) -> tuple[str, ...]:
        """Ids of the chosen plugins of this kind, with the defaults filled in."""
        if issubclass(kind, Estimator):
            return (self.study.estimator,)
        if issubclass(kind, Method) and self.study.methods:
            return self._named_methods
        return getattr(self.study, _study_field(kind)) or self._defaults(kind)

    def unmet(self, plugin: type[Plugin]) -> str | None:
        return plan.unmet_need(plugin, self.study, self.outline, self.registry)

    def families(self) -> dict[str, list[type[Method]]]:
        """Methods by family. In each, and among them, those that apply come first."""

        def place(method: type[Method]) -> tuple[bool, ...]:
            usual = method.by_default(self.outline)
            return bool(self.unmet(method)), not usual, method.uses_torch

        found: dict[str, list[type[Method]]] = {}
        for method in sorted(self.registry.all(Method), key=place):
            found.setdefault(method.family, []).append(method)
        return found

    def brought_by(self, plugin: type[Plugin]) -> type[Plugin] | None:
        """The picked method or check beside which this one runs."""
        if not issubclass(plugin, Check | Method):
            return None
        return self._bringers[Check if issubclass(plugin, Check) else Method].get(plugin.id)

    def toggled(self, plugin: type[Plugin], on: bool) -> Study:
        """Raises `InputError` for the last of a kind, since naming none means the defaults."""
        if issubclass(plugin, Estimator):
            return self.study.model_copy(update={"estimator": plugin.id})
        field, ids = _study_field(plugin), [id for id in self.picked(plugin) if id != plugin.id]
        if on:
            ids.append(plugin.id)
        if not ids and self._defaults(plugin):
            raise InputError(f"An audit needs a {field.removesuffix('s')}. Tick another one first.")
        default = set(ids) == set(self._defaults(plugin))
        return self.study.model_copy(update={field: () if default else tuple(ids)})

    def recommended(self) -> Study:
        """The default plugins, and no settings that the installed plugins lack."""
        known = {
            (entry.plugin.id, name)
            for entry in self.registry.entries
            for name in own_values(self.study, entry.plugin)
        }
        settings = {
            id: kept
            for id, values in self.study.settings.items()
            if (kept := {name: value for name, value in values.items() if (id, name) in known})
        }
        update: dict[str, Any] = Study().model_dump(include={*_STUDY_FIELDS.values(), "estimator"})
        return self.study.model_copy(update=update | {"settings": settings})

    @property
    def problem(self) -> str | None:
        try:
            plan.check_choices(self.study, self.registry)
            plan.choose_methods(self.study, self.outline, self.registry)
        except InputError as error:
            return in_window_terms(str(error), self.registry)
        return None

    def _defaults(self, kind: type[Plugin]) -> tuple[str, ...]:
        if issubclass(kind, Method):
            return self._default_methods
        if issubclass(kind, Check):
            return self._default_checks
        return ()

    @cached_property
    def _bringers(self) -> dict[type[Plugin], dict[str, type[Plugin]]]:
        """By kind and id, the first picked plugin that brings it."""
        kinds: tuple[type[Check | Method], ...] = Check, Method
        return {
            kind: {
                id: each
                for each in reversed(self.registry.all(kind))
                if each.id in self.picked(kind)
                for id in each.brings
            }
            for kind in kinds
        }

    @cached_property
    def _default_checks(self) -> tuple[str, ...]:
        return plan.default_checks(self.registry, self.study.preset)

    @cached_property
    def _named_methods(self) -> tuple[str, ...]:
        """A study may name a whole family, of which only those that apply will run."""
        named = self.study.methods
        unable = {m.id for m in self.registry.all(Method) if self.unmet(m)}.difference(named)
        return tuple(id for id in self.registry.method_ids(named) if id not in unable)

    @cached_property
    def _default_methods(self) -> tuple[str, ...]:
        return plan.default_methods(self.outline, self.registry, self.study.preset)


def _study_field(plugin: type[Plugin]) -> str:
    return next(field for kind, field in _STUDY_FIELDS.items() if issubclass(plugin, kind))


def with_models(study: Study, paths: tuple[Path, ...]) -> Study:
    """What was stated of a model's file leaves with it."""
    roles = study.roles
    for gone in set(study.models) - set(paths):
        roles = with_scale(roles, gone.stem, None)
    if study.models and not paths:
        # The order was that of this model's outputs, and must not be taken for the next one's.
        roles = roles.model_copy(update={"classes": (), "layer": None})
    return study.model_copy(update={"models": paths, "roles": roles})


def loaders_for(source: Source, registry: Registry) -> list[type[Loader]]:
    """Those that will read each file's table, then the one that will read the images."""
    parts = [Source(files=(path,)) for path in source.files]
    parts += [source] if source.files and source.has_images else []
    found = (next((x for x in registry.all(Loader) if x.accepts(part)), None) for part in parts)
    return list(dict.fromkeys(filter(None, found)))


def model_suffixes(registry: Registry) -> list[str]:
    return [suffix for reader in registry.all(ModelReader) for suffix in reader.suffixes]


def table_suffixes(registry: Registry) -> list[str]:
    return [suffix for loader in registry.all(Loader) for suffix in loader.suffixes]
