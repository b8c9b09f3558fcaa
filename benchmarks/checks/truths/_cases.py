"""The worlds in which the checks of fitted models are tried."""

import numpy as np

from benchmarks.checks.truths._world import World, sites


def _same(x1, x2, u):
    return x1 - 0.8 * x2


def _changed(x1, x2, u):
    """The slope of x2 and the level both change, and no line follows x1."""
    return x1 + 0.3 * x1**2 - (0.8 - 0.7 * u) * x2 + 0.3 * u - 0.5


def _nothing(x1, x2, u):
    return np.zeros_like(x1)


WORLDS = {
    "binary, no shift": World(sites(2, True, _same), holdout=True),
    "binary, shifted, subjects": World(sites(3, True, _changed, x_mean=0.5), visits=4),
    "binary, 8% positive": World(
        sites(2, True, lambda x1, x2, u: _same(x1, x2, u) - 3), holdout=True
    ),
    "binary, no signal": World(sites(1, True, _nothing)),
    "numeric, no shift, subjects": World(sites(2, False, _same), visits=4, holdout=True),
    "numeric, shifted, skewed": World(sites(3, False, _changed, x_mean=0.5), skewed=True),
    "numeric, no signal": World(sites(1, False, _nothing)),
}
