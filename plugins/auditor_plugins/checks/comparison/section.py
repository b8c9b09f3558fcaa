"""Puts the section together."""

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Finding,
    Measure,
    Predictions,
    Section,
    SplitKind,
)
from auditor_plugins.checks.comparison.collapse import Skill, collapse_findings
from auditor_plugins.checks.comparison.exhibits import front_chart, lead_chart, score_table
from auditor_plugins.checks.comparison.pairing import Yardstick, choose_yardstick
from auditor_plugins.checks.comparison.recommendation import Ranking
from auditor_plugins.checks.comparison.standings import Standing
from auditor_plugins.checks.performance.scorecard import constant_predictions

_KINDS: tuple[SplitKind, ...] = ("id", "ood")


def comparison_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    results = [each for each in context.predictions.values() if each.fits]
    if not results:
        return Section(findings=(_unranked("No method was run, so there is nothing to compare."),))
    data = data.without_inputs()
    skills = [Skill.of(predictions, data, minimum, context) for predictions in results]
    collapses = collapse_findings(skills, minimum, context.alpha)
    collapsed = [finding.method for finding in collapses if finding.outcome == "concern"]
    warnings = [f"As it stands, {method} is no better than a constant." for method in collapsed]
    measures = [skill.measure() for skill in skills]

    scores_only = [
        each.request.method for each in results if data.classes and each.scale == "score"
    ]
    left_out = [
        _unranked(f"{method} gives a score but predicts no class, so it is not ranked.", method)
        for method in scores_only
    ]
    results = [each for each in results if each.request.method not in scores_only]
    if not results:
        findings = (*collapses, *left_out)
        return Section(summary=collapses[0].message, findings=findings, measures=tuple(measures))

    yardstick = choose_yardstick(data, results)
    standings = [Standing.of(predictions, yardstick, data, context) for predictions in results]
    constant = Standing.of(constant_predictions(data, context.splits), yardstick, data, context)
    # A collapsed method may lead by luck, when its one answer suits the new environments.
    sound = [each for each in standings if each.method not in collapsed]
    rankings = [
        Ranking.of(
            entrants, constant if kind in constant.results else None, kind, yardstick, minimum, data
        )
        for kind in _KINDS
        if (entrants := [each for each in sound if kind in each.results])
    ]
    nothing = _unranked("No method can be recommended.")
    recommendation = rankings[-1].finding() if rankings else nothing
    if recommendation.outcome == "clear":
        message = recommendation.message + _caution(recommendation.method, results, data)
        recommendation = recommendation.model_copy(update={"message": message})

    blocks: list[Block] = [lead_chart(rankings)] if any(r.leads for r in rankings) else []
    both = [each for each in standings if len(each.results) == len(_KINDS)]
    if len(both) > 1:
        blocks.append(front_chart(both, constant, yardstick))
    blocks.append(score_table([*standings, constant], yardstick))
    return Section(
        summary=" ".join([recommendation.message, *warnings]),
        findings=(recommendation, *collapses, *left_out),
        measures=(*measures, *_measures(standings, rankings, yardstick)),
        blocks=tuple(blocks),
    )


def _caution(winner: str | None, results: list[Predictions], data: Dataset) -> str:
    """Why the best score may not make the best choice."""
    if winner in data.supplied and data.roles.trained_on != "none":
        return " That holds only if it was not trained on these rows."
    controlled = [each.request.method for each in results if each.marginalised]
    if data.roles.confounders and controlled and winner not in controlled:
        return (
            f" But {controlled[0]} gives up on purpose what the confounders predict, so this lead "
            "lasts only where they relate to the target as they do here."
        )
    return ""


def _unranked(message: str, method: str | None = None) -> Finding:
    return Finding(code="recommendation", outcome="not_applicable", message=message, method=method)


def _measures(
    standings: list[Standing], rankings: list[Ranking], yardstick: Yardstick
) -> list[Measure]:
    worst = [
        Measure.of(
            f"worst_{yardstick.score}",
            result.worst[1],
            method=each.method,
            split=split,
            environment=result.worst[0],
        )
        for each in standings
        for split, result in each.results.items()
        if result.worst
    ]
    behind = [
        Measure.of(f"{yardstick.score}_behind_best", lead.size, method=method, split=ranking.split)
        for ranking in rankings
        for method, lead in ranking.leads.items()
    ]
    return worst + behind
