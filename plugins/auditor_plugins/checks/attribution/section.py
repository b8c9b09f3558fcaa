"""Finds the cause of each model's worst drop, and gathers the section."""

from dataclasses import replace

import pandas as pd

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Finding,
    Interval,
    IntervalChart,
    Measure,
    Predictions,
    Section,
    TableBlock,
    format_estimate,
)
from auditor.api.formats import capitalised, format_label
from auditor_plugins.checks.attribution.causes import Causes, find_causes
from auditor_plugins.checks.attribution.contributions import feature_contributions
from auditor_plugins.checks.attribution.explanation import CODE, Explanation
from auditor_plugins.checks.attribution.parts import (
    Comparison,
    Parts,
    comparison_of,
    find_comparisons,
)
from auditor_plugins.shared.densities import separating_columns
from auditor_plugins.shared.drops.sides import Contrasts
from auditor_plugins.shared.drops.sizes import Drop
from auditor_plugins.shared.drops.verdicts import DropRule, find_drops, place_name, worst_drops
from auditor_plugins.shared.measured_inputs import measured_inputs

_FEATURE_MEASURES = {"covariate": "feature_covariate_part", "concept": "feature_relation_change"}


def attribution_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    x = measured_inputs(data, context)
    if x.columns.empty:
        message = "Splitting a drop into causes needs the model's inputs. Tag them as covariates."
        return Section.only(CODE, "not_applicable", message)
    if not context.predictions:
        message = "There are no predictions whose drop could be split."
        return Section.only(CODE, "not_applicable", message)
    results = list(context.predictions.values())
    rule = context.analysis("performance") or DropRule(context.alpha)
    worst = context.workings.get("performance") or worst_drops(find_drops(results, data, rule))
    # A score that only ranks has no error rate.
    with_errors = [
        r for r in results if len(r.rows("ood")) and not (data.classes and r.scale == "score")
    ]
    comparisons = find_comparisons(data, x, with_errors, context) if with_errors else {}

    findings, explanations = [], []
    for model in results:
        method = model.request.method
        if (drop := worst[method]) and drop.size.value > minimum:
            known = comparisons.get(method, [])
            explanations.append(_explain(model, drop, known, data, x, context))
            findings.append(explanations[-1].finding())
        else:
            above = f" above {minimum:g}" if drop else ""
            message = f'No drop{above} was shown for "{method}", so there is none to explain.'
            findings.append(
                Finding(code=CODE, outcome="not_applicable", message=message, method=method)
            )
    measures = [measure for each in explanations for measure in _cause_measures(each)]
    for method, own in comparisons.items():
        errors = _error_measures(method, own, data)
        measures += errors
        if any(each.value is None for each in errors):
            message = (
                f'The change in the {data.task.error_name} of "{method}" could not be split '
                "everywhere: in some environment too few independent rows have inputs like "
                "those at home."
            )
            findings.append(
                Finding(
                    code="unsplit-drop", outcome="not_applicable", message=message, method=method
                )
            )
    summary = " ".join(f'For "{each.method}": {each.clause}.' for each in explanations)
    return Section(
        summary=summary or "This check explains a drop that was shown, and none was.",
        findings=tuple(findings),
        measures=tuple(measures),
        blocks=tuple(_exhibits(explanations, data)),
    )


def _explain(
    model: Predictions,
    drop: Drop,
    known: list[Comparison],
    data: Dataset,
    x: pd.DataFrame,
    context: CheckContext,
) -> Explanation:
    """A drop over several groups of environments has the mean of their causes."""
    by_place = {each.left_out: each for each in known}
    method, found, compared = model.request.method, [], []
    for contrast in Contrasts(model, data).of(drop.environments):
        names = tuple(data.environments[code] for code in contrast.environments)
        comparison = by_place.get(names) or comparison_of(contrast, data, x, context)
        causes = find_causes(drop, contrast, comparison, x, context.seed)
        if causes is None:
            apart = separating_columns(
                data.x.iloc[comparison.rows], comparison.away, comparison.sampling
            )
            return Explanation(method, drop, data, context.alpha, separating=tuple(apart))
        found.append(causes)
        compared.append(comparison)
    _, largest = max(zip(found, compared, strict=True), key=lambda pair: pair[0].total.low)
    only_ranks = data.classes and model.scale == "score"
    return Explanation(
        method,
        drop,
        data,
        context.alpha,
        Causes.average(found, [each.mass_away for each in compared]),
        None if only_ranks else feature_contributions(largest, data),
        tuple(separating_columns(data.x.iloc[largest.rows], largest.away, largest.sampling)),
    )


