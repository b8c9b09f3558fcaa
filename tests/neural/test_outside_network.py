import subprocess
import sys

import numpy as np
import pandas as pd
import torch

from auditor.neural import NetworkMethod
from auditor.testing import make_context, make_dataset


class Embedding(NetworkMethod):
    """Keeps what its trunk was told, and has dropout and batch normalisation."""

    reads_levels = True

    def trunk(self, layout):
        self.layout = layout
        layers = torch.nn.Linear(layout.columns, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.5)
        return torch.nn.Sequential(*layers)


def fitted():
    rng = np.random.default_rng(0)
    x = rng.normal(size=120)
    frame = pd.DataFrame({"x": x, "c": ["rare", *["p", "p", "q", None] * 29, "p", "p", "p"]})
    data = make_dataset(frame.assign(y=x > 0), target="y")
    method = Embedding(Embedding.settings_model()(steps=30))
    return method, method.fit(data, make_context(device="cpu")), data


def test_a_trunk_that_embeds_gets_codes_for_rare_common_and_missing_levels():
    method, model, data = fitted()
    assert (method.layout.numbers, method.layout.levels) == (1, (4,))
    assert model.inputs.table(data)[:5, 1].tolist() == [0, 1, 1, 2, 3]


def test_dropout_follows_the_seed_and_stops_with_training():
    state = torch.get_rng_state()
    _, model, data = fitted()
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(3)
    whole = model.predict(data)["prediction"]
    assert (fitted()[1].predict(data)["prediction"] == whole).all()
    assert np.allclose(model.predict(data.take(np.array([7])))["prediction"], whole[7])


def test_the_base_class_imports_no_torch():
    code = "import sys, auditor.neural; sys.exit('torch' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", code]) == 0
