"""False alarms of `data`, `calibration`, `attribution` and `reliance` on random splits of heart.

One split is the environment, and another the confounder. Each check has the whole 5%.
AUDITOR_DATA names the folder of public data sets.
"""

import argparse
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import FitRequest, Predictions
from auditor.engine.data.splits import make_splits
from auditor.engine.models.fitting import fit_split
from auditor.testing import make_context, make_dataset
from auditor_plugins.checks.attribution import Attribution
from auditor_plugins.checks.calibration import Calibration
from auditor_plugins.checks.data_quality import Data
from auditor_plugins.checks.reliance import Reliance


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=100, help="Rows on the smaller side.")
    parser.add_argument("--methods", nargs="+", default=["linear", "xgboost"])
    parser.add_argument("--seeds", type=int, default=200)
    options = parser.parse_args()
    whole = pd.read_csv(Path(os.environ["AUDITOR_DATA"], "heart/heart.csv"), na_values="?")
    alarms: Counter[str] = Counter()
    for seed in range(options.seeds):
        rng = np.random.default_rng(seed)
        sides = {name: rng.permutation(len(whole)) < options.small for name in ("side", "z")}
        roles = {"environment": "side", "confounders": ("z",), "positive": tuple("1234")}
        data = make_dataset(whole.assign(**sides), target="num", **roles)
        context = make_context(seed=seed)
        context.splits = make_splits(data, seed).splits
        for request in map(FitRequest, options.methods):
            fits = tuple(fit_split(data, request, split, context) for split in context.splits)
            context.predictions[request] = Predictions(request, fits)
        for check in (Data(), Calibration(), Attribution(), Reliance()):
            findings = check.run(data, context).findings
            alarms.update({f"{check.id}: {f.code}" for f in findings if f.outcome == "concern"})
        if (seed + 1) % 50 == 0 or seed + 1 == options.seeds:
            print(f"Of {seed + 1} splits, those with a concern: {dict(alarms)}", flush=True)


if __name__ == "__main__":
    main()
