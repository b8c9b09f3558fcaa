"""Whether each model leans on a confounder, judged from its predictions and the inputs."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from auditor.api import FitRequest
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.control import Control
from auditor_plugins.checks.reliance import Reliance
from auditor_plugins.shared.leaning.regression import Regression
from benchmarks.checks.leaning_rates import (
    Case,
    answers,
    at_sites,
    crossed,
    curved,
    marked,
    scanners,
    three_classes,
    wide,
)
from sample_tables import measure

BIAS, SKILL = "omitted-variable-bias", "confounded-skill"


def finding(section, code, method, confounder="z"):
    about = code, method, confounder
    (found,) = [f for f in section.findings if (f.code, f.method, f.confounder) == about]
    return found


def only(case, *models):
    return replace(case, models={name: case.models[name] for name in models})


def is_near(found, truth):
    """Within four standard errors, which is about the width of a 95% interval."""
    return abs(found.value - truth) < found.high - found.low < truth


def assert_right(section):
    found = answers(section)
    assert found == {name: "clear" if "sound" in name else "concern" for name in found}


def test_each_model_gets_its_own_verdict_and_the_size_of_its_bias():
    case = marked(0)
    section = case.section(Control())
    assert_right(section)
    assert all(f.method and f.confounder and f.brief for f in section.findings)
    assert "credits the inputs" in finding(section, BIAS, "leaning").brief
    assert '"z" itself' in finding(section, BIAS, "leaning, by z itself").brief
    assert "only if the confounder comes before" in finding(section, BIAS, "leaning").advice
    # The bias is x0 / 2, and x0 has a variance of 2.
    assert is_near(
        measure(section, "model_bias", method="leaning", confounder="z"),
        0.5**0.5 / case.table.y.std(),
    )


@pytest.mark.parametrize("by", ["confounder", "site"])
def test_a_confounder_that_acts_only_together_with_another_column_is_found(by):
    case = crossed(0, rows=8000, by=by)
    section = case.section(Control())
    assert_right(section)
    assert '"z" is crossed with "w"' in finding(section, BIAS, "leaning").brief
    assert '"z" itself' in finding(section, BIAS, "leaning, by z × x2").brief
    bias = measure(section, "model_bias", method="leaning", confounder="z")
    assert is_near(bias, 0.5**0.5 / case.table.y.std())


def test_differences_between_sites_are_not_laid_to_a_confounder():
    case = at_sites(0)
    assert_right(case.section(Control()))
    assert (
        answers(case.section(Control(), environment=None, ignore=("site",)))["sound"] == "concern"
    )


def test_a_confounder_that_the_inputs_show_only_through_the_site_is_still_found():
    random = np.random.default_rng(0)
    site, x0, x1 = random.integers(6, size=5000), *random.normal(size=(2, 5000))
    z, x0 = random.normal(site / 2), x0 / 2 + site / 2
    table = pd.DataFrame({"x0": x0, "x1": x1, "z": z, "site": site, "y": random.normal(x1 + z)})
    case = Case(table, {"leaning": x1 + 0.75 * x0}, roles={"environment": "site"})
    assert_right(case.section(Control()))


def test_a_model_that_was_trained_on_these_rows_is_never_cleared():
    case = only(marked(0), "sound", "leaning")
    section = case.section(Control(), trained_on="all")
    assert answers(section) == {"sound": "inconclusive", "leaning": "concern"}
    assert "trained on these rows" in finding(section, BIAS, "sound").brief


@pytest.mark.parametrize("scale", ["mean", "score", "label"])
def test_probabilities_scores_and_classes(scale):
    case = only(marked(0, rows=15_000, through=0, binary=True), "sound", "leaning")
    form = {"mean": lambda p: p, "score": lambda p: np.exp(5 * p), "label": lambda p: p > 0.5}[
        scale
    ]
    models = {name: form(each) for name, each in case.models.items()}
    assert_right(
        replace(case, models=models, scales=dict.fromkeys(models, scale)).section(Control())
    )


@pytest.mark.parametrize("task", ["count", "skewed"])
def test_effects_that_multiply(task):
    case = only(marked(0), "sound", "leaning")
    table, random = case.table, np.random.default_rng(1)
    counts = random.poisson(np.exp(1 + 0.4 * (case.models["sound"] + table.z)))
    table = table.assign(y=counts if task == "count" else np.exp(table.y))
    models = {name: np.exp(1 + 0.4 * each) for name, each in case.models.items()}
    roles = {"task": "count" if task == "count" else "continuous"}
    assert_right(replace(case, table=table, models=models).section(Control(), **roles))


def test_several_classes():
    section = three_classes(0).section(Control())
    assert finding(section, BIAS, "leaning").outcome == "concern"
    assert answers(section)["sound"] != "concern"


def test_skill_lost_through_the_inputs_is_no_fault():
    case = marked(0, effect=0, through=1)
    section = case.section(Control())
    assert_right(section)
    assert "falls from" in finding(section, SKILL, "sound").brief
    # R² is 3/4 over all rows, and 2/3 at one value of z.
    assert is_near(measure(section, "confounded_share", method="sound", confounder="z"), 1 / 9)
    described = finding(case.section(Reliance()), "confounder-reliance", "sound")
    assert described.outcome == "clear" and "no fault" in described.message


def test_a_curved_truth_gives_a_correct_model_no_bias():
    assert_right(curved(0).section(Control()))


def test_mediation_that_cannot_be_learned_is_no_concern():
    found = [answers(wide(seed).section(Control()))["sound, trained"] for seed in range(6)]
    assert found.count("concern") <= stats.binom.ppf(0.999, len(found), 0.006)


def test_one_input_is_judged_by_the_scale_of_the_predictions():
    random = np.random.default_rng(0)
    z = random.normal(size=3000)
    x = random.normal(z)
    table = pd.DataFrame({"x": x, "z": z, "y": random.normal(x + z)})
    case = replace(marked(0, rows=10), table=table, models={"sound": x, "leaning": 1.5 * x})
    assert_right(case.section(Control()))


def test_a_shortcut_is_found_when_the_inputs_determine_the_confounder():
    case = scanners(0)
    section, risk, table = case.section(Control()), case.models["leaning"], case.table
    assert finding(section, BIAS, "leaning").outcome == "inconclusive"
    assert is_near(measure(section, "confounded_share", method="leaning", confounder="z"), 1)
    sides = [(table.y[own], risk[own]) for own in (table.z == "new", table.z == "old")]
    weights = [y.var(ddof=0) * len(y) for y, _ in sides]
    within = np.average([roc_auc_score(*side) for side in sides], weights=weights)
    lost = finding(section, SKILL, "leaning")
    assert lost.outcome == "concern"
    assert (
        f'{roc_auc_score(table.y, risk):.2f} to {within:.2f} among rows alike in "z"' in lost.brief
    )


def test_a_stand_in_is_judged_where_no_fit_saw_two_sites():
    data = make_dataset(scanners(0).table, target="y", environment="z", confounders=("z",))
    lost = finding(
        run_check(Control(), replace(data, supplied=("own",)), ("linear",)), SKILL, "linear"
    )
    assert lost.outcome == "concern" and "stand-in" in lost.brief


def test_without_inputs_only_the_lost_skill_is_judged():
    case = scanners(0)
    models = {**case.models, "sound": expit(np.random.default_rng(1).normal(size=600))}
    section = replace(case, table=case.table[["z", "y"]], models=models).section(Control())
    assert answers(section) == {"leaning": "concern", "sound": "inconclusive"}
    assert "only this could be measured" in finding(section, SKILL, "leaning").brief


def test_a_confounder_that_is_also_an_input():
    case = only(marked(0), "sound", "leaning, by z itself")
    section = case.section(Control(), covariates=("x0", "x1", "x2", "z"))
    assert_right(section)
    assert "as one of its inputs" in finding(section, BIAS, "leaning, by z itself").brief


def test_a_bystander_is_not_blamed_and_twins_do_not_hide_each_other():
    case = only(marked(0), "leaning")
    z, random = case.table.z, np.random.default_rng(1)
    case = replace(case, table=case.table.assign(near=random.normal(z), months=12 * z))
    section = case.section(Control(), confounders=("z", "near", "months"))
    blamed = {f.confounder for f in section.findings if f.outcome == "concern"}
    assert blamed == {"z", "months"}


def test_copies_of_a_row_add_no_confidence():
    case = only(marked(0, rows=300), "leaning")
    table, score = case.table.assign(id=range(300)), case.models["leaning"]
    copied = replace(case, table=pd.concat([table] * 6), models={"leaning": np.tile(score, 6)})
    once, often = (
        measure(
            each.section(Control(), subject="id"), "model_bias", method="leaning", confounder="z"
        )
        for each in (replace(case, table=table), copied)
    )
    assert often.high - often.low > 0.75 * (once.high - once.low)


@pytest.mark.parametrize("score", ["constant", "perfect"])
def test_a_degenerate_model_is_judged_without_error(score):
    case = marked(0, rows=300, effect=0, through=0, binary=True)
    own = np.full(300, 0.3) if score == "constant" else case.table.y
    assert answers(replace(case, models={"own": own}).section(Control()))["own"] != "concern"


def test_the_refit_is_added_for_many_classes_but_not_for_a_supplied_model():
    data, context = (
        make_dataset(marked(0, rows=100).table, target="y", confounders=("z",)),
        make_context(),
    )
    assert Control().plan(replace(data, supplied=("own",)), ("own",), context) == [
        FitRequest("own")
    ]
    classes = make_dataset(three_classes(0, 100).table, target="y", confounders=("z",))
    assert Control().plan(classes, ("linear",), context)[1:] == [FitRequest("refit")]


def test_torch_is_not_imported():
    modules = "auditor_plugins.checks.control.section, auditor_plugins.checks.reliance.section"
    script = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_shortcuts_in_a_regression_agree_with_fitting_it_anew():
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(200, 5)), rng.normal(size=200), rng.uniform(0.5, 2, 200)
    unit, given = np.arange(200) // 2, [x[:, 2:], np.ones(200)]
    whole, rest = (Regression(blocks, unit, weights) for blocks in ([x[:, :2], *given], given))
    plain, quick = whole.fit(y), rest.beside(rest.residuals(x[:, :2])).fit(rest.residuals(y))
    for column in (0, 1):
        one, other = ((f.slope(column).high, f.usual_error(column)) for f in (plain, quick))
        assert one == pytest.approx(other)

    # The first column is repeated, so only the second adds anything.
    repeated = Regression([x[:, :2], x[:, 0], *given], unit, weights)
    without = Regression([x[:, 0], *given], unit, weights)
    added = repeated.weights @ (without.residuals(y) ** 2 - repeated.residuals(y) ** 2)
    found = repeated.squares_added(repeated.coefficients(y), slice(2))
    assert found == pytest.approx(added, abs=1e-5)
