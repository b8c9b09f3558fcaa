"""The refit and its baselines against the true effects of the simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from auditor.api import Method, Outline
from auditor.engine.audit.plan import choose_methods
from auditor.engine.study import Study
from auditor.testing import make_context, make_dataset
from benchmarks.methods.simulation import Discs, render, with_scans
from methods.refit.discs import as_scans, as_table, error, fit


def errors(case, method="refit", rows=6000, **settings):
    truth = case.draw(1000, seed=1)
    model = fit(as_table(case.draw(rows, seed=0), task=case.task), method, **settings)
    outputs = model.predict(as_table(truth).without_target())
    return {name: error(outputs[name], truth[name]) for name in outputs if name in truth}


@pytest.mark.parametrize(
    "case",
    [Discs(effect=0), Discs(effect=2), Discs(curved=True), Discs(task="count")],
    ids=["no effect", "linear", "sine", "count"],
)
def test_recovers_every_effect(case):
    assert max(errors(case, backbone="identity").values()) < 0.005


def test_the_baselines_keep_the_bias_of_the_paper():
    # E[z | v₁, v₂] has variance 1/18. Projecting off z leaves 1/54 of it, whatever the sample.
    case = Discs(effect=2)
    uncontrolled = errors(case, "uncontrolled", backbone="identity")["input_effect"]
    assert uncontrolled == pytest.approx(4 / 18, rel=0.2)
    posthoc = errors(case, "posthoc", backbone="identity")["residual_effect"]
    assert posthoc == pytest.approx(4 / 54, rel=0.25)


def test_a_noisy_confounder_is_only_partly_controlled():
    slight, pure = (errors(Discs(noise=sd), backbone="identity")["input_effect"] for sd in (0.3, 9))
    assert 0.01 < slight < pure == pytest.approx(1 / 18, rel=0.3)


def test_a_straight_line_misses_a_curved_effect():
    found = errors(Discs(curved=True), backbone="identity", shape="linear")
    assert found["confounder_effect"] > 0.15


def test_the_default_network_is_cross_fitted_and_unbiased():
    assert errors(Discs(effect=2), rows=3000)["input_effect"] < 0.01


def test_noisy_voxels_cost_little(tmp_path):
    truth = Discs(effect=2).draw(2000, seed=0)
    scans = render(truth, side=10)
    scans += 0.1 * np.random.default_rng(0).standard_normal(scans.shape, np.float32)
    data = with_scans(as_table(truth), scans, tmp_path / "scans.npy")
    assert error(fit(data).predict(data)["input_effect"], truth["input_effect"]) < 0.01


def test_a_convolutional_refit_beats_its_uncontrolled_network(tmp_path):
    truth = Discs(effect=2).draw(1600, seed=0)
    data = as_scans(truth, tmp_path)
    outputs = fit(data, backbone="cnn").predict(data)
    assert error(outputs["input_effect"], truth["input_effect"]) < 0.025
    assert error(outputs["uncontrolled_effect"], truth["input_effect"]) > 0.12


def test_marginalised_risks_are_averages_and_not_the_risk_at_the_mean():
    truth = Discs(effect=8, signal=3, task="binary").draw(6000, seed=0)
    data = as_table(truth)
    outputs = fit(data, backbone="identity").predict(data)
    assert outputs["prediction"].mean() == pytest.approx(data.y.mean(), abs=1e-6)
    without_z = logit(outputs["prediction"]) - outputs["confounder_effect"]
    assert np.ptp(without_z - outputs["input_effect"]) < 1e-6
    plain = expit(without_z[:50, None] + outputs["confounder_effect"]).mean(axis=1)
    assert outputs["marginalised"][:50] == pytest.approx(plain, abs=1e-4)
    assert np.abs(outputs["marginalised"] - truth["marginalised"]).mean() < 0.02
    assert np.abs(expit(without_z) - truth["marginalised"]).mean() > 0.05


def test_only_the_named_confounder_is_orthogonalised():
    truth = Discs().draw(2000, seed=0)
    truth["w"] = truth["v3"] + np.random.default_rng(1).normal(0, 0.3, len(truth))
    both, named = (
        fit(data, backbone="identity").predict(data)
        for data in (
            as_table(truth, confounders=("z", "w")),
            as_table(truth, confounders=("z", "w"), orthogonalise=("z",)),
        )
    )
    left = truth[["z", "w"]].corrwith(pd.Series(named["residual_effect"]))
    assert abs(left["z"]) < 1e-6 and left["w"] > 0.4
    assert abs(truth["w"].corr(pd.Series(both["residual_effect"]))) < 1e-6
    assert named["prediction"] == pytest.approx(both["prediction"])


def test_missing_confounders_do_not_bring_the_bias_back():
    truth = Discs(effect=3).draw(8000, seed=0)
    truth.loc[::2, "z"] = np.nan
    data, context = as_table(truth), make_context()
    outputs = fit(data, context=context, backbone="identity").predict(data)
    assert error(outputs["input_effect"], truth["input_effect"]) < 0.005
    assert (outputs["prediction"][::2] == outputs["marginalised"][::2]).all()
    assert any('"z" is missing' in note for note in context.notes)


def test_levels_are_controlled_and_an_unseen_one_falls_back():
    truth = Discs(effect=0).draw(3000, seed=0)
    truth["site"] = np.array(["a", "b", "c"])[(truth["z"] * 3).astype(int)]
    truth["y"] += truth["site"].map({"a": -1, "b": 2, "c": 1})
    truth.loc[:9, "site"] = "new"
    data = as_table(truth, confounders=("site",))
    outputs = fit(data.take(np.arange(10, 3000)), backbone="identity").predict(data)
    assert error(outputs["input_effect"], truth["input_effect"]) < 0.01
    effects = pd.Series(outputs["confounder_effect"]).groupby(truth["site"]).mean()
    assert effects["b"] - effects["a"] == pytest.approx(3, abs=0.15)
    assert (outputs["prediction"][:10] == outputs["marginalised"][:10]).all()


def test_a_confounder_that_is_also_a_covariate_leaves_the_input_effect():
    truth = Discs(effect=3).draw(3000, seed=0)
    data = as_table(truth, covariates=("v1", "v2", "v3", "z"))
    outputs = fit(data, backbone="identity").predict(data)
    assert error(outputs["input_effect"], truth["input_effect"]) < 0.01


@pytest.mark.parametrize("backbone", ["identity", "mlp"])
@pytest.mark.parametrize(
    "change",
    [
        {"z": np.nan},
        {"z": 4.0},
        {"z": lambda t: [f"id{row}" for row in t.index]},
        {"z": lambda t: t["z"].mask(t.index == 3, 1e9)},
        {"z": lambda t: (t["z"] > 0.9) * t["z"]},
        {"y": lambda t: (t.index < 2).astype(int)},
        {"y": lambda t: (t["z"] > 0.5).astype(int)},
        {"y": lambda t: 1e9 + 1e6 * t["y"]},
        {"v1": 1.0, "v2": 1.0, "v3": np.nan},
    ],
    ids=[
        "blank",
        "constant",
        "unique",
        "outlier",
        "zeros",
        "rare",
        "separated",
        "huge",
        "no-inputs",
    ],
)
def test_awkward_columns_give_finite_outputs(change, backbone):
    data = as_table(Discs().draw(40, seed=0).assign(**change))
    context = make_context(settings={"mlp": {"steps": 10}})
    outputs = fit(data, context=context, backbone=backbone).predict(data)
    assert all(np.isfinite(values).all() for values in outputs.values())
    assert outputs["prediction"].mean() == pytest.approx(data.y.mean(), rel=1e-5)


def test_copies_of_a_subject_do_not_choose_the_penalty():
    random = np.random.default_rng(0)
    subject = np.arange(200) // 5
    frame = pd.DataFrame(random.normal(size=(40, 60))[subject]).add_prefix("x")
    frame = frame.assign(y=random.normal(size=40)[subject], id=subject)
    data = make_dataset(frame, target="y", subject="id")
    fitted = fit(data, "uncontrolled", backbone="identity").predict(data)["prediction"]
    assert fitted.std() < 0.6 * data.y.std()


def test_the_uncontrolled_model_takes_several_classes(tmp_path):
    truth = Discs().draw(600, seed=0)
    truth["y"] = truth[["v1", "v2", "v3"]].idxmax(axis=1)
    data = as_scans(truth, tmp_path)
    chances = fit(data, "uncontrolled").predict(data)["prediction"]
    assert chances.sum(axis=1) == pytest.approx(1)
    assert (chances.argmax(axis=1) == data.y).mean() > 0.9


def test_a_seed_repeats_exactly():
    data = as_table(Discs().draw(300, seed=0))
    first, again, other = (
        fit(data, context=make_context(seed=seed)).predict(data)["prediction"] for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize(
    ("outline", "expected"),
    [
        (Outline("binary", images=True), ["refit", "uncontrolled"]),
        (Outline("multiclass", images=True), ["refit", "uncontrolled"]),
        (Outline("count", covariates=2, confounders=1), ["refit", "uncontrolled"]),
        (Outline("binary", covariates=2), []),
    ],
)
def test_defaults(registry, outline, expected):
    ours = {
        m.id
        for m in registry.all(Method)
        if m.__module__.startswith("auditor_plugins.methods.refit")
    }
    assert [id for id in choose_methods(Study(), outline, registry) if id in ours] == expected


@pytest.mark.parametrize(
    ("study", "device", "settings", "expected"),
    [
        (Outline("binary", covariates=20), "auto", {}, False),
        (Outline("binary", covariates=20), "cuda", {}, True),
        (Outline("binary", images=True), "cpu", {}, True),
        (Outline("binary", images=True), "cpu", {"backbone": "voxels"}, False),
        (Outline("binary", images=True), "cpu", {"backbone": "cnn"}, True),
    ],
)
def test_a_refit_and_its_baseline_say_when_they_load_torch(study, device, settings, expected):
    context = make_context(device=device, settings={"refit": settings})
    for id in ("refit", "uncontrolled"):
        assert context.method(id).loads_torch(study, context) == expected


def test_without_its_diagnostics_a_refit_predicts_the_same():
    data, context = as_table(Discs().draw(300, seed=0)), make_context()
    method = context.method("refit")
    plain, whole = (
        m.fit(data, context).predict(data) for m in (method.without_diagnostics(), method)
    )
    assert set(plain) < set(whole)
    assert all((values == whole[name]).all() for name, values in plain.items())
