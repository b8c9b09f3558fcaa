"""The check `comparison`: chooses the score to compare by, and ranks the methods."""

import math

import numpy as np
from pydantic import Field

from auditor.api import (
    BASIC_TASKS,
    Block,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Estimate,
    Finding,
    Interval,
    IntervalChart,
    Measure,
    Needs,
    Predictions,
    Section,
    Series,
    Settings,
    SplitKind,
    TableBlock,
    XYChart,
    format_estimate,
    hookimpl,
)
from auditor.api.scorecard import (
    CONSTANT,
    SPLIT_LABELS,
    Scorecard,
    constant_predictions,
    score_direction,
    score_label,
    which_is_better,
)
from auditor.api.stats import FEWEST_UNITS, LOSSES, SCORE_NAMES
from auditor_plugins.checks.comparison.collapse import Skill, collapse_findings
from auditor_plugins.checks.comparison.ranking import Ranking

# With a class this common, every method's accuracy is about that of always guessing it.
_DOMINANT_SHARE = 0.9


class ComparisonSettings(Settings):
    minimum: float = Field(
        default=0.01,
        gt=0,
        le=1,
        description=(
            "The smallest difference that matters: in accuracy, or as a share of the constant "
            "predictor's log loss or squared error."
        ),
    )


class Comparison(Check):
    """Which method to use, and whether any is no better than always predicting the same."""

    id = "comparison"
    title = "Which method"
    needs = Needs(BASIC_TASKS)
    order = 22
    uses_predictions = True
    concerns = (
        Concern(
            code="collapsed",
            headline="A model has learned next to nothing",
            gravity=12,
            question="performance",
            remedy="Check the target and the inputs.",
        ),
    )
    how = (
        "Methods are compared in pairs on the same rows, in new environments where there are any, "
        "by accuracy, log loss or squared error. One is recommended only if it clearly leads every "
        "other, and also a constant prediction. A method that is shown to gain next to nothing "
        "over the constant is called collapsed."
    )
    assumes = (
        "The order holds for these environments and these fits. Another seed may order close "
        "methods differently. The best of the methods tried may still be too poor to use."
    )
    settings: ComparisonSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        minimum = self.settings.minimum
        results = [each for each in context.predictions.values() if each.fits]
        if not results:
            message = "No method was run, so there is nothing to compare."
            return Section.only("recommendation", "not_applicable", message)
        skills = [Skill.of(predictions, data, minimum) for predictions in results]
        collapses = collapse_findings(skills, minimum, context.alpha)
        collapsed = [finding.method for finding in collapses if finding.outcome == "concern"]
        warnings = [f"As it stands, {method} is no better than a constant." for method in collapsed]
        measures = [
            Measure.of("gain_over_constant", skill.gain, method=skill.method, split=skill.split)
            for skill in skills
        ]

        ranked, left_out = [], []
        for predictions in results:
            if data.task.plain_score in data.task.score_names(predictions.scale):
                ranked.append(predictions)
            else:
                method = predictions.request.method
                message = f"{method} gives a score but predicts no class, so it is not ranked."
                left_out.append(_unranked(message, method))
        if not ranked:
            summary, findings = collapses[0].message, (*collapses, *left_out)
            return Section(summary=summary, findings=findings, measures=tuple(measures))

        score = _ranking_score(ranked, data)
        cards = [Scorecard.of(predictions, data, [score]) for predictions in ranked]
        constant = Scorecard.of(constant_predictions(data, context.splits), data, [score])
        # A collapsed method may lead by luck, when its one answer suits the new environments.
        sound = [card for card in cards if card.method not in collapsed]
        rankings = [
            Ranking.of(entrants, constant, kind, score, minimum, data)
            for kind in SPLIT_LABELS
            if (entrants := [card for card in sound if kind in card.overall])
        ]
        nothing = _unranked("No method can be recommended.")
        recommendation = rankings[-1].finding() if rankings else nothing
        if recommendation.outcome == "clear":
            message = recommendation.message + _caution(recommendation.method, cards, data)
            recommendation = recommendation.model_copy(update={"message": message})

        blocks: list[Block] = [_lead_chart(rankings)] if any(r.leads for r in rankings) else []
        both = [card for card in cards if len(card.overall) == len(SPLIT_LABELS)]
        if len(both) > 1:
            blocks.append(_front_chart(both, constant, score))
        blocks.append(_score_table(cards, constant, score, data))
        return Section(
            summary=" ".join([recommendation.message, *warnings]),
            findings=(recommendation, *collapses, *left_out),
            measures=(*measures, *_measures(cards, rankings, score, data)),
            blocks=tuple(blocks),
        )


def _ranking_score(results: list[Predictions], data: Dataset) -> str:
    task = data.task
    lopsided = task.classes and np.bincount(data.y).max() > _DOMINANT_SHARE * len(data)
    have_loss = all(task.proper_loss in task.score_names(each.scale) for each in results)
    return task.proper_loss if lopsided and have_loss else task.plain_score


