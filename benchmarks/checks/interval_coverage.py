"""How often the 95% intervals hold the truth, on generated tables whose truth is known.

Each family is a module of `truths`, named for its check. This prints a Markdown table. "Truth
below" and "Truth above" are the shares of intervals that miss on each side, so the lower end of a
lower bound holds if the first is small.
"""

import argparse
import importlib
import pkgutil
import sys
import time

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.checks import truths

FAMILIES = [m.name for m in pkgutil.iter_modules(truths.__path__) if not m.name.startswith("_")]
# An end that is 0 but for rounding, or a truth from a grid, may be off by this much.
ROUNDING = 1e-6


def tally(readings: list[truths.Reading]) -> pd.DataFrame:
    """By measure. An undefined interval claims nothing, and is not counted."""
    frame = pd.DataFrame(readings).astype({"low": float, "high": float}).dropna()
    frame["below"] = frame.truth < frame.low - ROUNDING
    frame["above"] = frame.truth > frame.high + ROUNDING
    frame["width"] = frame.high - frame.low
    return frame.groupby("measure", sort=False).agg(
        intervals=("truth", "size"),
        below=("below", "mean"),
        above=("above", "mean"),
        truth=("truth", "mean"),
        width=("width", "median"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"Any of {', '.join(FAMILIES)}. Default: all.")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="Run the cases whose name holds this.")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"No family is named {', '.join(sorted(unknown))}.")
    seeds = range(options.first_seed, options.first_seed + options.seeds)

    print(
        "| Check | Measure | Case | Covered | Truth below | Truth above | Intervals | Mean truth "
        "| Median width |\n" + "|---" * 9 + "|"
    )
    for family in options.families or FAMILIES:
        for name, case in importlib.import_module(f"{truths.__name__}.{family}").CASES.items():
            if options.only not in name:
                continue
            start = time.process_time()
            with threadpool_limits(1):
                readings = [reading for seed in seeds for reading in case(seed)]
            for row in tally(readings).itertuples():
                print(
                    f"| {family} | {row.Index} | {name} | {1 - row.below - row.above:.1%} "
                    f"| {row.below:.1%} | {row.above:.1%} | {row.intervals:,} | {row.truth:.3f} "
                    f"| {row.width:.3f} |",
                    flush=True,
                )
            print(f"{family}, {name}: {time.process_time() - start:.0f} CPU s", file=sys.stderr)


if __name__ == "__main__":
    main()
