from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import ndtri

from auditor.api import RowArrays
from auditor.neural.group_losses import WorstGroupLoss
from auditor.neural.invariance import InvarianceLoss
from auditor.testing import make_context, make_dataset


def shortcut(sizes, strengths, noise=0, seed=0):
    """`stable` has the target's sign in 80% of rows, and `shortcut` in each site's strength."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(sizes)), sizes)
    y = rng.choice([-1, 1], len(site))
    frame = pd.DataFrame(rng.normal(size=(len(site), noise))).assign(
        stable=np.sign(rng.normal(y * ndtri(0.8))),
        shortcut=rng.normal(y * ndtri(np.array(strengths))[site]),
        site=site,
        y=y,
    )
    return make_dataset(frame, target="y", environment="site")


def predict(method, train, test, context=None, **settings):
    context = context or make_context(device="cpu")
    return context.method(method, **settings).fit(train, context).predict(test.without_target())


def right(method, train, test, **settings):
    return (predict(method, train, test, **settings)["prediction"] > 0.5) == test.y


@pytest.fixture
def brief(monkeypatch):
    for loss in (InvarianceLoss, WorstGroupLoss):
        monkeypatch.setattr(loss, "schedule", replace(loss.schedule, steps=5))


@pytest.mark.parametrize(
    ("method", "low", "high"), [("mlp", 0, 0.5), ("irm", 0.7, 1), ("vrex", 0.7, 1)]
)
def test_only_the_penalties_survive_a_flip(method, low, high):
    train = shortcut([2000, 2000], [0.9, 0.8], noise=20)
    test = shortcut([1000, 1000], [0.1, 0.1], noise=20, seed=1)
    assert low <= right(method, train, test).mean() < high


def test_groupdro_raises_the_worst_environment():
    train, test = shortcut([1400, 100], [0.95, 0.2]), shortcut([1000, 1000], [0.95, 0.2], seed=1)
    plain, robust = (
        right(method, train, test).reshape(2, -1).mean(axis=1).min()
        for method in ("mlp", "groupdro")
    )
    assert robust > max(plain + 0.1, 0.7)


@pytest.mark.parametrize("method", ["irm", "vrex"])
def test_many_tiny_environments_with_no_shift_do_not_collapse_it(method):
    train = shortcut([6] * 200, [0.5] * 200)
    test = shortcut([500, 500], [0.5, 0.5], seed=1)
    assert predict(method, train, test)["prediction"][test.x["stable"] > 0].mean() > 0.7


@pytest.mark.parametrize(
    ("method", "task"),
    [("mlp", "continuous"), ("irm", "multiclass"), ("vrex", "count"), ("groupdro", "continuous")],
)
def test_other_tasks_on_their_own_scale(method, task):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1, 1, (2, 1200))
    truth, y = {
        "continuous": (1e6 + 1e4 * a * b, rng.normal(1e6 + 1e4 * a * b, 1e3)),
        "count": (np.exp(3 + a), rng.poisson(np.exp(3 + a))),
        "multiclass": (np.digitize(a, [-0.3, 0.3]), np.digitize(rng.normal(a, 0.2), [-0.3, 0.3])),
    }[task]
    level = rng.choice(["p", "q", None], 1200)
    frame = pd.DataFrame({"a": a, "b": b, "level": level, "site": np.arange(1200) % 2, "y": y})
    data = make_dataset(frame, target="y", environment="site", task=task)
    outputs = predict(method, data.take(np.arange(900)), data, steps=300)
    if task == "multiclass":
        # Over 12 tables irm averages 0.91, with a standard deviation of 0.06. Guessing gives 0.35.
        assert (outputs["prediction"].argmax(axis=1) == truth).mean() > 0.91 - 3.5 * 0.06
    else:
        assert np.mean((outputs["prediction"] - truth) ** 2) < 0.1 * truth.var()
    assert outputs["features"].shape == (1200, 32)
    assert outputs["features"].dtype == np.float32


@pytest.mark.parametrize("method", ["irm", "vrex", "groupdro"])
def test_one_training_environment_trains_plainly_and_says_so(method):
    data, context = shortcut([100, 100], [0.9, 0.8]), make_context(device="cpu")
    train = data.take(data.environment == 1)
    outputs = predict(method, train, data, context, steps=10)
    assert (outputs["prediction"] == predict("mlp", train, data, steps=10)["prediction"]).all()
    assert "plain network" in context.notes[0]


@pytest.mark.parametrize("method", ["irm", "groupdro"])
def test_a_seed_repeats_and_no_tensor_is_made_on_the_default_device(method, brief):
    data = shortcut([100, 100], [0.9, 0.8])
    usual = predict(method, data, data, steps=30)["prediction"]
    with torch.device("meta"):
        assert (predict(method, data, data, steps=30)["prediction"] == usual).all()
    other = predict(method, data, data, make_context(device="cpu", seed=1), steps=30)
    assert (other["prediction"] != usual).any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["mlp", "irm", "groupdro"])
def test_no_inputs_give_the_base_rate(method, brief):
    data = shortcut([10, 10], [0.9, 0.8])
    data = replace(data, x=data.x[[]], y=(np.arange(20) < 5).astype(int))
    assert predict(method, data, data, steps=10)["prediction"] == pytest.approx(0.25, abs=0.07)


@pytest.mark.parametrize(
    ("method", "backbone", "strength"), [("vrex", "auto", 0.1), ("mlp", "cnn", 0.85)]
)
def test_voxels_survive_a_flip_and_a_cnn_learns(method, backbone, strength, tmp_path):
    data = shortcut([1000, 1000, 500], [0.95, 0.75, strength])
    scans = np.random.default_rng(0).normal(0, 0.1, (len(data), 8, 8, 1)).astype(np.float32)
    scans[:, 1:3, 1:3] += data.x["stable"].to_numpy()[:, None, None, None]
    scans[:, 5:7, 5:7] += data.x["shortcut"].to_numpy()[:, None, None, None]
    np.save(tmp_path / "scans.npy", scans)
    data = replace(
        data, x=data.x[[]], arrays=RowArrays(tmp_path / "scans.npy", data.row, (8, 8, 1))
    )
    train, test = data.take(data.environment < 2), data.take(data.environment == 2)
    context = make_context(device="cpu", settings={"cnn": {"steps": 150}})
    assert right(method, train, test, context=context, backbone=backbone).mean() > 0.7
