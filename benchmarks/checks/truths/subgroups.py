"""The truth of each group's scores is a user's model on new rows of that group."""

from functools import partial

import numpy as np
from scipy import special

from auditor_plugins.checks.subgroups import Subgroups
from benchmarks.checks.truths._replay import reading, replay, score
from benchmarks.checks.truths._world import World, sites
from benchmarks.checks.truths.calibration import _stratum


def truth(measure, rows):
    error = rows.prediction - rows.y
    if measure.name in ("bias", "mean_absolute_error"):
        return np.mean(error if measure.name == "bias" else error.abs())
    if measure.threshold is None:
        return score(measure.name, rows)
    wrong = (rows.prediction > measure.threshold) != rows.y
    return wrong[rows.y == (measure.name == "false_negative_rate")].mean()


def readings(world, seed):
    link = special.expit if world.law.binary else np.asarray
    models = {"own": lambda table: link(table.x1 - table.x2)}
    run = replay(Subgroups(), world, seed, models, subgroups=("z",))
    rows = run.scored("own")
    for each in run.section.measures:
        if each.subgroup:
            yield reading(each, truth(each, rows[_stratum(rows.z.to_numpy(), each.level)]))


def _world(binary, **more):
    return partial(readings, World(sites(2, binary, lambda x1, x2, u: x1 - x2), **more))


CASES = {
    "binary": _world(True),
    "binary, subjects": _world(True, visits=4),
    "numeric, skewed": _world(False, skewed=True),
}
