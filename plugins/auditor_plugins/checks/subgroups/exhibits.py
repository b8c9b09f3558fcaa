"""The charts and tables of the check `subgroups`."""

from auditor.api import (
    Block,
    Dataset,
    Estimate,
    Interval,
    IntervalChart,
    TableBlock,
    format_estimate,
)
from auditor.api.formats import format_label
from auditor.api.scorecard import by_horizon, score_label, weighting_note
from auditor_plugins.checks.subgroups.gaps import Scores
from auditor_plugins.checks.subgroups.segments import Segment
from auditor_plugins.checks.subgroups.wording import format_mean, format_share

_MOST_GROUPS = 30


def ranking_chart(scores: dict[str, list[Scores]], data: Dataset) -> list[Block]:
    """`scores` are by method. Pairs are left to the tables."""
    name = data.task.ranking
    intervals = tuple(
        Interval.of(each.group.label, method, each.values[name, None])
        for method, own in scores.items()
        for each in [each for each in own if len(each.group.columns) == 1][:_MOST_GROUPS]
        if _is_defined(each.values.get((name, None)))
    )
    caption = "Each group's rows are ranked against one another. Bars are 95% intervals."
    title, axis = f"{score_label(name)}{by_horizon(data)} in each group", score_label(name)
    chart = IntervalChart(
        title=title, caption=caption, supports=("subgroup-gap",), axis=axis, intervals=intervals
    )
    return [chart] if intervals else []


def group_table(method: str, scores: list[Scores], data: Dataset, is_assumed: bool) -> TableBlock:
    """`scores` have the largest harm first."""
    shown = scores[:_MOST_GROUPS]
    keys = list(dict.fromkeys(key for each in shown for key in each.values))
    first = next((threshold for _, threshold in keys if threshold is not None), None)
    keys = [key for key in keys if key[1] in (None, first)]
    headings = (
        score_label(name) if name == data.task.ranking else format_label(name) for name, _ in keys
    )
    rows = tuple(
        (
            each.group.label,
            f"{each.group.inside.sum():,}",
            *(
                format_estimate(each.values[key]) if _is_defined(each.values.get(key)) else "–"
                for key in keys
            ),
        )
        for each in shown
    )
    caption = "The group that is served worst comes first. In brackets are 95% intervals."
    if first is not None:
        whose = (
            "the outcome's rate, since no threshold was given" if is_assumed else "your threshold"
        )
        caption += f" A row is called positive from {first:.3g}, which is {whose}."
    if ("bias", None) in keys:
        caption += " Bias is the mean prediction less the mean outcome."
    if len(scores) > len(shown):
        caption += f" The measures hold the other {len(scores) - len(shown):,} groups."
    return TableBlock(
        title=f'"{method}" in each group',
        method=method,
        supports=("subgroup-gap",),
        caption=caption + weighting_note(data),
        columns=("Group", "Rows", *headings),
        rows=rows,
    )


def segment_table(segments: dict[str, list[Segment]], data: Dataset) -> list[Block]:
    """`segments` are by method."""
    name = score_label(data.task.ranking)
    rows = tuple(
        (
            method,
            each.rule,
            format_share(each.share),
            format_mean(each.observed.value, data),
            format_mean(each.expected, data),
            *(f"{score.value:.2f}" if _is_defined(score) else "–" for score in each.ranking),
        )
        for method, own in segments.items()
        for each in own
    )
    what = "share of right calls" if len(data.classes) > 2 else "mean outcome"
    caption = (
        "Each rule was found in half of the rows, and its figures are from the other half. "
        f"Observed is the {what} there, and expected is that of all rows with the same predictions."
    )
    columns = "Model", "Rule", "Share of rows", "Observed", "Expected", f"{name} there", "Elsewhere"
    table = TableBlock(
        title="Weak segments",
        caption=caption,
        supports=("weak-segment",),
        columns=columns,
        rows=rows,
    )
    return [table] if rows else []


def _is_defined(estimate: Estimate | None) -> bool:
    return estimate is not None and not estimate.undefined_because
