"""Whole weights against repeated rows, and a population that sampling distorts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from auditor.testing import make_context, make_dataset, unequal_sample
from auditor_plugins.methods.refit.ensemble import layer_rows
from auditor_plugins.shared.last_layer.solver import Problem

SETTINGS = {"refit": {"backbone": "identity", "shape": "linear"}}


def draw(link, rows, columns):
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(rows, 2))
    features = 2 + rng.normal(size=(rows, columns)) + terms[:, :1]
    signal = features[:, 0] - 2 + terms[:, 1] + rng.logistic(size=rows)
    y = {
        "identity": signal,
        "logit": signal > 0,
        "log": rng.poisson(np.exp(signal / 3)),
        "softmax": np.eye(3)[np.digitize(signal, [-1, 1])],
        "cumulative": signal[:, None] > [-1, 1],
    }[link]
    return features, terms, y.astype(float), rng.integers(1, 5, rows)


@pytest.mark.parametrize("link", ["identity", "logit", "log", "softmax", "cumulative"])
@pytest.mark.parametrize("shape", [(200, 8), (40, 60)])
def test_the_solver_treats_whole_weights_as_repeated_rows(link, shape):
    *arrays, counts = draw(link, *shape)
    penalties = np.array([30.0, 1.0])
    weighted = Problem(*arrays, link, counts).solve(penalties)
    repeated = Problem(*(each.repeat(counts, axis=0) for each in arrays), link)
    wanted = repeated.solve(penalties * counts.mean())
    for name in ("intercept", "beta", "gamma"):
        assert getattr(weighted, name) == pytest.approx(getattr(wanted, name), abs=1e-5)


def test_the_penalty_and_the_diagnostics_are_those_of_repeated_rows():
    features, terms, y, counts = draw("identity", 400, 6)

    def fits(rows, weights):
        layer = layer_rows(features[rows], rows, weights, make_context())
        own, slopes = terms[rows], expit(y[rows])
        fit = layer.fit(own, y[rows], "identity")
        return fit.readout, layer.reveal(own)[0], layer.absorb(own, slopes)

    rows = np.arange(400)
    for weighted, repeated in zip(fits(rows, counts), fits(rows.repeat(counts), None), strict=True):
        assert weighted(features) == pytest.approx(repeated(features), abs=0.01)


@pytest.mark.parametrize("population", ["training", "predicted"])
def test_effects_are_centred_and_averaged_over_the_weighted_population(population):
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(2, 12_000))
    x = 0.6 * z + 0.8 * noise
    frame = pd.DataFrame({"x": x, "z": z, "y": rng.random(len(z)) < expit(x + 1.5 * z - 1)})
    sample = unequal_sample(frame, pd.Series(np.where((z > 0) | frame["y"], 0.8, 0.2)))
    data = make_dataset(sample, target="y", confounders=("z",), weight="weight")
    context = make_context(settings={"refit": SETTINGS["refit"] | {"population": population}})
    truth = expit(data.x["x"].to_numpy()[:, None] + 1.5 * z[:2000] - 1).mean(axis=1)

    def outputs(rows):
        return context.method("refit").fit(rows, context).predict(rows.without_target())

    found, error = outputs(data), 0.5 * np.linalg.norm(data.weight) / len(data) + 0.3 / 2000**0.5
    assert abs((found["marginalised"] - truth).mean()) < 4 * error
    assert (outputs(replace(data, weight=None))["marginalised"] - truth).mean() > 8 * error
    assert data.weight @ (data.y - found["prediction"]) == pytest.approx(0, abs=1e-3)
    for values in ("input_effect", "confounder_effect", "residual_effect"):
        assert data.weight @ found[values] == pytest.approx(0, abs=1e-2)
    assert data.weight @ (found["residual_effect"] * data.z["z"]) == pytest.approx(0, abs=1e-2)


@pytest.mark.parametrize("task", ["multiclass", "ordinal", "count", "continuous"])
def test_the_whole_refit_treats_whole_weights_as_repeated_rows(task):
    features, terms, signal, _ = draw("identity", 600, 2)
    y = signal if task == "continuous" else np.digitize(signal, [-1, 0.5, 2])
    frame = pd.DataFrame(
        {"x": features[:, 0], "z": terms[:, 0] + terms[:, 1], "y": y, "id": range(600)}
    )
    data = make_dataset(frame, target="y", task=task, confounders=("z",), subject="id")
    counts = 1 + 2 * (signal > 0) + (frame["z"] > 0).to_numpy()
    population = "balanced" if task == "continuous" else "training"
    context = make_context(settings={"refit": SETTINGS["refit"] | {"population": population}})
    trains = replace(data, weight=counts / counts.mean()), data.take(np.arange(600).repeat(counts))
    weighted, repeated = (context.method("refit").fit(t, context).predict(data) for t in trains)
    for name in ("prediction", "marginalised"):
        assert weighted[name] == pytest.approx(repeated[name], abs=0.03)
