"""How often `reliance` raises a concern on simulated predictions whose truth is known.

Each case draws a target, confounders and a user's model's predictions. The check has the whole 5%.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from auditor.api import Check, Dataset, Fit, FitRequest, Predictions, Section, Split
from auditor.testing import make_context, make_dataset
from auditor_plugins.checks.reliance import Reliance


def audit_scores(check: Check, data: Dataset, scores: np.ndarray, seed: int = 0) -> Section:
    """The check's section for a model that the user already has, named "own"."""
    held, none = data.is_held_out, np.empty(0, dtype=int)
    fits = tuple(
        Fit(
            Split(kind, data.held_out, none, np.flatnonzero(rows)), {"prediction": scores[rows]}, {}
        )
        for kind, rows in (("ood", held), ("id", ~held))
        if rows.any()
    )
    context, request = make_context(seed=seed), FitRequest("own")
    context.predictions[request] = Predictions(request, fits, supplied=True)
    return check.run(replace(data, supplied=("own",)), context)


def draw(case: str, rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Where there is reliance it is on `z`. `other` is correlated with `z` and with the target."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(4, rows))
    binary = case.startswith("binary")
    y = rng.integers(2, size=rows) if binary else noise[0]
    z, score, columns = y + noise[1], y + noise[2], {}
    match case.split(", ", 1)[1]:
        case "none, curved":
            z, score = np.sin(2 * y) + y**2 + 0.3 * noise[1], np.cos(2 * y) + y**2 + 0.3 * noise[2]
        case "none, steps":
            z, score = 2 * (y > 0.3) + 0.5 * noise[1], 2 * (y > 0.3) + 0.5 * noise[2]
        case "none, unequal spread":
            z, score = y + np.exp(y) * noise[1], y + np.exp(y) * noise[2]
        case "none, 30 levels":
            z = pd.Series(np.minimum(29, rng.geometric(0.2 - 0.1 * (y > 0)))).map("c{}".format)
        case "none, subjects":
            columns["subject"] = subject = np.arange(rows) // 10
            y, z, score = y[subject], z[subject], score[subject] + 0.1 * noise[3]
        case "linear, subjects":
            columns["subject"] = subject = np.arange(rows) // 5
            y, z, score = y[subject], z[subject], (score + 0.6 * z)[subject] + 0.5 * noise[3]
        case "linear":
            score += 0.2 * z
        case "U-shaped":
            score += 0.15 * (z - z.mean()) ** 2
        case "U-shaped about the target":
            score += 0.15 * (z - y) ** 2
        case "categorical":
            level = np.digitize(z, [-0.5, 0.3, 1.0])
            z, score = np.array(list("abcd"))[level], score + 0.4 * (level % 2)
        case "one of two":
            columns["other"] = 0.9 * z + 0.5 * y + 0.45 * noise[3]
            score += 0.5 * z
    frame = pd.DataFrame({"x": noise[0], "y": y, "z": z, **columns})
    return frame, expit(score) if binary else score


def tagged(frame: pd.DataFrame) -> Dataset:
    confounders = tuple(name for name in ("z", "other") if name in frame)
    subject = "subject" if "subject" in frame else None
    return make_dataset(frame, target="y", confounders=confounders, subject=subject)


CASES = [
    *(f"binary, {each}" for each in ("none", "none, 30 levels", "none, subjects")),
    *(f"numeric, {each}" for each in ("none", "none, curved", "none, steps")),
    "numeric, none, unequal spread",
    *(
        f"{target}, {each}"
        for target in ("binary", "numeric")
        for each in ("linear", "U-shaped", "categorical", "one of two")
    ),
    "numeric, U-shaped about the target",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--only", default="", help="Run the cases whose name holds this.")
    options = parser.parse_args()
    for case in (case for case in CASES if options.only in case):
        counts: Counter[str] = Counter()
        for seed in range(options.seeds):
            frame, scores = draw(case, options.rows, seed)
            section = audit_scores(Reliance(), tagged(frame), scores)
            counts.update(f"{f.confounder} {f.outcome}" for f in section.findings)
            small = (m for m in section.measures if m.p_value is not None and m.p_value < 0.05)
            counts.update(f"{m.confounder} p<0.05" for m in small)
        print(f"{case}: {dict(sorted(counts.items()))}", flush=True)


if __name__ == "__main__":
    main()
