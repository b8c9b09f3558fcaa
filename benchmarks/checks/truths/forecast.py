"""An interval claims to hold the score that an environment's hidden outcomes show.

One site's outcomes are hidden, each site's in turn over the seeds, and the truth is computed from
them. The model is the user's own, and leaves out a curve in x1. A forecast that cannot tell claims
nothing, and is not counted.
"""

from functools import partial

import numpy as np
from scipy.special import expit
from sklearn import metrics

from auditor.api import Task
from benchmarks.checks.forecast_accuracy import forecast
from benchmarks.checks.truths._replay import reading
from benchmarks.checks.truths._world import World, sites

_TRUTHS = {
    "estimated_auc": metrics.roc_auc_score,
    "estimated_accuracy": lambda y, risk: np.mean(Task("binary").decide(risk) == y),
    "estimated_mse": metrics.mean_squared_error,
    "estimated_r2": metrics.r2_score,
}


def readings(world, seed):
    frame = world.draw(seed)
    margin = frame.x1 - 0.8 * frame.x2
    frame["risk"] = expit(margin) if world.law.binary else margin
    hidden = frame.site == seed % len(world.law.chances)
    roles = {"subject": "subject"} if world.visits > 1 else {}
    section, _ = forecast(frame, hidden, seed, covariates=world.covariates, **roles)
    if not any("cannot tell" in finding.message for finding in section.findings):
        for each in (each for each in section.measures if each.name in _TRUTHS):
            yield reading(each, _TRUTHS[each.name](frame.y[hidden], frame.risk[hidden].to_numpy()))


def _curved(x1, x2, u):
    return x1 + 0.3 * x1**2 - 0.8 * x2


def _changed(x1, x2, u):
    """The level and the slope of x2 follow a trend, so an end site is beyond all the others."""
    return _curved(x1, x2, u) + 0.3 * u * (x2 + 1)


CASES = {
    name: partial(readings, world)
    for name, world in {
        "binary, moved": World(sites(2, True, _curved, x_mean=0.5)),
        "binary, moved, subjects": World(sites(2, True, _curved, x_mean=0.3), visits=4),
        "binary, changed relation": World(sites(5, True, _changed, x_mean=0.5), rows=3000),
        "numeric, moved, skewed": World(sites(2, False, _curved, x_mean=0.5), skewed=True),
        "numeric, changed relation": World(sites(5, False, _changed, x_mean=0.5), rows=3000),
    }.items()
}
