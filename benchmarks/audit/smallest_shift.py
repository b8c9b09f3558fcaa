"""The smallest concept shift that is a concern in 80% of tables, at each size.

A binary target has the log-odds (1 ± b) x₁ − x₂ at two equal sites, beside eight noise columns.
The shift is raised a step at a time, with new seeds, until enough of them give the concern. The
check has the share of the 5% that it gets in a default audit of such a table.
"""

import argparse
import itertools
from dataclasses import replace

from scipy.optimize import brentq

from auditor.api import Outline
from auditor.engine.audit.plan import choose_checks
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study
from auditor.testing import Scenario, make_context, make_dataset
from auditor_plugins.checks.shift import Shift

STEP = 1.15


def scenario(b):
    return Scenario(True, lambda x1, x2, u: (1 + b * u) * x1 - x2)


def is_found(b, rows, seed, check, alpha):
    data = make_dataset(scenario(b).draw(rows, seed, columns=10), target="y", environment="site")
    findings = check.run(data, replace(make_context(seed=seed), alpha=alpha)).findings
    return any(f.code == "concept-shift" and f.outcome == "concern" for f in findings)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 5000, 50_000])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--minimum", type=float, default=Shift().settings.minimum)
    options = parser.parse_args()
    check, seeds = Shift(Shift.settings_model()(minimum=options.minimum)), itertools.count()
    planned = choose_checks(Study(), Outline("binary", environments=2, covariates=10), Registry())
    (alpha,) = (each.alpha for each in planned if each.plugin is Shift)

    print(
        f"The check's share is {alpha:.2%}.\n\n| Rows | Bits | Slopes | Found |\n|---|---|---|---|"
    )
    for rows in options.rows:
        bits = max(options.minimum, 16 / rows)
        while True:
            b = brentq(lambda b, bits=bits: scenario(b).truth()["concept_shift"] - bits, 0, 10)
            found = missed = 0
            while found + missed < options.seeds and missed <= options.seeds / 5:
                hit = is_found(b, rows, next(seeds), check, alpha)
                found, missed = found + hit, missed + (not hit)
            slopes = f"{1 - b:.2f} and {1 + b:.2f}"
            print(f"| {rows:,} | {bits:.4f} | {slopes} | {found} of {found + missed} |", flush=True)
            if missed <= options.seeds / 5:
                break
            bits *= STEP


if __name__ == "__main__":
    main()