def _caution(winner: str | None, cards: list[Scorecard], data: Dataset) -> str:
    """Why the best score may not make the best choice."""
    if winner in data.supplied and data.roles.trained_on != "none":
        return " That holds only if it was not trained on these rows."
    controlled = [card.method for card in cards if card.predictions.marginalised]
    if data.roles.confounders and controlled and winner not in controlled:
        return (
            f" But {controlled[0]} gives up on purpose what the confounders predict, so this lead "
            "lasts only where they relate to the target as they do here."
        )
    return ""


def _unranked(message: str, method: str | None = None) -> Finding:
    return Finding(code="recommendation", outcome="not_applicable", message=message, method=method)


def _worst_environment(
    card: Scorecard, split: SplitKind, score: str, data: Dataset
) -> tuple[str, Estimate] | None:
    """Its name and the score there. None unless two have enough rows to judge."""
    places = {
        data.environments[code]: scores[score]
        for (kind, code), scores in card.by_environment.items()
        if kind == split and scores[score].units >= FEWEST_UNITS
    }
    if len(places) < 2:
        return None
    name = min(places, key=lambda name: score_direction(score) * places[name].value)
    there = places[name].allowing_for_choice(len(places), "below" if score in LOSSES else "above")
    return name, there.clipped(0, math.inf if score in LOSSES else 1)


def _measures(
    cards: list[Scorecard], rankings: list[Ranking], score: str, data: Dataset
) -> list[Measure]:
    worst = [
        Measure.of(f"worst_{score}", found[1], method=card.method, split=kind, environment=found[0])
        for card in cards
        for kind in card.overall
        if (found := _worst_environment(card, kind, score, data))
    ]
    behind = [
        Measure.of(f"{score}_behind_best", lead, method=method, split=ranking.split)
        for ranking in rankings
        for method, lead in ranking.leads.items()
    ]
    return worst + behind


def _score_table(
    cards: list[Scorecard], constant: Scorecard, score: str, data: Dataset
) -> TableBlock:
    rows = []
    for kind in (kind for kind in SPLIT_LABELS if any(kind in card.overall for card in cards)):
        for card in (card for card in (*cards, constant) if kind in card.overall):
            overall = format_estimate(card.overall[kind][score])
            worst = _worst_environment(card, kind, score, data)
            there = (worst[0], format_estimate(worst[1])) if worst else ("", "")
            rows.append((card.method, SPLIT_LABELS[kind], overall, *there))
    columns = ["Method", "Scored", "Overall"]
    caption = f'{which_is_better(score)} With 95% intervals. "{CONSTANT}" ignores the inputs.'
    if any(row[-1] for row in rows):
        columns += ["Worst environment", "There"]
        caption += (
            " The worst of many environments is partly the unluckiest, so it looks too bad. Its "
            "interval allows for that."
        )
    return TableBlock(
        title=f"{score_label(score)} of each method",
        caption=caption,
        columns=tuple(columns),
        rows=tuple(row[: len(columns)] for row in rows),
    )


def _lead_chart(rankings: list[Ranking]) -> IntervalChart:
    return IntervalChart(
        title="The best method's lead over each other one",
        caption=(
            "Each pair is compared on the same rows. Bars are 95% intervals, and one that crosses "
            "the line is no clear difference. They hold for these environments and these fits: "
            "another environment or seed may order close methods differently."
        ),
        axis=f"Lead in {SCORE_NAMES[rankings[0].score]}",
        intervals=tuple(
            Interval.of(f"{ranking.best.method} over {other}", SPLIT_LABELS[ranking.split], lead)
            for ranking in rankings
            for other, lead in ranking.leads.items()
        ),
        reference=0.0,
    )


def _front_chart(cards: list[Scorecard], constant: Scorecard, score: str) -> XYChart:
    """Every card has both kinds of split. The constant predictor gives the axes their scale."""

    def at(group: list[Scorecard], kind: SplitKind) -> tuple[float, ...]:
        return tuple(card.overall[kind][score].value for card in group)

    # The Pareto front: no other method is as good on both axes, and better on one.
    points = score_direction(score) * np.column_stack([at(cards, "id"), at(cards, "ood")])
    beaten = [((points >= own).all(axis=1) & (points > own).any(axis=1)).any() for own in points]
    front = [cards[number] for number in np.argsort(at(cards, "id")) if not beaten[number]]
    series = [
        Series.of(card.method, at([card], "id"), [card.overall["ood"][score]], "points")
        for card in (*cards, constant)
        if len(card.overall) > 1
    ]
    if len(front) > 1:
        series.append(Series(name="Pareto front", x=at(front, "id"), y=at(front, "ood")))
    return XYChart(
        title="In against out of distribution",
        caption=(
            f"{which_is_better(score)} The Pareto front is the methods that no other beats on both "
            f"axes, going by the estimates alone: {', '.join(card.method for card in front)}."
        ),
        x_axis=f"{score_label(score)} in distribution",
        y_axis=f"{score_label(score)} out of distribution",
        series=tuple(series),
    )


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Comparison]
