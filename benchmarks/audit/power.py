"""How often a concept shift is found, beside a likelihood-ratio test that knows the true model.

Eight normal columns give the log-odds, or the mean, x0 − 0.6 x1 + 0.3 x2. The sites then differ in
their intercepts, evenly spaced, or one site differs in the slope of x0. The seeds of a row cover
the effects at which the likelihood-ratio test, at the 1% level, has from 30% to 95% power. `shift`
and `features` have the shares of the 5% that they get in a default audit of such a table.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from auditor.api import Outline
from auditor.engine.audit.plan import choose_checks
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study
from auditor.testing import make_context, make_dataset
from auditor_plugins.checks.features import Features
from auditor_plugins.checks.shift import Shift

LEVEL = 0.01
SLOPES = np.array([1, -0.6, 0.3, 0, 0, 0, 0, 0])
ANY_OF = {"label-shift", "concept-shift", "unstable-feature"}


@dataclass(frozen=True)
class Case:
    change: str
    """"intercepts", "slope" or "none"."""
    sites: int
    rows: int
    binary: bool

    def pattern(self, x, site):
        """What an effect of 1 adds to each row's margin."""
        if self.change == "slope":
            return x[:, 0] * ((site == 0) - 1 / self.sites)
        return np.linspace(-1, 1, self.sites)[site] * (self.change == "intercepts")

    def effect(self, power):
        """At which the likelihood-ratio test has about this power, from its noncentrality."""
        if self.change == "none":
            return 0.0
        free = (self.sites - 1) * (len(SLOPES) if self.change == "slope" else 1)
        critical = stats.chi2.isf(LEVEL, free)
        needed = optimize.brentq(lambda at: stats.ncx2.sf(critical, free, at) - power, 0.1, 500)
        return (needed / (self.rows * information(self))) ** 0.5

    def draw(self, effect, seed):
        rng = np.random.default_rng([seed, self.sites, self.rows, self.binary, len(self.change)])
        x, site = (
            rng.normal(size=(self.rows, len(SLOPES))),
            rng.integers(self.sites, size=self.rows),
        )
        margin = x @ SLOPES + effect * self.pattern(x, site)
        y = rng.binomial(1, special.expit(margin)) if self.binary else rng.normal(margin)
        return pd.DataFrame(x).add_prefix("x").assign(site=site, y=y)

    def likelihood_ratios(self, frame):
        """Whether the test of all such changes rejects, and whether that of x0's alone does."""
        x, y = frame.filter(like="x").to_numpy(), frame["y"].to_numpy()
        member = np.eye(self.sites)[frame["site"]]
        if self.change != "slope":
            found = self._rejects(np.column_stack([x, np.ones(len(y))]), member[:, 1:], y)
            return found, found
        changes = (x[:, :, None] * member[:, None, 1:]).reshape(len(y), -1)
        base = np.hstack([x, member])
        return self._rejects(base, changes, y), self._rejects(base, x[:, :1] * member[:, :1], y)

    def _rejects(self, base, added, y):
        gain = deviance(base, y, self.binary) - deviance(np.hstack([base, added]), y, self.binary)
        return bool(gain > stats.chi2.isf(LEVEL, added.shape[1]))


@cache
def information(case):
    """Fisher's, on the effect, from one row."""
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=(50_000, len(SLOPES))), np.arange(50_000) % case.sites
    risk = special.expit(x @ SLOPES)
    return np.mean(case.pattern(x, site) ** 2 * (risk * (1 - risk) if case.binary else 1))


def deviance(design, y, binary):
    """Of the best logistic or linear model, up to a constant."""
    if not binary:
        return len(y) * np.log(((y - design @ np.linalg.lstsq(design, y)[0]) ** 2).sum())
    margin = np.zeros(len(y))
    for _ in range(8):
        risk = special.expit(margin)
        curvature = design.T * (risk * (1 - risk)) @ design + 1e-6 * np.eye(design.shape[1])
        margin += design @ np.linalg.solve(curvature, design.T @ (y - risk))
    return 2 * np.logaddexp(0, margin * (1 - 2 * y)).sum()


@cache
def share_of(check):
    planned = choose_checks(Study(), Outline("binary", environments=2, covariates=8), Registry())
    return next(each.alpha for each in planned if each.plugin is check)


def concerns(check, data, seed):
    section = check().run(data, replace(make_context(seed=seed), alpha=share_of(check)))
    return {finding.code for finding in section.findings if finding.outcome == "concern"}


def counts(case, seeds):
    total = Counter()
    for seed, power in enumerate(np.linspace(0.3, 0.95, seeds)):
        frame = case.draw(case.effect(power), seed)
        data = make_dataset(frame, target="y", environment="site")
        found = concerns(Shift, data, seed)
        total["shift"] += bool(found)
        if case.change == "none" or not found & ANY_OF:
            of_features = concerns(Features, data, seed)
            total["features"] += bool(of_features)
            found |= of_features
        every, true = case.likelihood_ratios(frame)
        total.update(concept="concept-shift" in found, any=bool(found & ANY_OF))
        total.update(every=every, true=true)
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 1000])
    parser.add_argument("--no-shift", action="store_true", help="count false concerns instead")
    options = parser.parse_args()
    changes = [("intercepts", 2), ("intercepts", 8), ("slope", 2)]
    columns = {
        "every": "Likelihood ratio",
        "true": "Of the true change",
        "concept": "`concept-shift`",
        "any": "Any of three",
    }
    if options.no_shift:
        changes, columns = (
            [("none", 2), ("none", 8)],
            {"shift": "`shift`", "features": "`features`"},
        )
    print(f"Shares: shift {share_of(Shift):.2%}, features {share_of(Features):.2%}.\n")
    print(f"| Change | Sites | Rows | Target | {' | '.join(columns.values())} |")
    print("|---" * (4 + len(columns)) + "|")
    for (change, sites), rows, binary in product(changes, options.rows, (True, False)):
        total = counts(Case(change, sites, rows, binary), options.seeds)
        cells = [change, sites, f"{rows:,}", "binary" if binary else "numeric"]
        cells += [total[name] for name in columns]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
