"""Censored times and sampling weights, from a table to a report and a saved model."""

import contextlib

import numpy as np
import pytest

import auditor
from auditor.api import InputError
from auditor.engine.running.workers import Workers
from auditor.testing import censored_cohort, unequal_sample

SURVIVAL = {"target": "time", "event": "event", "horizon": 5, "environment": "site"}
UNAWARE = '''
import numpy as np
from auditor.api import Check, Method, Model, Section, hookimpl

class Counter(Check):
    """Counts every row once."""
    id, title = "counter", "Counter"
    def run(self, data, context):
        return Section.only("counter", "clear", "It ran.")

class Half(Model):
    def predict(self, rows):
        return {"prediction": np.full(len(rows), 0.5)}

class Coin(Method):
    """Tosses a coin."""
    id, title = "coin", "Coin"
    def fit(self, train, context):
        return Half()

@hookimpl
def auditor_checks():
    return [Counter]

@hookimpl
def auditor_methods():
    return [Coin]
'''


def weighted_sample():
    frame = censored_cohort(300, censoring=(0, 0))
    frame = frame.assign(y=(frame.time <= 5) * 1).drop(columns=["time", "event"])
    sample = unequal_sample(frame, frame.y.map({0: 0.25, 1: 1.0}))
    return sample, {"target": "y", "weight": "weight", "environment": "site"}


@pytest.fixture
def audit_with(monkeypatch):
    """Every audit then has these workers, and none waits for its own to start."""
    return lambda workers: monkeypatch.setattr(
        "auditor.python_api.open_workers", lambda *_, **__: contextlib.nullcontext(workers)
    )


def test_a_plugin_that_knows_neither_is_not_run_and_the_report_says_why(install, audit_with):
    install(unaware=UNAWARE)
    studies = {
        "censored times": (censored_cohort(100), SURVIVAL),
        "sampling weights": weighted_sample(),
    }
    with Workers(1) as workers:
        audit_with(workers)
        for words, (frame, roles) in studies.items():
            report = auditor.audit(
                frame, **roles, methods=["linear", "coin"], checks=["counter", "performance"]
            )
            assert report.provenance.methods == ("linear",)
            for id in ("counter", "coin"):
                (finding,) = next(each for each in report.sections if each.check == id).findings
                assert finding.outcome == "not_applicable"
                assert words in finding.message
            with pytest.raises(InputError, match=words):
                auditor.audit(frame, **roles, methods="coin")


def test_a_survival_audit_predicts_every_row_and_saves_a_model_of_the_risk(
    tmp_path, audit_with, workers
):
    audit_with(workers)
    frame = censored_cohort(700, competing=0.05)
    report = auditor.audit(frame, **SURVIVAL, ignore="risk", methods="cox", checks="performance")
    provenance, lost = report.provenance, (frame.event == 0) & (frame.time < 5)
    assert provenance.follow_up["censored before the horizon"] == lost.sum()
    assert sum(provenance.follow_up.values()) == provenance.rows_used == len(frame)
    assert 0.5 < provenance.effective_size / (~lost).sum() < 1
    assert set(report.predictions.query("split == 'ood'").row) == set(frame.index)

    report.save_model(path := tmp_path / "cox.safetensors")
    predicted = auditor.predict(path, frame[["x1", "x2", "x3"]])["prediction"]
    # Five coefficients from about 500 events leave an error of about 0.02.
    assert np.abs(predicted - frame.risk).mean() < 0.04


def test_a_chance_of_surviving_is_refused_as_a_risk_and_read_once_that_is_stated(
    audit_with, workers
):
    audit_with(workers)
    frame = censored_cohort(200)
    choices = SURVIVAL | {"predictions": "risk", "checks": "validation"}
    expected = auditor.audit(frame, **choices).measures.value
    frame["risk"] = 1 - frame.risk
    assert "reversed-prediction" in {f.code for f in auditor.audit(frame, **choices).findings}
    stated = auditor.audit(frame, **choices, classes=[1, 0]).measures.value
    assert stated.to_numpy(float) == pytest.approx(expected.to_numpy(float), nan_ok=True)
