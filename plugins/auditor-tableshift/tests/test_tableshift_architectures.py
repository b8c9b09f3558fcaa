"""Each architecture learns, and does something that the plain network `mlp` cannot."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from rtdl_revisiting_models import MultiheadAttention
from scipy.optimize import brentq

from auditor.testing import make_dataset
from auditor_tableshift.oblivious_trees import entmax, entmoid
from auditor_tableshift.transformers import FusedAttention


@pytest.fixture
def data(rng):
    """y is nearly whether `signal` is positive, or negative where `switch` is b."""
    frame = pd.DataFrame(rng.normal(size=(1200, 5)), columns=["signal", *"pqrs"])
    frame["switch"], frame["colour"] = rng.choice(["a", "b"], 1200), rng.choice(list("uvw"), 1200)
    y = rng.normal(np.where(frame["switch"] == "a", 1, -1) * frame["signal"], 0.1) > 0
    return make_dataset(frame.assign(y=y), target="y")


def learned(fit, id, data, **settings):
    """No line separates the classes, so this takes the hidden layers."""
    model, test = fit(id, data.take(data.row < 900), **settings), data.take(data.row >= 900)
    assert accuracy(model, test) > 0.8
    return model


def accuracy(model, rows):
    return np.mean((model.predict(rows)["prediction"] > 0.5) == rows.y)


def table(model, rows):
    return torch.from_numpy(model.inputs.table(rows))


def silence(layer):
    layer.weight.data.zero_()
    layer.bias.data.zero_()


def test_a_resnet_outlives_the_loss_of_its_last_block(fit, data):
    resnet, plain = learned(fit, "resnet", data, blocks=6, steps=150), learned(fit, "mlp", data)
    silence(resnet.network.trunk[0].blocks[-1].linear2)
    silence(plain.network.trunk[-2])
    assert accuracy(resnet, data) > 0.75
    assert accuracy(plain, data) < 0.6


@torch.no_grad()
def test_ft_transformer_reads_its_columns_as_a_set(fit, data):
    with torch.enable_grad():
        model, plain = learned(fit, "ft-transformer", data, steps=200), fit("mlp", data, steps=50)
    embed, rest = model.network.trunk[0], model.network.trunk[1:]
    tokens = embed(table(model, data))
    reordered = torch.cat([tokens[:, :1], tokens[:, 1:].flip(1)], dim=1)
    torch.testing.assert_close(rest(reordered), rest(tokens), atol=1e-4, rtol=0)
    inputs = table(plain, data)
    assert not torch.allclose(plain.network(inputs.flip(1)), plain.network(inputs), atol=0.01)


def test_saint_attends_to_training_rows_and_never_to_other_new_ones(fit, data):
    model, plain = learned(fit, "saint", data, steps=200), fit("mlp", data, steps=10)
    alone, together = (model.predict(rows)["features"][0] for rows in (data.take([0]), data))
    assert alone == pytest.approx(together, abs=1e-4)
    for each, attends in ((model, True), (plain, False)):
        inputs = table(each, data)[:20].requires_grad_()
        (slopes,) = torch.autograd.grad(each.network.train()(inputs)[0, 0], inputs)
        assert slopes[1:].any() == attends
    model.network.eval().trunk.reference[:, 0] += 3
    assert model.predict(data)["features"][0] != pytest.approx(together, abs=1e-3)


def test_tabtransformer_embeds_a_level_in_the_light_of_the_other_categories(fit, data):
    trunk = learned(fit, "tabtransformer", data, steps=200).network.trunk
    same_colour = torch.tensor([[1, 1], [2, 1]])
    before, after = trunk.in_context[0](same_colour)[:, 1], trunk.in_context(same_colour)[:, 1]
    # The first is all that a plain network's first layer has: one vector for each level.
    assert torch.equal(*before)
    assert not torch.allclose(*after, atol=1e-3)


def test_node_drops_columns_and_is_flat_beyond_its_thresholds(fit, data):
    model, plain = learned(fit, "node", data, layers=1, steps=400), learned(fit, "mlp", data)
    choices = model.network.trunk.layers[0].choices()
    assert (choices == 0).float().mean() > 0.25 and (plain.network.trunk[0].weight != 0).all()
    assert choices[:, 0].mean() > 2 * choices[:, 1:5].mean()
    for each, is_flat in ((model, True), (plain, False)):
        far = table(each, data)[[0, 0]]
        far[:, 0] = torch.tensor([1e8, 2e8])
        assert torch.allclose(*each.network(far), atol=0.01) == is_flat


def test_entmax_and_its_gradient(rng):
    logits = torch.tensor(rng.normal(size=(3, 600)) * [[0.1], [1], [10]], requires_grad=True)
    for row, found in zip(logits.detach().numpy(), entmax(logits).detach().numpy(), strict=True):
        tau = brentq(lambda t, z=row: ((z / 2 - t).clip(0) ** 2).sum() - 1, -50, 50)
        assert found == pytest.approx((row / 2 - tau).clip(0) ** 2, abs=1e-5)
    assert torch.autograd.gradcheck(entmax, logits[:, :6])
    pairs = torch.column_stack([logits[1], 0 * logits[1]])
    torch.testing.assert_close(entmoid(logits[1]), entmax(pairs)[:, 0])


@pytest.mark.parametrize("id", ["resnet", "ft-transformer", "saint", "node", "tabtransformer"])
def test_many_columns_only_categories_and_no_inputs(id, fit, data, rng):
    few = data.take(data.row < 24)
    wide = pd.DataFrame(rng.normal(size=(24, 200))).add_prefix("x")
    for x in (wide, few.x[["switch"]], few.x[[]]):
        # Nothing may be made on torch's default device.
        with torch.device("meta"):
            model = fit(id, replace(few, x=x), steps=2)
            assert np.isfinite(model.predict(replace(few, x=x))["prediction"]).all()


def test_fused_attention_is_the_librarys():
    own = MultiheadAttention(d_embedding=16, n_heads=4, dropout=0)
    fused, tokens = FusedAttention(4, own.W_q, own.W_k, own.W_v, own.W_out), torch.randn(5, 9, 16)
    assert torch.allclose(fused(tokens), own(tokens, tokens), atol=1e-5)
    assert torch.allclose(fused(tokens[:, :1], tokens), own(tokens[:, :1], tokens), atol=1e-5)
