"""What `shift` and `features` say of sites that differ in their censoring or their sampling.

`verdicts` runs both at their shares of a default audit's 5%. `tails` counts the rejections of the
score tests alone, which are quick enough to reach far into the tail.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from auditor.api import Dataset, Outline
from auditor.engine.audit.plan import choose_checks
from auditor.engine.study import Study
from auditor.testing import censored_cohort, make_context, make_dataset, unequal_sample
from auditor.testing.cohorts import HORIZON
from auditor.testing.in_process import installed_plugins, section_after_steps
from auditor_plugins.checks.features import Features
from auditor_plugins.checks.shift import Shift
from auditor_plugins.checks.shift.score_tests import ScoreTests, plain_chances

COVARIATES = ("x1", "x2", "x3")


def censored(rows: int, seed: int, hazard_ratios=None) -> Dataset:
    """By the horizon, the three sites have lost about 8%, 32% and 60% of their rows."""
    frame = censored_cohort(rows, hazard_ratios=hazard_ratios, seed=seed)
    times = {"target": "time", "event": "event", "horizon": HORIZON}
    return make_dataset(frame, environment="site", covariates=COVARIATES, **times)


def population(sizes: list[int], level: float, rng: np.random.Generator) -> pd.DataFrame:
    site = np.repeat(np.arange(len(sizes)), sizes)
    frame = pd.DataFrame(rng.normal(size=(len(site), 3)), columns=COVARIATES).assign(site=site)
    return frame.assign(y=rng.binomial(1, expit(level + frame.x1 - 0.5 * frame.x2)))


def case_control(rows: int, seed: int) -> pd.DataFrame:
    """Every case, and all of the controls, one in four or one in ten. The rate is 8%."""
    kept = np.array([1, 1 / 4, 1 / 10])
    sizes = (rows / (0.08 + 0.92 * kept)).astype(int).tolist()
    frame = population(sizes, -3, np.random.default_rng([seed, 1]))
    return unequal_sample(frame, frame.y.where(frame.y == 1, kept[frame.site]), seed)


def skewed(rows: int, seed: int, spreads=(1, 1, 1), level=-4.3) -> pd.DataFrame:
    """Log-normal weights, and by default an outcome that 2.4% have."""
    rng = np.random.default_rng(seed)
    frame = population([rows] * len(spreads), level, rng)
    return frame.assign(weight=rng.lognormal(0, np.array(spreads)[frame.site]))


def by_inputs(rows: int, seed: int) -> pd.DataFrame:
    """One site keeps mostly high values of x1, one mostly low ones, and one keeps few cases."""
    frame = population([2 * rows] * 3, -1.5, np.random.default_rng([seed, 1]))
    leaning = 0.08 + 0.84 * expit(3 * frame.x1 * (frame.site - 1))
    return unequal_sample(frame, leaning.where(frame.site != 1, 0.6 - 0.45 * frame.y), seed)


SAMPLES = {
    "case-control": case_control,
    "skewed weights, few events": skewed,
    "skewed at one site": partial(skewed, spreads=(0, 0, 1.2), level=-3),
    "skewed at 12 sites": lambda rows, seed: skewed(rows // 4, seed, (1,) * 12, -3),
    "sampled by the inputs": by_inputs,
}


def sampled(name: str, rows: int, seed: int) -> Dataset:
    return make_dataset(SAMPLES[name](rows, seed), target="y", environment="site", weight="weight")


DESIGNS = {"censoring": censored} | {name: partial(sampled, name) for name in SAMPLES}
DESIGNS["doubled hazard, most censored site"] = partial(censored, hazard_ratios=(1, 1, 2))
DESIGNS["doubled hazard, least censored site"] = partial(censored, hazard_ratios=(2, 1, 1))


def true_odds_ratios(name: str) -> dict[tuple[str, str], float]:
    """Of the outcome, at the site whose hazard is doubled."""
    ratios = DESIGNS[name].keywords["hazard_ratios"]
    risk = censored_cohort(10**6, censoring=(0,)).risk
    ratio = np.exp(logit((1 - (1 - risk) ** 2).mean()) - logit(risk.mean()))
    return {("label_odds_ratio", f"site {np.argmax(ratios) + 1}"): ratio}


def verdicts(name: str, rows: int, seeds: range) -> str:
    doubled = name.startswith("doubled")
    truths = true_odds_ratios(name) if doubled else {}
    checks = [Shift()] if doubled else [Shift(), Features()]
    codes, covered, p_values, alarms = Counter(), {}, [], 0
    for seed in seeds:
        data = DESIGNS[name](rows, seed)
        # Every check runs on a plain binary study, so these shares are the smaller ones.
        outline = replace(Outline.of(data), task="binary", weighted=False)
        planned = choose_checks(Study(), outline, installed_plugins())
        alphas = {each.plugin: each.alpha for each in planned}
        sections = [
            section_after_steps(
                each, data, replace(make_context(seed=seed), alpha=alphas[type(each)])
            )
            for each in checks
        ]
        found = {f.code for each in sections for f in each.findings if f.outcome == "concern"}
        codes.update(found)
        alarms += bool(found)
        for measure in (m for each in sections for m in each.measures if m.low is not None):
            if measure.name.endswith(("_shift", "_change")) and measure.p_value is not None:
                p_values.append(measure.p_value)
            truth = truths.get((measure.name, measure.environment))
            if not doubled and not measure.name.endswith("_slope"):
                truth = float(measure.name.endswith("_ratio"))
            if truth is not None:
                covered.setdefault(measure.name, []).append(measure.low <= truth <= measure.high)
    worst = min(covered, key=lambda measure: np.mean(covered[measure]))
    shares = " + ".join(f"{alphas[type(each)]:.4f}" for each in checks)
    return (
        f"a concern in {alarms} of {len(seeds)} at alpha {shares} {dict(codes)}; "
        f"least coverage {np.mean(covered[worst]):.1%} ({worst}); "
        f"{np.mean(np.array(p_values) < 0.005):.2%} of {len(p_values)} p-values under 0.005"
    )


def tails(name: str, rows: int, seeds: range) -> str:
    found = []
    for seed in seeds:
        frame = SAMPLES[name](rows, seed)
        site, y, weights = (frame[column].to_numpy() for column in ("site", "y", "weight"))
        values = frame[["y", *COVARIATES]].to_numpy()
        values = values - np.average(values, axis=0, weights=weights)
        tests = ScoreTests(site, plain_chances(site, weights), np.arange(len(y)), weights, y)
        found.append([tests.levels(values[:, :1]), tests.columns(values[:, 1:])])
    return "; ".join(
        f"{test} {(p_values < 0.05).mean():.2%} at 5% and {(p_values < 0.005).mean():.2%} at 0.5%"
        for test, p_values in zip(("outcome", "inputs"), np.transpose(found), strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", choices=["verdicts", "tails"])
    parser.add_argument("--rows", type=int, default=500, help="At each site, about.")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="Run the designs whose name holds this.")
    options = parser.parse_args()
    count, names = (verdicts, DESIGNS) if options.count == "verdicts" else (tails, SAMPLES)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for name in (name for name in names if options.only in name):
        start = time.process_time()
        line = count(name, options.rows, seeds)
        print(f"{name}: {line}. {time.process_time() - start:.0f} CPU s", flush=True)


if __name__ == "__main__":
    main()
