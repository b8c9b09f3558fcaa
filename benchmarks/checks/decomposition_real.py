"""The checks `comparison` and `decomposition` on Readmission: their cost, and their concerns.

The concerns are counted on random rows, split at random into two environments. AUDITOR_DATA names
the folder of public data sets.
"""

import argparse
import os
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import Check
from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.comparison import Comparison
from auditor_plugins.checks.decomposition import Decomposing

METHODS = ("linear", "xgboost")


class Timed(Check):
    """Runs both checks on one set of fits, and prints the time of each."""

    def fits(self, data, methods):
        return Comparison().fits(data, methods)

    def run(self, data, context):
        for check in (Comparison(), Decomposing()):
            start = time.process_time()
            section = check.run(data, context)
            print(f"{check.id}, {len(data):,} rows: {time.process_time() - start:.2f} CPU s")
        return section


class WithShare(Comparison):
    """With a tenth of the audit's 5%, about what it has in a default audit."""

    def run(self, data, context):
        context.alpha /= 10
        return super().run(data, context)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=25)
    options = parser.parse_args()
    path = Path(os.environ["AUDITOR_DATA"]) / "readmission" / "diabetic_data.csv.gz"
    data = make_dataset(
        pd.read_csv(path, dtype=str, keep_default_na=False),
        target="readmitted",
        positive=("<30", ">30"),
        environment="admission_source_id",
        holdout=("7",),
        ignore=("encounter_id", "patient_nbr"),
    )

    def random_sides(sizes, seed):
        rows = np.random.default_rng(seed).choice(len(data), sum(sizes), replace=False)
        names = tuple("abc"[: len(sizes)])
        sides = np.repeat(range(len(sizes)), sizes)
        return replace(data.take(rows), environment=sides, environments=names, held_out=())

    for sizes in ((100, 100), (500, 500), (2000, 100)):
        concerns = Counter()
        for seed in range(options.seeds):
            section = run_check(WithShare(), random_sides(sizes, seed), METHODS, seed=seed)
            concerns[any(finding.outcome == "concern" for finding in section.findings)] += 1
        print(f"{sizes[0]} against {sizes[1]}: a concern in {concerns[True]} of {options.seeds}")
    run_check(Timed(), random_sides((334, 333, 333), 0), METHODS)
    run_check(Timed(), data, METHODS)


if __name__ == "__main__":
    main()
