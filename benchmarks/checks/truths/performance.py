"""A score is that of the fitted models on new rows of the same environments, in the same mix.

The truth is what those very models score on 30 times as many new rows.
"""

from functools import cache, partial

from auditor.api.stats import RANK_SCORES
from auditor_plugins.checks.performance import Performance
from benchmarks.checks.truths._cases import WORLDS
from benchmarks.checks.truths._replay import about, reading, replay, score, score_within


def readings(world, seed):
    run = replay(Performance(), world, seed, ("linear",))
    scored = cache(run.scored)
    among = cache(lambda method, *where: about(scored(method), *where))
    for each in (measure for measure in run.section.measures if measure.method):
        if each.name.endswith("_spread") or (each.name.endswith("_drop") and not each.environment):
            continue
        rows, name = scored(each.method), each.name.removesuffix("_drop").removesuffix("_within")
        if each.name.endswith("_drop"):
            rows = rows[rows.left_out == int(each.environment)]
            drop = _score(name, rows[~rows.ood]) - _score(name, rows[rows.ood])
            yield reading(each, -drop / run.rows.y.var() if name == "mse" else drop)
            continue
        rows = among(each.method, each.split, each.environment)
        where = "by environment" if each.environment else each.split
        if each.name in RANK_SCORES:
            truth = score(name, rows)
        else:
            truth = _score(name.removesuffix("_by_fit"), rows, sites=each.name.endswith("_within"))
        yield reading(each, truth, "constant" if each.method == "constant" else where)


def _score(name, rows, sites=True):
    """The threshold is each fit's `constant`, the outcome's rate in its training rows."""
    if name in ("sensitivity", "specificity"):
        own = rows[rows.y == (name == "sensitivity")]
        return ((own.prediction > own.constant) == own.y).mean()
    return score_within(name, rows, sites)


CASES = {name: partial(readings, world) for name, world in WORLDS.items()}
