"""Informations are integrated on a grid. Slopes are from least squares on a million rows.

Where a slope of an independent standard normal column differs by d between two sites, its change
of effect is d, over the target's standard deviation within sites, or over π/√3 for log-odds.
"""

from functools import cache, partial

import numpy as np

from auditor.testing import run_check
from auditor_plugins.checks.features import Features
from benchmarks.checks.truths._replay import reading
from benchmarks.checks.truths._world import World, entropy, sites


@cache
def truth(world, change):
    rng = np.random.default_rng(10**6)
    rows = world.at(rng.integers(len(world.law.states), size=10**6), rng)
    within = rows - rows.groupby("site").transform("mean")
    scale = np.pi / 3**0.5 if world.law.binary else within.y.std()
    found = {}
    for name, others in {"x1": (2,), "x2": (1,), "x3": (1, 2)}.items():
        joint = world.joint.sum(axis=others, keepdims=True)
        e, x, ex = entropy(joint, 1, 2, 3), entropy(joint, 0, 3), entropy(joint, 3)
        found |= {
            ("feature_shift", name): e + x - ex,
            ("feature_concept_shift", name): entropy(joint, 0) + ex - x - entropy(joint),
            ("effect_change", name): change / scale * (name == "x2"),
            ("pooled_slope", name): rows[name].cov(rows.y) / rows[name].var(),
            ("within_slope", name): within[name].cov(within.y) / within[name].var(),
        }
    return found


def readings(world, change, seed):
    known = truth(world, change)
    for each in run_check(Features(), world.tagged(world.draw(seed)), seed=seed).measures:
        if (each.name, each.feature) in known:
            detail = "" if each.name.endswith("slope") else each.feature
            yield reading(each, known[each.name, each.feature], detail)


def _case(binary, change, level, x_mean, count=2, **more):
    def response(x1, x2, u):
        return x1 + 0.3 * np.abs(x1) + (0.8 + change / 2 * u) * x2 + level * u

    return partial(readings, World(sites(count, binary, response, x_mean=x_mean), **more), change)


CASES = {
    "binary, no shift": _case(True, 0, 0, 0),
    "numeric, no shift, 6 sites": _case(False, 0, 0, 0, count=6),
    "binary, slope changed, inputs moved": _case(True, 1.2, -0.8, 0.6),
    "numeric, inputs moved, subjects": _case(False, 0, 0, 0.6, visits=4),
    "numeric, slope changed, level changed": _case(False, 1.6, 1, 0),
    "binary, slope changed, weighted": _case(True, 1.2, -0.8, 0.6, rows=2000, thinned=True),
}
