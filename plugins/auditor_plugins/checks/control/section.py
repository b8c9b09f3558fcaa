"""The section of `control`: a verdict on each model, then each controlling method's exhibits."""

import math
from collections.abc import Mapping, Sequence

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Measure,
    Section,
    TableBlock,
    TextBlock,
    format_estimate,
    format_names,
)
from auditor_plugins.checks.control.exhibits import exhibits
from auditor_plugins.checks.control.findings import BIAS, SKILL, bias_finding, skill_finding
from auditor_plugins.checks.control.scores import uncontrolled
from auditor_plugins.checks.control.verdicts import Verdict, verdicts
from auditor_plugins.shared.leaning import Judged, Leanings, note_any_sample
from auditor_plugins.shared.leaning.comparison import LOG_ODDS
from auditor_plugins.shared.leaning.features import judged_layers


def control_section(
    data: Dataset, leanings: Leanings, least_drop: float, context: CheckContext
) -> Section:
    fitted = {request.method: each for request, each in context.predictions.items() if each.fits}
    if not fitted:
        return Section.only(BIAS, "not_applicable", "There are no predictions to judge.")
    controlling = {name: each for name, each in fitted.items() if each.fits[0].control}
    stand_ins = {each.request.method: each for each in map(uncontrolled, controlling.values())}
    if len(controlling) == len(fitted):
        fitted |= stand_ins
    models = {name: Judged.of(data, each) for name, each in fitted.items()}
    subjects = {name: "the stand-in " * (name in stand_ins) + f'"{name}"' for name in models}
    found = verdicts(data, models, leanings, least_drop, context.alpha)
    note_any_sample(data, context)

    findings = [bias_finding(each, subjects[each.model], data) for each in found]
    findings += [skill_finding(each, subjects[each.model]) for each in found]
    findings += _unvarying(data)
    measures = [measure for each in found for measure in _measures(each, data)]
    told = [
        v for v in found if not (math.isnan(v.bias.value) and v.skill.overall.undefined_because)
    ]
    blocks = [_table(told, stand_ins, data)] if told else []
    # Concurvity is a concern only beside one of these, so it adds no false alarm of its own.
    leaning = {v.confounder: v.model for v in reversed(found) if v.confounded == "concern"}
    for method, predictions in controlling.items():
        own = exhibits(data, predictions, leanings.concurvity, context.alpha, leaning)
        findings += own.findings
        if len(controlling) > 1:
            measures += [m.model_copy(update={"method": m.method or method}) for m in own.measures]
            blocks.append(TextBlock(title=f'By "{method}"', text="What that method shows follows."))
        else:
            measures += own.measures
        blocks += own.blocks
    # Where no check has compared the methods, the answers are about one that could lean.
    ordinary = (name for name, each in models.items() if not (each.supplied or each.controlled))
    return Section(
        leader=next(ordinary, None),
        summary=" ".join([_summary(found, subjects), *_layers_used(data)]),
        findings=tuple(findings),
        measures=tuple(measures),
        blocks=tuple(blocks),
        workings={(v.model, v.confounder): v.leaning for v in found if not v.by_stand_in},
    )


def _unvarying(data: Dataset) -> list[Finding]:
    findings = []
    for name in (str(name) for name in data.z if data.z[name].nunique(dropna=False) == 1):
        blank = bool(data.z[name].isna().all())
        reason = "is blank in every row" if blank else "has only one value"
        message = f'Whether a model leans on "{name}" cannot be seen, because it {reason}.'
        findings.append(
            Finding(
                code=BIAS,
                outcome="inconclusive" if blank else "not_applicable",
                message=message,
                brief=message,
                confounder=name,
            )
        )
    return findings


def _bias(verdict: Verdict, data: Dataset) -> tuple[Estimate, str]:
    """With its unit."""
    if data.classes:
        return verdict.bias / LOG_ODDS, "log-odds"
    return verdict.bias, "standard deviations of the target"


def _measures(verdict: Verdict, data: Dataset) -> list[Measure]:
    about = {"method": verdict.model, "confounder": verdict.confounder}
    size, unit = _bias(verdict, data)
    bias = Measure.of("model_bias", size, unit, **about)
    return [
        bias.model_copy(
            update={"p_value": None if verdict.route is None else verdict.bias.p_value}
        ),
        Measure.of("confounded_share", verdict.skill.share, None, **about),
    ]


def _table(found: Sequence[Verdict], stand_ins: Mapping[str, object], data: Dataset) -> Block:
    def row(verdict: Verdict) -> tuple[str, ...]:
        bias, skill = _bias(verdict, data)[0], verdict.skill
        label = " (stand-in)" * (verdict.by_stand_in or verdict.model in stand_ins)
        return (
            verdict.model + label,
            verdict.confounder,
            "not estimated" if math.isnan(bias.value) else format_estimate(bias),
            *skill.cells(),
        )

    scores = " or ".join(dict.fromkeys(each.skill.score for each in found))
    return TableBlock(
        title="How each model leans on each confounder",
        caption=(
            "The bias is how far a typical prediction is moved by leaning on the confounder, in "
            f"{_bias(found[0], data)[1]}. The skill is the {scores}, over all scored rows and "
            "among rows alike in the confounder. The share is the part of the skill above chance "
            "that is lost there. A correct model loses some too, if the confounder goes with "
            "inputs that matter. Intervals are 95%."
        ),
        columns=("Model", "Confounder", "Bias", "Skill", "Among alike rows", "Confounded share"),
        rows=tuple(map(row, found)),
        supports=(BIAS, SKILL),
    )


def _layers_used(data: Dataset) -> list[str]:
    return [
        f'"{layer.model}" was judged on the {layer.values.shape[1]:,} features of its layer '
        f'"{layer.name}".'
        for layer in judged_layers(data)
    ]


def _summary(found: Sequence[Verdict], subjects: Mapping[str, str]) -> str:
    """Each model appears once, under its gravest outcome."""
    sentences = (
        "A bias from {names} was found in {models}.",
        "Among rows alike in {names}, the skill of {models} falls.",
        "These rows cannot settle whether {names} biases {models}.",
        "A bias that matters from {names}, as recorded, is ruled out for {models}.",
    )

    def rank(verdict: Verdict) -> int:
        outcomes = verdict.biased, verdict.confounded
        if "concern" in outcomes:
            return outcomes.index("concern")
        return 2 if "inconclusive" in outcomes else 3

    alike: dict[tuple[int, str], list[str]] = {}
    for model, subject in subjects.items():
        if own := [each for each in found if each.model == model]:
            gravest = min(map(rank, own))
            about = [each for each in own if rank(each) == gravest]
            key = gravest, format_names(each.confounder for each in about)
            stood_in = all(each.by_stand_in for each in about)
            alike.setdefault(key, []).append("a stand-in for all rows" if stood_in else subject)
    parts = [
        sentences[at].format(names=names, models=_listed(list(dict.fromkeys(models))))
        for (at, names), models in sorted(alike.items())
    ]
    return " ".join([*parts, "Confounders that were not tagged are not covered."])


def _listed(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
