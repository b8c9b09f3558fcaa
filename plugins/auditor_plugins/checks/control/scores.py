"""Scores of the uncontrolled and the controlled predictions, as sampled and reweighted."""

from typing import get_args

import numpy as np
from scipy import optimize, special, stats

from auditor.api import (
    Block,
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
from auditor.api.stats import SCORE_NAMES, normal_scores, whitening

_ROWS = {"id": "In distribution", "ood": "Held-out environments"}
_KNOTS = 1
_FEWEST_EFFECTIVE_ROWS = 20
_LARGEST_CORRELATION_LEFT = 0.1


def compare_scores(data: Dataset, predictions: Predictions) -> tuple[list[Measure], Block]:
    """Every score of both models, and a chart of the one that least depends on the target."""
    method, task = predictions.request.method, data.task
    series = method.capitalize() + (", marginalised" if predictions.marginalised else "")
    measures, intervals, remarks = [], [], []
    for kind in get_args(SplitKind):
        rows = data.take(predictions.rows(kind))
        if not len(rows):
            continue
        records = [f.control for f in predictions.fits if f.control and f.split.kind == kind]
        uncontrolled = np.concatenate([record.uncontrolled for record in records])
        models = (
            (records[0].baseline or f"{method}, uncontrolled", "Uncontrolled", uncontrolled),
            (method, series, predictions.scored(kind)),
        )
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
            for id, name, prediction in models:
                scores = task.scores(rows.y[chosen], prediction[chosen], rows.unit[chosen], weights)
                measures += [
                    Measure.of(prefix + score, estimate, method=id, split=kind)
                    for score, estimate in scores.items()
                ]
                intervals.append(Interval.of(label, name, scores[task.skill]))
    caption = (
        "Reweighted rows stand for a population in which the confounders say nothing about the "
        "target. A model that leans on a confounder looks better as sampled, and worse there. "
    )
    chart = IntervalChart(
        title="Scores with and without control",
        caption=caption + " ".join(remarks),
        axis=SCORE_NAMES[task.skill],
        intervals=tuple(intervals),
    )
    return measures, chart


def balancing_weights(rows: Dataset, terms: ConfounderTerms) -> Floats | None:
    """(n,) weights with a mean of 1, under which the confounders say nothing about the target.

    They are the most even ones (entropy balancing) that keep the distributions of the target and
    of b(z), and leave the target's normal score uncorrelated with every column of b(z). None if
    the rows overlap too little for that. Every confounder must be known in every row.
    """
    if len(rows) < _FEWEST_EFFECTIVE_ROWS or np.ptp(rows.y) == 0:
        return None
    basis = terms.basis(rows.z)
    basis -= basis.mean(axis=0)
    basis = basis @ whitening(basis)
    # Plain ranks would leave the extremes tied to z, and they weigh most in a squared error.
    target = stats.zscore(normal_scores(rows.y))[:, None]
    moments = np.hstack([target, target**2 - 1, basis, target * basis])

    def dual(tilt: Floats) -> tuple[float, Floats]:
        # The ridge keeps the weights finite where exact balance is impossible.
        logits, ridge = moments @ tilt, 0.5 / len(rows)
        value = special.logsumexp(logits) + ridge * tilt @ tilt / 2
        return value, special.softmax(logits) @ moments + ridge * tilt

    tilt = optimize.minimize(dual, np.zeros(moments.shape[1]), jac=True, method="L-BFGS-B").x
    shares = special.softmax(moments @ tilt)
    balanced = np.linalg.norm(shares @ (target * basis)) <= _LARGEST_CORRELATION_LEFT
    enough = 1 / (shares @ shares) >= _FEWEST_EFFECTIVE_ROWS
    return len(rows) * shares if balanced and enough else None
