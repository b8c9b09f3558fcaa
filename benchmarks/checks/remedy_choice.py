"""Whether the check `remedies` names the right remedy, in generated cases with one cause each.

No other check runs, so every remedy is tried and no finding screens them. The named remedy is
within noise of the best if its true gain, which is 0 where none is named, falls short of the
greatest by less than half the width of that one's stated interval. The ceiling is no rival.
"""

import argparse
import sys
import time
from collections import Counter

from threadpoolctl import threadpool_limits

from benchmarks.checks.truths.remedies import CAUSES, case_of, tried


def one_run(cause: str, supplied: bool, seed: int) -> tuple[str | None, bool, bool | None]:
    """The named remedy, whether it is within noise, and whether its interval holds its gain."""
    section, truths = tried(case_of(cause, supplied, seed), seed)
    named = section.findings[0].remedy
    stated = {each.remedy: each for each in section.measures if each.name == "remedy_gain"}
    best = max(set(truths) - {"retrain"}, key=truths.get)
    noise = (stated[best].high - stated[best].low) / 2
    holds = stated[named].low <= truths[named] <= stated[named].high if named else None
    return named, truths.get(named, 0) >= truths[best] - noise, holds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("causes", nargs="*", default=CAUSES)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| Cause | Model | Within noise | Interval holds | Named |\n" + "|---" * 5 + "|")
    for cause in options.causes:
        for supplied in (True, False):
            start = time.process_time()
            with threadpool_limits(1):
                names, near, holds = zip(*(one_run(cause, supplied, s) for s in seeds), strict=True)
            counts = ", ".join(f"{name or 'none'} {n}" for name, n in Counter(names).most_common())
            print(
                f"| {cause} | {'own score' if supplied else 'linear'} | {sum(near)} of {len(near)} "
                f"| {holds.count(True)} of {len(holds) - holds.count(None)} | {counts} |",
                flush=True,
            )
            print(f"{time.process_time() - start:.0f} CPU s", file=sys.stderr)


if __name__ == "__main__":
    main()
