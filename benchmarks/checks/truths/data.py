"""The overlap ∫2pq / (p + q) is integrated on a grid, and the share of blanks is set."""

from functools import partial

import numpy as np

from auditor.testing import run_check
from auditor_plugins.checks.data_quality import Data
from benchmarks.checks.truths._replay import reading
from benchmarks.checks.truths._world import World, normals, sites

_BLANK = 0.0668  # Of standard normal values, those above 1.5.


def readings(world, seed):
    frame = world.draw(seed)
    blank = normals(frame.subject.to_numpy(), 1, np.random.default_rng([seed, 1]))[0] > 1.5
    frame["x3"] = frame.x3.mask(blank)
    p, q = 2 * world.joint.sum(axis=(2, 3))
    for each in run_check(Data(), world.tagged(frame), seed=seed).measures:
        if each.name == "overlap":
            yield reading(each, (2 * p * q / (p + q)).sum())
        elif each.name == "missing_fraction":
            yield reading(each, _BLANK)


def _moved(x_mean, **more):
    return partial(readings, World(sites(2, True, lambda x1, x2, u: x2, x_mean=x_mean), **more))


CASES = {
    "no shift": _moved(0),
    "moved, subjects": _moved(0.7, visits=4),
    "far apart": _moved(2),
    "moved, 30 columns": _moved(0.7, columns=30),
}
