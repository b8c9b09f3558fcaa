"""The check `performance`: each method's scores, and whether they drop in another environment."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Estimate,
    Ints,
    Measure,
    Needs,
    Scorecard,
    Section,
    Settings,
    constant_predictions,
    format_names,
    hookimpl,
    within_score,
)
from auditor.api.scorecard import undefined_score_findings
from auditor.api.stats import RANK_SCORES, SCORE_NAMES, is_category, rows_by_group, weights_at
from auditor.api.thresholds import given_thresholds
from auditor_plugins.checks.performance.exhibits import Within, exhibits, summary
from auditor_plugins.checks.performance.finding import drop_finding
from auditor_plugins.shared.counts import can_be_told
from auditor_plugins.shared.drops.sizes import Drop
from auditor_plugins.shared.drops.verdicts import DropRule, ModelDrops, find_drops, worst_drops


class PerformanceSettings(Settings):
    minimum: float = Field(
        default=DropRule.minimum,
        gt=0,
        le=1,
        description=(
            "The smallest drop in AUC, rank correlation or R² that is a concern. Unless it is "
            "raised, so is a doubling of both the squared error and the share that R² leaves."
        ),
    )
    recall_minimum: float = Field(
        default=DropRule.recall_minimum,
        gt=0,
        le=1,
        description=(
            "The smallest drop in sensitivity, specificity, or one class's recall or AUC, that is "
            "a concern."
        ),
    )


class Performance(Check):
    """How well each method predicts, in the environments it was trained on and in new ones."""

    id = "performance"
    title = "Performance"
    needs = Needs(WITH_SURVIVAL, weights=True)
    quick = True
    order = 20
    alpha_weight = 1.5
    uses_predictions = True
    concerns = (
        Concern(
            code="performance-drop",
            headline="Predictions get worse in another environment",
            gravity=22,
            question="transfer",
            remedy="Plan on the scores of the worse environments, not on the average, and test in "
            "each new environment before use.",
        ),
    )
    how = (
        "A trained method is scored only on rows that it was not trained on. A drop compares each "
        "left-out environment with the mean score within the training environments: in AUC, "
        "sensitivity and specificity, or in R² and rank correlation. The threshold is yours, or "
        "else the outcome's rate in the training rows. For probabilities, a loss at it counts only "
        "as far as recalibrating there would undo it. For counts, it must remain when those at "
        "home are thinned at random to the same mean. All environments are also tested together."
    )
    assumes = (
        "Intervals take the fitted models and these environments as given. They leave out the "
        "variation from training again or from drawing other environments. Accuracy and squared "
        "error move with the base rate and the spread of the target, so alone they decide "
        "nothing."
    )
    settings: PerformanceSettings

    def analyse(self, data: Dataset, context: CheckContext) -> DropRule:
        return DropRule(context.alpha, self.settings.minimum, self.settings.recall_minimum)

    def run(self, data: Dataset, context: CheckContext) -> Section:
        results = list(context.predictions.values())
        if not results:
            message = "No method was run, so there is nothing to score."
            return Section.only("performance-drop", "not_applicable", message)

        splits = context.splits
        if not all(predictions.supplied for predictions in results):
            _note_unseen_levels(data, context)
        else:
            known = np.flatnonzero(~data.is_held_out)
            splits = tuple(replace(fit.split, train=known) for fit in results[0].fits)
        cards = [Scorecard.of(predictions, data) for predictions in results]
        unranked = set(SCORE_NAMES) - set(RANK_SCORES)
        constant = Scorecard.of(constant_predictions(data, splits), data, unranked)
        within = _within_environments(cards, data)
        drops = find_drops(results, data, self.analyse(data, context))

        measures = [measure for card in (*cards, constant) for measure in card.measures(data)]
        measures += [
            Measure.of(f"{score}_within", estimate, method=method, split=kind)
            for (method, kind, score), estimate in within.items()
        ]
        measures += [measure for model in drops for measure in _drop_measures(model, data)]
        rates = _outcome_rates(data)
        measures += [Measure.of("outcome_rate", each, environment=at) for at, each in rates.items()]
        everyone = context.followed.data if context.followed else data
        return Section(
            summary=summary(cards, within, rates.get(None), data),
            findings=(
                *(drop_finding(*pair, data) for pair in zip(drops, cards, strict=True)),
                *undefined_score_findings(cards, data),
            ),
            measures=tuple(measures),
            blocks=(
                *exhibits(cards, constant, drops, everyone),
                *(block for each in results for fit in each.fits for block in fit.exhibits),
            ),
            workings=worst_drops(drops),
        )


def _within_environments(cards: list[Scorecard], data: Dataset) -> Within:
    """Only where several environments were scored together."""
    return {
        (card.method, kind, score): within_score(card.predictions, data, kind, score).unpaired()
        for card in cards
        for kind, scores in card.overall.items()
        if sum(own == kind for own, _ in card.by_environment) > 1
        for score in dict.fromkeys([data.task.skill, data.task.ranking])
        if score in scores
    }


def _outcome_rates(data: Dataset) -> dict[str | None, Estimate]:
    """Of two classes, overall and by environment, less any that would tell of a few subjects."""
    if not data.task.is_binary:
        return {}
    places: dict[str | None, Ints] = {None: np.arange(len(data))}
    if data.roles.environment:
        places |= {data.environments[c]: at for c, at in rows_by_group(data.environment).items()}
    return {
        name: Estimate.share(data.y[at] == 1, data.unit[at], weights_at(data.weight, at)).unpaired()
        for name, at in places.items()
        if can_be_told(data.y[at] == 1, data.subjects[at])
    }


def _drop_measures(model: ModelDrops, data: Dataset) -> list[Measure]:
    def about(drop: Drop) -> dict[str, str | float | None]:
        first, *others = drop.environments
        place = None if others else data.environments[first]
        return {"method": model.method, "environment": place, "threshold": drop.threshold}

    found, variance = [], data.task.size_of("mse", data.y, data.weight)
    for drop in (*model.means, *model.each, *model.plain):
        size = replace(drop.size, p_value=drop.counted.p_value)
        if drop.score.name == "mse":
            size = replace(size / variance, p_value=size.p_value)
        found.append(Measure.of(drop.score.measure("_drop"), size, None, **about(drop)))
    # The scorecard has the others already.
    first = given_thresholds(data, model.predictions)[:1]
    for drop in (d for d in model.each if d.threshold is not None or d.score.of_class):
        if drop.score.threshold in first:
            continue
        name = drop.score.measure()
        found.append(Measure.of(name, drop.away, None, split=model.kind, **about(drop)))
    if model.spread:
        name = model.spread.worst.score.measure("_spread")
        found.append(Measure.of(name, model.spread.deviation, method=model.method))
    return found


def _note_unseen_levels(data: Dataset, context: CheckContext) -> None:
    affected = np.zeros(len(data), dtype=bool)
    columns = []
    for name, values in data.x.items():
        if not is_category(values):
            continue
        codes = values.cat.codes.to_numpy()
        for split in (split for split in context.splits if split.kind == "ood"):
            is_new = np.ones(len(values.cat.categories) + 1, dtype=bool)
            is_new[codes[split.train]] = is_new[-1] = False  # A blank has the code -1.
            unseen = is_new[codes[split.test]]
            affected[split.test[unseen]] = True
            if unseen.any():
                columns.append(str(name))
    if columns:
        context.note(
            f"{affected.sum():,} rows of left-out environments have a category that training never "
            f"saw, in {format_names(dict.fromkeys(columns))}. They were predicted and scored."
        )


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Performance]
