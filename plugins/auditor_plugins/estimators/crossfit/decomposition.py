"""The decomposition's terms, as differences of log-likelihoods under one joint model.

A model with k parameters scores about k/2n nats too low on n new rows, and as much too high on its
own. So each row is scored once each way, and the mean of the two has no bias of that order. That
matters here, where one fit may have scored only a hundred rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import Context, Decomposition, Estimate, Floats, Mask, Sample
from auditor.api.stats import (
    BITS_PER_NAT,
    assign_folds,
    effective_units,
    gapless,
    near_normal,
    normal_scores,
    relative_weights,
)
from auditor_plugins.estimators.crossfit.basis_ridge import Basis
from auditor_plugins.estimators.crossfit.joint_model import JointModel


def decompose(sample: Sample, prediction: NDArray[Any], context: Context) -> Decomposition:
    y, environment, unit = gapless(sample.y), gapless(sample.environment), gapless(sample.unit)
    weight = None if sample.weight is None else relative_weights(sample.weight, len(y))
    sample = replace(sample, environment=environment, unit=unit, weight=weight)
    only_score = sample.x.shape[1] == 1
    if sample.discrete or not y.any():
        sample, prediction = replace(sample, y=y, discrete=True), gapless(prediction) * y.any()
    else:
        untied = _untied(sample.y, context.seed)
        sample = replace(sample, y=near_normal(untied, weight))
        if np.corrcoef(sample.y, untied)[0, 1] < 0.9999:
            # Ŷ is reshaped as Y was, so that a straight line still relates the two.
            prediction = normal_scores(prediction, weight)
            sample = replace(sample, x=sample.x.assign(reshaped=prediction))

    first = assign_folds(unit, 2, context.seed, environment) == 0
    basis, narrow = Basis.of(sample.x, context.seed), None
    if not (sample.discrete or only_score):
        narrow = Basis.of(pd.DataFrame({"prediction": prediction}), context.seed)
    one, other = (_gains(sample, basis, narrow, half, prediction) for half in (first, ~first))
    # A difference too small to be sure of is shrunk away, on seen and unseen rows alike. That hides
    # up to about 1/2n nats for each parameter of the target's level in each environment.
    levels = max(1, environment.max()) * (y.max() if sample.discrete else 2)
    shrunk = float(levels / effective_units(unit, weight))
    estimates = {}
    for name in one:
        seen, unseen = np.where(first, [one[name], other[name]], [other[name], one[name]])
        estimates[name] = _estimate(seen, unseen, sample, shrunk)
    return Decomposition(**estimates, notes=())


def _untied(y: Floats, seed: int) -> Floats:
    """Tied values spread over the gap to the next one, which changes no information."""
    values, position, counts = np.unique(y, return_inverse=True, return_counts=True)
    gaps = np.diff(values, append=2 * values[-1] - values[-2]) * (counts > 1)
    return np.asarray(y + gaps[position] * np.random.default_rng(seed).random(len(y)))


def _gains(
    sample: Sample, basis: Basis, narrow: Basis | None, train: Mask, prediction: NDArray[Any]
) -> dict[str, Floats]:
    """Each row's score for each term, in nats, under a model of the `train` rows.

    `basis` is that of φ, and `narrow` that of a numeric Ŷ which is less than all of φ.
    """
    model = JointModel(sample, basis, train)
    own = np.arange(len(sample.y)), sample.environment
    prior, e_given_x = model.prior(), model.environment_given_features()
    given_e, given_xe = model.target_given_environment(), model.target_given_both()
    plain, given_x = _mixed(prior, given_e), _mixed(e_given_x, given_xe)
    if sample.discrete:
        given_prediction = model.class_given(prediction)[prediction, sample.y]
    elif narrow is None:
        # The score is all of φ, so φ has nothing to add to it.
        given_prediction = given_x
    else:
        alone = JointModel(sample, narrow, train)
        given_prediction = _mixed(alone.environment_given_features(), alone.target_given_both())
    label, concept = given_e[own] - plain, given_xe[own] - given_x
    feature = e_given_x[own] - prior[own]
    return {
        "predictive_information": given_prediction - plain,
        "conditional_informativeness": given_xe[own] - given_e[own],
        "variation": feature + concept - label,
        "label_shift": label,
        "feature_shift": feature,
        "concept_shift": concept,
        "residual": given_x - given_prediction,
    }


def _mixed(weights: Floats, likelihoods: Floats) -> Floats:
    """log Σₑ p(e|…) p(y|…,e)"""
    # Sums across a few long columns are far quicker than along many short rows.
    logs = np.add(weights, likelihoods, order="F")
    top = logs.max(axis=1, keepdims=True)
    return np.asarray(np.log(np.exp(logs - top).sum(axis=1)) + top[:, 0])


def _estimate(seen: Floats, unseen: Floats, sample: Sample, shrunk: float) -> Estimate:
    """From each row's score under the model that learned from it, and under the other one."""
    mean = Estimate.mean((seen + unseen) / 2, sample.unit, sample.weight)
    # The two biases cancel only to first order. The interval allows for the whole of either.
    bias = abs(float(np.average(seen - unseen, weights=sample.weight))) / 2
    widened = replace(mean, low=mean.low - bias, high=mean.high + bias + shrunk, influence=None)
    return widened * BITS_PER_NAT
