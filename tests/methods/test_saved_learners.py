import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from auditor.api import FEWEST_SUBJECTS, ModelState
from auditor.testing import make_context, make_dataset
from auditor_plugins.methods.boosting import Boosting
from auditor_plugins.methods.linear import Linear


def rows(classes=0, per_subject=1):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 600 // per_subject)).repeat(per_subject, axis=1)
    kind, blank = rng.choice(["p", "q", "r", None], 600), rng.random(600) < 0.2
    y = np.sin(2 * a) + b * (kind == "q") + 2 * blank + pd.isna(kind) + 0.3 * noise
    if classes:
        y = pd.qcut(y, classes, labels=list("uvw"[:classes])).astype(str)
    frame = pd.DataFrame({"a": a, "b": np.where(blank, np.nan, b), "kind": kind, "y": y})
    return make_dataset(frame.assign(id=np.arange(600) // per_subject), target="y", subject="id")


def restored(method, state):
    saved = ModelState(json.loads(json.dumps(state.description)), state.tensors)
    return method.restore(saved, make_context())


@pytest.mark.parametrize("method", [Linear(), Boosting()], ids=lambda method: method.id)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_restored_model_predicts_new_rows_as_it_did(method, classes):
    data = rows(classes)
    weights = np.random.default_rng(1).lognormal(0, 0.7, 400)
    train = replace(data.take(np.arange(400)), weight=weights / weights.mean())
    model = method.fit(train, make_context())
    state = model.state()
    again, wanted = (each.predict(data)["prediction"] for each in (restored(method, state), model))
    np.testing.assert_allclose(again, wanted, atol=1e-5)
    assert wanted.std() > 0.1 and not state.notes


def test_saved_trees_single_out_no_subject_and_hold_no_extreme():
    data = rows(per_subject=10)
    model = Boosting().fit(data, make_context())
    state = model.state()
    assert "fewer than 5 subjects" in state.notes[0]
    saved = restored(Boosting(), state)
    trees = saved.trees
    for root in trees.root[:20]:
        one = replace(saved, trees=replace(trees, root=[root], output=[0]))
        subjects = pd.Series(data.subjects).groupby(one.predict(data)["prediction"]).nunique()
        assert subjects.min() >= FEWEST_SUBJECTS
    coding = model.encoder.codings[0]
    cuts = coding.mean + coding.scale * trees.value[trees.column == 0]
    values = np.unique(data.x["a"])
    assert values[3] < cuts.min() and cuts.max() < values[-4]
    before, after = (each.predict(data)["prediction"] for each in (model, saved))
    assert np.corrcoef(before, after)[0, 1] > 0.9
