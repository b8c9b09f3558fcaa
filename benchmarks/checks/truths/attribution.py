"""The parts of a rise in error are those of the fitted models on new rows, by the exact densities.

A feature's part is the inputs' part, were that feature the only input. Only x1 moves, so for x1 it
is the same number and for the others it is 0.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special, stats

from auditor_plugins.checks.attribution import Attribution
from benchmarks.checks.truths._cases import WORLDS
from benchmarks.checks.truths._replay import reading, replay
from benchmarks.checks.truths._world import World, sites


def parts(rows, law):
    """The whole rise and the rise on shared inputs, for one left-out site."""
    y, prediction, away = rows.y.to_numpy(), rows.prediction.to_numpy(), rows.ood.to_numpy()
    loss = (prediction > 0.5) != y if law.binary else (y - prediction) ** 2
    density = stats.norm.pdf(rows.x1.to_numpy()[:, None], law.x_mean * np.array(law.states))
    p, q = (
        density @ np.bincount(rows.site[side], minlength=len(law.states)) / side.sum()
        for side in (~away, away)
    )
    total = loss[away].mean() - loss[~away].mean()
    shared = np.average(loss, weights=away * p / (p + q))
    return total, shared - np.average(loss, weights=~away * q / (p + q))


@cache
def exact_parts(law, model):
    """For a fixed model and two sites, on a grid. A steep loss is too noisy to sample."""
    x1, x2 = (each.ravel() for each in np.meshgrid(*[np.linspace(-7, 7, 700)] * 2))
    prediction, losses, densities = model(pd.DataFrame({"x1": x1, "x2": x2})).to_numpy(), [], []
    for u in law.states:
        mean = law.response(x1, x2, u)
        wrong = special.expit(np.where(prediction > 0.5, -mean, mean))
        losses.append(wrong if law.binary else (mean - prediction) ** 2)
        densities.append(stats.norm.pdf(x1, law.x_mean * u) * stats.norm.pdf(x2))
    (home, away), (p, q) = losses, densities
    total = np.average(away, weights=q) - np.average(home, weights=p)
    return total, np.average(away - home, weights=p * q / (p + q))


def readings(world, models, seed):
    if isinstance(models, dict):
        run = replay(Attribution(), world, seed, models, times=1)
        found = {None: exact_parts(world.law, models["own"])}
    else:
        run = replay(Attribution(), world, seed, models)
        by_site = run.scored(models[0]).groupby("left_out")
        found = {str(code): parts(own, world.law) for code, own in by_site}
        found[None] = np.average(list(found.values()), axis=0, weights=by_site.ood.sum())
    for each in run.section.measures:
        total, concept = found.get(each.environment, found[None])
        truths = {
            "drop_total": total,
            "drop_concept": concept,
            "drop_covariate": total - concept,
        }
        if each.name in truths:
            yield reading(each, truths[each.name])
        elif each.name == "feature_covariate_part" and world.holdout:
            yield reading(each, (total - concept) * (each.feature == "x1"))


def _own(binary, response, x_mean, **more):
    world = World(sites(2, binary, response, x_mean=x_mean), rows=1500, holdout=True, **more)
    link = special.expit if binary else lambda values: values
    return partial(readings, world, {"own": lambda t: link(2 * (t.x1 + x_mean) + t.x2)})


def _bent(x1, x2, u):
    """The model is right in the middle of the first site, and ever more wrong away from it."""
    x1 = x1 + 0.75
    return 2 * x1 + x2 - 3 * x1 * (np.abs(x1).clip(1) - 1)


CASES = {
    "binary, no shift": partial(readings, WORLDS["binary, no shift"], ("linear",)),
    "binary, shifted, subjects": partial(
        readings, WORLDS["binary, shifted, subjects"], ("linear",)
    ),
    "numeric, shifted, skewed": partial(readings, WORLDS["numeric, shifted, skewed"], ("linear",)),
    "binary, inputs moved": _own(True, _bent, 0.75),
    "binary, inputs moved, weighted": _own(True, _bent, 0.75, thinned=True),
    "numeric, inputs moved": _own(False, _bent, 0.75),
    "numeric, slope flipped, subjects": _own(False, lambda x1, x2, u: 2 * x1 - u * x2, 0, visits=4),
}
