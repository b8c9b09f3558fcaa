"""What an ONNX file names, the files that it consists of, and the lines that export one."""

import json

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pytest
import skl2onnx
import torch
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, LinearSVC

from auditor.api import InputError
from auditor.engine.models.user_models import EXPORTS, reader_for
from auditor.engine.plugins.registry import with_parts
from auditor.testing import make_context, make_dataset
from auditor_plugins.loaders.user_models import FrozenSettings, OnnxBackbone
from sample_tables import clinic

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def exported(kind, model, **names):
        libraries = {"json": json, "onnx": onnx, "skl2onnx": skl2onnx, "torch": torch}
        exec(EXPORTS[kind], {"model": model, **libraries, **names})
        return tmp_path / "model.onnx"

    return exported


def test_messages_give_the_lines_that_are_tested(registry, tmp_path):
    messages = ""
    for name in ("m.pkl", "m.pt"):
        with pytest.raises(InputError) as caught:
            reader_for(tmp_path / name, registry)
        messages += str(caught.value)
    assert all(line in messages for line in EXPORTS.values())


@pytest.mark.parametrize("kind", [SVC, LinearSVC, SGDClassifier])
@pytest.mark.parametrize(("positive", "sign"), [("died", -1), ("survived", 1)])
def test_margins_rise_with_the_positive_class(scored, exported, kind, positive, sign):
    frame = clinic().assign(sick=lambda f: f.sick.map({1: "died", 0: "survived"}))
    model = kind(random_state=0).fit(frame[["x"]], frame.sick)
    path = exported("a scikit-learn model of numbers", model, X=frame[["x"]])
    own = pytest.approx(sign * model.decision_function(frame[["x"]]), abs=1e-4)
    assert scored(frame, path, positive=(positive,)) == own
    assert scored(frame, model, positive=(positive,)) == own


@pytest.mark.parametrize("kind", [LogisticRegression, KNeighborsClassifier, SVC])
def test_classes_are_found_without_a_dictionary(scored, tmp_path, kind):
    frame = clinic()[["x"]]
    frame["sick"] = np.array(["MCI", "AD", "control"])[np.digitize(frame.x, [-0.5, 0.5])]
    x = frame[["x"]].to_numpy("float32")
    model = kind().fit(x, frame.sick)
    onnx.save(skl2onnx.to_onnx(model, x[:1], options={"zipmap": False}), tmp_path / "m.onnx")
    chosen = scored(frame, tmp_path / "m.onnx").argmax(axis=1)
    assert (np.array(["AD", "control", "MCI"])[chosen] == model.predict(x)).all()


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_blank_text_and_renamed_columns(scored, exported, dtype):
    frame = clinic().rename(columns={"x": "blood pressure", "kind": "24h kind"})
    frame["24h kind"] = frame["24h kind"].mask(lambda kind: kind == "p").astype(dtype)
    x = frame[["blood pressure", "24h kind"]]
    coding = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["24h kind"]), remainder="passthrough"
    )
    model = make_pipeline(coding, LogisticRegression()).fit(x, frame.sick)
    path = exported("a pipeline that picks columns by name", model, X=x)
    assert scored(frame, path) == pytest.approx(model.predict_proba(x)[:, 1], abs=1e-5)


def test_trees_that_take_codes_are_not_given_levels(scored, tmp_path):
    frame = clinic().assign(kind=lambda f: f.kind.map({"p": 10, "q": 20, "r": 30}))
    x = frame[["x", "kind"]].astype({"kind": "category"})
    model = lightgbm.LGBMClassifier(n_estimators=9, verbose=-1).fit(x, frame.sick)
    types = [("input", FloatTensorType([None, 2]))]
    onnx.save(onnxmltools.convert_lightgbm(model, initial_types=types), tmp_path / "m.onnx")
    with pytest.raises(InputError, match="codes of a category"):
        scored(frame, tmp_path / "m.onnx", covariates=("x", "kind"))
    coded = frame.assign(kind=x.kind.cat.codes)
    got = scored(coded, tmp_path / "m.onnx", covariates=("x", "kind"))
    assert got == pytest.approx(model.predict_proba(x)[:, 1], abs=1e-5)


def test_weights_in_a_second_file_belong_to_the_network(gathered, exported, registry):
    frame = clinic()[["x", "sick"]]
    batch = torch.tensor(frame[["x"]].to_numpy()).float()
    model = torch.nn.Sequential(torch.nn.Linear(1, 600), torch.nn.Linear(600, 1))
    for weights in model.parameters():
        torch.nn.init.constant_(weights, 0.05)
    path = exported("torch", model, example_batch=batch[:4])
    own = pytest.approx(model(batch).detach().numpy().ravel(), abs=1e-4)
    found, weights = gathered(frame, path), path.with_name("model.onnx.data")
    assert found.predictions[0].output("id", "prediction") == own
    assert [file.name for file in found.files] == [path.name, weights.name]
    assert with_parts(path, registry) == [path, weights]

    data, context = make_dataset(frame, target="sick"), make_context()
    backbone = OnnxBackbone(FrozenSettings(network_file=path))
    state = backbone.fit(data, context).state()
    weights.unlink()
    assert backbone.restore(state, context).transform(data).ravel() == own
    with pytest.raises(InputError, match=r'"model\.onnx\.data", which does not exist'):
        gathered(frame, path)

    network = onnx.load(path, load_external_data=False)
    for tensor in network.graph.initializer:
        for entry in tensor.external_data:
            entry.value = "../other.data" if entry.key == "location" else entry.value
    path.write_bytes(network.SerializeToString())
    with pytest.raises(InputError, match="outside its own folder"):
        with_parts(path, registry)
