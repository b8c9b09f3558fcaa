"""Puts the section together: what is set aside, and the measures, charts and tables."""

from dataclasses import replace

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Finding,
    Interval,
    IntervalChart,
    Measure,
    Outcome,
    Section,
    TableBlock,
    format_estimate,
    format_names,
)
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.attribution.explanations import (
    CODE,
    Drops,
    attribute,
    explain,
    place_name,
    summary,
    unsplit,
    where,
)
from auditor_plugins.checks.attribution.parts import Parts, find_comparisons

_PARTS = {"total": "Total", "covariate": "Inputs (X)", "concept": "Relation (Y|X)"}
_FEATURE_MEASURES = {"covariate": "feature_covariate_part", "concept": "feature_relation_change"}


def attribution_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    others: list[Finding] = []

    def set_aside(method: str | None, outcome: Outcome, message: str) -> None:
        others.append(Finding(code=CODE, outcome=outcome, message=message, method=method))

    results = []
    for each in context.predictions.values():
        method = each.request.method
        if each.scale == "score" and data.classes:
            message = f"{method} only ranks rows, so it has no error rate to split into causes."
            set_aside(method, "not_applicable", message)
        elif not len(each.rows("ood")):
            message = f"No environment is new to {method}. Name those that are (--holdout)."
            if data.held_out:
                message = f"{method} has no prediction for any held-out row."
            set_aside(method, "not_applicable", message)
        else:
            results.append(each)
    if not context.predictions:
        set_aside(None, "not_applicable", "There are no predictions whose drop could be split.")
    if data.x.columns.empty and data.arrays is None:
        message = "Splitting a drop into causes needs the model's inputs. Tag them as covariates."
        return Section(findings=(Finding(code=CODE, outcome="not_applicable", message=message),))

    comparisons = find_comparisons(data, results, context) if results else {}
    for method, own in comparisons.items():
        covered = {code for each in own for code in each.left_out}
        new = data.held_out or range(len(data.environments))
        if left := [data.environments[code] for code in new if code not in covered]:
            message = (
                f"The drop of {method} in {format_names(left)} is not attributed: that takes "
                f"{FEWEST_UNITS} independent rows there and in the training environments."
            )
            set_aside(method, "inconclusive", message)
    comparisons = {method: own for method, own in comparisons.items() if own}
    if not comparisons:
        return Section(findings=tuple(others))

    smallest = minimum * data.task.size_of(data.task.plain_score, data.y)
    methods = attribute(comparisons, data, smallest, context.alpha)
    findings = [explain(each, data) for each in methods]
    return Section(
        summary=summary(methods, findings),
        findings=(*findings, *(f for each in methods for f in unsplit(each, data)), *others),
        measures=tuple(measure for each in methods for measure in _measures(each, data)),
        blocks=tuple(_exhibits(methods, data)),
    )


def _measures(each: Drops, data: Dataset) -> list[Measure]:
    """A group of several environments has no name, and so appears only in the table."""
    places: list[tuple[str | None, Parts]] = [(None, each.overall)]
    for parts in each.groups:
        code, *others = parts.comparisons[0].left_out
        places += [] if others else [(data.environments[code], parts)]
    found, unit = [], data.task.error_name
    for environment, parts in places:
        about = {"method": each.method, "environment": environment}
        found += [
            Measure.of(f"drop_{part}", getattr(parts, part), unit, **about) for part in _PARTS
        ]
        if _has_shares(each, parts):
            share = replace(parts.concept_share, p_value=parts.concept.p_value)
            rest = replace(1 - share, p_value=parts.covariate.p_value)
            found.append(Measure.of("covariate_share", rest, None, **about))
            found.append(Measure.of("concept_share", share, None, **about))
    if each.features:
        found += [
            Measure.of(name, estimate, method=each.method, feature=feature)
            for part, name in _FEATURE_MEASURES.items()
            for feature, estimate in getattr(each.features, part).items()
        ]
    return found


def _has_shares(each: Drops, parts: Parts) -> bool:
    return parts in each.real and parts.concept.low <= parts.concept.high


def _exhibits(methods: list[Drops], data: Dataset) -> list[Block]:
    series = {each.method: f"{each.method} in {where(each.explained, data)}" for each in methods}
    chart = IntervalChart(
        title="Where the drop comes from",
        caption=(
            f"The rise in {data.task.error_name} from the training environments to new ones. The "
            "relation's part is the rise among rows with inputs that both sides have; the inputs' "
            "part is the rest. Bars are 95% intervals."
        ),
        axis=f"Rise in {data.task.error_name}",
        intervals=tuple(
            Interval.of(label, series[each.method], getattr(each.explained, part))
            for part, label in _PARTS.items()
            for each in methods
        ),
        reference=0,
    )
    table = TableBlock(
        title="Parts of the drop",
        caption=(
            "With 95% intervals. Overlap runs from 0, for inputs with nothing in common, to 1, and "
            "with too little the parts are undefined. A share is given only of a clear drop."
        ),
        columns=("Method", "Left out", *_PARTS.values(), "Relation's share", "Overlap"),
        rows=tuple(
            (
                each.method,
                "All" if parts.comparisons[1:] else place_name(parts.comparisons[0].left_out, data),
                *(format_estimate(getattr(parts, part)) for part in _PARTS),
                f"{parts.concept_share.value:.0%}" if _has_shares(each, parts) else "",
                "" if parts.comparisons[1:] else f"{parts.overlap:.2f}",
            )
            for each in methods
            for parts in (each.overall, *each.groups)
        ),
    )
    by_feature = tuple(
        (each.method, place_name(each.features.left_out, data), _PARTS[part], name, size)
        for each in methods
        if each.features
        for part in ("concept", "covariate")
        for name, estimate in getattr(each.features, part).items()
        if (size := format_estimate(estimate))
    )
    features = TableBlock(
        title="Features that carry each part",
        caption=(
            "For the relation: how far the change in the model's error varies along the feature, "
            "as a standard deviation on the scale of the prediction. For the inputs: the rise in "
            f"{data.task.error_name} that its shift accounts for. Each feature is taken alone, "
            "so the sizes do not add up, and a feature can be listed for its tie to another."
        ),
        columns=("Method", "Left out", "Part", "Feature", "Size"),
        rows=by_feature,
    )
    return [chart, table, features] if by_feature else [chart, table]
