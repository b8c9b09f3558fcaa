"""How often a comparison's interval holds the true difference between two models' scores.

python -m benchmarks.tools.comparison_coverage --seeds 400
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from auditor.api import Dataset, Fit, FitRequest, Floats, Mask, Predictions, Split
from auditor.api.scorecard import score_predictions
from auditor.engine.audit.score_groups import grouped_scores
from auditor.testing import make_dataset

SCORES = ("log_loss", "auc")
# Rows, rows for each subject, and the share of subjects that the second audit keeps.
CASES = ((200, 1, 1.0), (2000, 1, 1.0), (2000, 4, 1.0), (2000, 1, 0.8))


def blank(rows: int) -> Dataset:
    frame = pd.DataFrame({"x": np.linspace(0, 1, rows) ** 2, "y": np.arange(rows) % 2})
    return make_dataset(frame, target="y", units="rows")


def model(values: Floats, kept: Mask) -> Predictions:
    rows = np.flatnonzero(kept)
    fit = Fit(Split("id", (), rows[:0], rows), {"prediction": values[rows]}, {})
    return Predictions(FitRequest("model"), (fit,), supplied=True)


def draw(
    base: Dataset, seed: int, per_subject: int, share: float
) -> tuple[Dataset, Predictions, Predictions]:
    """The first model is noisy and overconfident. The second knows the true risk."""
    rng, unit = np.random.default_rng(seed), np.arange(len(base)) // per_subject
    logit, noise = rng.normal(size=(2, len(base)))[:, unit]
    y = rng.random(len(base))[unit] < expit(logit)
    kept = rng.random(len(base))[unit] < share
    before = model(expit(1.5 * logit + 0.6 * noise), np.ones(len(base), dtype=bool))
    return replace(base, y=y.astype(int), unit=unit), before, model(expit(logit), kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    seeds = parser.parse_args().seeds
    data, *models = draw(blank(400_000), seeds, 1, 1.0)
    old, new = (score_predictions(each, data, "id", SCORES) for each in models)
    truth = {name: new[name].value - old[name].value for name in SCORES}
    found = []
    for case in CASES:
        base = blank(case[0])
        for seed in range(seeds):
            data, *models = draw(base, seed, *case[1:])
            [then], [now] = (grouped_scores(each, data) for each in models)
            groups = min(then.groups, now.groups)
            for name in SCORES:
                before, after = then.estimate(name, groups), now.estimate(name, groups)
                paired, unpaired = after - before, after.unpaired() - before.unpaired()
                width = (paired.high - paired.low) / (unpaired.high - unpaired.low)
                found.append((*case, name, paired.low <= truth[name] <= paired.high, width))
    keys = ["rows", "per_subject", "kept", "score"]
    table = pd.DataFrame(found, columns=[*keys, "coverage", "width_over_unpaired"])
    print(table.groupby(keys, sort=False).mean().round(3))


if __name__ == "__main__":
    main()
