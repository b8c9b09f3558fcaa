"""The five shift measures of the population, from numerical integration of each scenario."""

from functools import cache, partial

import numpy as np
import pandas as pd

from auditor.testing import SCENARIOS, make_dataset, run_check
from auditor_plugins.checks.shift import Shift
from benchmarks.checks.truths import Reading

_VISITS = 4


@cache
def _truth(name):
    return SCENARIOS[name].truth()


def _audit(name, rows, visits, seed):
    frame = SCENARIOS[name].draw(rows // visits, seed, columns=5)
    # A subject's visits differ in one noise column only, which is the hardest case.
    frame = pd.concat([frame.assign(subject=frame.index)] * visits, ignore_index=True)
    frame["x5"] = np.random.default_rng([seed, 1]).normal(size=len(frame))
    data = make_dataset(frame, target="y", environment="site", subject="subject")
    for measure in run_check(Shift(), data, seed=seed).measures:
        yield Reading(measure.name, measure.low, measure.high, _truth(name)[measure.name])


CASES = {f"{name}, 1,000 rows": partial(_audit, name, 1000, 1) for name in SCENARIOS}
CASES["binary, confounded, 250 subjects"] = partial(_audit, "binary, confounded", 1000, _VISITS)
CASES |= {
    f"{name}, 20,000 rows": partial(_audit, name, 20_000, 1)
    for name in ("numeric, spread interaction", "numeric, confounded")
}
