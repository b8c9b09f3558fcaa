from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from auditor.api import WITH_SURVIVAL, Encoder, Needs, SklearnMethod
from auditor.testing import make_context, make_dataset
from auditor_plugins.methods.anchor import Anchor, AnchorSettings
from auditor_plugins.methods.boosting import Boosting
from auditor_plugins.methods.linear import Linear

TASKS = ["binary", "multiclass", "continuous"]


class Piped(SklearnMethod):
    needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)

    def classifier(self):
        return make_pipeline(LogisticRegression())

    def regressor(self):
        return LinearRegression()


def with_classifier(estimator):
    return type("Tried", (SklearnMethod,), {"classifier": lambda self: estimator})


def population(task, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = x + rng.logistic(size=rows)
    y = {"binary": y > 0, "multiclass": np.digitize(y, [0, 1])}.get(task, y)
    return make_dataset(pd.DataFrame({"x": x, "y": y}), target="y", task=task)


def predict(method, train, rows):
    return method().fit(train, make_context()).predict(rows.without_target())["prediction"]


@pytest.mark.parametrize("method", [Linear, Boosting, Piped])
@pytest.mark.parametrize("task", TASKS)
def test_equal_weights_change_nothing(method, task):
    data = population(task, 600)
    weighted = predict(method, replace(data, weight=np.ones(len(data))), data)
    assert method.needs.weights
    assert weighted == pytest.approx(predict(method, data, data), abs=1e-5)


@pytest.mark.parametrize(
    ("method", "task"),
    [(method, task) for method in (Linear, Boosting, Piped) for task in TASKS]
    + [
        (with_classifier(each), "binary")
        for each in (LinearSVC(), HistGradientBoostingClassifier())
    ],
)
def test_weights_undo_a_known_oversampling(method, task):
    data = population(task, 8000)
    # One in four of the rows with a high outcome is kept, and then counts four times.
    high = data.y > 0
    kept = ~high | (np.arange(len(data)) % 4 == 0)
    train, weight = data.take(kept), np.where(high, 4.0, 1.0)[kept]
    weight /= weight.mean()
    error = np.std(data.y if task == "continuous" else high) * np.linalg.norm(weight) / len(train)

    def bias(train):
        return np.abs(data.task.residuals(data.y, predict(method, train, data)).mean(axis=0)).max()

    assert bias(replace(train, weight=weight)) < 4 * error
    assert bias(train) > 8 * error


@pytest.mark.parametrize("wrap", [lambda estimator: estimator, make_pipeline])
def test_an_estimator_that_takes_no_weights_says_so(wrap):
    data, method = population("binary", 100), with_classifier(wrap(KNeighborsClassifier()))
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no weights"):
        predict(method, replace(data, weight=np.ones(len(data))), data)


@pytest.mark.parametrize("method", [Linear, Boosting])
@pytest.mark.parametrize("task", TASKS)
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


@pytest.mark.parametrize("method", [Linear, Boosting])
def test_rows_of_next_to_no_weight_sway_neither_the_penalty_nor_the_stopping(method):
    data = population("binary", 6000)
    # Unweighted, the reversed half would cancel all signal, and leave a constant prediction.
    is_reversed = np.arange(len(data)) % 2 == 1
    train = replace(data, y=np.where(is_reversed, 1 - data.y, data.y))
    found = predict(method, replace(train, weight=np.where(is_reversed, 1e-6, 2.0)), data)
    wanted = predict(method, data.take(~is_reversed), data)
    assert found.std() == pytest.approx(wanted.std(), rel=0.15)
    assert predict(method, train, data).std() < wanted.std() / 2


def test_large_clusters_of_unlike_rows_do_not_shrink_a_linear_model_to_nothing():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 20))).add_prefix("x")
    frame = frame.assign(y=0.4 * frame.x0 + rng.normal(size=4000), psu=np.arange(4000) // 200)
    data = make_dataset(frame, target="y", subject="psu")
    predicted = make_context().method("linear").fit(data, make_context()).predict(data)
    # The slope's standard error is 0.016.
    assert np.polyfit(frame.x0, predicted["prediction"], 1)[0] == pytest.approx(0.4, abs=0.065)
    copies = make_dataset(frame.assign(y=frame.psu**2.5), target="y", subject="psu")
    assert copies.rows_worth_one == pytest.approx(copies.rows_per_subject)


@pytest.mark.parametrize("method", [Linear(), Anchor(AnchorSettings(strength=4)), Anchor()])
@pytest.mark.parametrize("task", TASKS)
def test_sparse_indicators_give_the_dense_fit(method, task, monkeypatch):
    rng = np.random.default_rng(0)
    (number, noise), site = rng.normal(size=(2, 900)), np.arange(900) % 3
    level = np.minimum(rng.geometric(0.08, 900), 40)
    y = number + np.sin(level) + site + noise
    y = {"binary": y > 1, "multiclass": np.digitize(y, [0, 1.5]).astype(str)}.get(task, y)
    frame = pd.DataFrame({"number": number + site, "level": [f"L{each}" for each in level]})
    frame = frame.mask(rng.random(frame.shape) < 0.1).assign(y=y, site=site)
    data = make_dataset(frame, target="y", environment="site")
    data = replace(data, weight=rng.uniform(0.5, 1.5, 900))
    encoder = Encoder.fit(data.x)
    table, wanted = encoder.transform(data.x), predict(lambda: method, data, data)
    monkeypatch.setattr("auditor.api.encoder._LEAST_SPARSE_CELLS", 0)
    assert (encoder.design(data.x).toarray() == table).all()
    assert predict(lambda: method, data, data) == pytest.approx(wanted, abs=2e-3)
