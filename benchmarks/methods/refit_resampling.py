"""The UK Biobank design on real scans: a confounder predicts the target only in training.

Each seed holds back a test set with equally many rows in the four cells of target and confounder.
From the rest it draws two training sets of one size: a balanced one, and one in which the two agree
in a chosen share of rows. AUDITOR_DATA names the folder of public data.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from auditor.api import Dataset, FitRequest, Floats, Roles, Source, Split
from auditor.engine.data import loading
from auditor.engine.data.binding import bind
from auditor.engine.models.fitting import fit_split
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study
from auditor.testing import make_context


def load(source: Source, roles: Roles) -> Dataset:
    study, registry = Study(data=source, roles=roles), Registry()
    return bind(loading.load(study, registry, JobContext(study, registry)), roles, source).data


def dichotomised(data: Dataset, z: Floats) -> Dataset:
    """The target is being above the median; `z` is 0 or 1."""
    y = (data.y > np.median(data.y)).astype(int)
    return replace(data, y=y, task="binary", classes=("low", "high"), z=pd.DataFrame({"z": z}))


def stroke(folder: Path) -> Dataset:
    """Severity, confounded by the side that holds most of the lesion."""
    source = Source(files=(folder / "stroke/scans.tsv",), image_column="image")
    data = load(source, Roles(target="nihss", task="continuous"))
    by_x = np.vstack([batch.sum(axis=(2, 3)) for batch in data.arrays.batches()])
    millimetres = data.arrays.affine[0, 0] * np.arange(by_x.shape[1]) + data.arrays.affine[0, 3]
    return dichotomised(data, (by_x @ np.sign(millimetres) > 0).astype(float))


def ixi(folder: Path) -> Dataset:
    """Age, confounded by sex."""
    source = Source(files=(folder / "ixi/participants.csv",), images=folder / "ixi/t1_6mm")
    data = load(source, Roles(target="Age", subject="MRID", confounders=("Sex",)))
    return dichotomised(data, (data.z["Sex"] == "M").to_numpy(dtype=float))


def compare(data: Dataset, agreement: float, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    cell = 2 * data.y + data.z["z"].to_numpy(dtype=int)
    cells = [random.permutation(np.flatnonzero(cell == k)) for k in range(4)]
    held = min(map(len, cells)) // 4
    test = np.concatenate([rows[:held] for rows in cells])
    # Whichever pairing of target and confounder has more rows is made the common one.
    common = max([(0, 3), (1, 2)], key=lambda pair: min(len(cells[k]) for k in pair))
    many = min(len(cells[k]) for k in common) - held
    few = round(many * (1 - agreement) / agreement)

    def aucs(sizes: list[int], *outputs: str) -> list[float]:
        train = np.concatenate([rows[held:][:n] for rows, n in zip(cells, sizes, strict=True)])
        split = Split("id", (), train, test)
        fit = fit_split(data, FitRequest("refit"), split, make_context(seed=seed))
        return [roc_auc_score(data.y[test], fit.outputs[name]) for name in outputs]

    skewed = [many if k in common else few for k in range(4)]
    (balanced,) = aucs([(many + few) // 2] * 4, "uncontrolled_prediction")
    confounded, refit = aucs(skewed, "uncontrolled_prediction", "marginalised")
    sizes = {"train": sum(skewed), "test": len(test)}
    return sizes | {"balanced": balanced, "confounded": confounded, "refit": refit}


def main() -> None:
    cohorts = {"stroke": stroke, "ixi": ixi}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", choices=cohorts)
    parser.add_argument("--agreement", type=float, nargs="+", default=[0.8, 0.9])
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()

    data = cohorts[options.cohort](Path(os.environ["AUDITOR_DATA"]))
    for agreement in options.agreement:
        runs = pd.DataFrame([compare(data, agreement, seed) for seed in range(options.seeds)])
        lost, won = runs["balanced"] - runs["confounded"], runs["refit"] - runs["confounded"]
        share = won.mean() / lost.mean()
        error = (won - share * lost).sem() / lost.mean()
        print(f"Agreement {agreement}:", runs.mean().round(3).to_dict())
        print(f"  AUC lost {lost.mean():.3f}, share won back {share:.0%} ± {error:.0%}")


if __name__ == "__main__":
    main()
