import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError, Model
from auditor.testing import make_context, make_dataset
from auditor_plugins.methods.boosting import Boosting
from auditor_plugins.methods.invariance import GroupDro, Irm, Vrex
from auditor_plugins.methods.remedies import best_settings, draw


@dataclass
class Constant(Model):
    value: float
    seen: set

    def predict(self, rows):
        assert not self.seen & set(rows.unit)
        return {"prediction": np.full(len(rows), self.value)}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=400), "y": rng.normal(size=400), "site": np.arange(400) % 2}
    frame = pd.DataFrame(columns | {"person": np.arange(400) // 4})
    return make_dataset(frame, target="y", environment="site", subject="person")


def record(monkeypatch, method, value):
    """Replaces the method by a constant that depends on its settings. Returns those it is given."""
    settings = []

    def fit(self, train, context):
        settings.append(self.settings)
        return Constant(value(self.settings), set(train.unit) if len(train) < 400 else set())

    monkeypatch.setattr(method, "fit", fit)
    return settings


def test_the_best_trial_is_fitted_and_the_users_settings_stand(data, monkeypatch):
    tried = record(monkeypatch, Boosting, lambda settings: (settings.depth - 2) / 3)
    context = make_context(settings={"xgboost": {"learning_rate": 0.5}})
    context.method("search", trials=20).fit(data, context)
    assert tried[-1].depth == 2
    assert {settings.learning_rate for settings in tried} == {0.5}
    assert "depth=2" in context.notes[0]


def test_a_win_within_chance_changes_nothing(data, monkeypatch):
    record(monkeypatch, Boosting, lambda settings: data.y.mean() + (settings.depth - 2) / 100)
    assert best_settings("xgboost", 20, data, make_context()) == {}


@pytest.mark.parametrize(
    ("method", "name"), [(Irm, "penalty"), (Vrex, "penalty"), (GroupDro, "rate")]
)
def test_validation_never_sees_a_penalty(method, name, data, monkeypatch):
    tried, context = record(monkeypatch, method, lambda s: s.width / 100), make_context()
    context.method("search", method=method.id).fit(data, context)
    assert {getattr(settings, name) for settings in tried[:-1]} == {0}
    assert getattr(tried[-1], name) == getattr(method().settings, name) > 0


def test_it_tunes_a_real_method():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 2))
    data = make_dataset(pd.DataFrame(x).assign(y=x.sum(axis=1) > 0), target="y")
    context = make_context(settings={"xgboost": {"rounds": 5}})
    assert best_settings("xgboost", 4, data, context)["learning_rate"] > 0.1


def test_nothing_to_search_names_the_cause(data):
    with pytest.raises(InputError, match="no setting left to search"):
        best_settings("linear", 3, data, make_context(settings={"linear": {"penalty": 1}}))


def test_draws_are_uniform_on_the_log_scale():
    rng = np.random.default_rng(0)
    values = np.log10([draw([0.01, 100], rng) for _ in range(2000)])
    assert np.quantile(values, [0, 0.25, 0.5, 1]) == pytest.approx([-2, -1, 0, 2], abs=0.12)


def test_the_wrappers_import_neither_torch_nor_xgboost():
    modules = "auditor_plugins.methods.remedies.profiles"
    code = f"import sys, {modules}; sys.exit(bool({{'torch', 'xgboost'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
