import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from auditor.api.stats import fit_ridge, to_prediction
from auditor.testing import make_context, make_dataset
from auditor_plugins.methods.boosting import Boosting
from auditor_plugins.methods.linear import Linear


@pytest.mark.parametrize("shape", [(500, 8), (60, 200)])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_ridge_matches_scikit_learn(classes, shape):
    rng = np.random.default_rng(0)
    x = rng.normal(1, size=shape).astype(np.float32)
    y = x[:, 0] - x[:, 1] + rng.normal(size=len(x))
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
        reference = LogisticRegression(C=1 / 5, tol=1e-8, max_iter=1000).fit(x, y).predict_proba(x)
        reference = reference[:, 1] if classes == 2 else reference
    else:
        reference = Ridge(alpha=5).fit(x, y).predict(x)
    ours = to_prediction(fit_ridge(x, y, classes, penalty=5).margin(x), classes)
    assert np.abs(ours - reference).max() < 0.01


def test_the_evidence_shrinks_noise_and_keeps_signal():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 10)).astype(np.float32)
    assert np.abs(fit_ridge(x, rng.integers(2, size=1000), 2).coefficients).max() < 0.05
    y = rng.binomial(1, 1 / (1 + np.exp(-2 * x[:, 0])))
    unshrunk = fit_ridge(x, y, 2, penalty=1e-3).coefficients[0, 0]
    assert fit_ridge(x, y, 2).coefficients[0, 0] == pytest.approx(unshrunk, rel=0.05)


@pytest.mark.parametrize("method", [Linear, Boosting])
@pytest.mark.parametrize("task", ["binary", "multiclass", "continuous"])
def test_methods_learn_from_awkward_columns(method, task):
    rng = np.random.default_rng(0)
    number, level = rng.normal(size=1000), rng.choice(["a", "b", None], 1000)
    signal = number + 2 * pd.isna(level)
    y = {"binary": signal > 0.5, "multiclass": np.digitize(signal, [0, 1.5])}.get(
        task, 1e6 + signal
    )
    level[-5:] = "unseen"
    frame = pd.DataFrame({"a<b [mm]": 1e9 + number, "年龄": level, "blank": np.nan, "y": y})
    data = make_dataset(frame, target="y")
    test = data.take(np.arange(700, 1000))
    model = method().fit(data.take(np.arange(700)), make_context())
    scores = make_context().score(test, model.predict(test.without_target())["prediction"])
    assert scores["r2" if task == "continuous" else "accuracy"].value > 0.9
