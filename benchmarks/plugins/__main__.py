"""Times every installed plugin on a generated study, and on ten times its rows, columns, sites,
classes or confounders. Neither time nor memory should grow more than 12 times.

By default each plugin is measured alone, on one thread of this process, after a run on a few rows
that pays for its imports. Time is CPU time. Memory is how far the process's resident size rises
above where it began, by Linux's own high-water mark, so it counts torch, XGBoost and Arrow too. A
method is fitted on one split, and a network takes 20 steps. A check's cost is that of all its jobs
in an audit of the method "linear", whose fits are listed as the engine's.

With --way, the default audit of each study runs as a whole process, from an empty cache to a PDF.
Time is then the wall's, and memory is that of all its processes together.

The worst come first. The exit status is 1 if any is over the limit, was stopped or failed.
"""

import argparse
import os
import sys
from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from auditor.engine.plugins.registry import Registry
from benchmarks.plugins import whole
from benchmarks.plugins.costs import Cost, Growth, print_table
from benchmarks.plugins.growth import Bench
from benchmarks.plugins.inputs import AXES

_WARMING_ROWS = 400


def parse(registry):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = sorted({name for e in registry.entries for name in (e.kind, e.plugin.id, e.package)})
    several = partial(parser.add_argument, nargs="+", action="extend")
    several("--plugin", choices=names, metavar="NAME", help="an id, a kind or a package")
    several("--axis", choices=AXES, help="survival, supplied (models) and scans grow in rows")
    several("--way", choices=whole.WAYS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every study's rows")
    parser.add_argument("--most-seconds", type=float, default=60, help="for one job of a plugin")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def compare(costs, axes, scale):
    """`costs` gives those of one shape, by the name of the work."""
    growths = []
    for axis in axes:
        small, large = map(costs, AXES[axis].shapes(scale))
        # Work that is done at one size only, such as a remedy that few rows rule out, has no ratio.
        own = [Growth(name, axis, small[name], large[name]) for name in small if name in large]
        lost = Cost(fault="not run at the larger size")
        own += [Growth(name, axis, small[name], lost) for name in small if name not in large]
        print(f"Done: {axis}.", *(each for each in own if each.verdict), sep="\n", file=sys.stderr)
        growths += own
    return growths


def each_plugin(bench, axes, scale):
    @cache
    def warm_up(shape):
        bench.costs(replace(shape, rows=min(shape.rows // 2, _WARMING_ROWS)))

    # Libraries that are imported later read the variable.
    with threadpool_limits(1), patch.dict(os.environ, OMP_NUM_THREADS="1"):
        for axis in axes:
            warm_up(AXES[axis].base)
        growths = compare(cache(bench.costs), axes, scale)
    print_table(growths, "CPU seconds")
    for name, why in bench.unused.items():
        print(f"\nNot exercised: {name}. {why}")
    return growths


def main():
    registry = Registry()
    options = parse(registry)
    axes, wanted = options.axis or list(AXES), set(options.plugin or ())
    named = [e for e in registry.entries if wanted & {e.kind, e.plugin.id, e.package}]
    if options.way:
        costs = partial(whole.costs, ways=options.way, entries=named, seed=options.seed)
        growths = compare(cache(costs), axes, options.scale)
        print_table(growths, "Seconds")
    else:
        bench = Bench(registry, named or registry.entries, options.seed, options.most_seconds)
        growths = each_plugin(bench, axes, options.scale)
    return int(any(each.verdict for each in growths))


if __name__ == "__main__":
    sys.exit(main())
