"""The crossover is that of the population's least-squares models.

With y = x1 + b·x2 + noise and x2 scaled by s, the full model loses (1 − s)²b², and the model of x1
alone loses s²b²(1 − r²) + (1 − s)²b²r², for a correlation r. They cross at ½ whatever r is. For a
binary target the crossing is found on a million rows.
"""

from functools import cache, partial

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from auditor.testing import run_check
from auditor_plugins.checks.whatif import WhatIf, WhatIfSettings
from benchmarks.checks.truths._replay import reading
from benchmarks.checks.truths._world import World, sites


@cache
def truth(world):
    if not world.law.binary:
        return 0.5
    rows = world.at(np.zeros(10**6, dtype=int), np.random.default_rng(10**6))
    x1, x2 = rows.x1.to_numpy(), rows.x2.to_numpy()
    alone = LogisticRegression(C=np.inf).fit(x1[:, None], rows.y).decision_function(x1[:, None])
    whole = world.law.response(x1, x2, 0)

    def excess(s):
        chance = special.expit(world.law.response(x1, s * x2, 0))
        return np.mean(np.logaddexp(0, alone) - np.logaddexp(0, whole) - chance * (alone - whole))

    return optimize.brentq(excess, 0, 1)


def readings(world, seed):
    check = WhatIf(WhatIfSettings(features=("x2",)))
    for each in run_check(check, world.tagged(world.draw(seed)), seed=seed).measures:
        yield reading(each, truth(world))


def _case(binary, slope, **more):
    return partial(readings, World(sites(1, binary, lambda x1, x2, u: x1 + slope * x2), **more))


CASES = {
    "binary": _case(True, 1),
    "binary, weak effect": _case(True, 0.25),
    "numeric, skewed": _case(False, 1, skewed=True),
    "numeric, weak effect, subjects": _case(False, 0.25, visits=4),
    "binary, weighted": _case(True, 1, rows=2000, thinned=True),
}
