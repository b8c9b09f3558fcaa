"""Every method's risk, under censoring, a competing event and unequal sampling all at once."""

import json
from dataclasses import replace

import numpy as np
import pytest

from auditor.api import ModelState
from auditor.api.pipeline import fit_method
from auditor.testing import censored_cohort, make_context, make_dataset, unequal_sample

SETTINGS = {
    "refit": {"backbone": "identity"},
    "search": {"method": "cox", "trials": 2},
    "experts": {"method": "cox"},
    "nam": {"steps": 300},
}
METHODS = ["cox", "xgboost", "linear", "anchor", "envstats", "experts", "search"]
METHODS += ["refit", "uncontrolled", "nam"]
ROLES = {"target": "time", "event": "event", "horizon": 5, "environment": "site"}
ROLES |= {"covariates": ("x1", "x2"), "confounders": ("x3",)}


@pytest.fixture(scope="module")
def cohort():
    return censored_cohort(2500, censoring=(0.1, 0.2, 0.3), competing=0.12)


@pytest.fixture(scope="module")
def sample(cohort):
    """All who were seen to have the event, and one in four of the others."""
    is_case = (cohort["event"] == 1) & (cohort["time"] <= 5)
    return make_dataset(unequal_sample(cohort, 0.25 + 0.75 * is_case), weight="weight", **ROLES)


def fitted(id, train):
    context = make_context(settings=SETTINGS)
    return fit_method(context.method(id), train, context)


def risks(model, rows):
    outputs = model.predict(rows.without_target())
    return outputs.get("marginalised", outputs["prediction"])


@pytest.mark.parametrize("id", METHODS)
def test_the_risk_is_the_cumulative_incidence_in_the_population(id, cohort, sample):
    risk, known = risks(fitted(id, sample), make_dataset(cohort, **ROLES)), sample.known()
    truth = cohort["risk"].mean()
    error = np.linalg.norm(known.weight * (known.y - truth)) / known.weight.sum()
    assert abs(risk.mean() - truth) < 4 * error < known.y.mean() - truth
    assert np.corrcoef(risk, cohort["risk"])[0, 1] > 0.8


@pytest.mark.parametrize("id", [each for each in METHODS if each != "nam"])
def test_equal_weights_and_their_scale_change_nothing(id, sample):
    rows = sample.take(np.arange(0, len(sample), 4)).known()
    ones = np.ones(len(rows))
    for pair in (None, ones), (rows.weight, 64 * rows.weight):
        first, second = (risks(fitted(id, replace(rows, weight=w)), rows) for w in pair)
        assert first == pytest.approx(second, abs=1e-4)


@pytest.mark.parametrize("id", ["cox", "xgboost", "refit"])
def test_a_saved_model_predicts_as_it_did_and_holds_no_time(id, sample):
    model, context = fitted(id, sample), make_context()
    state = model.state()
    saved = ModelState(json.loads(json.dumps(state.description)), state.tensors)
    again = context.method(id).restore(saved, context)
    assert risks(again, sample) == pytest.approx(risks(model, sample), abs=1e-5)
    assert not any(np.isin(sample.follow_up.time, each).any() for each in state.tensors.values())
