"""The section's charts and tables."""

import numpy as np

from auditor.api import (
    OUTCOME_LABELS,
    Block,
    Dataset,
    Interval,
    IntervalChart,
    SplitKind,
    TableBlock,
    format_estimate,
    format_number,
)
from auditor_plugins.checks.performance.findings import JudgedDrop
from auditor_plugins.checks.performance.scorecard import CONSTANT, SCORE_NAMES, Scorecard, heading

_SPLITS: dict[SplitKind, str] = {"id": "In distribution", "ood": "Out of distribution"}
_MOST_ENVIRONMENTS = 40
_MOST_DROPS = 40


def exhibits(cards: list[Scorecard], judged: list[JudgedDrop], data: Dataset) -> list[Block]:
    """`cards` ends with the constant predictor's."""
    headlines = list(dict.fromkeys(card.headline for card in cards[:-1]))
    blocks: list[Block] = [_overall_chart(cards, score) for score in headlines]
    blocks.append(_overall_table(cards))
    if data.roles.environment:
        blocks += [_environment_chart(cards, data, s if data.classes else "mse") for s in headlines]
    if judged:
        blocks.append(_drop_table(judged, data))
    return blocks


def _overall_chart(cards: list[Scorecard], score: str) -> IntervalChart:
    return IntervalChart(
        title=f"{heading(score)} of each method",
        caption=(
            "In distribution: unseen rows of the environments that a model was trained on. Out of "
            f'distribution: environments that it never saw. "{CONSTANT}" ignores the inputs. '
            "Higher is better, and bars are 95% intervals."
        ),
        axis=heading(score),
        intervals=tuple(
            Interval.of(card.method, _SPLITS[kind], scores[score])
            for card in cards
            for kind, scores in card.overall.items()
            if score in scores
        ),
    )


def _overall_table(cards: list[Scorecard]) -> TableBlock:
    kinds = [kind for kind in _SPLITS if any(kind in card.overall for card in cards)]
    rows = []
    for score in SCORE_NAMES:
        for card in cards:
            found = [card.overall.get(kind, {}).get(score) for kind in kinds]
            if any(found):
                cells = [format_estimate(estimate) if estimate else "" for estimate in found]
                rows.append((heading(score), card.method, *cells))
    return TableBlock(
        title="All scores",
        caption="With 95% intervals. Lower is better for log loss, Brier score and squared error.",
        columns=("Score", "Method", *(_SPLITS[kind] for kind in kinds)),
        rows=tuple(rows),
    )


def _environment_chart(cards: list[Scorecard], data: Dataset, score: str) -> IntervalChart:
    sizes = np.bincount(data.environment)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS]).tolist()
    some = f" These are the {len(shown)} largest of {len(sizes)}." * (len(shown) < len(sizes))
    intervals = []
    for code in shown:
        held = ", held out" * (code in data.held_out)
        label = f"{data.environments[code]} ({sizes[code]:,} rows{held})"
        for card in cards:
            scores = card.by_environment.get(("ood", code)) or card.by_environment.get(("id", code))
            if scores and score in scores:
                intervals.append(Interval.of(label, card.method, scores[score]))
    in_turn = not data.held_out and not data.supplied
    return IntervalChart(
        title=f"{heading(score)} in each environment" + ", when left out of training" * in_turn,
        caption=f"{'Higher' if data.classes else 'Lower'} is better. Bars are 95% intervals.{some}",
        axis=heading(score),
        intervals=tuple(intervals),
    )


def _drop_table(judged: list[JudgedDrop], data: Dataset) -> TableBlock:
    def importance(position: int) -> tuple[int, int]:
        each = judged[position]
        return list(OUTCOME_LABELS).index(each.outcome), -each.drop.away.n

    shown = [judged[at] for at in sorted(sorted(range(len(judged)), key=importance)[:_MOST_DROPS])]
    caption = (
        '"Home" is the score on unseen rows of the environments that were trained on while this '
        "one was left out. A positive drop is worse."
    )
    if data.supplied:
        caption += " For your own model it is the score on the other rows."
    if not data.classes:
        caption += " It is the rise in squared error, as a share of the target's variance."
    if len(shown) < len(judged):
        caption += f" These are the {len(shown)} most important of {len(judged)} comparisons."
    return TableBlock(
        title="Drop in each new environment",
        caption=caption,
        columns=("Method", "Left out", "Score", "Home", "There", "Drop (95% interval)", "Outcome"),
        rows=tuple(
            (
                each.drop.method,
                f"{len(each.drop.left_out)} environments"
                if each.drop.environment is None
                else data.environments[each.drop.environment],
                heading(each.drop.score),
                format_number(each.drop.home.value),
                format_number(each.drop.away.value),
                format_estimate(each.drop.size),
                OUTCOME_LABELS[each.outcome],
            )
            for each in shown
        ),
    )
