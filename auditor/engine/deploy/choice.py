"""Chooses which model is saved, and with which remedy."""

from collections.abc import Sequence
from dataclasses import dataclass

from auditor.api import (
    InputError,
    Method,
    Option,
    Outline,
    Remedy,
    Report,
    Transform,
    format_names,
)
from auditor.engine.audit import plan
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import NO_REMEDY, Study

_BEST = "best-remedy"


@dataclass(frozen=True)
class Choice:
    model: str
    """The id of a method, or the name of the user's own model."""
    remedy: str | None = None
    notes: tuple[str, ...] = ()


def check_saving(study: Study, registry: Registry) -> None:
    """Refuse, before any data is read, what could never be saved."""
    plan.check_choices(study, registry)
    if unsaved := [id for id in study.transforms if not registry.get(Transform, id).can_save]:
        raise InputError(f"The transform {format_names(unsaved)} cannot be saved with a model.")
    if study.remedy not in (None, NO_REMEDY) and not registry.get(Remedy, study.remedy).can_save:
        raise InputError(f'The remedy "{study.remedy}" cannot be saved.')


def best_remedies(report: Report | None) -> dict[str, str | None]:
    """By model whose remedies were tried, the one that was named, or None if none helps."""
    findings = report.findings if report else ()
    return {str(f.method): f.remedy for f in findings if f.code == _BEST and f.method}


def tried_remedies(report: Report | None) -> dict[str, list[str]]:
    """By remedy that the report measured, the models that it was tried on."""
    tried: dict[str, list[str]] = {}
    for section in report.sections if report else ():
        if any(finding.code == _BEST for finding in section.findings):
            for remedy, model in dict.fromkeys((m.remedy, m.method) for m in section.measures):
                if remedy and model:
                    tried.setdefault(remedy, []).append(model)
    return tried


def choose(
    study: Study,
    outline: Outline,
    supplied: Sequence[str],
    report: Report | None,
    registry: Registry,
) -> Choice:
    """The remedy that was asked for; or else the refit; or the best remedy; or a plain model."""
    able = {method.id: method for method in registry.all(Method) if method.can_save}
    methods = [id for id in plan.choose_methods(study, outline, registry) if id in able]
    if report and not set(study.methods) & set(able):
        leaders = {answer.method for answer in report.answers}
        methods.sort(key=lambda id: id not in leaders)
    best = {m: remedy for m, remedy in best_remedies(report).items() if m in (*supplied, *methods)}
    if study.remedy not in (None, NO_REMEDY):
        return _as_asked(study.remedy, [*supplied, *methods], best, report, outline, registry)
    if refits := [id for id in methods if able[id].controls_confounders and outline.confounders]:
        return Choice(refits[0])
    notes: tuple[str, ...] = ()
    if study.remedy is None:
        for model, remedy in best.items():
            if remedy and registry.get(Remedy, remedy).can_save:
                return Choice(model, remedy, ("The audit named this remedy as the best.",))
            if remedy:
                raise InputError(f'The best remedy, "{remedy}", cannot be saved.', Option("remedy"))
        if best:
            notes = (f"No remedy was shown to help {format_names(best)}, so none is saved.",)
    if supplied and not methods:
        why = notes[0] if notes else f"No remedy is chosen for {format_names(supplied)}."
        raise InputError(
            f"{why} Your own model is all that there would be to save. To keep a remedy all the "
            "same, name it.",
            Option("remedy", tuple(tried_remedies(report))),
        )
    return Choice(_plain_method(study, outline, methods, able), notes=notes)


def _as_asked(
    remedy: str,
    models: list[str],
    best: dict[str, str | None],
    report: Report | None,
    outline: Outline,
    registry: Registry,
) -> Choice:
    if unmet := registry.get(Remedy, remedy).needs.unmet(outline):
        raise InputError(f'The remedy "{remedy}" cannot be applied to this study. {unmet}')
    tried = [model for model in tried_remedies(report).get(remedy, ()) if model in models]
    # A method of the remedy's own name is that remedy already, and needs no mending.
    others = [model for model in models if model != remedy]
    if not (tried or others):
        if models:
            return Choice(remedy)
        raise InputError(f'No model that "{remedy}" could mend can be saved.', Option("method"))
    model = next((each for each in tried if best.get(each) == remedy), (tried or others)[0])
    if model not in tried:
        return Choice(model, remedy, ("The audit did not measure whether this remedy helps.",))
    if best.get(model) == remedy:
        return Choice(model, remedy, ("The audit named this remedy as the best.",))
    verdict = f'named "{best[model]}" as the best' if best.get(model) else "showed none to help"
    return Choice(model, remedy, (f"The audit tried this remedy among others, and {verdict}.",))


def _plain_method(
    study: Study, outline: Outline, methods: list[str], able: dict[str, type[Method]]
) -> str:
    # With confounders, the user counts on a model that controls for them.
    if methods and (study.methods or not outline.confounders or study.remedy == NO_REMEDY):
        return methods[0]
    usable = [id for id, method in able.items() if not method.needs.unmet(outline)]
    if not methods:
        option = Option("method", tuple(usable)) if usable else None
        raise InputError("None of this study's methods can be saved.", option)
    controlling = [id for id, method in able.items() if method.controls_confounders]
    offered = [id for id in controlling if id in usable]
    why = "None of this study's methods does."
    if controlling and not offered:
        unmet = able[controlling[0]].needs.unmet(outline)
        why = f'"{controlling[0]}" cannot run on this study. {unmet}'
    raise InputError(
        f"No model that controls for the confounders can be saved. {why} One that ignores them "
        "can be, if you name it.",
        Option("method", (*offered[:1], methods[0])),
    )
