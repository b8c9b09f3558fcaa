from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import RidgeCV

from auditor.api import InputError, RowArrays
from auditor.neural.backbone_choice import choose_backbone
from auditor.neural.networks import Network
from auditor.testing import make_context, make_dataset
from benchmarks.methods.simulation import Discs
from methods.refit.discs import as_scans, as_table, fit

GPUS = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


def train(backbone, data, **settings):
    context = make_context(settings={backbone: settings})
    return context.backbone(backbone).fit(data, context), context


def held_out_r2(features, y):
    half = len(y) // 2
    return RidgeCV().fit(features[:half], y[:half]).score(features[half:], y[half:])


def test_the_perceptron_learns_an_interaction():
    x = np.random.default_rng(0).normal(size=(2000, 8))
    data = make_dataset(pd.DataFrame(x).assign(y=1e4 * x[:, 0] * x[:, 1]), target="y")
    learned, _ = train("mlp", data.take(np.arange(1000)), steps=400)
    assert held_out_r2(learned.transform(data), data.y) > 0.9


@pytest.mark.parametrize("depth", [1, 6], ids=["slices", "volumes"])
def test_the_convolutional_network_learns_what_no_linear_map_can(depth, tmp_path):
    truth = Discs().draw(600, seed=0)
    data = as_scans(truth.assign(y=(truth["v2"] - truth["v3"]).abs()), tmp_path, 6, depth)
    learned, _ = train("cnn", data.take(np.arange(300)), steps=150)
    assert held_out_r2(learned.transform(data), data.y) > 0.8


@pytest.mark.parametrize("most", [10, 5])
def test_a_full_device_shrinks_the_batch_but_not_far(most, monkeypatch, tmp_path):
    features = Network.features

    def limited(self, table, scans=None):
        if len(table) > most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return features(self, table, scans)

    monkeypatch.setattr(Network, "features", limited)
    data = as_scans(Discs().draw(60, seed=0), tmp_path)
    if most < 8:
        with pytest.raises(torch.OutOfMemoryError):
            train("cnn", data, steps=5)
        return
    learned, context = train("cnn", data, steps=5)
    assert len(learned.transform(data)) == 60
    assert any("8 rows" in note for note in context.notes)


def test_half_precision_trains(monkeypatch):
    half = torch.autocast("cpu", torch.bfloat16)
    monkeypatch.setattr("auditor.neural.training.training_precision", lambda _: half)
    truth = Discs().draw(300, seed=0)
    data = as_table(truth.assign(y=truth["v3"]))
    predicted = fit(data, "mlp", steps=100).predict(data)["prediction"]
    assert np.corrcoef(predicted, data.y)[0, 1] > 0.95


@pytest.mark.parametrize(("backbone", "task"), [("mlp", "count"), ("cnn", "binary")])
def test_no_tensor_is_made_on_the_default_device(backbone, task, tmp_path):
    truth = Discs(task=task).draw(60, seed=0)
    data = as_scans(truth, tmp_path) if backbone == "cnn" else as_table(truth, task=task)

    def run():
        context = make_context(device="cpu", settings={backbone: {"steps": 3}})
        return fit(data, context=context, backbone=backbone).predict(data)["marginalised"]

    usual = run()
    with torch.device("meta"):
        assert (run() == usual).all()


@pytest.mark.parametrize("device", GPUS)
def test_an_absent_device_is_the_users_to_fix(device):
    if GPUS[device]:
        pytest.skip(f"{device} is present")
    with pytest.raises(InputError, match=f'"{device}" is not available'):
        fit(as_table(Discs().draw(40, seed=0)), context=make_context(device=device))


@pytest.mark.parametrize(
    ("rows", "columns", "on_gpu", "expected"),
    [
        (150, 0, True, "voxels"),
        (15_000, 0, False, "voxels"),
        (15_000, 0, True, "cnn"),
        (100, 5, False, "identity"),
        (1000, 5, False, "mlp"),
        (1000, 128, False, "identity"),
    ],
)
def test_the_default_follows_the_data_and_is_stated(
    rows, columns, on_gpu, expected, tmp_path, monkeypatch
):
    values = np.random.default_rng(0).normal(size=(rows, 1 + max(1, columns)))
    data, context = make_dataset(pd.DataFrame(values), target="0"), make_context()
    if not columns:
        data = replace(data, arrays=RowArrays(tmp_path, np.arange(rows), (9, 9, 9)))
    monkeypatch.setattr("auditor.neural.devices.working_gpu", lambda _: on_gpu)
    assert choose_backbone("auto", data, context).id == expected
    assert f'"{expected}" was chosen' in context.notes[0]


def test_a_backbone_for_scans_is_refused_on_a_table():
    with pytest.raises(InputError, match="needs images"):
        fit(as_table(Discs().draw(40, seed=0)), backbone="cnn")
