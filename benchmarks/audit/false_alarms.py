"""How often a default audit raises a concern between random halves of one real table.

AUDITOR_DATA names the folder of public data sets.
"""

import argparse
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import Roles
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study
from auditor.testing import SCENARIOS

TABLES = {
    "heart": ("heart/heart.csv", Roles(target="num", positive=("1", "2", "3", "4"))),
    "readmission": (
        "readmission/diabetic_data.csv.gz",
        Roles(target="readmitted", positive=("<30", ">30"), ignore=("encounter_id", "patient_nbr")),
    ),
    "bikes": (
        "bike_sharing/hour.csv",
        Roles(target="cnt", ignore=("instant", "dteday", "casual", "registered")),
    ),
}
# These are about the table or a model, and are as true of one random half as of the other.
NOT_ABOUT_ENVIRONMENTS = {"leak", "identifier", "collapsed", "miscalibration"}


def read_table(name: str) -> tuple[pd.DataFrame, Roles]:
    if name == "noise":
        # Two informative columns, and 200 that are not.
        frame = SCENARIOS["binary, no shift"].draw(100_000, seed=0, columns=202)
        return frame.drop(columns="site"), Roles(target="y")
    file, roles = TABLES[name]
    path = Path(os.environ["AUDITOR_DATA"], file)
    return pd.read_csv(path, dtype=str, keep_default_na=False), roles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=[*TABLES, "noise"], help="noise is generated.")
    parser.add_argument("sizes", type=int, nargs=2, help="Rows on each side.")
    parser.add_argument("--holdout", action="store_true", help="Hold out the second side.")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()

    whole, roles = read_table(options.table)
    roles = roles.model_copy(update={"environment": "side", "holdout": ("B",) * options.holdout})
    registry, alarms, failures = Registry(), 0, 0
    codes: Counter[str] = Counter()
    with Workers(options.cores) as workers:
        for seed in range(options.seeds):
            frame = whole.sample(sum(options.sizes), random_state=seed)
            table = from_frame(frame.assign(side=np.repeat(["A", "B"], options.sizes)))
            report = run_audit(Study(roles=roles, seed=seed), registry, workers, table=table).report
            raised = {f.code for f in report.findings if f.outcome == "concern"}
            codes.update(raised)
            alarms += bool(raised - NOT_ABOUT_ENVIRONMENTS)
            failures += any(finding.outcome == "failed" for finding in report.findings)
    print(f"{vars(options)}: {alarms} audits raised a false alarm; {failures} had a failure.")
    print(f"Every concern, by code: {dict(codes)}")


if __name__ == "__main__":
    main()
