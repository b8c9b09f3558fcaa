"""A score is that of the fitted models on new rows of the same environments, in the same mix.

The truth is what those very models score on 30 times as many new rows.
"""

from functools import cache, partial

from auditor_plugins.checks.performance import Performance
from benchmarks.checks.truths._cases import WORLDS
from benchmarks.checks.truths._replay import about, reading, replay, score


def readings(world, seed):
    run = replay(Performance(), world, seed, ("linear",))
    scored = cache(run.scored)
    among = cache(lambda method, *where: about(scored(method), *where))
    for each in run.section.measures:
        if not each.name.endswith("_drop"):
            truth = score(each.name, among(each.method, each.split, each.environment))
            where = "by environment" if each.environment else each.split
            yield reading(each, truth, "constant" if each.method == "constant" else where)
            continue
        rows, name = scored(each.method), each.name.removesuffix("_drop")
        rows = rows[rows.left_out == int(each.environment)]
        drop = score(name, rows[~rows.ood]) - score(name, rows[rows.ood])
        yield reading(each, -drop / run.rows.y.var() if name == "mse" else drop)


CASES = {name: partial(readings, world) for name, world in WORLDS.items()}
