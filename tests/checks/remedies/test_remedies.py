"""The check names the remedy for a known cause, and none where nothing is wrong."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from auditor.api import ControlRecord, Finding, Fit, FitRequest, Predictions, Section, Split
from auditor.engine.data.splits import make_splits
from auditor.testing import make_context, make_dataset
from auditor.testing.in_process import section_after_steps
from auditor_plugins.checks.remedies import Remedies
from auditor_plugins.checks.remedies.folds import Folds
from benchmarks.checks.truths.remedies import Case, tried

QUICK = ("recalibrate", "recalibrate-locally", "base-rate")


def prepared(frame, ids=QUICK, concerns=(), **roles):
    data, context = make_dataset(frame, target="y", **roles), make_context()
    context.splits = make_splits(data, 0).splits
    remedies = [each for each in context.remedies() if each.id in ids]
    context.remedies = lambda: remedies
    findings = tuple(Finding(code=code, outcome="concern", message="!") for code in concerns)
    context.sections = (Section(findings=findings),)
    return data, context


def with_own_score(frame, score, scale="mean", **choices):
    data, context = prepared(frame, trained_on="none", **choices)
    known = np.flatnonzero(~np.isnan(score.reshape(len(score), -1)[:, 0]))
    fit = Fit(Split("id", (), known[:0], known), {"prediction": score[known]}, {})
    context.predictions[FitRequest("own")] = Predictions(FitRequest("own"), (fit,), True, scale)
    return section_after_steps(Remedies(), replace(data, supplied=("own",)), context)


def with_a_refit(frame, ordinary, refit, uncontrolled=None, **roles):
    """The predictions are given. `uncontrolled` is the refit's own learner with no control."""
    data, context = prepared(frame, ["refit"], **roles)
    twin = ordinary if uncontrolled is None else uncontrolled
    plain = (Fit(each, {"prediction": ordinary[each.test]}, {}) for each in context.splits)
    controlled = (
        Fit(s, {"prediction": refit[s.test]}, {}, control=ControlRecord(uncontrolled=twin[s.test]))
        for s in context.splits
    )
    for name, fits in (("linear", plain), ("refit", controlled)):
        context.predictions[FitRequest(name)] = Predictions(FitRequest(name), tuple(fits))
    return section_after_steps(Remedies(), data, context)


def gain(section, remedy, name="remedy_gain"):
    [found] = [each for each in section.measures if (each.name, each.remedy) == (name, remedy)]
    return found


def risks(rows=2400, sites=4, shift=0.0):
    rng = np.random.default_rng(0)
    site, x = np.arange(rows) % sites, rng.normal(size=rows)
    y = rng.binomial(1, expit(1.5 * x + shift * np.linspace(-1, 1, sites)[site]))
    return pd.DataFrame({"site": site, "x": x, "y": y}), 1.5 * x


@pytest.mark.parametrize(
    ("cause", "supplied", "remedy"),
    [
        ("base rate", False, "base-rate"),
        ("calibration", True, "recalibrate"),
        ("unstable column", True, "stable-features"),
        ("gain and offset", False, "combat"),
        ("case mix", False, "reweight"),
    ],
)
def test_each_cause_gets_its_remedy_with_a_gain_that_new_rows_bear_out(cause, supplied, remedy):
    section, truths = tried(Case(cause, supplied, binary=False, holdout=True), seed=0)
    [finding] = section.findings
    assert (finding.code, finding.outcome, finding.remedy) == ("best-remedy", "clear", remedy)
    assert gain(section, remedy).low < truths[remedy] < gain(section, remedy).high
    assert ("replaces it" in finding.brief) == (remedy == "stable-features")
    # A page that is short of room keeps the chart's first rows, and others may gain a little more.
    [chart] = [each for each in section.blocks if each.title == "Gain of each remedy"]
    first, *others = (each.value for each in chart.intervals if each.series == "On average")
    assert first == gain(section, remedy).value and others == sorted(others, reverse=True)


