"""The checks of confounders, forecasts and remedies, under censoring and sampling weights."""

from dataclasses import replace

import numpy as np
import pytest

from auditor.api import (
    Fit,
    FitRequest,
    PredictedRows,
    Predictions,
    RowArrays,
    Training,
    UnlabelledOutputs,
    balancing_weights,
)
from auditor.api.stats import correlation_within, design_effect
from auditor.api.voxel_grid import CoarseGrid
from auditor.engine.data.splits import make_splits
from auditor.testing import make_context, make_dataset, run_check, unequal_sample
from auditor.testing.in_process import section_after_steps
from auditor_plugins.checks.control import Control
from auditor_plugins.checks.forecast import Forecast
from auditor_plugins.checks.reliance import Reliance
from auditor_plugins.checks.remedies import Remedies, folds
from auditor_plugins.checks.site_skill import SiteSkill
from auditor_plugins.remedies.site_fits import Reweight
from auditor_plugins.shared.leaning import Judged
from auditor_plugins.shared.leaning.lost_skill import LostSkill
from auditor_plugins.shared.recalibration import Recalibration
from benchmarks.checks import weighted_leaning as study

ROLES = {"target": "y", "covariates": ("x1", "x2", "x3"), "confounders": ("z",)}


def population(rows, effect=1):
    frame = study.confounded(rows, effect, seed=0)
    return frame.assign(y=1.0 * (frame.time <= 5), site=np.arange(rows) % 3)


@pytest.mark.parametrize(
    ("part", "design"),
    [
        ("confounder", "crossed"),
        ("confounder", "censored"),
        ("sites", "crossed"),
        ("forecast", "one in four"),
        ("remedies", "censored"),
    ],
)
def test_a_real_fault_is_found_and_a_mere_difference_in_who_is_seen_is_not(part, design):
    for what, hit in study.PARTS[part](study.Design(design), seed=1):
        if "covered" not in what:
            assert hit == ("false" not in what and "in vain" not in what), what


def test_without_its_weights_the_same_sample_gives_a_false_concern():
    assert dict(study.sites(study.Design("crossed", ignoring=True), 1))["site_skill, false concern"]


@pytest.mark.parametrize("check", [Control, Reliance, SiteSkill, Forecast, Remedies])
def test_equal_weights_of_any_size_change_nothing(check):
    frame = population(400)
    frame.loc[:60, ["site", "y"]] = 3, np.nan
    data = make_dataset(frame, environment="site", **ROLES)
    new = replace(data.unlabelled, weight=np.full(61, 0.1))
    weighted = replace(data, weight=np.full(len(data), 7.0), unlabelled=new)
    context, found = make_context(), []
    context.splits = make_splits(data, 0).splits
    context.remedies = lambda: [r for r in make_context().remedies() if r.id == "base-rate"]
    fits = (
        Fit(s, {"prediction": frame.leaning[data.row[s.test]].to_numpy()}, {})
        for s in context.splits
    )
    first, *rest = fits
    ahead = UnlabelledOutputs(new.row, {"prediction": frame.leaning[new.row].to_numpy()})
    request = FitRequest("linear")
    context.predictions[request] = Predictions(request, (replace(first, unlabelled=ahead), *rest))
    for rows in (data, weighted):
        context.analyses["control"] = Control().analyse(rows, context)
        measures = section_after_steps(check(), rows, context).measures
        found.append(np.array([(m.value, m.low, m.high) for m in measures], dtype=float))
    assert found[0].size
    np.testing.assert_allclose(*found, atol=1e-4)


def test_whole_weights_give_the_values_of_repeated_rows():
    frame = population(600).assign(z=lambda f: f.half.astype(str))
    data = make_dataset(frame, **ROLES)
    times = 1 + 2 * (data.y == 0) * frame.half.to_numpy()
    found = []
    for rows in (replace(data, weight=1.0 * times), data.take(np.arange(600).repeat(times))):
        risk, same = frame.leaning.to_numpy()[rows.row], np.zeros(len(rows), dtype=int)
        skill = LostSkill.of(Judged(PredictedRows(rows, risk, same, same), "mean"), "z")
        line = Recalibration.fit(Training(rows=rows, model="own", prediction=risk))
        balanced = np.average(risk, weights=balancing_weights(rows).weights)
        found.append([skill.share.value, *line.predict(rows, np.array([0.1, 0.9])), balanced])
    # The priors count for a little more beside fewer rows.
    np.testing.assert_allclose(*found, atol=0.003)


