"""The five shift measures of the population, from numerical integration of each scenario."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from auditor.api import Sample
from auditor.testing import SCENARIOS, make_context, make_dataset, run_check
from auditor_plugins.checks.shift import Shift
from benchmarks.checks.truths import Reading
from benchmarks.checks.truths._world import World

_VISITS = 4
_RISE = 0.6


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
        if measure.unit == "bits":
            yield Reading(measure.name, measure.low, measure.high, _truth(name)[measure.name])


def _weighted(name, estimator, seed):
    world = World(SCENARIOS[name], rows=2000, columns=2, thinned=True)
    data, context = world.tagged(world.draw(seed)), make_context(seed=seed, estimator=estimator)
    sample = Sample(data.x, data.y, bool(data.classes), data.environment, data.unit, data.weight)
    found = context.estimator().estimate(sample, context)
    for measure, truth in _truth(name).items():
        bits = getattr(found, measure.removesuffix("_shift"))
        yield Reading(measure, bits.low, bits.high, truth)


def _sizes(binary, visits, seed):
    """The last of three sites is held out, and has a higher intercept. Its inputs are alike."""
    rng = np.random.default_rng(seed)
    people = 1500 // visits
    site, (x, noise) = np.arange(people) % 3, rng.normal(size=(2, people))
    margin = x + _RISE * (site == 2)
    y = rng.binomial(1, expit(margin)) if binary else rng.normal(margin)
    frame = pd.DataFrame({"subject": range(people), "site": site, "x": x, "noise": noise, "y": y})
    frame = pd.concat([frame] * visits, ignore_index=True)
    data = make_dataset(frame, target="y", environment="site", subject="subject", holdout=("2",))
    rate = stats.norm.expect(lambda x: expit(x + _RISE))
    truths = {
        "label_odds_ratio": rate / (1 - rate),
        "label_difference": _RISE / 2**0.5,
        "label_spread_ratio": 1,
        "covariate_difference": 0,
        "concept_odds_ratio": np.exp(_RISE),
        "concept_difference": _RISE,
        "slope_odds_ratio": 1,
        "slope_difference": 0,
    }
    for measure in run_check(Shift(), data, seed=seed).measures:
        if measure.name in truths:
            yield Reading(measure.name, measure.low, measure.high, truths[measure.name])


CASES = {f"{name}, 1,000 rows": partial(_audit, name, 1000, 1) for name in SCENARIOS}
CASES["binary, confounded, 250 subjects"] = partial(_audit, "binary, confounded", 1000, _VISITS)
CASES["binary, one site's intercept"] = partial(_sizes, True, 1)
CASES["numeric, one site's intercept, subjects"] = partial(_sizes, False, _VISITS)
CASES |= {
    f"{name}, 20,000 rows": partial(_audit, name, 20_000, 1)
    for name in ("numeric, spread interaction", "numeric, confounded")
}
CASES |= {
    f"{name}, weighted, {estimator}": partial(_weighted, name, estimator)
    for name in ("binary, confounded", "numeric, covariate")
    for estimator in ("crossfit", "knn")
}
