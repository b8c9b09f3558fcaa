"""How often `requirement` is wrong when every site lies exactly on the user's limit.

That is the hardest case for a concern, which must be rarer than alpha. A site must be called fit
in no more than 2.5% of samples, but for the error of its interval. This prints a Markdown table.
"""

import argparse

import numpy as np
from threadpoolctl import threadpool_limits

from auditor.api.requirements import Requirement
from auditor_plugins.checks.validation.readings import keys_for, read
from auditor_plugins.checks.validation.sites import Site
from auditor_plugins.checks.validation.trials import Trial
from benchmarks.checks.next_site_coverage import World

WORLDS = {
    "500 rows": World(500, -1.0, 0.0),
    "80 rows": World(80, -1.0, 0.0),
    "rare events": World(600, -4.5, 0.0),
    "numeric, 60 rows": World(60, None, 0.0),
}
LEVELS = 0.01, 0.001


def rates(world, sites, seed):
    """By measure and side: the shares of sites with p under each level, and of those called fit."""
    rng, found = np.random.default_rng(seed), {}
    for _ in range(sites):
        sample, truths = world.site(rng)
        keys = keys_for(sample, () if world.centre is None else (world.threshold,))
        site = Site(None, "id", sample, read(sample, keys))
        for key in keys:
            for side in ("least", "most"):
                trial = Trial.of(key, Requirement(key.name, **{side: truths[key.name]}), site)
                marks = *(trial.p_value <= level for level in LEVELS), trial.is_met
                found.setdefault(f"`{key.name}` at {side}", []).append(marks)
    return {name: np.mean(marks, axis=0) for name, marks in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| World |", *(f"p ≤ {level:g}: mean, worst |" for level in LEVELS), "Fit: mean, worst |")
    print("|---" * (2 + len(LEVELS)) + "|")
    for name, world in WORLDS.items():
        found = rates(world, options.sites, options.seed)
        names, table = list(found), np.array(list(found.values()))
        cells = (f"{c.mean():.2%}, {c.max():.2%} ({names[c.argmax()]}) |" for c in table.T)
        print(f"| {name} |", *cells, flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
