"""Works out which methods and checks run, and each check's share of the 5%."""

from dataclasses import dataclass
from typing import Any

from auditor.api import (
    Check,
    Estimator,
    InputError,
    Method,
    Outline,
    Plugin,
    Preset,
    Question,
    Remedy,
    Transform,
)
from auditor.engine.audit.answers import Examiner
from auditor.engine.models.user_models import reader_for
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import USUAL_ALPHA
from auditor.engine.study import NO_REMEDY, Study

ALPHA = 0.05
# The questions that are examined divide ALPHA in these proportions. Transfer has the most ways to
# go wrong. None stands for all the checks that name no question.
_QUESTION_WEIGHTS: dict[Question | None, float] = {
    "data": 1.5,
    "performance": 2,
    "transfer": 12,
    "confounding": 3,
    "groups": 1,
    "remedy": 0.5,
    None: 2,
}


@dataclass(frozen=True)
class PlannedCheck:
    plugin: type[Check]
    alpha: float = 0.0
    uses_torch: bool = False
    unmet: str | None = None
    """Why it does not apply."""


def check_choices(study: Study, registry: Registry) -> None:
    """Refuse unknown plugins and settings before any data is read."""
    for id in registry.method_ids(study.methods):
        registry.get(Method, id)
    for id in study.transforms:
        registry.get(Transform, id)
    for id in study.checks:
        registry.get(Check, id)
    if study.remedy and study.remedy != NO_REMEDY:
        registry.get(Remedy, study.remedy)
    for path in study.models:
        reader_for(path, registry)
    registry.get(Estimator, study.estimator)
    registry.check_settings(study.settings)


def default_methods(
    outline: Outline, registry: Registry, preset: Preset = "standard"
) -> tuple[str, ...]:
    """With a model of the user's own, none, unless it is a network and there are confounders to
    control for. A quick audit takes one of the usual ones."""
    able = [m for m in registry.all(Method) if not m.needs.unmet(outline)]
    if outline.supplied:
        refits = outline.networks == 1 and outline.confounders > 0
        able = [m for m in able if refits and m.controls_confounders and m.by_default(outline)]
    usual = [method.id for method in able if method.by_default(outline)]
    if preset == "quick":
        return tuple(usual[:1])
    extra = [method.id for method in able if method.thorough and preset == "thorough"]
    return tuple(dict.fromkeys(usual + extra))


def default_checks(registry: Registry, preset: Preset = "standard") -> tuple[str, ...]:
    return tuple(
        check.id
        for check in registry.all(Check)
        if preset != "quick" or check.quick or check.while_tagging
    )


def method_chain(id: str, study: Study, registry: Registry, /, **changes: Any) -> list[Method]:
    """The method, with these changes to its settings, then the one that it wraps, and so on."""
    chain = [registry.create(Method, id, study.settings, **changes)]
    while inner := chain[-1].wraps():
        if any(method.id == inner for method in chain):
            raise InputError(f'The method "{inner}" is set to wrap itself. Choose another.')
        chain.append(registry.create(Method, inner, study.settings))
    return chain


def skipped_methods(study: Study, outline: Outline, registry: Registry) -> dict[str, str]:
    """Each with why: a named method that knows nothing of the study's weights or censoring, and
    any that does not apply but was named only by its family or by "all".

    If that would leave no model to audit, none is skipped, and choosing them is an error.
    """
    skipped, asked = {}, registry.method_ids(study.methods)
    for id in asked:
        for part in method_chain(id, study, registry):
            unmet, unaware = part.needs.unmet(outline), part.unaware(outline)
            if (why := unmet or unaware) and (why == unaware or id not in study.methods):
                skipped[id] = why
    return skipped if outline.supplied or set(asked) - set(skipped) else {}


