"""How often `subgroups` finds and names a planted fault, and how often it reports one in noise.

A segment holds 5% of the rows. It counts as named if the rule's rows and the planted ones overlap
by at least 70% of their union. The check has the share of alpha that it has in a default audit.
"""

import argparse
import re
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special
from threadpoolctl import threadpool_limits

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.testing import make_context, make_dataset
from auditor.testing.in_process import fit_requests
from auditor_plugins.checks.subgroups import Subgroups

ALPHA = 0.0025
SEGMENTS = {
    "one number": lambda t: t.x4 > 1.645,
    "two numbers": lambda t: (t.x4 > 0.76) & (t.x5 < -0.76),
    "level and number": lambda t: (t.ward == "C") & (t.x5 > 0.674),
    "three conditions": lambda t: (t.ward == "A") & (t.sex == "F") & (t.x6 > 0),
}
# From the true margin elsewhere, and that of unrelated rows.
FAULTS = {
    "reversed": lambda margin, other: -margin,
    "uninformative": lambda margin, other: other,
    "odds × 3": lambda margin, other: margin + np.log(3),
}


def table(rows, seed, intercept=-1.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 12)), columns=[f"x{k}" for k in range(1, 13)])
    frame["ward"], frame["sex"] = rng.choice(list("ABCDE"), rows), rng.choice(list("FM"), rows)
    return frame, (intercept + frame.x1 + 0.7 * frame.x2 - 0.5 * frame.x3).to_numpy(), rng


def outcomes(margin, rng, binary, spread=1.0):
    if binary:
        return (rng.random(len(margin)) < special.expit(margin)).astype(int)
    return margin + spread * rng.normal(size=len(margin))


def findings(frame, prediction=None, **roles):
    """With no `prediction`, the default methods are trained."""
    data, check = make_dataset(frame, target="y", trained_on="none", **roles), Subgroups()
    context = replace(make_context(), alpha=ALPHA)
    if prediction is None:
        fit_requests(check, data, ("linear", "xgboost"), context)
    else:
        fit = Fit(
            Split("id", (), np.arange(0), np.arange(len(data))), {"prediction": prediction}, {}
        )
        context.predictions = {FitRequest("own"): Predictions(FitRequest("own"), (fit,), True)}
    return check.run(data, context).findings


def rows_of(rule, frame):
    inside = np.ones(len(frame), dtype=bool)
    for column, relation, value in re.findall(r'"(\w+)" is (up to |over |)(\S+)', rule):
        own = frame[column]
        if relation:
            inside &= (own > float(value)) == (relation == "over ")
        else:
            inside &= own == value
    return inside


def planted(segment, fault, binary, seed):
    frame, margin, rng = table(20_000, seed)
    inside = SEGMENTS[segment](frame).to_numpy()
    truth = np.where(inside, FAULTS[fault](margin, rng.permutation(margin)), margin)
    frame["y"] = outcomes(truth, rng, binary)
    found = findings(frame, special.expit(margin) if binary else margin)
    rules = [rows_of(each.level, frame) for each in found if each.outcome == "concern"]
    return bool(rules) and (rules[0] & inside).sum() >= 0.7 * (rules[0] | inside).sum()


def sound(case, seed):
    rows = 2000 if "2,000" in case else 20_000
    frame, margin, rng = table(rows, seed, -5.0 if "rare" in case else -1.0)
    binary, roles = "numeric" not in case, {}
    if "uncertain" in case and binary:
        margin = np.where(frame.x4 > 1, 0.0, margin)
    frame["y"] = outcomes(margin, rng, binary, np.where(frame.x4 > 1, 4.0, 1.0))
    if "subjects" in case:
        frame["person"], roles = np.arange(rows) // 10, {"subject": "person"}
        first = frame.person * 10
        frame.iloc[:, :-1], margin = frame.iloc[first, :-1].to_numpy(), margin[first]
    if "tagged" in case:
        roles = {"subgroups": ("ward", "sex", "x9"), "threshold": (0.3,)}
    stated = margin * (2 if "overconfident" in case else 1)
    prediction = None if "trained" in case else special.expit(stated) if binary else stated
    return any(each.outcome == "concern" for each in findings(frame, prediction, **roles))


SOUND = (
    "noise",
    "rare outcome",
    "an uncertain segment",
    "numeric, an uncertain segment",
    "overconfident everywhere",
    "subjects with 10 copies",
    "three tagged columns, 2,000 rows",
    "three tagged columns, numeric, 2,000 rows",
    "trained, 2,000 rows",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    start = time.process_time()
    print("| Planted | Fault | Target | Named |\n|---|---|---|---|")
    for segment in SEGMENTS:
        for fault, binary in [*((fault, True) for fault in FAULTS), ("uninformative", False)]:
            named = sum(planted(segment, fault, binary, seed) for seed in seeds)
            target = "class" if binary else "number"
            print(f"| {segment} | {fault} | {target} | {named} of {len(seeds)} |", flush=True)
    print("\n| Sound model | Concerns |\n|---|---|")
    for case in SOUND:
        print(
            f"| {case} | {sum(sound(case, seed) for seed in seeds)} of {len(seeds)} |", flush=True
        )
    print(f"\n{time.process_time() - start:.0f} CPU s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
