"""The refit's errors in its paper's simulation, beside the baselines and an additive network.

Every figure is a mean over seeds of a mean squared error. By default each run is a whole audit's
5-fold cross-validation, so a fit sees 80% of N. With --fresh, one fit sees all N rows and is scored
on 800 more, as in the paper.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from auditor.api import FitRequest, Split
from auditor.engine.data.splits import make_splits
from auditor.engine.models.fitting import fit_split
from auditor.testing import make_context, make_dataset
from benchmarks.methods.simulation import DISCS, Discs, render, with_scans

CASES = {
    "β = 0": Discs(effect=0),
    "β = 1": Discs(),
    "β = 2": Discs(effect=2),
    "binary, β = 1": Discs(task="binary"),
    "binary, β = 3": Discs(task="binary", effect=3),
    "sine": Discs(curved=True),
    "noisy z, SD 0.1": Discs(noise=0.1),
    "noisy z, SD 0.3": Discs(noise=0.3),
    "noisy z, SD 3": Discs(noise=3),
    "encoding 0.8": Discs(encoding=0.8),
    "encoding 1": Discs(encoding=1),
}
# Each method's output, and the truth that it is compared with.
ERRORS = {
    "refit": {"Refit f_X": "input_effect", "Refit residual": "residual_effect"},
    "uncontrolled": {"Uncontrolled f_X": "input_effect"},
    "posthoc": {"Post-hoc residual": "residual_effect"},
    "nam": {"NAM f_X": "input_effect"},
}


def errors_of(case: Discs, rows: int, seed: int, options: argparse.Namespace) -> dict[str, float]:
    truth = case.draw(rows + 800 * options.fresh, seed)
    data = make_dataset(truth, target="y", task=case.task, confounders=("z",), covariates=DISCS)
    splits = make_splits(data, seed).splits
    if options.fresh:
        splits = (Split("id", (), np.arange(rows), np.arange(rows, len(data))),)
    backbone = {"backbone": options.backbone}
    settings = {"refit": backbone | {"shape": options.shape}}
    settings |= {"uncontrolled": backbone, "posthoc": backbone, "nam": {"shape": options.shape}}
    context, errors = make_context(seed=seed, settings=settings), {}
    scored = truth.iloc[np.concatenate([split.test for split in splits])]
    with tempfile.TemporaryDirectory() as folder:
        if not options.table:
            data = with_scans(data, render(truth), Path(folder, "scans.npy"))
        for method in options.methods:
            outputs = [
                fit_split(data, FitRequest(method), split, context).outputs for split in splits
            ]
            for heading, name in ERRORS[method].items():
                estimate = np.concatenate([output[name] for output in outputs])
                errors[heading] = float(np.mean((estimate - scored[name]) ** 2))
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[400, 1600, 6400])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", default="", help="Run the cases whose name starts with this.")
    parser.add_argument("--methods", nargs="+", choices=ERRORS, default=list(ERRORS)[:3])
    parser.add_argument("--backbone", default="auto")
    parser.add_argument("--shape", choices=["spline", "linear"], default="spline")
    parser.add_argument("--table", action="store_true", help="Give the discs' values, not images.")
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)

    results = defaultdict(list)
    for name, case in CASES.items():
        for rows in options.rows if name.startswith(options.only) else []:
            for seed in range(options.seeds):
                start = time.process_time()
                errors = errors_of(case, rows, seed, options)
                results[name, rows].append(errors | {"CPU s": time.process_time() - start})
    means = {key: pd.DataFrame(runs).mean() for key, runs in results.items()}
    print(pd.DataFrame(means).T.to_string(float_format="{:.4f}".format))


if __name__ == "__main__":
    main()
