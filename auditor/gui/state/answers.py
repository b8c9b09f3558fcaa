"""Puts an `Option` into the study: the user's answer to an error, or a finding's action."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from auditor.api import Action, Finding, InputError, Option, Plugin, Roles, Source
from auditor.api.formats import format_label
from auditor.engine.study import Study, revise
from auditor.gui.state.document import Document
from auditor.gui.state.fields import FormField, field_problems, form_fields, with_setting
from auditor.gui.state.tagging import KINDS, ONE_COLUMN, Role

_KEYS = {*Study.model_fields, *Roles.model_fields, *Source.model_fields}
# A column that takes one of these roles has to leave its present one.
_ROLES: dict[str, Role] = {
    "ignore": (),
    "covariates": ("covariate",),
    "confounders": ("confounder",),
    "predictions": ("prediction",),
}
# The answer is the whole list, where for other lists it is one more entry.
_WHOLE = ("positive", "holdout", "classes", "methods")


@dataclass(frozen=True)
class OptionPrompt:
    """An option as the open document can take it."""

    option: Option
    document: Document

    @property
    def can_be_answered(self) -> bool:
        return self._key in _KEYS or self._setting is not None

    @property
    def title(self) -> str:
        name = self._setting[1].title if self._setting else format_label(self._key)
        if self.option.ordered:
            name += " in order"
        return f'{name} of "{self.option.about}"' if self.option.about else name

    @property
    def choices(self) -> Sequence[str]:
        """Empty if the answer has to be typed."""
        tagging = self.document.tagging
        if self.option.choices:
            return self.option.choices
        if self._setting:
            return self.document.known_values(self._setting[1])
        if tagging and self._key in (*_ROLES, *ONE_COLUMN, *KINDS, "subgroups", "image_column"):
            return list(tagging.columns)
        return ()

    def answered(self, values: Sequence[str]) -> Study:
        """`values` is one choice, or all in order. Raises `InputError` if the study refuses it."""
        study, tagging, key = self.document.study, self.document.tagging, self._key
        if self._setting:
            plugin, field = self._setting
            present = study.settings.get(plugin.id, {}).get(field.name, field.default)
            typed = field.parse(values[0]) if not self.choices and not self.option.about else None
            if field.kind == "list":
                value = self._merged(list(present or ()), typed or values)
            else:
                value = self._merged(present, values) if typed is None else typed
            study = with_setting(study, plugin, field, value)
            if problem := field_problems(study, plugin).get(field.name):
                raise InputError(problem)
            return study
        if tagging and key in ONE_COLUMN:
            roles = tagging.with_column(key, values[0])
        elif tagging and key in _ROLES and not self.option.ordered:
            roles = tagging.with_role(values, _ROLES[key])
        elif tagging and key in KINDS:
            roles = tagging.with_kind(values, key)
        else:
            present = (vars(study) | vars(study.roles) | vars(study.data))[key]
            return revise(study, {key: self._merged(() if key in _WHOLE else present, values)})
        return study.model_copy(update={"roles": roles})

    def _merged(self, present: Any, values: Sequence[str]) -> Any:
        """What a list, a table or a single value becomes. Answers about other names stay."""
        about = self.option.about
        if isinstance(present, dict):
            return present | {about: list(values) if self.option.ordered else values[0]}
        entries = [f"{about}={value}" if about else value for value in values]
        if not isinstance(present, list | tuple):
            return entries[0]
        if about:
            present = [each for each in present if str(each).rpartition("=")[0] != about]
        elif self.option.ordered:
            present = []
        return list(dict.fromkeys([*present, *entries]))

    @property
    def _key(self) -> str:
        """An option that may repeat is spelt in the singular."""
        key = self.option.key.replace("-", "_")
        return f"{key}s" if f"{key}s" in _KEYS else key

    @property
    def _setting(self) -> tuple[type[Plugin], FormField] | None:
        id, _, name = self.option.key.partition(".")
        plugins = [
            entry.plugin for entry in self.document.registry.entries if entry.plugin.id == id
        ]
        return next(((p, f) for p in plugins for f in form_fields(p) if f.name == name), None)


Offers = dict[str, tuple[Action, ...]]
"""The actions that one click takes, by the text of its button."""


def offers_of(finding: Finding) -> Offers:
    return {action.label: (action,) for action in finding.actions}


def offers_for_all(findings: Iterable[Finding]) -> Offers:
    """For the actions that several of these findings have in the same wording."""
    alike: dict[str, list[Action]] = {}
    for action in dict.fromkeys(action for finding in findings for action in finding.actions):
        if action.label_for_all:
            alike.setdefault(action.label_for_all, []).append(action)
    return {f"{text} ({len(own):,})": tuple(own) for text, own in alike.items() if len(own) > 1}


def offers_in_short(findings: Sequence[Finding]) -> Offers:
    """Where the first finding stands for them all."""
    together = offers_for_all(findings)
    covered = {action for actions in together.values() for action in actions}
    own = offers_of(findings[0])
    return {text: each for text, each in own.items() if each[0] not in covered} | together


def after_actions(document: Document, actions: Iterable[Action]) -> Study:
    """The study after them all. Raises `InputError` if it cannot take one."""
    for action in actions:
        prompt = OptionPrompt(action.option, document)
        if not (prompt.can_be_answered and action.option.choices):
            raise InputError(f'The study has no choice "{action.option.key}" to take that value.')
        document = replace(document, study=prompt.answered(action.option.choices))
    return document.study
