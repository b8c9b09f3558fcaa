"""A site's measures are those of the fitted model on new rows of that site, which give the truth.

The pooled values and the range for the next site are about other sites, and have a study of their
own in next_site_coverage.py.
"""

from functools import partial

import numpy as np
from scipy import optimize, special

from auditor_plugins.checks.validation import Validation
from benchmarks.checks.truths._cases import WORLDS
from benchmarks.checks.truths._replay import about, reading, replay, score
from benchmarks.checks.truths.calibration import rate


def truth_of(name, rows, threshold):
    y, prediction = rows.y.to_numpy(), rows.prediction.to_numpy(dtype=float)
    if name in ("auc", "r2", "rank_correlation"):
        return score(name, rows)
    if name == "outcome_rate":
        return y.mean()
    if name == "calibration_intercept" and len(np.unique(y)) > 2:
        return np.mean(y - prediction)
    if name == "calibration_intercept":
        margin = special.logit(prediction)
        return optimize.brentq(lambda shift: np.mean(y - special.expit(margin + shift)), -9, 9)
    if threshold is None:
        return rate(name, rows)
    flagged = prediction > threshold
    if name == "flagged_share":
        return flagged.mean()
    if name == "net_benefit":
        return np.mean(flagged * (y - (1 - y) * threshold / (1 - threshold)))
    return rate(name, rows.assign(prediction=1.0 * flagged))


def readings(world, seed):
    run = replay(Validation(), world, seed, ("linear",))
    scored = run.scored("linear")
    for each in run.section.measures:
        if each.low is not None and each.split and not each.name.endswith("_within"):
            rows = about(scored, each.split, each.environment)
            yield reading(each, truth_of(each.name, rows, each.threshold))


CASES = {name: partial(readings, world) for name, world in WORLDS.items()}
