from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from auditor.api import WITH_SURVIVAL, Encoder, Needs, Outline, SklearnMethod
from auditor.engine.audit.plan import skipped_methods
from auditor.engine.study import Study
from auditor.testing import conformance_cases, make_context
from auditor.testing.samples import sample_dataset
from auditor_plugins.methods.linear import Linear


def method(**estimators):
    makers = {name: lambda self, each=each: each for name, each in estimators.items()}
    return type("Tried", (SklearnMethod,), {"id": "t", "title": "T", "__doc__": "T.", **makers})


def data_of(task):
    return sample_dataset(task, Needs(), False, None)


def predict(plugin, train, rows, **study):
    return plugin().fit(train, make_context(**study)).predict(rows.without_target())["prediction"]


def test_tasks_follow_the_estimators_that_are_defined():
    assert method(classifier=None).needs.tasks == ("binary", "multiclass")
    assert method(regressor=None).needs == Needs(("ordinal", "count", "continuous"), covariates=1)
    assert len(method(classifier=None, regressor=None).needs.tasks) == 5


def test_it_predicts_what_the_estimator_does():
    data = data_of("continuous")
    x = Encoder.fit(data.x).transform(data.x).astype(float)
    expected = LinearRegression().fit(x, data.y).predict(x)
    assert np.allclose(predict(method(regressor=LinearRegression()), data, data), expected)


def test_a_class_that_training_lacks_keeps_its_column():
    data, plugin = data_of("multiclass"), method(classifier=LogisticRegression())
    chances = predict(plugin, data.take(data.y != 1), data)
    assert not chances[:, 1].any() and np.allclose(chances.sum(axis=1), 1)
    assert (chances.argmax(axis=1) == data.y)[data.y != 1].mean() > 0.85
    assert (predict(plugin, data.take(data.y == 2), data) == [0, 0, 1]).all()


def test_constant_covariates_give_the_mean():
    data = data_of("count")
    flat = replace(data, x=data.x[["x1"]] * 0)
    assert np.allclose(predict(method(regressor=LinearRegression()), flat, flat), data.y.mean())


def test_the_seed_reaches_into_a_pipeline():
    data = data_of("binary")
    plugin = method(classifier=make_pipeline(RandomForestClassifier(3, n_jobs=-1)))
    one, again, other = (predict(plugin, data, data, seed=seed) for seed in (1, 1, 2))
    assert (one == again).all() and (one != other).any()


@pytest.mark.parametrize("case", conformance_cases(method(classifier=LinearSVC())))
def test_a_classifier_with_no_probabilities_conforms(case):
    case()


@pytest.mark.parametrize(
    "study", [Outline("survival", covariates=1), Outline("binary", covariates=1, weighted=True)]
)
@pytest.mark.parametrize(
    ("estimator", "opts_in", "reason"),
    [
        (LogisticRegression(), True, None),
        (make_pipeline(LogisticRegression()), True, None),
        (LinearSVC(), True, None),
        (LogisticRegression(), False, "does not allow for"),
        (KNeighborsClassifier(), True, "KNeighborsClassifier takes no weights"),
        (make_pipeline(LinearSVC()), True, "pipeline with LinearSVC takes no weights"),
    ],
)
def test_it_is_skipped_unless_weights_reach_its_estimator(study, estimator, opts_in, reason):
    plugin = method(classifier=estimator)
    if opts_in:
        plugin.needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)
    registry = SimpleNamespace(
        create=lambda kind, id, settings: (plugin if id == "t" else Linear)(), method_ids=list
    )
    skipped = skipped_methods(Study(methods=("t", "linear")), study, registry)
    assert reason in skipped["t"] if reason else not skipped
    assert plugin().unaware(Outline("binary", covariates=1)) is None
