"""Concerns of whole audits with a time column, on sites that differ only in when they were open.

python -m benchmarks.checks.time_splits [--seeds N] [--method ID] [--check ID]
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd
from scipy import special

from auditor.api import Roles
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study

ROWS, COLUMNS = 3000, 40
OPEN = {"early": (0.0, 0.5), "throughout": (0.0, 1.0), "late": (0.4, 1.0)}


def sites(seed: int) -> pd.DataFrame:
    """Many weak inputs, so that a model gains much from more rows."""
    rng = np.random.default_rng(seed)
    x, site = rng.normal(size=(ROWS, COLUMNS)), rng.integers(len(OPEN), size=ROWS)
    y = rng.random(ROWS) < special.expit(1.5 * x.sum(axis=1) / COLUMNS**0.5)
    time = rng.uniform(*np.array(list(OPEN.values()))[site].T)
    frame = pd.DataFrame(x).add_prefix("x")
    return frame.assign(y=y.astype(int), site=np.array(list(OPEN))[site], time=time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--method", default="linear")
    parser.add_argument("--check", action="append", default=[])
    options = parser.parse_args()
    roles, registry = Roles(target="y", environment="site", time="time"), Registry()
    study = Study(roles=roles, methods=(options.method,), checks=tuple(options.check))
    codes: Counter[str] = Counter()
    with Workers(1) as workers:
        for seed in range(options.seeds):
            report = run_audit(study, registry, workers, table=from_frame(sites(seed))).report
            bad = [each for each in report.findings if each.outcome in ("concern", "failed")]
            codes.update({f"{each.code} ({each.outcome})" for each in bad} or {"none"})
    print(f"Of {options.seeds} audits: {dict(codes.most_common())}")


if __name__ == "__main__":
    main()
