"""Gains and leads are those of the fitted models on new rows, which give the truth.

The leader and the worst environment are picked from the same rows that measure them, so two cases
make many of each exactly alike.
"""

from functools import cache, partial

import numpy as np
from scipy import special, stats

from auditor.api.stats import LOSSES
from auditor_plugins.checks.comparison import Comparison
from benchmarks.checks.truths._cases import WORLDS
from benchmarks.checks.truths._replay import about, reading, replay, score
from benchmarks.checks.truths._world import World, sites


def readings(world, models, seed):
    run = replay(Comparison(), world, seed, models)
    among = cache(lambda method, *where: about(run.scored(method), *where))
    measures = run.section.measures
    for each in measures:
        own = among(each.method, each.split, each.environment)
        if each.name == "gain_over_constant":
            name, y = "log_loss" if world.law.binary else "mse", run.rows.y
            gain = score(name, among("constant", each.split, None)) - score(name, own)
            unit = stats.entropy([y.mean(), 1 - y.mean()]) if world.law.binary else y.var()
            yield reading(each, gain / unit)
        elif each.name.startswith("worst_"):
            yield reading(each, score(each.name.removeprefix("worst_"), own))
        elif each.name.endswith("share_of_best"):
            if each.low is None:
                continue
            peers = [m for m in measures if (m.name, m.split) == (each.name, each.split)]
            best = among(next(m.method for m in peers if m.low is None), each.split, None)
            name, floor = "accuracy", 0.0
            if each.name == "share_of_best":
                name = "auc" if world.law.binary else "r2"
                floor = _ranked(name, among("constant", each.split, None))
            yield reading(each, (_ranked(name, own) - floor) / (_ranked(name, best) - floor))
        else:
            behind = {m.method for m in measures if (m.name, m.split) == (each.name, each.split)}
            # A collapsed model is behind no one.
            best = next(name for name in models if name not in behind)
            name = each.name.removesuffix("_behind_best")
            lead = _ranked(name, among(best, each.split, None)) - _ranked(name, own)
            rival = "constant" if each.method == "constant" else ""
            yield reading(each, -lead if name in LOSSES else lead, rival)


def _ranked(name, rows):
    """AUC and R² leave out the differences between sites."""
    parts = [part for _, part in rows.groupby("site")]
    if name not in ("auc", "r2"):
        return score(name, rows)
    weights = [len(part) * part.y.var() for part in parts]
    return np.average([score(name, part) for part in parts], weights=weights)


def _alike(binary):
    """Six models, each misled by a noise column of its own."""
    link = special.expit if binary else lambda margin: margin
    world = World(sites(12, binary, lambda x1, x2, u: x1 - x2), rows=1800, columns=8)
    models = {c: lambda t, c=c: link(t.x1 - t.x2 + 0.5 * t[c]) for c in world.covariates[2:]}
    return partial(readings, world, models)


def _unequal(binary):
    """A weak best model, whose gain over the constant is itself uncertain, and two weaker ones."""
    link = special.expit if binary else lambda margin: margin
    world = World(sites(3, binary, lambda x1, x2, u: 0.4 * (x1 - x2)), rows=600, columns=4)
    weights = {"both": (1, -1), "one": (1, 0), "reversed": (-1, 0)}
    models = {
        name: lambda t, a=a, b=b: link(0.4 * (a * t.x1 + b * t.x2))
        for name, (a, b) in weights.items()
    }
    return partial(readings, world, models)


CASES = {name: partial(readings, world, ("linear",)) for name, world in WORLDS.items()} | {
    "binary, 6 equal models, 12 equal sites": _alike(True),
    "numeric, 6 equal models, 12 equal sites": _alike(False),
    "binary, 3 unequal models": _unequal(True),
    "numeric, 3 unequal models": _unequal(False),
}
