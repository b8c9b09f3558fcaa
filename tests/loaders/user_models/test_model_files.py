import pickle
from pathlib import Path

import nibabel
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
from onnx import TensorProto, helper, numpy_helper
from onnxmltools import convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType

from auditor.api import InputError, Roles, Source
from auditor.engine.audit.run import run_audit
from auditor.engine.study import Study
from sample_tables import clinic


def same_scores(report, *methods):
    scores = report.measures.query("environment.isna() and split.notna()")
    first, *others = (scores[scores.method == method].value.to_numpy() for method in methods)
    return len(first) > 0 and all(np.allclose(other, first, atol=1e-4) for other in others)


def linear_network(path, shape, weights):
    """Flattens its input and multiplies it by `weights`."""
    nodes = [
        helper.make_node("Flatten", ["in"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["out"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes)]
        for name, sizes in (("in", shape), ("out", [shape[0], weights.shape[1]]))
    ]
    graph = helper.make_graph(
        nodes, "net", *ends, [numpy_helper.from_array(np.float32(weights), "w")]
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path
    )
    return path


@pytest.mark.parametrize("coding", ["categories", "one-hot"])
def test_xgboost_inputs_are_matched_by_name(audited, tmp_path, coding):
    frame = clinic()
    x = frame[["kind", "x"]].astype({"kind": pd.CategoricalDtype(["r", "p", "q"])})
    x = pd.get_dummies(x) if coding == "one-hot" else x
    model = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True).fit(x, frame.sick)
    model.save_model(tmp_path / "mine.ubj")
    frame["p"] = model.predict_proba(x)[:, 1]
    report = audited(frame, (tmp_path / "mine.ubj",), predictions=("p",), confounders=("kind",))
    assert same_scores(report, "p", "mine")
    assert report.provenance.data[-1].name == "mine.ubj"
    with pytest.raises(InputError, match='lacks 1 of them: "x"'):
        audited(frame.rename(columns={"x": "X1"}), (tmp_path / "mine.ubj",))


def test_readmission_scores_agree_across_xgboost_onnx_and_a_column(audited, tmp_path, real_data):
    whole = pd.read_csv(real_data / "readmission" / "diabetic_data.csv.gz", low_memory=False)
    x = whole.select_dtypes("number").drop(columns=["encounter_id", "patient_nbr"])
    site, sick = x.pop("admission_source_id"), whole.readmitted != "NO"
    model = xgboost.XGBClassifier(n_estimators=30).fit(x[site != 7].to_numpy(), sick[site != 7])
    exported = convert_xgboost(
        model, initial_types=[("input", FloatTensorType([None, x.shape[1]]))]
    )
    onnx.save(exported, tmp_path / "exported.onnx")
    frame = x.assign(site=site, sick=sick, column=model.predict_proba(x.to_numpy())[:, 1])
    model.get_booster().feature_names = list(x.columns)
    model.save_model(tmp_path / "file.json")
    models = (tmp_path / "file.json", tmp_path / "exported.onnx")
    report = audited(frame, models, predictions=("column",), environment="site", holdout=("7",))
    assert same_scores(report, "column", "file", "exported")


def test_unnamed_inputs_take_the_listed_order_or_are_refused(audited, tmp_path):
    frame = clinic().assign(w=np.arange(300.0) / 300)
    path = linear_network(tmp_path / "net.onnx", [7, 2], np.array([[1.0], [3.0]]))
    frame["p"] = frame.w + 3 * frame.x
    report = audited(frame, (path,), predictions=("p",), covariates=("w", "x"))
    assert same_scores(report, "p", "net")
    with pytest.raises(InputError, match="takes 2 inputs and does not name them"):
        audited(frame, (path,))


def test_a_network_of_volumes_is_audited_and_serves_as_a_backbone(tmp_path, registry, workers):
    rng = np.random.default_rng(0)
    scans = rng.normal(size=(80, 4, 5, 6)).astype(np.float32)
    for number, scan in enumerate(scans):
        nibabel.save(nibabel.Nifti1Image(scan, np.eye(4)), tmp_path / f"{number}.nii")
    files = [f"{number}.nii" for number in range(80)]
    pd.DataFrame({"file": files, "y": scans[:, 0, 1, 2]}).to_csv(tmp_path / "t.csv", index=False)
    voxel = np.eye(120)[:, [8]]
    study = Study(
        data=Source(files=(tmp_path / "t.csv",), image_column="file"),
        roles=Roles(target="y"),
        models=(linear_network(tmp_path / "net.onnx", ["n", 1, 4, 5, 6], voxel),),
        methods=("uncontrolled",),
        checks=("performance",),
        settings={
            "uncontrolled": {"backbone": "onnx"},
            "onnx": {"network_file": str(tmp_path / "net.onnx")},
        },
    )
    scores = run_audit(study, registry, workers).report.measures.query("name == 'r2'")
    assert (scores.set_index("method").value[["net", "uncontrolled"]] > 0.99).all()

    loud = linear_network(tmp_path / "loud.onnx", ["n", 1, 4, 5, 6], 300 * voxel)
    with pytest.raises(InputError, match=r"far outside.*nifti\.normalise"):
        run_audit(study.model_copy(update={"models": (loud,)}), registry, workers)

    other = linear_network(tmp_path / "other.onnx", ["n", 1, 8, 5, 3], voxel)
    with pytest.raises(InputError, match=r"nifti\.resolution"):
        run_audit(study.model_copy(update={"models": (other,)}), registry, workers)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m.pkl", "save_model"),
        ("m.joblib", "to_onnx"),
        ("m.pt", "torch.onnx.export"),
        ("m.json", "not a whole XGBoost model"),
        ("m.onnx", "cannot be opened"),
    ],
)
def test_a_pickle_is_never_loaded_whatever_its_name(audited, tmp_path, name, message):
    (tmp_path / name).write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(InputError, match=message):
        audited(clinic(), (tmp_path / name,))
    assert not (tmp_path / "ran").exists()
