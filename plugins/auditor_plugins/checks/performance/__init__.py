"""The check `performance`: each method's scores beside the constant predictor's."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from auditor.api import (
    BASIC_TASKS,
    OUTCOME_LABELS,
    Block,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Interval,
    IntervalChart,
    Measure,
    Needs,
    Section,
    Settings,
    TableBlock,
    format_estimate,
    format_names,
    format_number,
    hookimpl,
)
from auditor.api.scorecard import (
    CONSTANT,
    SPLIT_LABELS,
    SPLIT_PLACES,
    Scorecard,
    constant_predictions,
    score_label,
    undefined_score_findings,
    which_is_better,
)
from auditor.api.stats import LOSSES, SCORE_NAMES, is_category
from auditor_plugins.checks.performance.drops import Drop, drop_finding, find_drops

_MOST_ENVIRONMENTS = 40
_MOST_DROPS = 40


class PerformanceSettings(Settings):
    minimum: float = Field(
        default=0.01,
        gt=0,
        le=1,
        description=(
            "The smallest drop that is a concern: in accuracy or AUC, or in squared error as a "
            "share of the target's variance."
        ),
    )


class Performance(Check):
    """How well each method predicts, in the environments it was trained on and in new ones."""

    id = "performance"
    title = "Performance"
    needs = Needs(BASIC_TASKS)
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
        "A trained method is scored only on rows that it was not trained on. A drop compares a "
        "left-out environment with unseen rows of the training environments, for models with the "
        "same training environments. Drops in accuracy and AUC, or the rise in squared error, are "
        "tested for each method and environment that has 20 independent rows on each side."
    )
    assumes = (
        "Intervals take the fitted models and these environments as given. They leave out the "
        "variation from training again or from drawing other environments. Accuracy is of the most "
        "probable class, so it also moves with how common each class is."
    )
    settings: PerformanceSettings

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
        # The constant ranks nothing: any AUC but a half would come from differences between folds.
        scores = set(SCORE_NAMES) - {"auc", "rank_correlation"}
        constant = Scorecard.of(constant_predictions(data, splits), data, scores)
        everyone = [*cards, constant]
        drops = find_drops(results, data, self.settings.minimum, context.alpha)

        measures = [measure for card in everyone for measure in card.measures(data)]
        for drop in drops:
            if drop.environment is not None or data.held_out:
                place = None if drop.environment is None else data.environments[drop.environment]
                name = f"{drop.score}_drop"
                measures.append(Measure.of(name, drop.size, method=drop.method, environment=place))
        headlines = list(dict.fromkeys(_headline(card, data) for card in cards))
        blocks: list[Block] = [_overall_chart(everyone, score) for score in headlines]
        blocks.append(_overall_table(everyone))
        if data.roles.environment:
            blocks += [_environment_chart(everyone, score, data) for score in headlines]
        if drops:
            blocks.append(_drop_table(drops, data))
        return Section(
            summary=_summary(cards, constant, data),
            findings=(
                *(drop_finding(card, drops, data, self.settings.minimum) for card in cards),
                *undefined_score_findings(cards, data),
            ),
            measures=tuple(measures),
            blocks=tuple(blocks),
        )


def _note_unseen_levels(data: Dataset, context: CheckContext) -> None:
    affected = np.zeros(len(data), dtype=bool)
    columns = []
    for name, values in data.x.items():
        if not is_category(values):
            continue
        codes = values.cat.codes.to_numpy()
        for split in (split for split in context.splits if split.kind == "ood"):
            unseen = (codes[split.test] >= 0) & ~np.isin(codes[split.test], codes[split.train])
            affected[split.test[unseen]] = True
            if unseen.any():
                columns.append(str(name))
    if columns:
        context.note(
            f"{affected.sum():,} rows of left-out environments have a category that training never "
            f"saw, in {format_names(dict.fromkeys(columns))}. They were predicted and scored."
        )


def _headline(card: Scorecard, data: Dataset) -> str:
    """The score to quote, of those that this model's output allows."""
    allowed = data.task.score_names(card.predictions.scale)
    return data.task.headline if data.task.headline in allowed else allowed[0]


