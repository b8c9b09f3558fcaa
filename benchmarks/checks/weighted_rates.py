"""False alarms and power of the checks of scores, under censoring and sampling weights.

Each check has the alpha that a default audit gives it. Where the risk is right, this also prints
how often the p-values among its measures fall below 0.05 and 0.005.
"""

import argparse
import time
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from auditor.api import Outline
from auditor.engine.audit.plan import choose_checks
from auditor.engine.study import Study
from auditor.testing import censored_cohort
from auditor.testing.in_process import installed_plugins
from benchmarks.checks import cohorts

CHECKS = "performance", "calibration", "validation", "comparison", "subgroups", "trend"
# Each holds at every site, and the first two only just.
CRITERIA = "observed_expected>=1", "calibration_slope<=1", "concordance>=0.7"


def entered(frame, seed):
    return frame.assign(entered=np.random.default_rng([seed, 3]).uniform(0, 8, len(frame)))


def closing(frame):
    """The study closes at 10, so whoever entered after 5 cannot reach the horizon."""
    left = 10 - frame["entered"]
    return frame.assign(
        time=frame["time"].clip(upper=left), event=frame.event * (frame.time <= left)
    )


def doubled(rows, seed):
    """Each site in turn, and so each rate of censoring."""
    return censored_cohort(rows, hazard_ratios=np.roll([2, 1, 1], seed), seed=seed)


NULLS = {
    "censoring alone, 1,000 rows": lambda s: entered(censored_cohort(1000, seed=s), s),
    "censoring alone, 500 rows, competing": lambda s: entered(
        censored_cohort(500, competing=0.1, seed=s), s
    ),
    "late entry": lambda s: closing(entered(censored_cohort(1000, (0.02, 0.05, 0.1), seed=s), s)),
    "one control in four": lambda s: entered(
        cohorts.one_control_in_four(cohorts.uncensored(1200, s), s), s
    ),
    "uneven weights": lambda s: entered(cohorts.uneven(cohorts.uncensored(1500, s), s), s),
}
SHIFTS = {f"doubled hazard, {n:,} rows": lambda s, n=n: doubled(n, s) for n in (500, 1000)}


def sections(frame, checks):
    is_timed = "time" in frame
    roles = cohorts.TIMED if is_timed else cohorts.WEIGHTED
    if "entered" in frame:
        criteria = CRITERIA if is_timed else CRITERIA[:2]
        roles = roles | {"time": "entered", "subgroups": ("x3",), "require": criteria}
    data, section = cohorts.supplied(frame, **roles)
    outline = replace(Outline.of(data), supplied=True)
    for each in choose_checks(Study(roles=data.roles), outline, installed_plugins()):
        if each.plugin.id in checks:
            yield each.plugin.id, section(each.plugin(), each.alpha)


def study(name, draw, seeds, checks):
    start, alarms, p_values = time.process_time(), Counter(), defaultdict(list)
    for seed in seeds:
        found = set()
        for check, section in sections(draw(seed), checks):
            found |= {f"{check}: {f.code}" for f in section.findings if f.outcome == "concern"}
            for each in section.measures:
                if each.p_value is not None and check != "comparison":
                    p_values[each.name].append(each.p_value)
        alarms.update([*found, *["any"][: len(found)]])
    print(f"{name}: a concern in {alarms.pop('any', 0)} of {len(seeds)} seeds {dict(alarms)}")
    for measure, values in p_values.items() if name in NULLS else ():
        shares = (f"{np.mean(np.array(values) < alpha):.2%}" for alpha in (0.05, 0.005))
        print(f"  {measure}: {' and '.join(shares)} of {len(values):,}")
    print(f"  {time.process_time() - start:.0f} CPU s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--only", default="", help="Run the cases whose name holds this.")
    parser.add_argument("--checks", nargs="*", default=CHECKS)
    options = parser.parse_args()
    for name, draw in (NULLS | SHIFTS).items():
        if options.only in name:
            checks = options.checks if name in NULLS else CHECKS[:2]
            study(name, draw, range(options.seeds), checks)


if __name__ == "__main__":
    main()
