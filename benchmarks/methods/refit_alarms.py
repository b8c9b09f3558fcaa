"""How often `control` finds the refit's stand-in biased, when it is not and when it is.

The check is given all of the audit's 5%. "p < 0.05" is the rate of the test of a direct effect
alone, and "Covered" that of the interval for its size holding the truth.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from auditor.api import Dataset
from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.control import Control
from benchmarks.methods.simulation import DISCS, Discs, render, with_scans

# From a seed and a scratch file: the data, and the standard deviation of the true f_Z.
Draw = Callable[[int, Path], tuple[Dataset, float]]


def discs(case: Discs, rows: int, voxel_noise: float = 0.0) -> Draw:
    def draw(seed: int, path: Path) -> tuple[Dataset, float]:
        truth = case.draw(rows, seed)
        data = make_dataset(truth, target="y", task=case.task, confounders=("z",), covariates=DISCS)
        scans = render(truth, side=10)
        scans += voxel_noise * np.random.default_rng(seed).standard_normal(scans.shape, np.float32)
        return with_scans(data, scans, path), float(truth["confounder_effect"].std())

    return draw


@dataclass(frozen=True)
class Mediated:
    """A table in which z moves many covariates, and affects the target only through them."""

    rows: int
    columns: int = 10
    curved: bool = False
    levels: int = 0
    prevalence: float = 0.0
    copies: int = 1
    missing: float = 0.0

    def __call__(self, seed: int, path: Path) -> tuple[Dataset, float]:
        random = np.random.default_rng(seed)
        subject = np.arange(self.rows) // self.copies
        z = random.normal(size=self.rows)[subject]
        if self.levels:
            z = np.round(z * self.levels / 5) * 5 / self.levels
        x = random.normal(size=(self.rows, self.columns))[subject] + z[:, None] / self.columns**0.5
        score = x.sum(axis=1) / self.columns**0.5
        score = np.exp(score / 2) if self.curved else score
        y = score + random.normal(size=self.rows)[subject]
        if self.prevalence:
            y = random.binomial(1, expit(score + np.log(self.prevalence) - 0.7))
        x += 0.1 * random.normal(size=x.shape) * (self.copies > 1)
        z = np.where(random.random(self.rows) < self.missing, np.nan, z)
        frame = pd.DataFrame(x).add_prefix("x").assign(y=y, z=z, subject=subject)
        kinds = {"categorical": ("z",)} if self.levels else {}
        return make_dataset(frame, target="y", confounders=("z",), subject="subject", **kinds), 0.0


CASES: dict[str, Draw] = {
    "null: discs, 400": discs(Discs(effect=0), 400),
    "null: discs, 1,600": discs(Discs(effect=0), 1600),
    "null: discs, binary, 1,600": discs(Discs(effect=0, signal=3, task="binary"), 1600),
    "null: discs, count, 1,600": discs(Discs(effect=0, task="count"), 1600),
    "null: noisy voxels, 400": discs(Discs(effect=0, signal=3), 400, voxel_noise=0.1),
    "null: 100 covariates, 300": Mediated(300, columns=100),
    "null: 300 covariates, 300": Mediated(300, columns=300),
    "null: curved, 400": Mediated(400, curved=True),
    "null: curved, 1,600": Mediated(1600, curved=True),
    "null: 10 levels, 5% positive, 600": Mediated(600, levels=10, prevalence=0.05),
    "null: 4 rows a subject, 600": Mediated(600, copies=4),
    "null: z 30% missing, 600": Mediated(600, missing=0.3),
    "bias: β = 1, 400": discs(Discs(), 400),
    "bias: β = 1, 1,600": discs(Discs(), 1600),
    "bias: sine, 1,600": discs(Discs(curved=True), 1600),
    "bias: binary, β = 3, 1,600": discs(Discs(effect=3, task="binary"), 1600),
    "bias: z fully encoded, 1,600": discs(Discs(encoding=1), 1600),
}


def run(draw: Draw, seed: int, path: Path, backbone: str) -> dict[str, float]:
    start = time.process_time()
    data, truth = draw(seed, path)
    section = run_check(Control(), data, seed=seed, settings={"refit": {"backbone": backbone}})
    biases = (f for f in section.findings if f.code == "omitted-variable-bias")
    outcome = next(f.outcome for f in biases if f.method != "refit")
    effect = next(m for m in section.measures if m.name == "confounder_effect")
    defined = effect.value is not None
    return {
        "Concern": outcome == "concern",
        "Clear": outcome == "clear",
        "p < 0.05": defined and effect.p_value < 0.05,
        "Covered": effect.low <= truth <= effect.high if defined else np.nan,
        "CPU s": time.process_time() - start,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--only", default="", help="Run the cases whose name holds this.")
    parser.add_argument("--backbone", default="auto")
    options = parser.parse_args()
    torch.set_num_threads(1)

    rates = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, draw in CASES.items():
            if options.only in name:
                path, seeds = Path(folder, "scans.npy"), range(options.seeds)
                runs = [run(draw, seed, path, options.backbone) for seed in seeds]
                rates[name] = pd.DataFrame(runs, dtype=float).mean()
    print(pd.DataFrame(rates).T.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
