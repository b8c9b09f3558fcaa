"""A network's last hidden layer is found, judged, refitted, saved and applied."""

from dataclasses import replace

import nibabel
import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
import torch
from sklearn.neural_network import MLPClassifier
from torch import nn

from auditor.api import InputError, Outline, Predictions, Roles, RowArrays, ScanPreparation, Source
from auditor.engine.audit.plan import default_methods
from auditor.engine.data.binding import bind
from auditor.engine.data.loading import from_frame
from auditor.engine.models.live_models import run_live_models
from auditor.engine.models.user_models import gather
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study
from auditor_plugins.checks.control import Control

pytestmark = pytest.mark.filterwarnings("ignore")
INPUTS = ("signal", "sign", "noise")


def people(rows=300, seed=0):
    """Age shows in "sign", which has no effect of its own."""
    age, signal, noise, *errors = np.random.default_rng(seed).normal(size=(5, rows))
    inputs = {"signal": signal, "sign": age + 0.7 * errors[0], "noise": noise}
    return pd.DataFrame(inputs | {"age": age, "y": signal + age + 0.5 * errors[1]})


def batch(frame, columns=INPUTS):
    return torch.tensor(frame[list(columns)].to_numpy(np.float32))


class Net(nn.Module):
    """`end` is what it does with its head's output."""

    def __init__(self, end=lambda scores: scores, outputs=1, inputs=3):
        super().__init__()
        torch.manual_seed(0)
        self.head = nn.Linear(6, outputs)
        self.body = nn.Sequential(
            nn.Linear(inputs, 9), nn.Tanh(), nn.Linear(9, 6), nn.ELU(inplace=True)
        )
        self.end = end

    def forward(self, x):
        return self.end(self.head(self.body(x)))


