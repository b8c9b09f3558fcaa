"""The six terms and I(Y;Ŷ) of one method, in and out of distribution."""

import math
from dataclasses import replace
from typing import get_args

import numpy as np

from auditor.api import (
    Context,
    Dataset,
    Decomposition,
    Estimate,
    Fit,
    Ints,
    Predictions,
    Sample,
    SplitKind,
    count_distinct,
)
from auditor_plugins.checks.decomposition.averaging import never_negative, weighted_sum
from auditor_plugins.checks.decomposition.identity import (
    FROM_ENVIRONMENT,
    HALVES,
    PREDICTIVE,
    TERMS,
)
from auditor_plugins.checks.decomposition.representation import predicted, reduced_features

Terms = dict[str, Estimate]
"""In bits, by measure name. An undefined one is NaN, and says why."""

ONE_ENVIRONMENT = "the rows that each fit scored come from one environment"
_FEWEST_UNITS = 30
_MOST_ENVIRONMENTS = 12
_NAMES = (PREDICTIVE, *(term.name for term in TERMS))


def terms_by_split(
    predictions: Predictions,
    data: Dataset,
    context: Context,
    max_rows: int = 20_000,
    components: int = 8,
) -> dict[SplitKind, Terms]:
    """Computed for each fit, whose features have their own coordinates, and averaged by rows.

    Each kind of split uses about `max_rows` rows at most, the same ones for every method. A check
    that calls this sets `uses_estimator`.
    """
    by_split = {}
    for kind in get_args(SplitKind):
        scored = predictions.rows(kind)
        if not len(scored):
            continue
        if predictions.scale == "score" and data.classes:
            by_split[kind] = _undefined(_NAMES, "the model gives a score but predicts no class")
            continue
        share = min(1.0, max_rows / len(scored))
        if share < 1:
            context.note(
                f"The decomposition used a random sample of about {max_rows:,} of the "
                f"{len(scored):,} rows scored {'in' if kind == 'id' else 'out of'} distribution."
            )
        fits = [fit for fit in predictions.fits if fit.split.kind == kind]
        by_split[kind] = _average(fits, data, share, components, context)
    return by_split


def _average(
    fits: list[Fit], data: Dataset, share: float, components: int, context: Context
) -> Terms:
    parts: list[Decomposition] = []
    sizes, several = [], False
    for fit in fits:
        kept = _sampled(data.unit[fit.split.test], share, context.seed)
        rows = fit.split.test[kept]
        if count_distinct(data.unit[rows]) < _FEWEST_UNITS:
            continue
        prediction = fit.outputs.get("marginalised", fit.outputs["prediction"])[kept]
        features = fit.outputs["features"][kept] if "features" in fit.outputs else None
        if features is not None and not np.isfinite(features).all():
            return _undefined(_NAMES, "the model's features hold NaN or infinite values")
        discrete = bool(data.classes)
        phi = reduced_features(prediction, features, discrete, components)
        environment = _pooled(data.environment[rows], context)
        sample = Sample(phi, data.y[rows], discrete, environment, data.unit[rows])
        parts.append(
            context.estimator().decompose(sample, predicted(prediction, discrete), context)
        )
        sizes.append(len(rows))
        several |= bool(np.ptp(environment))
    too_few = f"scored fewer than {_FEWEST_UNITS} independent rows"
    if not parts:
        return _undefined(_NAMES, f"each fit {too_few}")
    if len(parts) < len(fits):
        context.note(f"The decomposition leaves out the fits that {too_few}.")
    for note in (note for part in parts for note in part.notes):
        context.note(note)

    each = {name: [getattr(part, name) for part in parts] for name in _NAMES}
    if failed := [e for estimates in each.values() for e in estimates if math.isnan(e.value)]:
        return _undefined(_NAMES, failed[0].undefined_because or "the estimator gave no value")
    weights = [size / sum(sizes) for size in sizes]
    terms = never_negative({name: weighted_sum(each[name], weights) for name in _NAMES})
    if not several:
        return terms | _undefined(tuple(term.name for term in HALVES), ONE_ENVIRONMENT)
    return terms | {FROM_ENVIRONMENT: _sum_of_halves(terms)}


def _sum_of_halves(terms: Terms) -> Estimate:
    """Its interval is that of I(Y;E) − I(Y;E|φ), which it equals, taken as if independent."""
    value = sum(term.weight * terms[term.name].value for term in HALVES)
    label = terms["label_shift"]
    same = weighted_sum([label, terms["concept_shift"]], [1.0, -1.0])
    move = value - same.value
    return replace(same, value=value, low=same.low + move, high=same.high + move, n=label.n)


def _undefined(names: tuple[str, ...], reason: str) -> Terms:
    return dict.fromkeys((*names, FROM_ENVIRONMENT), Estimate(math.nan, undefined_because=reason))


def _sampled(unit: Ints, share: float, seed: int) -> Ints:
    """Positions of about this share of the rows, with subjects kept whole."""
    units, codes = np.unique(unit, return_inverse=True)
    rank = np.random.default_rng(seed).permutation(len(units))[codes]
    return np.flatnonzero(rank < max(2 * _FEWEST_UNITS, share * len(units)))


def _pooled(environment: Ints, context: Context) -> Ints:
    """Codes from 0, the largest environment first."""
    _, codes, sizes = np.unique(environment, return_inverse=True, return_counts=True)
    if len(sizes) > _MOST_ENVIRONMENTS:
        context.note(
            f"The decomposition takes all but the {_MOST_ENVIRONMENTS - 1} largest environments "
            "among a fit's scored rows as one."
        )
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.asarray(rank[codes].clip(max=_MOST_ENVIRONMENTS - 1))
