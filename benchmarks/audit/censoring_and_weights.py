"""What whole audits say of sites that differ in censoring, in sampling or in the hazard.

Each has three sites and a supplied risk that is true wherever the hazard was left alone.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from auditor.testing import censored_cohort, unequal_sample
from auditor.testing.cohorts import HORIZON
from benchmarks.audit.verdicts.running import audit

_SITES = {"environment": "site", "predictions": ("risk",), "trained_on": "none"}
_SURVIVAL = _SITES | {"target": "time", "event": "event", "horizon": HORIZON}
_BAD = ("concern", "failed")
Case = tuple[pd.DataFrame, dict[str, Any]]


def _loses_the_ill(rows: int, seed: int) -> Case:
    """One site loses its rows the sooner, the higher their risk."""
    frame = censored_cohort(rows, censoring=(0.02, 0.1, 0), seed=seed)
    hazard = 0.12 * np.exp(0.6 * frame["x1"]) * (frame["site"] == "site 3")
    lost = np.random.default_rng([seed, 1]).exponential(1 / hazard.clip(1e-12))
    event = frame["event"] * (frame["time"] <= lost)
    return frame.assign(event=event, time=np.minimum(frame["time"], lost)), _SURVIVAL


def _keeps_fewer_controls(rows: int, seed: int) -> Case:
    """The sites keep every case, and all, half or a quarter of their controls."""
    frame = censored_cohort(rows, censoring=(0, 0, 0), seed=seed)
    frame = frame.assign(y=(frame["time"] <= HORIZON) * 1).drop(columns=["time", "event"])
    chance = frame["site"].map({"site 1": 1, "site 2": 0.5, "site 3": 0.25})
    sample = unequal_sample(frame, chance.mask(frame["y"] == 1, 1), seed + 10**6)
    return sample, _SITES | {"target": "y", "weight": "weight"}


CASES: dict[str, Callable[[int, int], Case]] = {
    "censoring": lambda rows, seed: (censored_cohort(rows, seed=seed), _SURVIVAL),
    "censoring-by-risk": _loses_the_ill,
    "sampling": _keeps_fewer_controls,
    "doubled-hazard": lambda rows, seed: (
        censored_cohort(rows, hazard_ratios=np.roll([2, 1, 1], seed), seed=seed),
        _SURVIVAL,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rows", type=int, default=600, help="At each site.")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=1000, help="The first seed.")
    options = parser.parse_args()
    for name in options.cases:
        counts: Counter[str] = Counter()
        for seed in range(options.first, options.first + options.seeds):
            report = audit(*CASES[name](options.rows, seed), seed)
            raised = {f"{f.outcome} {f.code}" for f in report.findings if f.outcome in _BAD}
            counts.update(raised | ({"any concern or failure"} if raised else set()))
            counts.update(f"answer {a.outcome}" for a in report.answers if a.question == "transfer")
        print(f"{name}, {options.seeds} seeds, {options.rows} rows a site", flush=True)
        for what, count in sorted(counts.items()):
            print(f"  {what}: {count}", flush=True)


if __name__ == "__main__":
    main()
