"""The summary, charts and tables of the check `performance`."""

import numpy as np

from auditor.api import (
    OUTCOME_LABELS,
    Block,
    Dataset,
    Estimate,
    Interval,
    IntervalChart,
    Scorecard,
    SplitKind,
    TableBlock,
    format_count,
    format_estimate,
    format_number,
)
from auditor.api.formats import capitalised
from auditor.api.scorecard import (
    CONSTANT,
    SPLIT_LABELS,
    by_horizon,
    score_label,
    split_labels,
    split_places,
)
from auditor.api.stats import FEWEST_UNITS, SCORE_NAMES
from auditor.api.thresholds import given_thresholds
from auditor_plugins.shared.drops.sides import has_skewed_target
from auditor_plugins.shared.drops.verdicts import ModelDrops

Within = dict[tuple[str, SplitKind, str], Estimate]
"""Scores within environments, by method, kind of split and name."""
_MOST_ENVIRONMENTS = 40
_MOST_DROPS = 40
_WORTH_A_MENTION = 0.01
_GUESSING = {"auc": 0.5, "r2": 0.0, "rank_correlation": 0.0}


def leading_scores(card: Scorecard, data: Dataset) -> tuple[str, ...]:
    """The scores to quote, of those that this model's output allows."""
    if not data.classes:
        return ("r2", "rank_correlation") if has_skewed_target(data) else ("r2",)
    if card.predictions.scale != "label":
        return ("auc",)
    return ("sensitivity", "specificity") if len(data.classes) == 2 else ("balanced_accuracy",)


def summary(cards: list[Scorecard], within: Within, rate: Estimate | None, data: Dataset) -> str:
    """`rate` is that of a binary outcome over all the rows."""
    places = split_places(data)
    if data.roles.environment and not data.supplied:
        places["id"] += " of the training environments"
    sentences = []
    for score, own in _by_leading_score(cards, data).items():
        for kind, place in places.items():
            pooled = {c.method: c.overall[kind][score] for c in own if kind in c.overall}
            if not pooled:
                continue
            values = ", ".join(f'{format_estimate(e)} for "{name}"' for name, e in pooled.items())
            sentences.append(f"{score_label(score)}{by_horizon(data)} {place} is {values}.")
            inside = {name: within.get((name, kind, score), e) for name, e in pooled.items()}
            if any(abs(inside[n].value - pooled[n].value) > _WORTH_A_MENTION for n in pooled):
                values = ", ".join(format_number(each.value) for each in inside.values())
                sentences.append(f"Within an environment it is {values}.")
        if score == "auc":
            sentences.append("Guessing gives 0.5.")
    if len(data.environments) > 1:
        sentences.append("These intervals are for these environments, and no range for a new one.")
    if rate and (data.follow_up or data.roles.weight):
        what = f"risk of the event{by_horizon(data)}" if data.follow_up else "rate of the outcome"
        sentences.append(
            f"The {'weighted ' if data.roles.weight else ''}{what} is {rate.value:.2%} (95% "
            f"interval {rate.low:.2%} to {rate.high:.2%})."
        )
    elif data.roles.weight:
        sentences.append(f'Every score is weighted by "{data.roles.weight}".')
    if data.supplied:
        sentences.append(data.roles.training_statement)
    if data.roles.confounders and any(card.predictions.marginalised for card in cards):
        sentences.append(
            "The refit is scored without what the confounders predict, which it omits on purpose."
        )
    return " ".join(sentences)


def exhibits(
    cards: list[Scorecard], constant: Scorecard, drops: list[ModelDrops], data: Dataset
) -> list[Block]:
    """`data` also has any rows that were censored before the horizon, so that they are counted."""
    scores = list(_by_leading_score(cards, data))
    overall = [_overall_chart(cards, score, data) for score in scores]
    places = [_environment_chart(cards, s, data) for s in scores if len(data.environments) > 1]
    # One point says no more than the table does.
    blocks: list[Block] = [chart for chart in overall if len(chart.intervals) > 1]
    blocks.insert(1, _overall_table([*cards, constant], scores, data))
    blocks += [chart for chart in places if chart.intervals]
    if any(drop.is_tested for model in drops for drop in model.each):
        blocks.append(_drop_table(drops, data))
    return blocks


def _by_leading_score(cards: list[Scorecard], data: Dataset) -> dict[str, list[Scorecard]]:
    found: dict[str, list[Scorecard]] = {}
    for card in cards:
        for score in leading_scores(card, data):
            found.setdefault(score, []).append(card)
    return found


def _is_defined(estimate: Estimate | None) -> bool:
    return estimate is not None and not np.isnan(estimate.value)


def _overall_chart(cards: list[Scorecard], score: str, data: Dataset) -> IntervalChart:
    splits = (
        "In distribution: unseen rows of the environments that a model was trained on. Out of "
        "distribution: environments that it never saw."
    )
    if data.supplied:
        splits = "For your own model, out of distribution is the held-out rows, and in is the rest."
    if data.external:
        splits = "Every environment is held out."
    return IntervalChart(
        title=f"{score_label(score)}{by_horizon(data)} of each method",
        supports=("beats-constant", "collapsed"),
        caption=f"{splits} Higher is better, and bars are 95% intervals.",
        axis=score_label(score),
        intervals=tuple(
            Interval.of(card.method, split_labels(data)[kind], scores[score])
            for card in cards
            for kind, scores in card.overall.items()
            if _is_defined(scores.get(score))
        ),
        reference=_GUESSING.get(score),
    )


