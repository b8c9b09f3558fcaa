"""The five shift measures from held-out log-likelihoods of the environment.

Each is a difference between two of log p(e), log p(e|x), log p(e|y) and log p(e|x,y), so the chain
rule holds exactly.
"""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from auditor.api import Context, Estimate, Floats, Information, Sample
from auditor.api.stats import (
    BITS_PER_NAT,
    effective_units,
    entropy,
    gapless,
    near_normal,
    relative_weights,
    sample_units,
)
from auditor_plugins.estimators.crossfit.fold import gain
from auditor_plugins.estimators.crossfit.held_out import CrossFitted, cross_fit
from auditor_plugins.estimators.crossfit.residual_tests import shift_p_values

_FEWEST_UNITS = 10
_Amount = TypeVar("_Amount", float, Floats)


def estimate(whole: Sample, max_rows: int, context: Context) -> Information:
    sample = _prepare(whole, max_rows, context.seed)
    rows, units = len(sample.y), effective_units(sample.unit, sample.weight)
    notes = []
    if rows < len(whole.y):
        notes.append(
            f"Shift was estimated on a random sample of {rows:,} of {len(whole.y):,} rows."
        )
    if units < _FEWEST_UNITS or sample.environment.max() == 0:
        reason = "there are too few independent rows or subjects to compare environments"
        unknown = Estimate.undefined(reason, rows)
        return Information(unknown, unknown, unknown, unknown, unknown, math.nan, tuple(notes))

    folds = 5 if rows < 5000 else 3
    held = cross_fit(sample, folds, context)
    estimates = _estimates(sample, held, folds)
    return Information(**estimates, overlap=_overlap(sample, held), notes=tuple(notes))


def _estimates(sample: Sample, held: CrossFitted, folds: int) -> dict[str, Estimate]:
    rows, units = len(sample.y), effective_units(sample.unit, sample.weight)
    p_values = shift_p_values(sample, held)
    values, scores = _gains(sample, held)
    on_train = _by_chain_rule(*held.on_train.T)

    # A model with k parameters loses about k/2n nats to estimation, so a shift of that size could
    # be present and still not show. The upper bound allows for it.
    cost = int(sample.environment.max()) * BITS_PER_NAT / (2 * units * (1 - 1 / folds))
    # Information grows with the square of a difference, so near zero its standard error vanishes.
    # A difference of two standard errors is still worth this much.
    floor = 2**2 * BITS_PER_NAT / (2 * units)
    for_y = int(sample.y.max()) if sample.discrete else 2
    for_x = int(held.columns.max())
    parameters = _by_chain_rule(for_y, for_x, for_x + for_y * (for_x + 1))
    estimates = {}
    for name, value in values.items():
        mean = Estimate.mean(scores[name], sample.unit, sample.weight)
        half = mean.high - mean.value
        most = entropy(sample.environment, sample.weight)
        if sample.discrete and name in ("label", "concept"):
            most = min(most, entropy(sample.y, sample.weight))
        value = min(value, most)
        # What was added only to keep the chain rule is no evidence for this measure.
        seen = min(value, mean.value)
        # The error grows with the root of the value, so the lower end is found on that scale.
        low = (seen - half / 2) ** 2 / seen if seen > half / 2 and p_values[name] < 0.05 else 0.0
        # Curves and trees have no count of parameters. On its training rows a model gains as much
        # as it loses on new ones, so half of the gap between the two is its loss.
        optimism = on_train[name].mean() - mean.value
        high = min(most, value + half + floor + max(cost * parameters[name], optimism / 2))
        estimates[name] = Estimate(
            value, low, float(high), p_values[name], rows, mean.standard_error
        )
    return estimates


def _prepare(sample: Sample, max_rows: int, seed: int) -> Sample:
    """At most about `max_rows` rows, with gapless codes, and target and weights standardised."""
    kept = sample_units(sample.unit, max_rows, seed, fewest=_FEWEST_UNITS)
    weight = None if sample.weight is None else relative_weights(sample.weight[kept], kept.sum())
    return replace(
        sample,
        x=sample.x[kept],
        y=gapless(sample.y[kept]) if sample.discrete else near_normal(sample.y[kept], weight),
        environment=gapless(sample.environment[kept]),
        unit=gapless(sample.unit[kept]),
        weight=weight,
    )


def _by_chain_rule(label: _Amount, covariate: _Amount, dataset: _Amount) -> dict[str, _Amount]:
    return {
        "label": label,
        "covariate": covariate,
        "conditional_covariate": dataset - label,
        "concept": dataset - covariate,
        "dataset": dataset,
    }


def _gains(sample: Sample, held: CrossFitted) -> tuple[dict[str, float], dict[str, Floats]]:
    """Each measure, and the per-row scores that give its standard error."""
    label, covariate, dataset = (
        gain(given, held.prior, sample.environment)
        for given in (held.given_y, held.given_x, held.given_xy)
    )
    scores = _by_chain_rule(label, covariate, dataset)
    # Information is never negative, and X and Y together say at least as much as Y alone. Raising
    # the parts of the joint model in proportion keeps the chain rule.
    means = {name: float(np.average(each, weights=sample.weight)) for name, each in scores.items()}
    from_y, from_x, beyond_x = (max(0.0, means[k]) for k in ("label", "covariate", "concept"))
    if means["covariate"] < 0:
        beyond_x = max(0.0, min(beyond_x, means["dataset"]))
    if from_x + beyond_x < from_y:
        from_x *= from_y / (from_x + beyond_x) if from_x else 0.0
        beyond_x = from_y - from_x
    return _by_chain_rule(from_y, from_x, max(from_y, from_x + beyond_x)), scores


def _overlap(sample: Sample, held: CrossFitted) -> float:
    """The least, over environments, of the share of Var(1[e]) that is left once x is known."""
    share = np.bincount(sample.environment, sample.weight) / len(sample.y)
    member = sample.environment[:, None] == np.arange(len(share))
    left = np.average((member - np.exp(held.given_x)) ** 2, axis=0, weights=sample.weight)
    return min(1.0, float((left / (share * (1 - share))).min()))
