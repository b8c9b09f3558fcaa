"""Each term is an information of the population, integrated on a grid.

φ is the two informative columns, and Ŷ comes from the first alone. Five fits share the rows.
"""

from functools import cache, partial

import numpy as np
from scipy import special

from auditor.api import Fit, FitRequest, Predictions, Split, assign_folds
from auditor.api.decomposition import decompose
from auditor.testing import SCENARIOS, make_context
from auditor_plugins.checks.decomposition.terms import DIFFERENCE, informativeness_less_residual
from benchmarks.checks.truths import Reading
from benchmarks.checks.truths._world import World, entropy


@cache
def truth(world):
    joint = world.joint
    by_prediction = joint.sum(axis=(0, 2))
    if world.law.binary:
        by_prediction = by_prediction.reshape(2, -1, 2).sum(axis=1)
    e, x, y = entropy(joint, 1, 2, 3), entropy(joint, 0, 3), entropy(joint, 0, 1, 2)
    ex, ey, xy, exy = entropy(joint, 3), entropy(joint, 1, 2), entropy(joint, 0), entropy(joint)
    predictive = y + entropy(by_prediction, 1) - entropy(by_prediction)
    label, concept = y + e - ey, xy + ex - x - exy
    return {
        "predictive_information": predictive,
        "conditional_informativeness": ex + ey - e - exy,
        "variation": xy + ey - y - exy,
        "label_shift": label,
        "feature_shift": x + e - ex,
        "concept_shift": concept,
        "residual": x + y - xy - predictive,
        "environment_information": label - concept,
        "informativeness_less_residual": predictive - label + concept,
    }


def estimate(world, seed, estimator="crossfit"):
    """The data, the predictions and their terms."""
    data = world.tagged(world.draw(seed))
    phi, fold = data.x.to_numpy(), assign_folds(data.unit, 5, seed)
    prediction = special.expit(phi[:, 0]) if world.law.binary else phi[:, 0]
    fits = tuple(
        Fit(
            Split("id", (), test[:0], test),
            {"prediction": prediction[test], "features": phi[test]},
            {},
        )
        for test in (np.flatnonzero(fold == number) for number in range(5))
    )
    context = make_context(estimator=estimator, seed=seed)
    terms = decompose(Predictions(FitRequest("known"), fits), data, "id", context, world.rows)
    return data, prediction, terms | {DIFFERENCE: informativeness_less_residual(terms)}


def readings(world, seed):
    for name, term in estimate(world, seed)[2].items():
        yield Reading(f"`{name}`", term.low, term.high, truth(world)[name])


def _case(name, visits=1, thinned=False):
    return partial(
        readings, World(SCENARIOS[name], 1000 * (1 + thinned), visits, columns=2, thinned=thinned)
    )


CASES = {
    "binary, no shift": _case("binary, no shift"),
    "binary, confounded, subjects": _case("binary, confounded", 4),
    "binary, product interaction": _case("binary, product interaction"),
    "numeric, covariate": _case("numeric, covariate"),
    "numeric, curved covariate": _case("numeric, curved covariate"),
    "binary, confounded, weighted": _case("binary, confounded", thinned=True),
    "numeric, covariate, weighted": _case("numeric, covariate", thinned=True),
}
