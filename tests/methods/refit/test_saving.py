from dataclasses import replace

import numpy as np
import pytest

from auditor.api import InputError
from auditor.testing import make_context
from benchmarks.methods.simulation import Discs
from methods.refit.discs import as_scans, as_table, fit, restored

QUICK = {"mlp": {"steps": 10}, "cnn": {"steps": 10}}


def draw(rows, seed, folder, backbone):
    truth = Discs(task="binary", signal=4).draw(rows, seed)
    truth["site"] = np.array(["a", "b", None])[truth.index % 3]
    table = as_table(truth, confounders=("z", "site"))
    if backbone in ("identity", "mlp"):
        return table
    return replace(as_scans(truth, folder, confounders=("z", "site")), x=table.x[["v3"]])


@pytest.mark.parametrize("method", ["refit", "uncontrolled"])
@pytest.mark.parametrize("backbone", ["identity", "mlp", "voxels", "cnn"])
def test_a_restored_model_predicts_the_same(method, backbone, tmp_path):
    train, fresh = draw(150, 0, tmp_path, backbone), draw(30, 1, tmp_path, backbone)
    model = fit(train, method, make_context(settings=QUICK), backbone=backbone)
    before, after = model.predict(fresh), restored(model, method).predict(fresh.without_target())
    assert {"prediction", "input_effect"} <= set(after)
    for name, values in after.items():
        assert values == pytest.approx(before[name], abs=1e-5)


def test_the_state_holds_one_weight_map_and_nothing_per_row(tmp_path):
    train = draw(401, 0, tmp_path, "voxels")
    noise = np.random.default_rng(0).standard_normal((401, *train.arrays.shape), np.float32)
    np.save(train.arrays.path, train.arrays.read() + noise)
    tensors = fit(train).state().tensors
    assert tensors["member.0.axes"].shape == (300, 1)
    assert sum(values.size for values in tensors.values()) < 2 * 300 + 2 * 128 + 50


def test_a_restored_model_can_take_another_population(tmp_path):
    data = as_table(Discs(effect=4).draw(400, seed=0))
    model, high = fit(data, backbone="identity"), data.take((data.z["z"] > 0.8).to_numpy())
    outputs = restored(model, "refit", population="predicted").predict(high)
    assert outputs["marginalised"].mean() == pytest.approx(outputs["prediction"].mean())


def test_scans_on_another_grid_are_refused(tmp_path):
    truth = Discs().draw(40, seed=0)
    model = restored(fit(as_scans(truth, tmp_path)), "refit")
    with pytest.raises(InputError, match="grid"):
        model.predict(as_scans(truth, tmp_path, side=8))