def choose_methods(study: Study, outline: Outline, registry: Registry) -> tuple[str, ...]:
    """The named or default methods, each followed by the baselines that it brings."""
    chosen: list[str] = []
    skipped = skipped_methods(study, outline, registry)
    asked = registry.method_ids(study.methods)
    for id in asked or default_methods(outline, registry, study.preset):
        if id in skipped:
            continue
        method = registry.get(Method, id)
        for part in method_chain(id, study, registry):
            if unmet := part.needs.unmet(outline) or part.unaware(outline):
                raise InputError(f'The method "{part.id}" cannot run on this study. {unmet}')
        brought = [registry.get(Method, baseline) for baseline in method.brings]
        chosen += [id, *(other.id for other in brought if not other.needs.unmet(outline))]
    for id in study.transforms:
        unmet = registry.get(Transform, id).needs.unmet(outline)
        if unmet or not chosen:
            reason = unmet or "It acts only on methods that are trained here, and none is chosen."
            raise InputError(f'The transform "{id}" cannot run on this study. {reason}')
    return tuple(dict.fromkeys(chosen))


def unmet_need(
    plugin: type[Plugin], study: Study, outline: Outline, registry: Registry
) -> str | None:
    """Why the plugin does not apply. A check that uses the estimator has its needs too."""
    needed = [plugin]
    if issubclass(plugin, Check) and plugin.uses_estimator:
        needed += [each for each in registry.all(Estimator) if each.id == study.estimator]
    return next(filter(None, (each.needs.unmet(outline) for each in needed)), None)


def choose_checks(study: Study, outline: Outline, registry: Registry) -> list[PlannedCheck]:
    """In the report's order."""
    estimator = registry.get(Estimator, study.estimator)
    ids = dict.fromkeys(study.checks or default_checks(registry, study.preset))
    ids |= {
        c.id: None for c in registry.all(Check) if c.judges_requirements and study.roles.require
    }
    ids |= {c.id: None for c in registry.all(Check) if c.makes_maps and study.maps}
    brought = {other for id in ids for other in registry.get(Check, id).brings}
    ids |= {
        c.id: None for c in registry.all(Check) if c.id in brought and not c.needs.unmet(outline)
    }
    checks = sorted((registry.get(Check, id) for id in ids), key=lambda c: (c.order, c.id))
    unmet = {check: unmet_need(check, study, outline, registry) for check in checks}
    shares = _alpha_shares([check for check in checks if check.makes_tests and not unmet[check]])
    return [
        PlannedCheck(
            check,
            alpha=shares.get(check, 0.0),
            uses_torch=check.uses_torch or (check.uses_estimator and estimator.uses_torch),
            unmet=unmet[check],
        )
        for check in checks
    ]


def _alpha_shares(checks: list[type[Check]]) -> dict[type[Check], float]:
    """A further check takes only from the others of its own question."""
    asking: dict[Question | None, list[type[Check]]] = {}
    for check in checks:
        asking.setdefault(_question_of(check), []).append(check)
    total = sum(_QUESTION_WEIGHTS[question] for question in asking)
    shares: dict[type[Check], float] = {}
    for question, own in asking.items():
        part = ALPHA * _QUESTION_WEIGHTS[question] / total / sum(c.alpha_weight for c in own)
        shares |= {check: part * check.alpha_weight for check in own}
    return shares


def _question_of(check: type[Check]) -> Question | None:
    gravest = min(check.concerns, key=lambda concern: concern.gravity, default=None)
    return check.question or (gravest.question if gravest else None)


def examiners(study: Study, outline: Outline, registry: Registry) -> list[Examiner]:
    """Every installed check, since an answer must say what was left unexamined."""
    found, chosen = [], {each.plugin for each in choose_checks(study, outline, registry)}
    for check in sorted(registry.all(Check), key=lambda c: (c.order, c.id)):
        question = _question_of(check)
        decides = any(each.decides and each.question == question for each in check.concerns)
        unmet = unmet_need(check, study, outline, registry)
        found.append(Examiner(check.id, check.title, question, decides, unmet, check in chosen))
    return found


def choose_analyses(
    checks: list[PlannedCheck], outline: Outline, registry: Registry
) -> list[PlannedCheck]:
    """The checks whose analyses these use and that apply, whether or not they are in the audit."""
    used = {id for check in checks if not check.unmet for id in check.plugin.uses}
    planned = {check.plugin: check for check in checks}
    others = (
        planned.get(c, PlannedCheck(c, USUAL_ALPHA, c.uses_torch, c.needs.unmet(outline)))
        for c in registry.all(Check)
        if c.id in used
    )
    return [check for check in others if not check.unmet]
