"""False alarms, power and the error of the start date of the check `trend`, on generated rows.

python -m benchmarks.checks.drift_rates [--seeds N] [--first-seed N] [--only TEXT]
"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from tests.checks.trend.drifting import day_of, drifting, trend

# About the share of a default audit's 5% that the check gets, with environments.
ALPHA = 0.002
START = 0.6
LARGE = {"rows": 30_000}
STEADY = {
    "independent rows": {},
    "independent rows, 20,000 of them": {"rows": 20_000},
    "3% events": {"intercept": -4.3},
    "the cases' mean moves by 1.5 SD": {"case_mix": 1.5},
    "5 rows for each subject": {"visits": 5},
    "spells of 5 days, SD 0.5": {"wander": 0.5, "spell": 5},
    "spells of 20 days, SD 0.3": {"wander": 0.3, "spell": 20},
    "spells of 60 days, SD 0.3": {"wander": 0.3, "spell": 60},
    "numeric, spells of 20 days, SD 0.5": {"task": "continuous", "wander": 0.5},
    "trained model": {"method": "linear"},
    "3 sites": {"sites": 3},
    "3 sites, 30,000 rows": LARGE | {"sites": 3},
    "40 sites, 30,000 rows": LARGE | {"sites": 40},
    "40 sites, 30,000 rows, 5% events": LARGE | {"sites": 40, "intercept": -3.7},
    "10 sites, spells of 20 days, SD 0.3": {"rows": 10_000, "sites": 10, "wander": 0.3},
}
DRIFTING = {
    "odds × 1.5": {"level": 0.405},
    "odds × 1.5, 20,000 rows": {"level": 0.405, "rows": 20_000},
    "odds × 2": {"level": 0.693},
    "odds × 2, trained model": {"level": 0.693, "method": "linear"},
    "odds × 2, spells of 5 days, SD 0.5": {"level": 0.693, "wander": 0.5, "spell": 5},
    "odds rise gradually to × 3": {"level": 1.1, "gradual": True},
    "AUC falls from 0.79 to 0.68": {"kept": 0.5},
    "numeric, shift of 0.3 SD": {"task": "continuous", "level": 0.5},
    "odds × 1.5 at all of 3 sites": {"level": 0.405, "sites": 3},
    "odds × 1.5 at one of 4 sites": LARGE | {"level": 0.405, "sites": 4, "by_site": [1]},
    "odds × 2 at one of 4 sites": LARGE | {"level": 0.693, "sites": 4, "by_site": [1]},
    "odds × 1.5 and ÷ 1.5 at two of 3 sites": LARGE
    | {"level": 0.405, "sites": 3, "by_site": [1, -1]},
    "odds × 3 at one of 40 sites": LARGE | {"level": 1.1, "sites": 40, "by_site": [1]},
    "AUC falls to 0.68 at one of 10 sites": LARGE | {"kept": 0.5, "sites": 10, "by_site": [1]},
}


def run(case: dict, seed: int) -> tuple[str, bool, bool, tuple[float, float, float] | None]:
    """The outcome, whether a concern names just the sites that drift (none, if all do), whether
    the tests of all rows alone reject at 5%, and the start with its range."""
    case = dict(case)
    method, roles = case.pop("method", None), {"environment": "site"} if "sites" in case else {}
    section = trend(drifting(seed, start=START, **case), method, alpha=ALPHA, **roles)
    (finding,) = section.findings
    drifted = {f"S{at}" for at in range(len(case.get("by_site", ())))}
    placed = finding.outcome == "concern" and set(finding.places) == drifted
    p_values = [m.p_value for m in section.measures if "_change" in m.name and not m.environment]
    starts = [
        (m.value, m.low, m.high)
        for m in section.measures
        if m.name == "drift_start" and m.environment == finding.environment
    ]
    return finding.outcome, placed, min(p_values) * len(p_values) < 0.05, [*starts, None][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="Run the cases whose name holds this.")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print(
        "| Case | Concern | Clear | Rightly placed | Rejects at 5% | Median error, days "
        "| Range holds it | CPU s |"
    )
    for kind, cases in (("steady", STEADY), ("drifting", DRIFTING)):
        for name, case in cases.items():
            if options.only not in f"{kind}: {name}":
                continue
            began = time.process_time()
            with threadpool_limits(1):
                runs = [run(case, seed) for seed in seeds]
            outcomes, placed, rejects, starts = zip(*runs, strict=True)
            cells = [f"{outcomes.count(each) / len(seeds):.0%}" for each in ("concern", "clear")]
            cells += [f"{np.mean(placed):.0%}", f"{np.mean(rejects):.0%}", "", ""]
            if kind == "drifting" and any(starts):
                found, low, high = np.array(list(filter(None, starts))).T - day_of(START)
                cells[4:] = (
                    f"{np.median(abs(found)):.0f}",
                    f"{np.mean((low <= 0) & (high >= 0)):.0%}",
                )
            each = (time.process_time() - began) / len(seeds)
            print(f"| {kind}: {name} | {' | '.join(cells)} | {each:.2f} |", flush=True)


if __name__ == "__main__":
    main()
