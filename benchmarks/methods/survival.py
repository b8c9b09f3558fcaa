"""The Cox model beside lifelines, its intervals' coverage, and each method's calibration.

AUDITOR_DATA names the folder of public data sets. Arguments name the studies to run, or else all.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api.pipeline import fit_method
from auditor.api.stats import Glm, apply_link, concordance
from auditor.testing import censored_cohort, make_context, make_dataset, unequal_sample
from auditor_plugins.methods.cox import Cox, CoxSettings
from benchmarks import peers

FIVE_YEARS = 1826
PUBLISHED = ("medium", "large", "few_nodes", "many_nodes", "grade_3")
EVERY_COLUMN = ("age", "meno", "medium", "large", "grade", "nodes", "pgr", "er", "hormon")
SEEDS, COVERAGE_SEEDS = 10, 500
METHODS = ("cox", "xgboost", "linear", "anchor", "envstats", "experts", "search")
METHODS += ("refit", "uncontrolled", "nam")
ROLES = {"target": "time", "event": "event", "horizon": 5, "environment": "site"}
ROLES |= {"covariates": ("x1", "x2"), "confounders": ("x3",), "units": "rows"}
# The options of the cohort, and the chance that a row with no event by the horizon is kept.
DESIGNS = {
    "heavy censoring": ({"censoring": (0.15, 0.25, 0.35)}, 1.0),
    "competing event": ({"competing": 0.15}, 1.0),
    "one control in four": ({}, 0.25),
}


def breast():
    rows = pd.read_csv(Path(os.environ["AUDITOR_DATA"], "breast", "breast_two_cohorts.csv"))
    flags = {
        "medium": rows["size"] == "20-50",
        "large": rows["size"] == ">50",
        "few_nodes": rows["nodes"].between(1, 3),
        "many_nodes": rows["nodes"] > 3,
        "grade_3": rows["grade"] == 3,
    }
    return rows.join(pd.DataFrame(flags).astype(float))


def by_lifelines(rows, columns, end):
    given = rows[[*columns, "weight"]].assign(
        time=rows["rfstime"].clip(upper=end), event=rows["status"] * (rows["rfstime"] <= end)
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "given.csv"), Path(folder, "result.csv")
        given.to_csv(paths[0], index=False)
        subprocess.run([*peers.command("lifelines", "lifelines_cox.py"), *paths], check=True)
        return pd.read_csv(paths[1], index_col=0)


def agreement():
    both = breast().assign(weight=1.0)
    rotterdam, gbsg = (both[both["cohort"] == name] for name in ("rotterdam", "gbsg"))
    sampled = unequal_sample(rotterdam, 0.25 + 0.75 * rotterdam["status"])
    roles = {"target": "rfstime", "event": "status", "horizon": FIVE_YEARS, "weight": "weight"}
    cases = {
        "Rotterdam, the published columns": (rotterdam, PUBLISHED, "horizon"),
        "Rotterdam, every column": (rotterdam, EVERY_COLUMN, "horizon"),
        "Both cohorts, every column, all follow-up": (both, EVERY_COLUMN, "all"),
        "Rotterdam, one control in four": (sampled, EVERY_COLUMN, "horizon"),
    }
    for name, (rows, columns, follow_up) in cases.items():
        data = make_dataset(rows, covariates=columns, units="rows", **roles)
        model = Cox(CoxSettings(follow_up=follow_up)).fit(data, make_context())
        ours = model.describe()
        end = FIVE_YEARS if follow_up == "horizon" else np.inf
        theirs = by_lifelines(rows, columns, end).loc[ours["column"]]
        gap = np.abs(ours["coefficient"] - theirs["coef"]).max()
        errors = np.abs(ours["standard_error"] / theirs["se(coef)"] - 1).max()
        print(f"{name}: coefficients differ by {gap:.1e} at most, robust errors by {errors:.2%}")
        if columns == PUBLISHED:
            print(
                " ",
                dict(
                    zip(ours["column"].tolist(), ours["coefficient"].round(3).tolist(), strict=True)
                ),
            )
            for cohort in (rotterdam, gbsg):
                test = make_dataset(cohort, covariates=columns, units="rows", **roles)
                cut, risk = test.follow_up.to_horizon(), model.predict(test)["prediction"]
                found = concordance(cut.time, cut.status, risk, test.unit).value
                print(f"  C in {cohort['cohort'].iloc[0]}: {found:.3f}")


def sample(design, rows, seed):
    options, chance = DESIGNS[design]
    cohort = censored_cohort(rows, seed=seed, **options)
    is_case = (cohort["event"] == 1) & (cohort["time"] <= ROLES["horizon"])
    kept = unequal_sample(cohort, chance + (1 - chance) * is_case, seed + 10**6)
    return make_dataset(kept, weight="weight", **ROLES)


def coverage():
    truth = np.array([0.8, -0.5])
    for design in DESIGNS:
        fits = (Cox().fit(sample(design, 300, s), make_context()) for s in range(COVERAGE_SEEDS))
        ends = np.log([[fit.describe()[end] for end in ("low", "high")] for fit in fits])
        covered = ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean()
        print(f"{design}: {covered:.1%} of the hazard ratios' intervals hold the truth")


def calibration():
    """Against the true risks of 6,000 new rows: the mean over seeds, and its standard error."""
    for design, (options, _) in DESIGNS.items():
        cohort = censored_cohort(2000, seed=10**6, **options)
        new, truth = make_dataset(cohort, **ROLES).without_target(), cohort["risk"].to_numpy()
        trains = [sample(design, 1000, seed) for seed in range(SEEDS)]
        print(design)
        for id in METHODS:
            found, start = [], time.process_time()
            for seed, train in enumerate(trains):
                context = make_context(seed=seed, settings={"search": {"trials": 3}})
                outputs = fit_method(context.method(id), train, context).predict(new)
                risk = outputs.get("marginalised", outputs["prediction"])
                line = np.column_stack([np.ones(len(risk)), apply_link(risk, "logit")])
                slope = Glm.fit(line, truth, "logit").coefficients[1]
                found.append([truth.mean() / risk.mean(), slope, np.abs(risk - truth).mean()])
            means, errors = np.mean(found, axis=0), np.std(found, axis=0, ddof=1) / SEEDS**0.5
            print(
                f"  {id:13} O/E {means[0]:.3f} ± {errors[0]:.3f}, slope {means[1]:.2f} ± "
                f"{errors[1]:.2f}, mean absolute error {means[2]:.3f}, "
                f"{(time.process_time() - start) / SEEDS:.2f} CPU s",
                flush=True,
            )


if __name__ == "__main__":
    for study in (agreement, coverage, calibration):
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
