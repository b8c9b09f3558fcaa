"""R² for age on the IXI scans from the pretrained ResNet-18, by 5-fold cross-validation.

    python -m benchmarks.methods.pretrained_backbone [BACKBONE]

It downloads the weights. The scans are prepared as they are by default, and each seed draws other
folds.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import r2_score

from auditor.api import FitRequest, Roles, Source
from auditor.engine.data.binding import bind
from auditor.engine.data.splits import make_splits
from auditor.engine.models.fitting import fit_split
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study

SEEDS = (0, 1, 2)


def main(backbone="pretrained"):
    folder = Path(os.environ["AUDITOR_DATA"], "ixi")
    study = Study(
        data=Source(files=(folder / "participants.csv",), images=folder / "t1_6mm"),
        roles=Roles(target="Age", subject="MRID"),
        settings={"refit": {"backbone": backbone}},
    )
    context = JobContext(study, Registry())
    data = bind(context.load_table(), study.roles, study.data).data
    for seed in SEEDS:
        start, predicted = time.process_time(), np.empty(len(data))
        for split in make_splits(data, seed).splits:
            fit = fit_split(data, FitRequest("uncontrolled"), split, context)
            predicted[split.test] = fit.outputs["prediction"]
        print(
            f"seed {seed}: R² {r2_score(data.y, predicted):.3f} on {len(data)} scans, "
            f"{time.process_time() - start:.0f} s of CPU",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