def exported(module, example, path, dynamo=False):
    dynamic = {} if dynamo else {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    torch.onnx.export(module.eval(), (example[:4],), path, dynamo=dynamo, **dynamic)
    return path


@pytest.fixture
def prepared(registry):
    """The data with its networks, their predictions and notes, and a context."""

    def prepared(frame, *models, arrays=None, settings=None, **roles):
        files = tuple(each for each in models if not isinstance(each, nn.Module))
        roles = {"covariates": () if arrays else INPUTS, "confounders": ("age",)} | roles
        study = Study(
            data=Source(image_column="file" if arrays else None),
            roles=Roles(**{"target": "y", "trained_on": "none"} | roles),
            models=files,
            settings=settings or {},
        )
        context, table = JobContext(study, registry, alpha=0.01), from_frame(frame)
        table = replace(table, arrays=arrays)
        live = {} if files else {"net": models[0]}
        data = bind(table, study.roles, study.data).data
        found = gather(table, data, run_live_models(live, table, context), context)
        supplied = tuple(each.request.method for each in found.predictions)
        context.predictions = {each.request: each for each in found.predictions}
        context.notes += found.notes
        return replace(data, networks=found.networks, supplied=supplied), context

    return prepared


def same(features, expected):
    return features == pytest.approx(expected.detach().numpy(), abs=1e-4)


ENDS = {
    "nothing": (lambda s: s, 1),
    "sigmoid": (lambda s: s.squeeze(-1).sigmoid(), 1),
    "softmax": (lambda s: s.softmax(1)[:, 1], 2),
    "rescaling": (lambda s: 2 * s.view(s.shape[0]) + 1, 1),
    "bands": (lambda s: s.softmax(1) @ torch.tensor([-2.0, 0, 2]), 3),
}


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("live", [False, True])
def test_the_layer_is_found_whatever_follows_the_head(prepared, tmp_path, end, live):
    frame, net = people(), Net(*ENDS[end])
    model = net if live else exported(net, batch(frame), tmp_path / "net.onnx")
    data, context = prepared(frame, model, scale=("net=score",))
    [layer] = data.networks
    assert same(layer.of(data), net.body(batch(frame))) and layer.graph is not None
    assert any(f'6 values of its last hidden layer, "{layer.name}"' in n for n in context.notes)
    assert all(each.requires_grad and each.grad is None for each in net.parameters())


def test_the_newer_exporter_with_weights_beside_it_leaves_no_source_path(prepared, tmp_path):
    frame = people()
    net = nn.Sequential(nn.Linear(3, 300), nn.GELU(), nn.Linear(300, 1, bias=False), nn.Sigmoid())
    path = exported(net, batch(frame), tmp_path / "net.onnx", dynamo=True)
    assert path.with_name("net.onnx.data").stat().st_size and b".py" in path.read_bytes()
    data, context = prepared(frame, path, scale=("net=score",))
    state = context.backbone("network").fit(data, context).state()
    path.with_name("net.onnx.data").unlink()
    restored = context.backbone("network").restore(state, context)
    assert same(restored.transform(data), net[:2](batch(frame)))
    assert b".py" not in state.tensors["network"].tobytes()


def test_matmul_and_add_with_labels_and_named_inputs(prepared, tmp_path):
    frame = people().assign(y=lambda f: f.y > 0)
    x = frame[["sign", "signal"]].to_numpy("float32")
    model = MLPClassifier((5,), solver="lbfgs", random_state=0).fit(x, frame.y.astype(int))
    graph = skl2onnx.to_onnx(model, x[:1])
    onnx.helper.set_model_props(graph, {"feature_names": "sign,signal"})
    onnx.save(graph, tmp_path / "net.onnx")
    data, context = prepared(frame, tmp_path / "net.onnx")
    hidden = pytest.approx(np.maximum(x @ model.coefs_[0] + model.intercepts_[0], 0), abs=1e-4)
    fitted = context.backbone("network").fit(data, context)
    assert context.backbone("network").restore(fitted.state(), context).transform(data) == hidden
    assert any('leaves out "noise"' in note for note in context.notes)


class TwoHeads(Net):
    """An auxiliary head runs last, and a second one adds to the prediction."""

    def __init__(self):
        super().__init__()
        self.wide, self.spare = nn.Linear(3, 1), nn.Linear(3, 5)

    def forward(self, x):
        return super().forward(x) + self.wide(x), self.spare(x)


@pytest.mark.parametrize("live", [False, True])
def test_every_head_of_the_prediction_counts_and_no_other(prepared, tmp_path, live):
    frame, net = people(), TwoHeads()
    model = net if live else exported(net, batch(frame), tmp_path / "net.onnx")
    data, _ = prepared(frame, model, scale=("net=score",))
    both = torch.cat([net.body(batch(frame)), batch(frame)], dim=1)
    assert same(np.sort(data.networks[0].of(data)), both.sort().values)


@pytest.mark.parametrize("live", [False, True])
def test_another_layer_is_chosen_from_a_list(prepared, tmp_path, live):
    frame, net = people(), Net()
    model = net if live else exported(net, batch(frame), tmp_path / "net.onnx")
    with pytest.raises(InputError, match='no layer "last"') as caught:
        prepared(frame, model, layer="last", scale=("net=score",))
    _, first = caught.value.option.choices
    for name in [first, "body.1"] if live else [first]:
        data, _ = prepared(frame, model, layer=name, scale=("net=score",))
        assert same(data.networks[0].of(data), net.body[:2](batch(frame)))


def wired(*weights):
    """Its hidden layer holds its inputs, and its head has these weights."""
    net = nn.Sequential(nn.Linear(len(weights), len(weights)), nn.ELU(), nn.Linear(len(weights), 1))
    values = torch.eye(len(weights)), torch.full([len(weights)], 3.0), torch.tensor([weights])
    net.load_state_dict(dict(zip(net.state_dict(), [*values, -3 * values[2].sum(1)], strict=True)))
    return net


def bias(data, context):
    findings = Control().run(data, context).findings
    return next(each.outcome for each in findings if each.code == "omitted-variable-bias")


@pytest.mark.parametrize(("sign", "outcome"), [(0.67, "concern"), (0.0, "clear")])
def test_a_shortcut_is_found_and_the_refit_removes_it(prepared, registry, sign, outcome):
    data, context = prepared(people(2000), wired(1, sign, 0))
    assert bias(data, context) == outcome
    assert default_methods(Outline.of(data), registry) == ("refit",)
    refit = context.method("refit")
    state = refit.fit(data, context).state()
    assert state.description["backbone"] == "network"
    effect = refit.restore(state, context).predict(data)["input_effect"]
    slopes = np.linalg.lstsq(data.x - data.x.mean(), effect)[0]
    # The least certain slope has a standard error of 0.5 / (0.7 √2000) = 0.016.
    assert slopes == pytest.approx([1, 0, 0], abs=4 * 0.016)


def test_a_confounder_among_the_inputs_is_kept_out_of_the_features(prepared):
    frame, net = people(2000), wired(1, 0, 0, 1)
    data, context = prepared(frame, net, covariates=(*INPUTS, "age"))
    assert np.ptp(data.networks[0].of(data)[:, 3]) == 0 and bias(data, context) == "concern"
    fitted = context.backbone("network").fit(data, context)
    restored = context.backbone("network").restore(fitted.state(), context)
    assert restored.transform(data) == pytest.approx(fitted.transform(data), abs=1e-4)


@pytest.mark.parametrize("stated", ["all", "training"])
def test_a_network_is_not_refitted_on_its_own_training_rows(prepared, registry, stated):
    data, context = prepared(people(), wired(1, 0, 0), trained_on=stated)
    assert default_methods(Outline.of(data), registry) == ()
    with pytest.raises(InputError, match=r"trained on the rows.*--trained-on none"):
        context.method("refit").fit(data, context)


def test_features_that_may_have_memorised_the_outcome_clear_nothing(prepared):
    data, context = prepared(people(2000), wired(1, 0, 0), trained_on=None)
    [(request, own)] = context.predictions.items()
    memory = replace(data.networks[0], values=np.c_[data.y, data.x].astype(np.float32))
    fits = (replace(own.fits[0], outputs={"prediction": data.y}),)
    context.predictions = {request: Predictions(request, fits, supplied=True)}
    assert bias(replace(data, networks=(memory,)), context) != "clear"


def test_changed_and_blank_rows_get_no_stale_features(prepared):
    frame, net = people(), wired(1, 0, 0)
    frame.loc[0, "sign"] = np.nan
    data, context = prepared(frame, net)
    fitted = context.backbone("network").fit(data, context)
    features = fitted.transform(replace(data, x=data.x.assign(noise=0.0)))
    assert same(features[1:], net[:2](batch(frame.assign(noise=0.0)))[1:])
    assert (features[0] == fitted.mean).all() and "average features" in context.notes[-1]


def test_of_two_networks_the_user_names_one(prepared, tmp_path):
    frame = people()
    paths = [exported(wired(1, w, 0), batch(frame), tmp_path / f"{w}.onnx") for w in (0, 1)]
    data, context = prepared(frame, *paths)
    with pytest.raises(InputError, match=r"network\.model=0 or"):
        context.method("refit").fit(data, context)
    data, context = prepared(frame, *paths, settings={"network": {"model": "1"}})
    assert context.backbone("network").fit(data, context).layer.model == "1"


@pytest.fixture
def scans(tmp_path):
    volumes = np.random.default_rng(0).gamma(2, size=(60, 5, 6, 7)).astype(np.float32)
    np.save(tmp_path / "scans.npy", volumes)
    return RowArrays(tmp_path / "scans.npy", np.arange(60), (5, 6, 7))


@pytest.mark.parametrize("live", [False, True])
def test_scans_are_prepared_as_stated_and_so_in_a_saved_model(prepared, scans, tmp_path, live):
    net = nn.Sequential(nn.Conv3d(1, 4, 3), nn.ReLU(), nn.Conv3d(4, 1, 1), nn.AdaptiveAvgPool3d(1))
    turned = [nibabel.Nifti1Image(each, np.eye(4)) for each in scans.read()]
    way = nibabel.orientations.axcodes2ornt("PSL")
    way = nibabel.orientations.ornt_transform(nibabel.io_orientation(np.eye(4)), way)
    x = torch.tensor(np.stack([each.as_reoriented(way).dataobj for each in turned]))[:, None]
    x = nn.functional.interpolate(x / x.amax((2, 3, 4), True) - 0.5, (8, 4, 4), mode="trilinear")
    model = net if live else exported(net, x, tmp_path / "net.onnx")
    stated = {"axes": "psl", "intensities": "max", "subtract": 0.5, "fit": "resize"}
    options = {"arrays": scans, "scale": ("net=score",)}
    with pytest.raises(InputError, match=r"network\.(shape|fit)"):
        prepared(people(60), model, settings={"network": stated if live else {}}, **options)
    stated |= {"shape": (8, 4, 4)} if live else {}
    data, context = prepared(people(60), model, settings={"network": stated}, **options)
    state = context.backbone("network").fit(data, context).state()
    plain = JobContext(Study(), context.registry)
    features = plain.backbone("network").restore(state, plain).transform(data)
    assert same(features, net[:2](x).mean((2, 3, 4)))


def test_cropping_and_padding_keep_the_centre():
    volume = np.arange(60, dtype=np.float32).reshape(1, 5, 4, 3)
    fitted = ScanPreparation(fit="crop", shape=(2, 4, 6)).apply(volume[None])[0]
    assert (fitted[..., 1:4] == volume[:, 1:3]).all() and fitted.sum() == volume[:, 1:3].sum()


def test_voxel_components_never_stand_in_for_a_network(prepared, scans):
    linear = nn.Sequential(nn.Flatten(), nn.Linear(210, 1))
    data, context = prepared(people(60), linear, arrays=scans, scale=("net=score",))
    with pytest.raises(InputError, match=r"no hidden layer.*refit\.backbone"):
        context.method("refit").fit(data, context)