def _cause_measures(each: Explanation) -> list[Measure]:
    if each.causes is None:
        return []
    data, parts, total = each.data, each.causes.parts, each.causes.total
    first, *others = each.drop.environments
    place, unit = None if others else data.environments[first], each.drop.score.words
    found = [
        Measure.of(f"drop_{cause}", part, unit, method=each.method, environment=place)
        for cause, part in parts.items()
    ]
    shares = {
        "base_rate_share": parts["base_rate"],
        "covariate_share": parts["harder_cases"] + parts["unfamiliar_cases"],
        "concept_share": parts["changed_relation"],
    }
    for environment in dict.fromkeys([None, None if len(data.held_out) == 1 else place]):
        for name, part in shares.items():
            share = replace(part / total, p_value=part.tested("above").p_value)
            found.append(Measure.of(name, share, method=each.method, environment=environment))
    if each.features:
        found += [
            Measure.of(name, estimate, method=each.method, feature=feature)
            for part, name in _FEATURE_MEASURES.items()
            for feature, estimate in getattr(each.features, part).items()
        ]
    return found


def _error_measures(method: str, comparisons: list[Comparison], data: Dataset) -> list[Measure]:
    """The rise in error, in two parts, overall and in each environment that was left out alone."""
    places: dict[str | None, list[Comparison]] = {None: comparisons} if comparisons else {}
    if len(comparisons) > 1:
        places.update((each.left_out[0], [each]) for each in comparisons if not each.left_out[1:])
    return [
        Measure.of(f"drop_{name}", part, data.task.error_name, method=method, environment=place)
        for place, own in places.items()
        for name, part in Parts.of(own)._asdict().items()
    ]


def _exhibits(explanations: list[Explanation], data: Dataset) -> list[Block]:
    blocks: list[Block] = []
    split = [(each, each.causes) for each in explanations if each.causes]
    for score in dict.fromkeys(each.drop.score for each, _ in split):
        intervals = [
            Interval.of(
                format_label(name),
                f"{each.method} in {place_name(each.drop.environments, data)}",
                part,
            )
            for each, causes in split
            if each.drop.score == score
            for name, part in [("total", causes.total), *causes.parts.items()]
        ]
        blocks.append(
            IntervalChart(
                title=f"Where the drop in {score.words} comes from",
                caption=(
                    "Harder cases are of kinds that the model also meets at home. Unfamiliar ones "
                    "are at least some ten times rarer there. The base rate and the relation are "
                    "compared among like cases. The parts add up, and a negative one offsets the "
                    "drop. Bars are 95% intervals."
                ),
                axis=f"Drop in {score.words}",
                intervals=tuple(intervals),
                reference=0,
            )
        )
    by_feature = tuple(
        (each.method, capitalised(part), name, format_estimate(estimate))
        for each in explanations
        for part, features in each.named_features.items()
        for name, estimate in features.items()
    )
    if by_feature:
        blocks.append(
            TableBlock(
                title="Features that carry each part",
                caption=(
                    "For the relation: how far the change in the model's error varies along the "
                    "feature, as a standard deviation on the scale of the prediction. For the "
                    f"cases: the rise in {data.task.error_name} that its shift accounts for. Each "
                    "feature is taken alone, so the sizes do not add up, and a feature can be "
                    "listed for its tie to another."
                ),
                columns=("Method", "Part", "Feature", "Size"),
                rows=by_feature,
            )
        )
    return blocks
