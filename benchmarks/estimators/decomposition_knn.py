"""The estimator `knn` on the shift measures: its error, coverage and false alarms.

A false alarm is p < 0.05 for a measure whose true value is 0.
"""

import argparse

import numpy as np
import pandas as pd

from auditor.api import Sample
from auditor.testing import SCENARIOS, make_context

TERMS = ("label", "covariate", "conditional_covariate", "concept", "dataset")


def run(x, y, environment, seed):
    context = make_context(estimator="knn", seed=seed)
    sample = Sample(x, y, y.dtype.kind == "i", environment, np.arange(len(y)))
    return context.estimator().estimate(sample, context)


def scenarios(rows, columns, seeds):
    covered, nulls = [], {term: [] for term in TERMS}
    print(f"{'scenario':30} {'worst mean error':>16} {'covered':>8} {'blind':>6} {'alarms':>7}")
    for number, (name, scenario) in enumerate(SCENARIOS.items()):
        truth = {term: scenario.truth()[f"{term}_shift"] for term in TERMS}
        errors, held, blind, alarms = [], [], [], []
        for seed in range(number * seeds, (number + 1) * seeds):
            frame = scenario.draw(rows, seed, columns)
            found = run(frame.iloc[:, :columns], frame.y.to_numpy(), frame.site.to_numpy(), seed)
            each = {term: getattr(found, term) for term in TERMS}
            errors.append([e.value - truth[term] for term, e in each.items()])
            held += [e.low - 1e-4 <= truth[term] <= e.high + 1e-4 for term, e in each.items()]
            blind.append(any("blind" in note for note in found.notes))
            for term in (term for term in TERMS if truth[term] < 1e-5):
                nulls[term].append(each[term].p_value)
                alarms.append(each[term].p_value < 0.05)
        covered += held
        worst = max(np.mean(errors, axis=0), key=abs)
        share = f"{sum(alarms)}/{len(alarms)}"
        print(f"{name:30} {worst:16.3f} {np.mean(held):8.2f} {np.mean(blind):6.2f} {share:>7}")
    print(f"{np.mean(covered):.1%} of {len(covered):,} intervals hold the truth")
    for term, values in nulls.items():
        p = np.array(values)[~np.isnan(values)]
        print(f"{term}: {(p < 0.05).sum()} false alarms in {len(p)}; {(p < 0.003).sum()} at 0.003")


def coin_flips():
    rng = np.random.default_rng(0)
    for columns in (3, 10, 20):
        flips = rng.integers(2, size=(10_000, columns + 2))
        found = run(pd.DataFrame(flips[:, 2:], dtype=float).rename(columns=str), *flips.T[:2], 0)
        largest = max(getattr(found, term).value for term in TERMS)
        print(f"{columns} independent binary columns, 10,000 rows: at most {largest:.4f} bits")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--columns", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=10, help="for each scenario")
    options = parser.parse_args()
    coin_flips()
    scenarios(options.rows, options.columns, options.seeds)


if __name__ == "__main__":
    main()
