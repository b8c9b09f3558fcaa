"""A controlling method that uses only the API is reported on as the refit is."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from auditor.api import FitRequest, InputError, Method, Model, Needs, Option
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.control import AdditiveEffects, ControlRecord
from auditor.engine.audit.jobs import CheckJob
from auditor.engine.audit.sent_predictions import PredictionSender
from auditor.testing import make_context
from auditor.testing.in_process import fit_requests
from auditor_plugins.checks.control import Control
from benchmarks.methods.simulation import Discs
from methods.refit.discs import as_table

BIAS = "omitted-variable-bias"


def with_intercept(rows):
    return np.column_stack([np.ones(len(rows)), rows.x])


@dataclass(frozen=True)
class LeastSquares(Model):
    terms: ConfounderTerms
    centre: np.ndarray
    of_inputs: np.ndarray
    of_terms: np.ndarray
    plain: np.ndarray
    revealing: np.ndarray

    def predict(self, rows):
        inputs = with_intercept(rows) @ self.of_inputs
        own = (self.terms.basis(rows.z) - self.centre) @ self.of_terms
        return {"prediction": inputs + own, "marginalised": inputs}

    def control_record(self, rows, outputs):
        effects = AdditiveEffects(
            terms=self.terms,
            input_effect=outputs["marginalised"] - self.of_inputs[0],
            confounder_effect=outputs["prediction"] - outputs["marginalised"],
            revealed=with_intercept(rows) @ self.revealing,
        )
        return ControlRecord(uncontrolled=with_intercept(rows) @ self.plain, effects=effects)


class Ancova(Method):
    id, title = "ancova", "Analysis of covariance"
    needs = Needs(tasks=("continuous",), confounders=1)
    controls_confounders = True

    def fit(self, train, context):
        terms = ConfounderTerms.fit(train.z, None)
        x, basis = with_intercept(train), terms.basis(train.z)
        centre = basis.mean(axis=0)
        both = np.linalg.lstsq(np.hstack([x, basis - centre]), train.y)[0]
        plain, revealing = (np.linalg.lstsq(x, values)[0] for values in (train.y, basis))
        return LeastSquares(terms, centre, *np.split(both, [x.shape[1]]), plain, revealing)


@pytest.fixture
def fitted(monkeypatch):
    def fitted(data, methods, **settings):
        context = make_context(settings={"refit": {"backbone": "identity"}})
        context.alpha, create = 0.05, type(context).create

        def with_ancova(self, kind, id, **changes):
            return Ancova() if id == Ancova.id else create(self, kind, id, **changes)

        monkeypatch.setattr(type(context), "create", with_ancova)
        fit_requests(Control(Control.settings_model()(**settings)), data, methods, context)
        return context

    return fitted


@pytest.fixture(scope="module")
def data():
    return as_table(Discs(effect=2).draw(3000, seed=0))


def biases(section):
    return {f.method: f.outcome for f in section.findings if f.code == BIAS}


def change_records(monkeypatch, change):
    record = LeastSquares.control_record
    monkeypatch.setattr(LeastSquares, "control_record", lambda *given: change(record(*given)))


def test_it_gets_findings_and_measures_with_no_refit(fitted, data):
    context = fitted(data, ("linear", "ancova"))
    section = Control().run(data, context)
    assert list(context.predictions) == [FitRequest("linear"), FitRequest("ancova")]
    assert biases(section) == {"linear": "concern", "ancova": "clear"}
    assert [f.outcome for f in section.findings if f.code == "concurvity"] == ["clear"]
    assert "refit" not in section.model_dump_json()
    found = {(m.name, m.method): m for m in section.measures}
    for name, truth in {"confounder_effect": (1 / 3) ** 0.5, "concurvity": 2 / 3}.items():
        # A 95% interval is about four standard errors wide.
        each = found[name, None]
        assert abs(each.value - truth) < each.high - each.low < 0.2
    assert found["r2", "ancova"].value < found["r2", "ancova, uncontrolled"].value


def test_it_is_quiet_without_a_direct_effect(fitted):
    data = as_table(Discs(effect=0).draw(30_000, seed=0))
    assert {f.outcome for f in Control().run(data, fitted(data, ("ancova",))).findings} == {"clear"}


def test_beside_the_refit_each_result_names_its_method(fitted, data):
    section = Control().run(data, fitted(data, ("refit", "uncontrolled", "ancova")))
    assert biases(section) == {"refit": "clear", "uncontrolled": "concern", "ancova": "clear"}
    keys = [(m.name, m.method, m.split, m.confounder) for m in section.measures]
    assert len(set(keys)) == len(keys)
    refit, ancova = (m for m in section.measures if m.name == "uncontrolled_bias")
    assert refit.low < ancova.value < refit.high


def test_the_least_record_gives_verdicts_and_scores_but_no_effects(fitted, data, monkeypatch):
    change_records(monkeypatch, lambda record: ControlRecord(uncontrolled=record.uncontrolled))
    section = Control().run(data, fitted(data, ("ancova",)))
    assert biases(section) == {"ancova": "clear", "ancova, uncontrolled": "concern"}
    names = {m.name for m in section.measures}
    assert {"r2", "reweighted_r2"} <= names and "confounder_effect" not in names


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: replace(r, uncontrolled=r.uncontrolled[1:]), "uncontrolled"),
        (lambda r: replace(r, effects=replace(r.effects, revealed=r.uncontrolled)), "revealed"),
    ],
)
def test_a_record_that_does_not_fit_the_rows_fails_its_method(
    fitted, data, monkeypatch, change, message
):
    change_records(monkeypatch, change)
    with pytest.raises(ValueError, match=message):
        fitted(data, ("ancova",))


def test_the_fallback_is_fitted_only_if_no_method_controls(fitted, data):
    asked = fitted(data, ("linear",), fallback="ancova").predictions
    assert list(asked) == [FitRequest("linear"), FitRequest("ancova")]
    with pytest.raises(InputError) as error:
        fitted(data, ("linear",), fallback="linear")
    assert error.value.option == Option("control.fallback")


def test_the_cache_key_follows_the_record(fitted, data, monkeypatch):
    def key():
        context = fitted(data, ("ancova",))
        fields = {"study": context.study, "label": "", "store": Path(), "gate": None}
        sent = PredictionSender(None)(context.predictions)
        return CheckJob(check="control", predictions=sent, **fields).key

    first, again = key(), key()
    change_records(monkeypatch, lambda r: replace(r, effects=replace(r.effects, input_freedom=0.1)))
    assert first == again != key()
