"""Scores of the uncontrolled and the controlled predictions, as sampled and reweighted."""

from dataclasses import replace
from typing import get_args

from auditor.api import (
    Block,
    Dataset,
    Fit,
    FitRequest,
    Floats,
    Interval,
    IntervalChart,
    Measure,
    Predictions,
    SplitKind,
    balancing_weights,
)
from auditor.api.scorecard import SCORES_OF_CALLS
from auditor.api.stats import SCORE_NAMES
from auditor.api.thresholds import given_thresholds
from auditor_plugins.checks.control.findings import BIAS, SKILL

_ROWS = {"id": "In distribution", "ood": "Held-out environments"}


def uncontrolled(predictions: Predictions) -> Predictions:
    """Those of a controlling method's stand-in for an ordinary model, under the stand-in's name."""
    records = [(fit, fit.control) for fit in predictions.fits if fit.control]
    name = records[0][1].baseline or f"{predictions.request.method}, uncontrolled"
    fits = (Fit(fit.split, {"prediction": record.uncontrolled}, {}) for fit, record in records)
    return Predictions(FitRequest(name), tuple(fits))


def compare_scores(data: Dataset, predictions: Predictions) -> tuple[list[Measure], Block | None]:
    """Every score of both models, and a chart of the one that least depends on the target.

    Rows are called positive at the user's first threshold, if there is one.
    """
    method, task = predictions.request.method, data.task
    series = method.capitalize() + (", marginalised" if predictions.marginalised else "")
    plain = uncontrolled(predictions)
    given = next(iter(given_thresholds(data, predictions)), None)
    cut, at = (given.cut, dict.fromkeys(SCORES_OF_CALLS, given.value)) if given else (None, {})
    measures, intervals, remarks = [], [], []
    for kind in get_args(SplitKind):
        rows = replace(data, x=data.x[[]]).take(predictions.rows(kind))
        if not len(rows):
            continue
        models = (
            (plain.request.method, "Uncontrolled stand-in", plain.scored(kind)),
            (method, series, predictions.scored(kind)),
        )
        balance = balancing_weights(rows)
        views: list[tuple[str, str, Floats | None]] = [("", _ROWS[kind], rows.weight)]
        if balance.obstacle:
            remarks.append(f"{_ROWS[kind]}: not reweighted, because {balance.obstacle}.")
        else:
            views.append(("reweighted_", f"{_ROWS[kind]}, reweighted", balance.weights))
            worth = balance.effective_units
            remarks.append(f"{_ROWS[kind]}: {len(rows):,} rows count as {worth:,.0f}.")
        for prefix, label, weights in views:
            for id, name, prediction in models:
                scores = task.scores(rows.y, prediction, rows.unit, weights, threshold=cut)
                measures += [
                    Measure.of(
                        prefix + score, estimate, method=id, split=kind, threshold=at.get(score)
                    )
                    for score, estimate in scores.items()
                ]
                if not scores[task.skill].undefined_because:
                    intervals.append(Interval.of(label, name, scores[task.skill]))
    caption = (
        "Reweighted rows stand for a population in which the confounders say nothing about the "
        "target, even through the inputs. The stand-in is the same model without control. "
    )
    chart = IntervalChart(
        title="Scores with and without control",
        caption=caption + " ".join(remarks),
        axis=SCORE_NAMES[task.skill],
        intervals=tuple(intervals),
        supports=(BIAS, SKILL),
    )
    return measures, chart if intervals else None