def test_harmonising_sites_whose_inputs_are_alike_shows_no_gain_from_the_luck_of_their_means():
    section, truths = tried(Case("calibration", False, binary=False, holdout=False), seed=2)
    found = gain(section, "combat")
    assert found.low < truths["combat"] < 0 < found.value


@pytest.mark.parametrize("concerns", [(), ("calibration-gap",)])
def test_none_is_named_for_a_sound_model(concerns):
    frame, margin = risks()
    section = with_own_score(frame, expit(margin), environment="site", concerns=concerns)
    [finding] = section.findings
    assert finding.remedy is None and finding.outcome in ("not_applicable", "inconclusive")
    assert bool(finding.advice) == bool(concerns)


def test_local_outcomes_mend_a_level_that_no_input_shows_and_more_are_better():
    frame, margin = risks(shift=1.5)
    section = with_own_score(frame, expit(margin), environment="site")
    assert section.findings[0].remedy == "recalibrate-locally"
    curve = [gain(section, QUICK[1], f"gain_from_{n}_outcomes").value for n in (0, 10, 100)]
    assert curve == sorted(curve)
    [formulas] = [each for each in section.blocks if each.title.startswith("Formulas")]
    assert len(formulas.rows) == 4


def test_with_no_environment_a_score_with_blanks_is_recalibrated_on_other_folds():
    frame, margin = risks()
    score = np.where(frame.index % 7, expit(3 * margin), np.nan)
    section = with_own_score(frame.drop(columns="site"), score)
    assert section.findings[0].remedy == "recalibrate"
    assert (gain(section, "recalibrate").split, gain(section, "recalibrate").n) == ("id", 2057)


@pytest.mark.parametrize("scale", ["score", "label"])
def test_a_score_that_is_no_probability_is_judged_through_a_curve(scale):
    frame, margin = risks(shift=1.5)
    score = 10 * margin + 50 if scale == "score" else 1.0 * (margin > 0)
    section = with_own_score(frame, score, scale, environment="site")
    assert gain(section, "recalibrate").value == 0
    assert section.findings[0].remedy == "recalibrate-locally"


