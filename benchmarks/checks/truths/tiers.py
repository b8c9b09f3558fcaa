"""A gain is that of the fitted models on new rows, which give the truth.

The scores and the terms of each set are those of `performance` and `decomposition`.
"""

from functools import partial

from auditor_plugins.checks.tiers import Tiers, TiersSettings
from auditor_plugins.checks.tiers.trials import requests_for
from benchmarks.checks.truths._cases import WORLDS
from benchmarks.checks.truths._replay import about, reading, replay, score_within

_SETS = {"causal": ("x1",), "arguably_causal": ("x1", "x2")}


class TaggedSets(Tiers):
    """Without the stable set, whose choice takes most of the time and changes no formula."""

    def fits(self, data, methods):
        return list(dict.fromkeys(requests_for(methods[0], data, stable=False).values()))


def readings(world, seed):
    check = TaggedSets(TiersSettings(terms=False))
    run = replay(check, world, seed, ("linear",), causal=("x1",), arguably_causal=("x2",))
    for each in run.section.measures:
        if each.name.endswith("_gain"):
            name, within, _ = each.name.removesuffix("_gain").partition("_within")
            smaller, whole = (
                score_within(name, about(rows, each.split, None), bool(within))
                for rows in (run.scored("linear", _SETS[each.covariates]), run.scored("linear"))
            )
            dropped = "x2 dropped" if each.covariates == "causal" else "noise dropped"
            yield reading(each, smaller - whole, dropped)


CASES = {name: partial(readings, world) for name, world in WORLDS.items() if "shift" in name}
