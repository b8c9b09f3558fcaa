"""The decomposition's error on generated tables whose terms are known.

φ is the two informative columns, and Ŷ comes from the first alone. The truth is integrated on a
grid. "gap" is the distance from the sum of the six terms to scikit-learn's own estimate of I(Y;Ŷ),
which sees only the target and the predictions.
"""

import argparse
import math
import time

from sklearn.feature_selection import mutual_info_regression
from sklearn.metrics import mutual_info_score

from auditor.api.decomposition import TERM_WEIGHTS
from auditor.testing import SCENARIOS
from benchmarks.checks.truths._world import World
from benchmarks.checks.truths.decomposition import estimate, truth


def gap(data, prediction, terms):
    if data.classes:
        nats = mutual_info_score(data.y, prediction > 0.5)
    else:
        [nats] = mutual_info_regression(prediction[:, None], data.y, n_neighbors=10, random_state=0)
    total = sum(weight * terms[name].value for name, weight in TERM_WEIGHTS.items())
    return abs(total - nats / math.log(2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimator", default="crossfit")
    parser.add_argument("--rows", type=int, default=20_000, help="shared among five fits")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    print(f"{'scenario':30} {'worst error':>11} {'in':28} {'gap':>6} {'CPU s':>6}")
    for name, scenario in SCENARIOS.items():
        world = World(scenario, options.rows, columns=2)
        known, start = truth(world), time.process_time()
        runs = [estimate(world, seed, options.estimator) for seed in range(options.seeds)]
        seconds = (time.process_time() - start) / options.seeds
        errors = {k: max((run[2][k].value - v for run in runs), key=abs) for k, v in known.items()}
        worst = max(errors, key=lambda k: abs(errors[k]))
        widest = max(gap(*run) for run in runs)
        print(f"{name:30} {errors[worst]:11.3f} {worst:28} {widest:6.3f} {seconds:6.2f}")


if __name__ == "__main__":
    main()
