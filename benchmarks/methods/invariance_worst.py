"""Accuracy in the worst training environment, on fresh rows, where a small environment differs.

One column's sign gives the target in 80% of all rows. Another gives it in 95% of the large
environments' rows, and in 20% of the small one's. Every method has its default settings.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import ndtri

from auditor.api import Dataset
from auditor.testing import make_dataset
from auditor.testing.in_process import make_context

FRESH_ROWS_EACH = 2000
# Rows in each environment, the small one last, and noise columns.
CASES = [((1800, 200), 0), ((2400, 2350, 250), 10), ((2450, 2450, 2450, 2350, 300), 30)]


def generate(sizes: tuple[int, ...], noise: int, seed: int) -> Dataset:
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(sizes)), sizes)
    y = rng.choice([-1, 1], len(site))
    strength = np.where(site == len(sizes) - 1, 0.2, 0.95)
    columns = {"stable": rng.normal(y * ndtri(0.8)), "shortcut": rng.normal(y * ndtri(strength))}
    columns |= {f"noise_{j}": rng.normal(size=len(site)) for j in range(noise)}
    frame = pd.DataFrame({"site": site, "y": y} | columns)
    return make_dataset(frame, target="y", environment="site")


def worst_accuracy(method: str, sizes: tuple[int, ...], noise: int, seed: int) -> float:
    context = make_context(seed=seed, device="cpu")
    model = context.method(method).fit(generate(sizes, noise, seed), context)
    fresh = generate((FRESH_ROWS_EACH,) * len(sizes), noise, seed + 1000)
    right = (model.predict(fresh.without_target())["prediction"] > 0.5) == fresh.y
    return float(pd.Series(right).groupby(fresh.environment).mean().min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    for sizes, noise in CASES:
        print(f"rows {sizes}, {noise} noise columns")
        for method in ("mlp", "groupdro"):
            scores = [worst_accuracy(method, sizes, noise, seed) for seed in options.seeds]
            each = " ".join(f"{score:.1%}" for score in scores)
            print(f"  {method:9} {each}  mean {np.mean(scores):.1%}")


if __name__ == "__main__":
    main()
