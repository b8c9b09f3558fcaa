"""Scores of the uncontrolled and the controlled predictions, as sampled and reweighted."""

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
from auditor.api.stats import SCORE_NAMES

_ROWS = {"id": "In distribution", "ood": "Held-out environments"}


def uncontrolled(predictions: Predictions) -> Predictions:
    """Those of a controlling method's stand-in for an ordinary model, under the stand-in's name."""
    records = [(fit, fit.control) for fit in predictions.fits if fit.control]
    name = records[0][1].baseline or f"{predictions.request.method}, uncontrolled"
    fits = (Fit(fit.split, {"prediction": record.uncontrolled}, {}) for fit, record in records)
    return Predictions(FitRequest(name), tuple(fits))


def compare_scores(data: Dataset, predictions: Predictions) -> tuple[list[Measure], Block]:
    """Every score of both models, and a chart of the one that least depends on the target."""
    method, task = predictions.request.method, data.task
    series = method.capitalize() + (", marginalised" if predictions.marginalised else "")
    plain = uncontrolled(predictions)
    measures, intervals, remarks = [], [], []
    for kind in get_args(SplitKind):
        rows = data.take(predictions.rows(kind))
        if not len(rows):
            continue
        models = (
            (plain.request.method, "Uncontrolled stand-in", plain.scored(kind)),
            (method, series, predictions.scored(kind)),
        )
        balance = balancing_weights(rows)
        views: list[tuple[str, str, Floats | None]] = [("", _ROWS[kind], None)]
        if balance.obstacle:
            remarks.append(f"{_ROWS[kind]}: not reweighted, because {balance.obstacle}.")
        else:
            views.append(("reweighted_", f"{_ROWS[kind]}, reweighted", balance.weights))
            worth = balance.effective_units
            remarks.append(f"{_ROWS[kind]}: {len(rows):,} rows count as {worth:,.0f}.")
        for prefix, label, weights in views:
            for id, name, prediction in models:
                scores = task.scores(rows.y, prediction, rows.unit, weights)
                measures += [
                    Measure.of(prefix + score, estimate, method=id, split=kind)
                    for score, estimate in scores.items()
                ]
                intervals.append(Interval.of(label, name, scores[task.skill]))
    caption = (
        "Reweighted rows stand for a population in which the confounders say nothing about the "
        "target, even through the inputs. The stand-in is the same model without control. "
    )
    chart = IntervalChart(
        title="Scores with and without control",
        supports=("omitted-variable-bias", "confounded-skill"),
        caption=caption + " ".join(remarks),
        axis=SCORE_NAMES[task.skill],
        intervals=tuple(intervals),
    )
    return measures, chart
