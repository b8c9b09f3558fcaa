"""ResNets from given weights. Nothing here reaches the network."""

from dataclasses import replace

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from sklearn.linear_model import RidgeCV

from auditor.api import InputError, RowArrays
from auditor.engine.plugins.registry import with_parts
from auditor.neural.resnet import ResNet
from auditor.testing import make_context, make_dataset
from auditor_plugins.backbones.resnet_features import trunk_weights
from sample_resnets import PlainResNet


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "net").mkdir()
    safetensors.torch.save_model(PlainResNet(), str(tmp_path / "net" / "model.safetensors"))
    return tmp_path / "net"


def cohort(folder, shape=(16, 16, 1), rows=160):
    """The target is the brightness of a small patch, beside louder ones that do not matter."""
    random = np.random.default_rng(0)
    patches = random.random((rows, 4, 4, 1), dtype=np.float32)
    scans = np.resize(patches.repeat(4, 1).repeat(4, 2), (rows, *shape))
    np.save(folder / "scans.npy", scans)
    data = make_dataset(pd.DataFrame({"y": patches[:, 1, 2, 0]}), target="y")
    channels = tuple("ab") if len(shape) == 4 else ()
    arrays = RowArrays(folder / "scans.npy", np.arange(rows), shape, channels=channels)
    return replace(data, arrays=arrays)


def fit(id, data, **settings):
    context = make_context(settings={id: {"size": 32} | settings})
    return context.backbone(id).fit(data, context), context


@pytest.mark.parametrize("bottleneck", [False, True])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_it_computes_what_the_same_layers_do_in_torch(dimensions, bottleneck):
    plain = PlainResNet(dimensions, bottleneck)
    wrapped = {f"module.{name}": each for name, each in plain.state_dict().items()}
    images = torch.randn(2, plain.conv1.in_channels, *[37] * dimensions)
    own = ResNet(trunk_weights(wrapped, "w"), torch.device("cpu"))(images)
    assert torch.allclose(own, plain(images), atol=1e-4)


@pytest.mark.parametrize(("shape", "views"), [((16, 16, 1), 1), ((9, 8, 7), 9), ((9, 8, 7, 2), 18)])
def test_a_folder_is_an_input_and_a_saved_model_needs_it_no_more(folder, registry, shape, views):
    data = cohort(folder.parent, shape, rows=20)
    frozen, context = fit("pretrained", data, weights_file=folder)
    assert with_parts(folder, registry) == [folder / "model.safetensors"]
    (folder / "model.safetensors").unlink()
    restored = context.backbone("pretrained").restore(frozen.state(), context)
    assert frozen.transform(data).shape == (20, views * 16)
    assert restored.transform(data) == pytest.approx(frozen.transform(data), abs=1e-5)
    other = replace(data, arrays=data.arrays.changed(lambda scans, _: scans**2))
    assert restored.transform(other) == pytest.approx(frozen.transform(other), abs=1e-5)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_fine_tuning_learns_what_the_given_weights_miss(tmp_path, dimensions):
    data, file = cohort(tmp_path, rows=400), tmp_path / "w.safetensors"
    safetensors.torch.save_model(PlainResNet(dimensions), str(file))
    first, second, third = (
        data.take(np.arange(*ends)) for ends in ((200,), (200, 300), (300, 400))
    )

    def r2(features):
        model = RidgeCV(np.logspace(-4, 2, 7)).fit(features.transform(second), second.y)
        return model.score(features.transform(third), third.y)

    frozen, _ = fit("pretrained", first, weights_file=file)
    before = r2(frozen)
    tuned, _ = fit("finetuned", first, weights_file=file, steps=80, learning_rate=0.003)
    assert 1 - r2(tuned) < (1 - before) / 2 and r2(frozen) == before


def test_weights_are_fetched_only_once_the_backbone_is_fitted(folder, monkeypatch):
    asked = []

    def download(*names):
        asked.append(names)
        if len(asked) > 1:
            raise ConnectionError
        return str(folder / "model.safetensors")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    data = cohort(folder.parent, rows=20)
    make_context().backbone("pretrained")
    fit("pretrained", data, weights_file=folder)
    assert not asked
    _, context = fit("pretrained", data)
    assert (
        asked == [("timm/resnet18.a1_in1k", "model.safetensors")] and "SHA-256" in context.notes[0]
    )
    with pytest.raises(InputError, match=r"could not be downloaded.*pretrained\.weights_file"):
        fit("pretrained", data)


def test_other_weights_are_refused(tmp_path):
    data, whole = cohort(tmp_path, rows=20), PlainResNet().state_dict()
    torch.save(whole, tmp_path / "w.pt")
    (tmp_path / "cut.safetensors").write_bytes(safetensors.torch.save(whole)[:500])
    more = whole | {"layer1.0.se.fc1.weight": torch.ones(1)}
    fewer = {name: each for name, each in whole.items() if "layer3.0.bn2" not in name}
    for name, weights in {"more": more, "fewer": fewer}.items():
        safetensors.torch.save_file(weights, tmp_path / f"{name}.safetensors")
    messages = {"w.pt": "can run code", "cut.safetensors": "no whole"}
    messages |= {"more.safetensors": "plain ResNet", "fewer.safetensors": "do not fit together"}
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            fit("pretrained", data, weights_file=tmp_path / name)
