"""The paper's central comparison on the stroke cohort: same-sample, split, K = 2 and K = 3.

The target is a stroke more severe than the median. The confounder is continuous, and plain to see
in a scan: where the lesion's centre lies from left to right. Rows are drawn so that it is unrelated
to the target in the test set and in one training set, and foretells it in the other. The backbone
is `cnn`, which learns from the target, on the scans at half their working resolution.
AUDITOR_DATA names the folder of public data.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from auditor.api import CoarseGrid, Dataset, FitRequest, Floats, Ints, Split
from auditor.engine.models.fitting import fit_split
from auditor.testing import make_context
from benchmarks.methods.refit_resampling import stroke
from benchmarks.methods.simulation import with_scans

SCHEMES = {
    "same-sample": {"scheme": "same-sample"},
    "split": {"scheme": "split"},
    "K = 2": {"folds": 2},
    "K = 3": {"folds": 3},
}


def cohort(folder: Path, store: Path) -> Dataset:
    data = stroke(folder)
    grid = CoarseGrid(data.arrays.shape, 2)
    scans = np.vstack([grid.coarsen(batch) for batch in data.arrays.batches()])
    by_x = scans.sum(axis=(2, 3))
    centre = by_x @ np.arange(by_x.shape[1]) / by_x.sum(axis=1).clip(1e-9)
    z = pd.DataFrame({"z": (centre - centre.mean()) / centre.std()})
    return with_scans(replace(data, z=z), scans, store)


def drawn(data: Dataset, pool: Ints, slope: float, size: int, random: np.random.Generator) -> Ints:
    """Rows in which logit P(y | z) = `slope` × z. As in the paper, a z and a y are drawn first, and
    then a row that is like them: here the nearest one that is still unused."""
    z: Floats = data.z["z"].to_numpy()
    free, rows = np.isin(np.arange(len(data)), pool), []
    for wanted in random.choice(z[pool], size):
        alike = np.flatnonzero(free & (data.y == (random.random() < expit(slope * wanted))))
        rows.append(alike[np.abs(z[alike] - wanted).argmin()])
        free[rows[-1]] = False
    return np.array(rows)


def compare(data: Dataset, slope: float, rows: int, seed: int) -> dict[str, float]:
    random, everyone = np.random.default_rng(seed), np.arange(len(data))
    test = drawn(data, everyone, 0, 200, random)
    pool = np.setdiff1d(everyone, test)
    balanced, confounded = (drawn(data, pool, each, rows, random) for each in (0, slope))

    def aucs(train: Ints, method: str, settings: dict, *outputs: str) -> list[float]:
        context = make_context(seed=seed, settings={"refit": {"backbone": "cnn"} | settings})
        fit = fit_split(data, FitRequest(method), Split("ood", (), train, test), context)
        return [roc_auc_score(data.y[test], fit.outputs[name]) for name in outputs]

    found = {"r(y, z)": np.corrcoef(data.y[confounded], data.z["z"][confounded])[0, 1]}
    (found["balanced"],) = aucs(balanced, "uncontrolled", SCHEMES["same-sample"], "prediction")
    for name, settings in SCHEMES.items():
        own = aucs(confounded, "refit", settings, "marginalised", "uncontrolled_prediction")
        found.setdefault("confounded", own[1])
        found[name] = own[0]
    (found["nam"],) = aucs(confounded, "nam", {}, "marginalised")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slope", type=float, default=2.0)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=8)
    options, runs = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        data = cohort(Path(os.environ["AUDITOR_DATA"]), Path(folder, "scans.npy"))
        for seed in range(options.seeds):
            runs.append(pd.Series(compare(data, options.slope, options.rows, seed)))
            print(seed, runs[-1].round(3).to_dict(), flush=True)
    table = pd.DataFrame(runs)
    gains = table.sub(table["confounded"], axis=0).iloc[:, 1:]
    summary = {"mean": table.mean(), "gain": gains.mean(), "its standard error": gains.sem()}
    print(pd.DataFrame(summary).loc[table.columns].round(3).to_string())


if __name__ == "__main__":
    main()
