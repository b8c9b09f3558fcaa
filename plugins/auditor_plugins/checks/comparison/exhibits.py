"""The section's charts and tables."""

import numpy as np

from auditor.api import (
    Dataset,
    Estimate,
    Interval,
    IntervalChart,
    Series,
    SplitKind,
    TableBlock,
    XYChart,
    format_estimate,
)
from auditor.api.balance import where_unrelated
from auditor.api.display import PALETTE
from auditor.api.formats import capitalised
from auditor.api.scorecard import (
    CONSTANT,
    SPLIT_LABELS,
    Scorecard,
    by_horizon,
    score_label,
    split_labels,
)
from auditor.api.stats import SCORE_NAMES
from auditor_plugins.checks.comparison.ranking import Ranking
from auditor_plugins.checks.comparison.shares import Shares
from auditor_plugins.checks.comparison.skill import Skill, worst_environment

Scores = dict[str, dict[SplitKind, Estimate]]
"""By method, and then by the kind of split."""

_MOST_LEADS_IN_BOTH_SPLITS = 8


def score_table(
    scores: Scores,
    shares: dict[SplitKind, Shares],
    cards: list[Scorecard],
    score: str,
    data: Dataset,
) -> TableBlock:
    by_method, rows = {card.method: card for card in cards}, []
    for kind, label in split_labels(data).items():
        in_split = {method: own[kind] for method, own in scores.items() if kind in own}
        for method, value in sorted(in_split.items(), key=lambda each: -each[1].value):
            card = by_method.get(method)
            worst = worst_environment(card, kind, score, data) if card else None
            there = (worst[0], format_estimate(worst[1])) if worst else ("", "")
            cells = [format_estimate(value)]
            if any(shares.values()):
                share = shares.get(kind, {}).get(method)
                cells.append(format_estimate(share) if share else "")
            rows.append((method, label, *cells, *there))
    within = len(data.environments) > 1 and score != "balanced_accuracy"
    columns = ["Method", "Scored", "Within environments" if within else "Overall"]
    caption = f'Higher is better. With 95% intervals. "{CONSTANT}" ignores the inputs.'
    if within:
        caption += " No credit is given for telling environments apart."
    if any(shares.values()):
        columns.append("Share of the best")
        caption += (
            " The share is of the gain over the constant: 1 for the best ordinary method, and "
            "below 0 for one that does worse than the constant. Its interval allows for the best "
            "being partly the luckiest."
        )
    methods = len(scores) - 1
    if methods > 1 and not all(shares.get(kind) for own in scores.values() for kind in own):
        caption += (
            " There is no share of the best where the best has no rival, or does not clearly beat "
            "the constant."
        )
    if any(row[-1] for row in rows):
        columns += ["Worst environment", "There"]
        caption += (
            " The worst of many environments is partly the unluckiest, so it looks too bad. Its "
            "interval allows for that."
        )
    return TableBlock(
        title=f"{score_label(score)}{by_horizon(data)} of each method",
        caption=caption,
        columns=tuple(columns),
        rows=tuple(row[: len(columns)] for row in rows),
    )


def confounding_table(skills: list[Skill], data: Dataset) -> TableBlock:
    return TableBlock(
        title=f"{score_label(data.task.skill)} with and without the confounding",
        caption=(
            "With 95% intervals. For the last column the rows are weighted so that the confounders "
            "say nothing about the outcome. It is the fairer test only if they come before both "
            "the inputs and the outcome."
        ),
        columns=("Method", "On the rows as they are", capitalised(where_unrelated(data))),
        rows=tuple(
            (each.method, format_estimate(each.overall.score), format_estimate(each.balanced.score))
            for each in skills
            if each.balanced
        ),
    )


def lead_chart(rankings: list[Ranking], data: Dataset) -> IntervalChart:
    """With many methods, only where they are judged: in new environments, if there are any."""
    if len(rankings[-1].leads) > _MOST_LEADS_IN_BOTH_SPLITS:
        rankings = rankings[-1:]
    return IntervalChart(
        title="The best method's lead over each other one",
        supports=("recommendation",),
        caption=(
            "Each pair is compared on the same rows. Bars are 95% intervals, and one that crosses "
            "the line is no clear difference. They hold for these environments and these fits: "
            "another environment or seed may order close methods differently."
        ),
        axis=f"Lead in {SCORE_NAMES[rankings[0].score]}",
        intervals=tuple(
            Interval.of(f"{ranking.best} over {other}", split_labels(data)[ranking.split], lead)
            for ranking in rankings
            for other, lead in ranking.leads.items()
        ),
        reference=0.0,
    )


def front_chart(scores: Scores, score: str) -> XYChart | None:
    """None unless two methods have both kinds of split. The constant gives the axes their scale."""
    both = {name: own for name, own in scores.items() if len(own) == len(SPLIT_LABELS)}
    methods = sorted(set(both) - {CONSTANT}, key=lambda name: (both[name]["id"].value, name))
    if len(methods) < 2:
        return None
    # The Pareto front: no other method is as good on both axes, and better on one.
    points = np.array([[both[name][kind].value for kind in SPLIT_LABELS] for name in methods])
    front = ~np.array(
        [((points >= p).all(axis=1) & (points > p).any(axis=1)).any() for p in points]
    )
    on_front, unnamed = np.array(methods)[front].tolist(), []
    if len(both) >= len(PALETTE):
        # Colours would repeat. The front ends in the best in distribution, and starts out of it.
        named = [*on_front[: len(PALETTE) - 4], on_front[-1]]
        unnamed = [name for name in methods if name not in named]
    groups = {name: [name] for name in both if name not in unnamed}
    if unnamed:
        groups[f"{len(unnamed)} other methods"] = unnamed
    series = [
        Series.of(
            label, [both[n]["id"].value for n in names], [both[n]["ood"] for n in names], "points"
        )
        for label, names in groups.items()
    ]
    if front.sum() > 1:
        x, y = points[front].T.tolist()
        series.append(Series(name="Pareto front", x=x, y=y))
    return XYChart(
        title="In against out of distribution",
        caption=(
            "Higher is better. The Pareto front is the methods that no other beats on both axes, "
            f"going by the estimates alone: {', '.join(on_front)}."
        ),
        x_axis=f"{score_label(score)} in distribution",
        y_axis=f"{score_label(score)} out of distribution",
        series=tuple(series),
    )