def _overall_table(cards: list[Scorecard], leading: list[str], data: Dataset) -> TableBlock:
    given = given_thresholds(data, cards[0].predictions)
    calls = f" Rows are called positive at your threshold of {given[0].words}." if given else ""
    kinds = [kind for kind in SPLIT_LABELS if any(kind in card.overall for card in cards)]
    rows = []
    for score in dict.fromkeys([*leading, *SCORE_NAMES]):
        for card in cards:
            found = [card.overall.get(kind, {}).get(score) for kind in kinds]
            if any(map(_is_defined, found)):
                cells = [format_estimate(e) if e and _is_defined(e) else "" for e in found]
                rows.append((score_label(score), card.method, *cells))
    return TableBlock(
        title=f"All scores{by_horizon(data)}",
        caption=(
            "With 95% intervals. Lower is better for log loss, Brier score and squared error. "
            f'"{CONSTANT}" always predicts the average of the training rows.{calls}'
        ),
        columns=("Score", "Method", *(split_labels(data)[kind] for kind in kinds)),
        rows=tuple(rows),
    )


def _environment_chart(cards: list[Scorecard], score: str, data: Dataset) -> IntervalChart:
    sizes = np.bincount(data.environment)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS]
    # The R² of a few rows can be so far below zero that it hides all the others.
    if score == "r2" and (sizes >= FEWEST_UNITS).any():
        largest = largest[sizes[largest] >= FEWEST_UNITS]
    intervals = []
    for code in np.sort(largest).tolist():
        held = ", held out" if code in data.held_out else ""
        label = f"{data.environments[code]} ({sizes[code]:,} rows{held})"
        for card in cards:
            scores = card.by_environment.get(("ood", code)) or card.by_environment.get(("id", code))
            if scores and _is_defined(scores.get(score)):
                intervals.append(Interval.of(label, card.method, scores[score]))
    title = f"{score_label(score)}{by_horizon(data)} in each environment"
    if not data.held_out and not data.supplied:
        title += ", when left out of training"
    caption = "Higher is better. Bars are 95% intervals."
    if score == "r2":
        caption += " Each environment's own mean would score 0."
    if len(largest) < len(sizes):
        caption += f" These are the {len(largest)} largest of {len(sizes)}."
    return IntervalChart(
        title=title,
        caption=caption,
        supports=("performance-drop",),
        axis=score_label(score),
        intervals=tuple(intervals),
    )


def _drop_table(models: list[ModelDrops], data: Dataset) -> TableBlock:
    every = [(model.method, drop) for model in models for drop in (*model.means, *model.each)]
    drops = [(method, drop) for method, drop in every if drop.is_tested]

    def importance(position: int) -> tuple[int, int]:
        drop = drops[position][1]
        return list(OUTCOME_LABELS).index(drop.outcome), -drop.size.n

    shown = [drops[at] for at in sorted(sorted(range(len(drops)), key=importance)[:_MOST_DROPS])]
    caption = (
        '"Home" is the mean score within the environments that were trained on while this one was '
        "left out, on unseen rows. A positive drop is worse."
    )
    if data.external:
        caption = (
            '"Home" is the mean score within the other environments. A positive drop is worse.'
        )
    elif data.supplied:
        caption += " For your own model, home is the other rows."
    if any(drop.threshold and not drop.score.threshold for _, drop in shown):
        rows = "all rows" if data.external else "the training rows"
        caption += f" The threshold is the outcome's rate in {rows}."
    if any(m.predictions.scale == "mean" and d.score.is_recall for m in models for d in m.each):
        caption += (
            " A drop at a threshold of probabilities counts only as far as recalibrating in that "
            "environment would undo it."
        )
    if any(drop.thinned for _, drop in shown):
        caption += " A drop counts only as far as it remains with the counts at home made as low."
    if len(shown) < len(drops):
        caption += f" These are the {len(shown)} most important of {len(drops)} comparisons."
    if untested := len(every) - len(drops):
        caption += f" Too few outcomes left {format_count(untested, 'more comparison')} untested."
    return TableBlock(
        title="Drop in each new environment",
        caption=caption,
        columns=("Method", "Left out", "Score", "Home", "There", "Drop (95% interval)", "Outcome"),
        rows=tuple(
            (
                method,
                f"Mean of {len(drop.environments)}"
                if len(drop.environments) > 1
                else data.environments[drop.environments[0]],
                capitalised(drop.score.words)
                + (f" at {drop.score.threshold.words}" if drop.score.threshold else ""),
                format_number(drop.home.value),
                format_number(drop.away.value),
                format_estimate(drop.size),
                OUTCOME_LABELS[drop.outcome],
            )
            for method, drop in shown
        ),
    )