def test_the_refit_finds_no_effect_of_a_confounder_that_only_bears_on_sampling():
    frame, roles = study.Design("crossed").see(population(3000, effect=0), 0)
    data = make_dataset(frame, **ROLES | roles, threshold=(0.1,))
    section = run_check(Control(), data, ("refit",), settings={"refit": {"backbone": "identity"}})
    named = {m.name: m for m in section.measures if m.method in (None, "refit")}
    assert named["confounder_effect"].p_value > 0.001
    # x1 is z plus as much noise.
    assert named["concurvity"].value == pytest.approx(0.5, abs=0.1)
    assert named["sensitivity"].threshold == 0.1
    assert named["sensitivity"].value > 0.85 > named["specificity"].value


def test_reweighting_sees_no_shift_between_two_samples_of_one_population():
    frame = population(6000)
    sample = unequal_sample(frame[:3000], 1 - 0.75 * (frame.x2[:3000] > 0))
    rows = make_dataset(sample, weight="weight", **ROLES)
    site = make_dataset(frame[3000:].reset_index(drop=True), **ROLES).without_target()
    own = {"model": "own", "prediction": sample.sound.to_numpy(), "supplied": True, "site": site}
    assert Reweight().fit(Training(rows=rows, **own), make_context()) is None
    assert Reweight().fit(Training(rows=replace(rows, weight=None), **own), make_context())


def test_a_trial_on_many_rows_takes_a_sample_and_says_so(monkeypatch):
    for name, rows in {"MOST_TAUGHT": 300, "MOST_SCORED": 100, "_ENOUGH_OF_A_CLASS": 1}.items():
        monkeypatch.setattr(folds, name, rows)
    roles = {"target": "y", "environment": "site", "predictions": ("leaning",)}
    section = study.section(Remedies(), population(900), roles, ["recalibrate"])
    assert section.measures[0].n == 300
    assert "learned from a sample" in section.blocks[0].caption


def test_the_design_effect_of_errors_is_the_ratio_of_their_means_variances():
    random = np.random.default_rng(0)
    y = random.random(400_000) < 0.05
    kept = y | (random.random(len(y)) < 0.25)
    # A case is kept with certainty and a control one time in four, so 28.75% of rows are.
    truth = 0.2875 * (0.95 + 4 * 0.05)
    found = design_effect(np.where(y, 1.0, 4.0)[kept], y[kept] - 0.05)
    assert found == pytest.approx(truth, rel=0.02)


def test_the_correlation_within_units_is_the_shared_part_of_the_variance():
    random, unit = np.random.default_rng(0), np.arange(10_000).repeat(3)
    errors = (random.normal(size=10_000)[unit] + random.normal(size=len(unit)))[:, None]
    weights = random.uniform(1, 4, len(unit))
    assert correlation_within(errors, unit, weights) == pytest.approx(0.5, abs=0.03)
    assert correlation_within(errors, np.arange(len(unit))) is None


def test_the_mean_scan_and_its_spread_are_weighted(tmp_path):
    volumes = np.random.default_rng(0).normal(size=(6, 2, 2, 2)).astype(np.float32)
    np.save(tmp_path / "scans.npy", volumes)
    scans = RowArrays(tmp_path / "scans.npy", np.arange(6), (2, 2, 2), np.eye(4))
    grid, times = CoarseGrid(scans.shape, 1), np.arange(1, 7)
    mean, repeated = grid.mean(scans, 1.0 * times), volumes.repeat(times, axis=0)
    np.testing.assert_allclose(mean, repeated.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(grid.deviation(scans, mean, 1.0 * times), repeated.std(0), 1e-5)
