"""The section's measures, charts and tables."""

from dataclasses import replace

from auditor.api import (
    Block,
    Dataset,
    Interval,
    IntervalChart,
    Measure,
    TableBlock,
    format_estimate,
)
from auditor_plugins.checks.attribution.explanations import (
    Attribution,
    loss_name,
    place_name,
    where,
)
from auditor_plugins.checks.attribution.parts import Parts

_PARTS = {"total": "Total", "covariate": "Inputs (X)", "concept": "Relation (Y|X)"}


def measures(each: Attribution, data: Dataset) -> list[Measure]:
    """A group of several environments has no name, and so appears only in the table."""
    places: list[tuple[str | None, Parts]] = [(None, each.overall)]
    for parts in each.groups:
        code, *others = parts.comparisons[0].left_out
        places += [] if others else [(data.environments[code], parts)]
    found, unit = [], loss_name(data)
    for environment, parts in places:
        about = {"method": each.method, "environment": environment}
        found += [
            Measure.of(f"drop_{part}", getattr(parts, part), unit, **about) for part in _PARTS
        ]
        if _has_shares(each, parts):
            share = replace(parts.concept_share, p_value=parts.concept.p_value)
            rest = replace(share, value=1 - share.value, low=1 - share.high, high=1 - share.low)
            rest = replace(rest, p_value=parts.covariate.p_value)
            found.append(Measure.of("covariate_share", rest, None, **about))
            found.append(Measure.of("concept_share", share, None, **about))
    if each.carriers:
        for name, carriers in (
            ("feature_covariate_part", each.carriers.covariate),
            ("feature_relation_change", each.carriers.concept),
        ):
            found += [
                Measure.of(name, estimate, method=each.method, feature=feature)
                for feature, estimate in carriers.items()
            ]
    return found


def _has_shares(each: Attribution, parts: Parts) -> bool:
    return any(parts is real for real in each.real) and parts.concept.low <= parts.concept.high


def exhibits(attributions: list[Attribution], data: Dataset) -> list[Block]:
    def series(each: Attribution) -> str:
        return f"{each.method} in {where(each.explained, data)}"

    chart = IntervalChart(
        title="Where the drop comes from",
        caption=(
            f"The rise in {loss_name(data)} from the training environments to new ones. The "
            "relation's part is the rise among rows with inputs that both sides have; the inputs' "
            "part is the rest. Bars are 95% intervals."
        ),
        axis=f"Rise in {loss_name(data)}",
        intervals=tuple(
            Interval.of(label, series(each), getattr(each.explained, part))
            for part, label in _PARTS.items()
            for each in attributions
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
            for each in attributions
            for parts in (each.overall, *each.groups)
        ),
    )
    carried = tuple(
        (each.method, place_name(each.carriers.left_out, data), _PARTS[part], name, size)
        for each in attributions
        if each.carriers
        for part in ("concept", "covariate")
        for name, estimate in getattr(each.carriers, part).items()
        if (size := format_estimate(estimate))
    )
    carriers = TableBlock(
        title="Features that carry each part",
        caption=(
            "For the relation: how far the change in the model's error varies along the feature, "
            "as a standard deviation on the scale of the prediction. For the inputs: the rise in "
            f"{loss_name(data)} that its shift accounts for. Each feature is taken alone, so the "
            "sizes do not add up, and a feature can be listed for its tie to another."
        ),
        columns=("Method", "Left out", "Part", "Feature", "Size"),
        rows=carried,
    )
    return [chart, table, carriers] if carried else [chart, table]
