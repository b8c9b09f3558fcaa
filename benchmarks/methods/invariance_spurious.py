"""Held-out accuracy of the networks where a spurious column flips, with 80% attainable.

The spurious column agrees with the target in 90% down to 80% of the rows of the training
environments, and in 10% of the held-out one. Every method has its default settings.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from auditor.api import Dataset
from auditor.testing import make_dataset
from auditor.testing.in_process import make_context

HELD_OUT_ROWS = 5000


class Case(NamedTuple):
    rows: int
    environments: int
    noise_columns: int
    causal: str
    spurious: str


CASES = [
    Case(2000, 2, 0, "binary", "binary"),
    Case(2000, 2, 10, "continuous", "continuous"),
    Case(5000, 2, 5, "continuous", "binary"),
    Case(5000, 3, 20, "binary", "continuous"),
    Case(5000, 5, 50, "continuous", "binary"),
    Case(10_000, 2, 50, "binary", "binary"),
    Case(10_000, 4, 0, "continuous", "continuous"),
    Case(10_000, 30, 10, "binary", "binary"),
]


def generate(case: Case, seed: int) -> Dataset:
    rng = np.random.default_rng(seed)
    site = np.append(np.arange(case.rows) % case.environments, np.full(HELD_OUT_ROWS, -1))
    y = rng.choice([-1, 1], len(site))

    def agreeing(share: float | np.ndarray, kind: str) -> np.ndarray:
        """A column whose sign is that of y in this share of the rows."""
        values = rng.normal(y * ndtri(share))
        return np.asarray(np.sign(values) if kind == "binary" else values)

    strengths = np.append(np.linspace(0.9, 0.8, case.environments), 0.1)
    columns = {
        "causal": agreeing(0.8, case.causal),
        "spurious": agreeing(strengths[site], case.spurious),
        **{f"noise_{j}": rng.normal(size=len(site)) for j in range(case.noise_columns)},
    }
    frame = pd.DataFrame({"site": site, "y": y} | columns)
    return make_dataset(frame, target="y", environment="site", holdout=("-1",))


def measure(method: str, data: Dataset, seed: int) -> tuple[float, float]:
    """Held-out accuracy, and the fit's CPU seconds."""
    context, held = make_context(seed=seed, device="cpu"), data.environment == data.held_out[0]
    start = time.process_time()
    model = context.method(method).fit(data.take(~held), context)
    seconds = time.process_time() - start
    prediction = model.predict(data.take(held).without_target())["prediction"]
    return float(np.mean((prediction > 0.5) == data.y[held])), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["mlp", "irm", "vrex"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[9, 10, 11])
    options = parser.parse_args()
    for case in CASES:
        samples = {seed: generate(case, seed) for seed in options.seeds}
        print(case)
        for method in options.methods:
            scores, seconds = np.array([measure(method, d, s) for s, d in samples.items()]).T
            each = " ".join(f"{score:.1%}" for score in scores)
            print(f"  {method:9} {each}  mean {scores.mean():.1%}  {np.median(seconds):.1f} CPU s")


if __name__ == "__main__":
    main()
