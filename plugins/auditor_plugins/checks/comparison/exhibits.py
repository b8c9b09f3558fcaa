"""The section's charts and table."""

from auditor.api import (
    Interval,
    IntervalChart,
    Series,
    SplitKind,
    TableBlock,
    XYChart,
    format_estimate,
)
from auditor_plugins.checks.comparison.pairing import Yardstick
from auditor_plugins.checks.comparison.recommendation import Ranking
from auditor_plugins.checks.comparison.standings import Standing, pareto_front
from auditor_plugins.checks.performance.scorecard import CONSTANT, SCORE_NAMES

_SPLITS: dict[SplitKind, str] = {"id": "In distribution", "ood": "Out of distribution"}


def _better(yardstick: Yardstick) -> str:
    return f"{'Higher' if yardstick.sign > 0 else 'Lower'} is better."


def score_table(standings: list[Standing], yardstick: Yardstick) -> TableBlock:
    rows = [
        (each.method, _SPLITS[split], format_estimate(result.score))
        + ((result.worst[0], format_estimate(result.worst[1])) if result.worst else ("", ""))
        for split in _SPLITS
        if any(split in each.results for each in standings if each.method != CONSTANT)
        for each in standings
        if (result := each.results.get(split))
    ]
    columns = ("Method", "Scored", "Overall", "Worst environment", "There")
    caption = f'{_better(yardstick)} With 95% intervals. "{CONSTANT}" ignores the inputs.'
    width = 3
    if any(row[-1] for row in rows):
        width = len(columns)
        caption += (
            " The worst of many environments is partly the unluckiest, so it looks too bad. Its "
            "interval allows for that."
        )
    return TableBlock(
        title=f"{SCORE_NAMES[yardstick.score].capitalize()} of each method",
        caption=caption,
        columns=columns[:width],
        rows=tuple(row[:width] for row in rows),
    )


def lead_chart(rankings: list[Ranking]) -> IntervalChart:
    return IntervalChart(
        title="The best method's lead over each other one",
        caption=(
            "Each pair is compared on the same rows. Bars are 95% intervals, and one that crosses "
            "the line is no clear difference. They hold for these environments and these fits: "
            "another environment or seed may order close methods differently."
        ),
        axis=f"Lead in {SCORE_NAMES[rankings[0].yardstick.score]}",
        intervals=tuple(
            Interval.of(f"{ranking.best.method} over {other}", _SPLITS[ranking.split], lead.size)
            for ranking in rankings
            for other, lead in ranking.leads.items()
        ),
        reference=0.0,
    )


def front_chart(standings: list[Standing], constant: Standing, yardstick: Yardstick) -> XYChart:
    """Every standing has both results. The constant predictor gives the axes their scale."""

    def at(group: list[Standing], split: SplitKind) -> tuple[float, ...]:
        return tuple(each.results[split].score.value for each in group)

    front, score = pareto_front(standings, yardstick), SCORE_NAMES[yardstick.score]
    series = [
        Series(
            name=each.method,
            x=at([each], "id"),
            y=at([each], "ood"),
            low=(each.results["ood"].score.low,),
            high=(each.results["ood"].score.high,),
            style="points",
        )
        for each in (*standings, constant)
        if len(each.results) > 1
    ]
    if len(front) > 1:
        series.append(Series(name="Pareto front", x=at(front, "id"), y=at(front, "ood")))
    return XYChart(
        title="In against out of distribution",
        caption=(
            f"{_better(yardstick)} The Pareto front is the methods that no other beats on both "
            f"axes, going by the estimates alone: {', '.join(each.method for each in front)}."
        ),
        x_axis=f"{score.capitalize()} in distribution",
        y_axis=f"{score.capitalize()} out of distribution",
        series=tuple(series),
    )
