"""The 22 methods of "When Shift Happens - Confounding Is to Blame", on two real data sets.

Every method has its default settings, and is fitted on the engine's own splits: once for the
held-out rows (ood) and five times for the others (id). Readmission holds out admission source 7.
The stroke trial holds out every third country, in order of size, from the second largest on.

Each result is kept in --folder as soon as it is made, and is not made again. Two runs may share the
folder. It needs the packages plugins/auditor-tableshift and plugins/auditor-lightgbm, and
AUDITOR_DATA names the folder of public data sets. On macOS, run xgboost and lightgbm on their own.
"""

import argparse
import itertools
import json
import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import Dataset, FitRequest
from auditor.engine.data.splits import make_splits
from auditor.engine.models.fitting import fit_split
from auditor.testing import make_context, make_dataset

# TableShift's held-out accuracy on Readmission, in %, on its own split. It has none for the rest.
PUBLISHED = {
    "xgboost": 60.5,
    "lightgbm": 59.8,
    "mlp": 61.2,
    "resnet": 58.1,
    "saint": 61.0,
    "tabtransformer": 50.7,
    "node": 62.4,
    "ft-transformer": 61.8,
    "irm": 55.0,
    "dann": 50.6,
    "mmd": 57.0,
    "coral": 57.1,
    "vrex": 50.6,
    "mixup": 56.7,
    "dro": 57.8,
    "groupdro": 60.0,
    "label-dro": 61.6,
    "adversarial-label-dro": 60.3,
}
METHODS = [*PUBLISHED, "expgrad", "ib-irm", "ib-erm", "causirl"]
ALLOWED_SHORTFALL = 1.5


@cache
def readmission() -> Dataset:
    return make_dataset(
        _read("readmission/diabetic_data.csv.gz"),
        target="readmitted",
        positive=("<30", ">30"),
        environment="admission_source_id",
        holdout=("7",),
        ignore=("encounter_id", "patient_nbr"),
    )


@cache
def stroke() -> Dataset:
    frame = _read("ist/ist.csv.gz")
    countries = frame["COUNTRY"].sort_values().value_counts().index
    return make_dataset(
        frame,
        target="dead_or_dependent",
        environment="COUNTRY",
        holdout=tuple(countries[1::3]),
        # Later outcomes, the trial's own prediction, and a finer name for the country.
        ignore=("TD", "DIED", "EXPDD", "HOSPNUM"),
    )


STUDIES = {"readmission": readmission, "stroke": stroke}


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["AUDITOR_DATA"], name), dtype=str, keep_default_na=False)


def measure(data: Dataset, method: str, kind: str, seed: int) -> dict[str, float]:
    """Scores over the splits of one kind, and the mean CPU seconds of a fit and its predictions."""
    context = make_context(seed=seed, device="cpu")
    splits = [split for split in make_splits(data, seed).splits if split.kind == kind]
    start = time.process_time()
    fits = [fit_split(data, FitRequest(method), split, context) for split in splits]
    seconds = (time.process_time() - start) / len(splits)
    each = [
        data.task.scores(data.y[split.test], fit.outputs["prediction"], data.unit[split.test])
        for split, fit in zip(splits, fits, strict=True)
    ]
    scores = {
        name: np.mean([s[name].value for s in each]) for name in ("accuracy", "auc", "log_loss")
    }
    return scores | {"accuracy": 100 * scores["accuracy"], "seconds": seconds}


def show(study: str, folder: Path, seed: int) -> None:
    rows = {method: {} for method in METHODS}
    for method, kind in itertools.product(METHODS, ("ood", "id")):
        if (path := folder / f"{study} {method} {kind} {seed}.json").exists():
            found = json.loads(path.read_text())
            rows[method] |= {f"{kind} {name}": value for name, value in found.items()}
    table = pd.DataFrame(rows).T
    if "ood accuracy" not in table:
        return
    table["share of best"] = table["ood accuracy"] / table["ood accuracy"].max()
    if study == "readmission":
        table["published"] = pd.Series(PUBLISHED)
        table["ahead by"] = table["ood accuracy"] - table["published"]
    print(f"\n{study}, seed {seed}")
    print(table.sort_values("ood accuracy", ascending=False).round(3).to_string(na_rep="-"))
    if study == "readmission":
        short = list(table.index[table["ahead by"] < -ALLOWED_SHORTFALL])
        print(f"More than {ALLOWED_SHORTFALL} points below the published figure: {short or 'none'}")
        print(f"Best: {table['ood accuracy'].max():.2f}, against {max(PUBLISHED.values())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--methods", nargs="*", default=METHODS)
    parser.add_argument("--splits", nargs="+", choices=("ood", "id"), default=["ood", "id"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for kind, study, method in itertools.product(options.splits, options.studies, options.methods):
        path = options.folder / f"{study} {method} {kind} {options.seed}.json"
        if not path.exists():
            path.write_text(json.dumps(measure(STUDIES[study](), method, kind, options.seed)))
            print(path.stem, flush=True)
    for study in options.studies:
        show(study, options.folder, options.seed)


if __name__ == "__main__":
    main()
