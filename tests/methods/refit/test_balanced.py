"""Where the target causes the inputs, against the best predictor for a balanced population."""

import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError
from auditor.testing import make_context, make_dataset
from methods.refit.discs import error, fit, restored

INPUTS = {"anti_causal": ("x1", "x2")}


def draw(rows, agreement, seed, **roles):
    """x₁ shows the target and the site, and x₂ only the site."""
    random = np.random.default_rng(seed)
    y, first, second = random.normal(size=(3, rows))
    site = (y > 0) ^ (random.random(rows) > agreement)
    frame = pd.DataFrame({"y": y, "x1": y + site + first, "x2": 3 * site + second})
    frame["site"] = np.where(site, "b", "a")
    return make_dataset(frame, target="y", confounders=("site",), **roles)


@pytest.mark.parametrize("agreement", [0.5, 0.95, 1])
def test_it_nears_a_model_that_was_trained_on_balanced_rows(agreement):
    fresh = draw(2000, 0.5, seed=2)
    best = fit(draw(20_000, 0.5, seed=1), "uncontrolled", backbone="identity").predict(fresh)
    train, context = draw(4000, agreement, seed=0, **INPUTS), make_context()
    model = fit(train, context=context, backbone="identity")
    outputs = model.predict(fresh)
    assert error(outputs["marginalised"], best["prediction"]) < 0.005
    assert any("unrelated to the target" in note for note in context.notes)
    saved = restored(model, "refit").predict(fresh)
    assert saved["marginalised"] == pytest.approx(outputs["marginalised"])

    plain = restored(model, "refit", population="training").predict(fresh)
    assert plain["marginalised"] == pytest.approx(plain["prediction"] - plain["confounder_effect"])
    assert error(plain["marginalised"], best["prediction"]) > 0.02


def test_it_is_chosen_only_where_the_target_is_known_to_cause_the_inputs():
    model = fit(draw(100, 0.9, seed=0, anti_causal=("x1",)), backbone="identity")
    assert model.balanced is None
    with pytest.raises(InputError, match="when the model is fitted"):
        restored(model, "refit", population="balanced")
    assert fit(draw(100, 0.9, seed=0), backbone="identity", population="balanced").balanced
