"""Scores of the uncontrolled and the marginalised predictions, as sampled and reweighted."""

from typing import get_args

import numpy as np

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Floats,
    Interval,
    IntervalChart,
    Mask,
    Measure,
    Predictions,
    SplitKind,
)
from auditor.api.confounder_terms import ConfounderTerms
from auditor_plugins.checks.control.reweighting import balancing_weights

_OUTPUTS = {"uncontrolled": "uncontrolled_prediction", "refit": "marginalised"}
_SERIES = {"uncontrolled": "Uncontrolled", "refit": "Refit, marginalised"}
_ROWS = {"id": "In distribution", "ood": "Held-out environments"}
_KNOTS = 1


def compare_scores(
    data: Dataset, refit: Predictions, context: CheckContext
) -> tuple[list[Measure], Block]:
    headline, axis = ("auc", "AUC") if data.classes else ("r2", "R²")
    measures, intervals, remarks = [], [], []
    for kind in get_args(SplitKind):
        rows = data.take(refit.rows(kind))
        if not len(rows):
            continue
        terms = ConfounderTerms.fit(rows.z, _KNOTS)
        complete = terms.complete(rows.z)
        weights = balancing_weights(rows.take(complete), terms)
        views: list[tuple[str, str, Mask, Floats | None]]
        views = [("", _ROWS[kind], np.ones(len(rows), dtype=bool), None)]
        if weights is None:
            remarks.append(f"{_ROWS[kind]}: the rows overlap too little to be reweighted.")
        else:
            views.append(("reweighted_", f"{_ROWS[kind]}, reweighted", complete, weights))
            worth = weights.sum() ** 2 / (weights @ weights)
            remarks.append(f"{_ROWS[kind]}: {len(weights):,} rows count as {worth:,.0f}.")
        for prefix, label, chosen, weights in views:
            for method, output in _OUTPUTS.items():
                prediction = refit.output(kind, output)[chosen]
                scores = context.score(rows.take(chosen), prediction, weights)
                measures += [
                    Measure.of(prefix + name, score, method=method, split=kind)
                    for name, score in scores.items()
                ]
                intervals.append(Interval.of(label, _SERIES[method], scores[headline]))
    caption = (
        "Reweighted rows stand for a population in which the confounders say nothing about the "
        "target. A model that leans on a confounder looks better as sampled, and worse there. "
    )
    chart = IntervalChart(
        title="Scores with and without control",
        caption=caption + " ".join(remarks),
        axis=axis,
        intervals=tuple(intervals),
    )
    return measures, chart
