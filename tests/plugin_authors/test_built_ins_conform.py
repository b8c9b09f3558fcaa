"""Every built-in plugin passes the suite that authors are given.

The slow ones are tried on a binary target only, unless AUDITOR_ALL_TASKS is set.
"""

import os
from dataclasses import replace

import nibabel
import numpy as np
import onnx
import pytest
import safetensors.torch
import xgboost
from onnx import TensorProto, helper, numpy_helper

from auditor.api import HiddenLayer, ScanPreparation, Source
from auditor.engine.plugins.registry import KINDS, Registry
from auditor.testing import conformance_cases
from auditor.testing.samples import sample_dataset
from sample_resnets import PlainResNet

BUILT_INS = [entry for entry in Registry().entries if entry.package == "confound-auditor"]
# Whatever makes a fit long is cut short, in each plugin that has such a setting.
BRIEF = {"steps": 10, "rounds": 10, "trials": 1}


def write_table(frame, folder):
    frame.to_csv(folder / "visits.csv", index=False)
    return folder / "visits.csv"


def write_cohort(frame, folder):
    (folder / "scans").mkdir()
    for number, subject in enumerate(frame["subject"].unique()[:6]):
        volume = np.random.default_rng(number).random((4, 4, 4), dtype=np.float32)
        nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), folder / "scans" / f"{subject}.nii")
    return Source(files=(write_table(frame[:14], folder),), images=folder / "scans")


def write_xgboost(frame, folder):
    model = xgboost.XGBClassifier(n_estimators=2, n_jobs=1).fit(frame[["x1", "x2"]], frame["y"])
    model.save_model(folder / "model.json")
    return folder / "model.json"


def write_onnx(frame, folder, shape=(3,)):
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", *sizes])]
        for name, sizes in (("in", shape), ("out", (1,)))
    ]
    weights = numpy_helper.from_array(np.ones((np.prod(shape), 1), np.float32), "w")
    flatten = helper.make_node("Flatten", ["in"], ["flat"])
    product = helper.make_node("MatMul", ["flat", "w"], ["out"])
    graph = helper.make_graph([flatten, product], "net", *ends, [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def with_network(graph):
    """The usual samples, as audited with a network whose one feature is the column x1."""

    def sample(*arguments, **keywords):
        data, inputs = sample_dataset(*arguments, **keywords), ("x1",)
        layer = HiddenLayer(name="out", values=data.x[["x1"]].to_numpy("f4"), columns=inputs)
        layer = replace(layer, graph=np.frombuffer(graph, np.uint8), row=data.row, order=inputs)
        return replace(data, networks=(replace(layer, digests=layer.digests_of(data)),))

    return sample


def needing(plugin, **needs):
    changes = {"needs": replace(plugin.needs, **needs), "__doc__": plugin.__doc__}
    return type(plugin.__name__, (plugin,), changes)


EXAMPLES = {
    "table": write_table,
    "nifti": write_cohort,
    "xgboost_file": write_xgboost,
    "onnx": write_onnx,
}


def test_every_kind_has_a_built_in_to_try():
    assert {entry.kind for entry in BUILT_INS} == set(KINDS)


@pytest.mark.parametrize("entry", BUILT_INS, ids=lambda entry: f"{entry.kind} {entry.plugin.id}")
def test_a_built_in_conforms(entry, tmp_path, subtests, monkeypatch):
    plugin = entry.plugin
    fields = plugin.settings_model().model_fields
    settings = {name: value for name, value in BRIEF.items() if name in fields}
    if "network_file" in fields:
        settings["network_file"] = str(write_onnx(None, tmp_path, (1, 8, 8, 8)))
        # What it takes is up to the user's network, and this one takes volumes.
        plugin = needing(plugin, images=True)
    if issubclass(plugin.settings_model(), ScanPreparation):
        graph = write_onnx(None, tmp_path, (1,)).read_bytes()
        monkeypatch.setattr("auditor.testing.fitting_suites.sample_dataset", with_network(graph))
    if "weights_file" in fields:
        settings |= {"weights_file": str(tmp_path / "w.safetensors"), "size": 8, "slices": 1}
        safetensors.torch.save_model(PlainResNet(), settings["weights_file"])
    slow = plugin.uses_torch or entry.kind in ("check", "estimator")
    if slow and not os.environ.get("AUDITOR_ALL_TASKS"):
        plugin = needing(plugin, tasks=plugin.needs.tasks[:1])
    for case in conformance_cases(plugin, settings, EXAMPLES.get(plugin.id)):
        with subtests.test(case.__name__):
            case()