def _summary(cards: list[Scorecard], constant: Scorecard, data: Dataset) -> str:
    places = dict(SPLIT_PLACES)
    if data.supplied:
        places["id"] = "in distribution"
    elif data.roles.environment:
        places["id"] += " of the training environments"
    sentences = []
    for score in dict.fromkeys(_headline(card, data) for card in cards):
        for kind, place in places.items():
            values = ", ".join(
                f"{format_estimate(card.overall[kind][score])} for {card.method}"
                for card in cards
                if _headline(card, data) == score and kind in card.overall
            )
            if not values:
                continue
            if guess := constant.overall.get(kind, {}).get(score):
                values += f"; always guessing the same gives {format_number(guess.value)}"
            sentences.append(f"{score_label(score)} {place} is {values}.")
    if data.supplied:
        sentences.append(data.roles.training_statement)
    elif "ood" in constant.overall:
        sentences.append(
            "The guess is each model's own training average, so it can miss elsewhere."
        )
    if data.roles.confounders and any(card.predictions.marginalised for card in cards):
        sentences.append(
            "The refit is scored without what the confounders predict, which it omits on purpose."
        )
    return " ".join(sentences)


def _overall_chart(cards: list[Scorecard], score: str) -> IntervalChart:
    return IntervalChart(
        title=f"{score_label(score)} of each method",
        caption=(
            "In distribution: unseen rows of the environments that a model was trained on. Out of "
            f'distribution: environments that it never saw. "{CONSTANT}" ignores the inputs. '
            "Higher is better, and bars are 95% intervals."
        ),
        axis=score_label(score),
        intervals=tuple(
            Interval.of(card.method, SPLIT_LABELS[kind], scores[score])
            for card in cards
            for kind, scores in card.overall.items()
            if score in scores
        ),
    )


def _overall_table(cards: list[Scorecard]) -> TableBlock:
    kinds = [kind for kind in SPLIT_LABELS if any(kind in card.overall for card in cards)]
    rows = []
    for score in SCORE_NAMES:
        for card in cards:
            found = [card.overall.get(kind, {}).get(score) for kind in kinds]
            if any(found):
                cells = [format_estimate(estimate) if estimate else "" for estimate in found]
                rows.append((score_label(score), card.method, *cells))
    return TableBlock(
        title="All scores",
        caption="With 95% intervals. Lower is better for log loss, Brier score and squared error.",
        columns=("Score", "Method", *(SPLIT_LABELS[kind] for kind in kinds)),
        rows=tuple(rows),
    )


def _environment_chart(cards: list[Scorecard], headline: str, data: Dataset) -> IntervalChart:
    # R² would measure each environment against its own variance.
    score = headline if headline in data.task.drop_scores else data.task.plain_score
    sizes = np.bincount(data.environment)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS]).tolist()
    intervals = []
    for code in shown:
        held = ", held out" if code in data.held_out else ""
        label = f"{data.environments[code]} ({sizes[code]:,} rows{held})"
        for card in cards:
            scores = card.by_environment.get(("ood", code)) or card.by_environment.get(("id", code))
            if scores and score in scores:
                intervals.append(Interval.of(label, card.method, scores[score]))
    title = f"{score_label(score)} in each environment"
    if not data.held_out and not data.supplied:
        title += ", when left out of training"
    caption = f"{which_is_better(score)} Bars are 95% intervals."
    if len(shown) < len(sizes):
        caption += f" These are the {len(shown)} largest of {len(sizes)}."
    return IntervalChart(
        title=title, caption=caption, axis=score_label(score), intervals=tuple(intervals)
    )


def _drop_table(drops: list[Drop], data: Dataset) -> TableBlock:
    def importance(position: int) -> tuple[int, int]:
        return list(OUTCOME_LABELS).index(drops[position].outcome), -drops[position].size.n

    shown = [drops[at] for at in sorted(sorted(range(len(drops)), key=importance)[:_MOST_DROPS])]
    caption = (
        '"Home" is the score on unseen rows of the environments that were trained on while this '
        "one was left out. A positive drop is worse."
    )
    if data.supplied:
        caption += " For your own model it is the score on the other rows."
    if drops[0].score in LOSSES:
        caption += " It is the rise in squared error, as a share of the target's variance."
    if len(shown) < len(drops):
        caption += f" These are the {len(shown)} most important of {len(drops)} comparisons."
    return TableBlock(
        title="Drop in each new environment",
        caption=caption,
        columns=("Method", "Left out", "Score", "Home", "There", "Drop (95% interval)", "Outcome"),
        rows=tuple(
            (
                drop.method,
                f"{len(drop.left_out)} environments"
                if drop.environment is None
                else data.environments[drop.environment],
                score_label(drop.score),
                format_number(drop.home),
                format_number(drop.away),
                format_estimate(drop.size),
                OUTCOME_LABELS[drop.outcome],
            )
            for drop in shown
        ),
    )


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Performance]
