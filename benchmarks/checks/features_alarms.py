"""How often `features` and `tiers` flag what did not change, and miss what did.

Everything runs in this process. The real tables need AUDITOR_DATA, the folder of public data sets.
"""

import argparse
import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from auditor.api import Dataset
from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.features import Features
from auditor_plugins.checks.tiers import Tiers, TiersSettings
from benchmarks.audit.false_alarms import TABLES

CHANGED = {"x0", "x5", "x6"}


def outcome(margin: np.ndarray, task: str, rng: np.random.Generator) -> np.ndarray:
    if task == "count":
        return rng.poisson(np.exp(1 + 0.3 * margin.clip(-8, 8)))
    return rng.binomial(1, expit(margin)) if task == "binary" else rng.normal(margin)


def noise(rows: int, task: str, rng: np.random.Generator) -> pd.DataFrame:
    """Two real effects, 200 noise columns and no shift."""
    x = rng.normal(size=(rows, 202))
    y = outcome(x[:, 0] - x[:, 1], task, rng)
    return pd.DataFrame(x).add_prefix("x").assign(site=rng.integers(3, size=rows), y=y)


def shifted(rows: int, task: str, rng: np.random.Generator, change: float) -> pd.DataFrame:
    """Label and covariate shift, curves and a product. `change` alters two slopes and a curve."""
    site = rng.integers(3, size=rows)
    x = rng.normal(size=(rows, 12))
    x[:, 1] = 0.8 * x[:, 0] + 0.6 * x[:, 1]
    x[:, 0] += 0.5 * (site - 1)
    x[:, 2] += site - 1
    x[:, 3] *= 1 + 0.4 * site
    margin = x[:, 1] + 0.5 * x[:, 2] ** 2 + np.sin(2 * x[:, 3]) + x[:, 4] * np.tanh(x[:, 2])
    margin += 0.5 * x[:, 0] + x[:, 5] + site - 2
    margin += change * ((site - 1) * x[:, 0] - (site == 2) * x[:, 5])
    margin += change * (site == 0) * 0.7 * (x[:, 6] ** 2 - 1)
    return pd.DataFrame(x).add_prefix("x").assign(site=site, y=outcome(margin, task, rng))


@cache
def real_table(name: str) -> pd.DataFrame:
    path = Path(os.environ["AUDITOR_DATA"], TABLES[name][0])
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def draw(options: argparse.Namespace, seed: int) -> Dataset:
    rng = np.random.default_rng(seed)
    if options.design in TABLES:
        frame = real_table(options.design).sample(options.rows, random_state=seed)
        sides = np.where(np.arange(options.rows) < (options.smaller or options.rows // 2), "A", "B")
        roles = TABLES[options.design][1].model_dump() | {"environment": "side"}
        return make_dataset(frame.assign(side=sides), **roles | {"causal": options.causal})
    if options.design == "noise":
        frame = noise(options.rows, options.task, rng)
    else:
        frame = shifted(options.rows, options.task, rng, float(options.design == "changed"))
    roles = {"target": "y", "environment": "site", "task": options.task, "causal": options.causal}
    return make_dataset(frame, **roles)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("design", choices=["noise", "shifted", "changed", *TABLES])
    parser.add_argument("--task", choices=["binary", "continuous", "count"], default="binary")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--smaller", type=int, help="Rows on one side of a real table's split.")
    parser.add_argument("--causal", nargs="*", default=(), help="Covariates to tag as causal.")
    parser.add_argument("--seeds", type=int, default=200)
    options = parser.parse_args()

    expected = CHANGED if options.design == "changed" else set()
    # Where the inputs shift, a slope may truly reverse and a smaller set may truly travel better.
    only_effects = options.design in ("shifted", "changed")
    checks = [Features()] if only_effects else [Features(), Tiers(TiersSettings(terms=False))]
    false = missed = exact = 0
    start = time.process_time()
    for seed in range(options.seeds):
        data = draw(options, seed)
        flagged = {
            finding.feature or finding.code
            for check in checks
            for finding in run_check(check, data, ("linear",), seed=seed).findings
            if finding.outcome == "concern"
            and (finding.code == "unstable-feature" or not only_effects)
        }
        false += bool(flagged - expected)
        missed += bool(expected - flagged)
        exact += flagged == expected
    seconds = (time.process_time() - start) / options.seeds
    print(
        f"{vars(options)}: {exact} exactly right, {false} with a false alarm, {missed} missed. "
        f"Each check had the whole 5%. {seconds:.2f} CPU s a seed."
    )


if __name__ == "__main__":
    main()