def test_several_classes_and_tiny_or_one_class_sites():
    rng = np.random.default_rng(0)
    logs, site = rng.normal(size=(1500, 3)), np.r_[np.arange(1200) % 3, 3 + np.arange(300) // 5]
    y = np.where(site == 5, 0, (logs + rng.gumbel(size=logs.shape)).argmax(axis=1))
    frame = pd.DataFrame({"site": site, "x": logs[:, 0], "y": np.array(list("abc"))[y]})
    roles = {"environment": "site", "categorical": ("site",)}
    section = with_own_score(frame, softmax(3 * logs, axis=1), **roles)
    assert section.findings[0].remedy == "recalibrate"


def test_no_remedy_learns_from_a_model_that_saw_the_scored_site():
    data, context = prepared(risks()[0], environment="site")
    marked = (
        Fit(s, {"prediction": np.full(len(s.test), s.left_out[0])}, {}) for s in context.splits
    )
    folds = Folds.judging(data, Predictions(FitRequest("linear"), tuple(marked)), context)
    for split in folds.splits:
        training = folds.training(split).scored
        assert set(training.prediction) == set(split.left_out)
        assert split.left_out[0] not in training.rows.environment


def confounded(rows=8000):
    """y = x + z + 2 noise, where all three are standard normal."""
    x, z, noise = np.random.default_rng(0).normal(size=(3, rows))
    return pd.DataFrame({"x": x, "z": z, "y": x + z + 2 * noise}), x, z


def test_the_refit_is_named_though_it_loses_on_confounded_rows():
    frame, x, z = confounded()
    section = with_a_refit(frame, x + z, x, confounders=("z",))
    [finding] = section.findings
    assert (finding.outcome, finding.remedy) == ("clear", "refit")
    assert "only if" in finding.advice and "does harm" in finding.advice
    assert "unrelated to the outcome" in finding.brief and "as they are" in finding.brief
    # It gives up the variance of z.
    plain = gain(section, "refit", "sampled_remedy_gain")
    assert plain.value == pytest.approx(-1, abs=plain.high - plain.low)


def test_a_score_alone_is_freed_of_the_confounder():
    frame, x, z = confounded()
    choices = {"ids": ["refit"], "confounders": ("z",), "covariates": ("z",)}
    assert with_own_score(frame, x + z, **choices).findings[0].remedy == "refit"


def test_the_refit_is_not_named_for_a_model_that_does_not_lean_or_a_worse_learner():
    frame, x, _ = confounded()
    assert with_a_refit(frame, x, x, confounders=("z",)).findings[0].remedy is None
    [finding] = with_a_refit(frame, x / 3, x, uncontrolled=x, confounders=("z",)).findings
    assert finding.remedy is None and "about as well without it" in finding.message


def test_the_refit_is_not_named_where_it_leaves_no_skill():
    rng = np.random.default_rng(0)
    scanner, noise = rng.integers(2, size=3000), rng.normal(size=3000)
    frame = pd.DataFrame({"x": noise, "scanner": np.where(scanner, "new", "old")})
    frame["y"] = rng.binomial(1, 0.2 + 0.6 * scanner)
    shortcut = expit(2.8 * scanner - 1.4 + noise / 10)
    [finding] = with_a_refit(frame, shortcut, expit(noise / 100), confounders=("scanner",)).findings
    assert finding.remedy is None and "no skill" in finding.message


def test_the_refit_is_not_named_if_it_controls_for_the_site_and_fails_at_a_new_one():
    rng = np.random.default_rng(0)
    site = rng.integers(4, size=4000)
    age = site + rng.normal(size=4000)
    x = age + rng.normal(size=4000)
    frame = pd.DataFrame({"x": x, "y": age, "site": site.astype(str)})
    roles = {"environment": "site", "confounders": ("site",)}
    section = with_a_refit(frame, 1.5 + 0.7 * (x - 1.5), 1.5 + 0.4 * (x - 1.5), **roles)
    assert section.findings[0].remedy is None and gain(section, "refit").high < 0


@pytest.mark.parametrize(("concerns", "outcome"), [((), "clear"), (("drift",), "inconclusive")])
def test_a_remedy_fitted_to_all_times_is_not_clear_for_a_model_that_drifts(concerns, outcome):
    frame, margin = risks()
    section = with_own_score(frame, expit(margin - 1), environment="site", concerns=concerns)
    [finding] = section.findings
    assert (finding.remedy, finding.outcome) == ("recalibrate", outcome)
    assert ("--where" in finding.advice) == bool(concerns)


@pytest.mark.parametrize(("other", "named"), [("clear", True), ("inconclusive", False)])
def test_where_no_remedy_helps_a_leaning_model_one_that_was_cleared_is_named(other, named):
    frame, margin = risks()
    data, context = prepared(frame, (*QUICK, "refit"), environment="site")
    fits = tuple(Fit(s, {"prediction": expit(margin)[s.test]}, {}) for s in context.splits)
    context.predictions[FitRequest("linear")] = Predictions(FitRequest("linear"), fits)
    about = {"code": "confounder-reliance", "question": "confounding", "message": "!"}
    findings = (
        Finding(outcome="concern", method="linear", **about),
        Finding(outcome=other, method="refit", **about),
    )
    context.sections = (Section(findings=findings),)
    [finding] = section_after_steps(Remedies(), data, context).findings
    assert ('consider "refit"' in finding.advice) == named


def test_a_model_that_only_meets_a_shift_is_not_said_to_have_faults():
    frame, margin = risks()
    section = with_own_score(frame, expit(margin), environment="site", concerns=("label-shift",))
    assert "it needs no remedy" in section.findings[0].advice
