"""The check `comparison`: whether each method has skill, and which is best."""

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Finding,
    Measure,
    Needs,
    Scorecard,
    Section,
    Settings,
    constant_predictions,
    format_names,
    hookimpl,
)
from auditor.api.predicted_rows import judged_split
from auditor_plugins.checks.comparison.collapse import skill_findings
from auditor_plugins.checks.comparison.contest import Contest, plain_score
from auditor_plugins.checks.comparison.exhibits import confounding_table
from auditor_plugins.checks.comparison.scoring import Balanced
from auditor_plugins.checks.comparison.skill import Skill


class ComparisonSettings(Settings):
    minimum: float = Field(
        default=0.01,
        gt=0,
        le=1,
        description=(
            "The smallest difference that matters: in AUC or R², or as a share of the constant "
            "predictor's loss. At 0.01, the least skill is an AUC of 0.55 or a rank correlation "
            "of 0.1."
        ),
    )


class Comparison(Check):
    """Whether each method is better than always predicting the same, and which one to use."""

    id = "comparison"
    title = "Skill of each method"
    needs = Needs(WITH_SURVIVAL, weights=True)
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
        "A method has skill if it ranks cases better than chance, also within environments. One "
        "that is shown to have next to none is called collapsed. Methods are compared in pairs on "
        "the same rows, in new environments where there are any, by AUC or R² within "
        "environments. One is recommended only if it clearly leads every other, and also a "
        "constant prediction. With confounders, they are also compared on rows weighted so that "
        "the confounders are unrelated to the target."
    )
    assumes = (
        "The order holds for these environments and these fits. Another seed may order close "
        "methods differently. The best of the methods tried may still be too poor to use. The "
        "weighted rows are a fair test only if the confounders come before inputs and target."
    )
    settings: ComparisonSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        minimum = self.settings.minimum
        results = [each for each in context.predictions.values() if each.fits]
        if not results:
            message = "No method was run, so there is nothing to compare."
            return Section.only("recommendation", "not_applicable", message)
        plain, splits = plain_score(results, data), [judged_split(data, each) for each in results]
        cards = [
            Scorecard.of(r, data, [data.task.skill, data.task.ranking, plain]) for r in results
        ]
        balances = {kind: Balanced.of(data, kind, results) for kind in set(splits)}
        skills = {
            card.method: Skill.of(card, data, minimum, balances[kind].weights)
            for card, kind in zip(cards, splits, strict=True)
        }
        verdicts = skill_findings(list(skills.values()), data, context.alpha)
        collapsed = [each.method or "" for each in verdicts if each.outcome == "concern"]

        constant = constant_predictions(data, context.splits)
        contest = Contest.of(results, constant, collapsed, data, minimum)
        recommendation = contest.recommendation(skills, balances)

        measures = [each for skill in skills.values() for each in _measures(skill, data)]
        measures += contest.measures(cards, constant, plain)
        blocks = contest.blocks(cards)
        if any(skill.balanced for skill in skills.values()):
            blocks.append(confounding_table(list(skills.values()), data))
        return Section(
            summary=_summary(recommendation, verdicts),
            findings=(recommendation, *verdicts, *contest.unranked_findings()),
            measures=tuple(measures),
            blocks=tuple(blocks),
            leader=contest.leader(results, collapsed),
        )


def _measures(skill: Skill, data: Dataset) -> list[Measure]:
    found = {"gain_over_constant": skill.gain}
    if skill.balanced:
        found[f"unconfounded_{data.task.skill}"] = skill.balanced.score
    return [
        Measure.of(n, each, method=skill.method, split=skill.split) for n, each in found.items()
    ]


def _summary(recommendation: Finding, verdicts: list[Finding]) -> str:
    sentences = [recommendation.message]
    if len(verdicts) == 1:
        sentences = [verdicts[0].message]
        if recommendation.outcome == "inconclusive" and recommendation.split == "ood":
            sentences.append(recommendation.message)
    elif collapsed := [each.method or "" for each in verdicts if each.outcome == "concern"]:
        sentences.insert(0, f"Next to no skill is found in {format_names(collapsed)}.")
    return " ".join(sentences)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Comparison]
