"""The refit of several classes and of ordered grades, against the true probabilities."""

import numpy as np
import pytest
from scipy.special import softmax

from auditor.api import ModelState
from auditor.testing import make_context
from benchmarks.methods.simulation import Discs
from methods.refit.discs import as_table, error, fit, restored


def outputs_of(case, method="refit", rows=4000, **settings):
    truth, fresh = case.draw(rows, seed=0), case.draw(500, seed=1)
    data = as_table(truth, task=case.task)
    model = fit(data, method, **settings)
    return model, data, fresh, model.predict(as_table(fresh, task=case.task).without_target())


def test_the_softmax_recovers_each_class_effect_and_its_marginalised_probability():
    case = Discs(task="multiclass", effect=6, signal=2)
    model, data, truth, outputs = outputs_of(case, backbone="identity")
    assert error(outputs["input_effect"], case.by_class(truth["input_effect"])) < 0.02
    assert error(outputs["uncontrolled_effect"], case.by_class(truth["input_effect"])) > 0.3
    expected = case.marginalised(truth["input_effect"].to_numpy())
    at_the_mean = softmax(model.intercept + outputs["input_effect"], axis=1)
    assert np.abs(outputs["marginalised"] - expected).mean() < 0.02
    assert np.abs(at_the_mean - expected).mean() > 0.04

    own = model.predict(data)
    assert own["prediction"].mean(axis=0) == pytest.approx(np.bincount(data.y) / len(data))
    margins = model.intercept + outputs["input_effect"][:20, None] + own["confounder_effect"]
    plain = softmax(margins, axis=2).mean(axis=1)
    assert outputs["marginalised"][:20] == pytest.approx(plain, abs=1e-4)


def test_cumulative_logits_recover_the_effect_and_the_marginalised_grade():
    case = Discs(task="ordinal", effect=6, signal=4)
    model, data, truth, outputs = outputs_of(case, backbone="identity")
    assert error(outputs["input_effect"], truth["input_effect"]) < 0.03
    assert error(outputs["uncontrolled_effect"], truth["input_effect"]) > 0.3
    assert np.abs(outputs["marginalised"] - truth["marginalised"]).mean() < 0.06
    assert 0 < outputs["prediction"].min() < outputs["prediction"].max() < 4
    assert model.predict(data)["prediction"].mean() == pytest.approx(data.y.mean())


@pytest.mark.parametrize("task", ["multiclass", "ordinal"])
@pytest.mark.parametrize("method", ["refit", "uncontrolled", "posthoc", "nam"])
def test_blanks_and_a_lone_class_are_predicted_and_saved(task, method):
    truth = Discs(task=task, signal=4).draw(120, seed=0)
    truth.loc[0, "y"], truth.loc[1:9, "z"] = 37, np.nan
    data = as_table(truth, task=task)
    quick = {"steps": 10} if method == "nam" else {"backbone": "identity"}
    for train in (data, data.take(np.arange(1, 120))):
        model = fit(train, method, **quick)
        outputs = model.predict(data)
        assert all(np.isfinite(values).all() for values in outputs.values())
        if "marginalised" in outputs:
            assert (outputs["prediction"][1:10] == outputs["marginalised"][1:10]).all()
    if method != "posthoc":
        for name, values in restored(model, method).predict(data).items():
            assert values == pytest.approx(outputs[name], abs=1e-5)


def test_many_grades_are_banded_and_no_lone_grade_is_kept():
    truth = Discs(signal=20).draw(600, seed=0)
    data = as_table(truth.assign(y=(truth["y"] * 2).round()), task="ordinal")
    model = fit(data, backbone="identity")
    grades = model.state().description["grades"]
    assert len(grades) <= 14 and data.y.min() < min(grades) < max(grades) < data.y.max()
    assert np.corrcoef(model.predict(data)["prediction"], data.y)[0, 1] > 0.95


def test_a_saved_model_of_each_class_against_the_rest_predicts_as_it_did():
    data = as_table(Discs(task="multiclass", signal=4).draw(200, seed=0), task="multiclass")
    state, context = fit(data, "uncontrolled", backbone="identity").state(), make_context()
    old = ModelState(state.description | {"link": "logit"}, state.tensors)
    outputs = context.method("uncontrolled").restore(old, context).predict(data)
    each = 1 / (1 + np.exp(-state.tensors["intercept"] - outputs["input_effect"]))
    assert outputs["prediction"] == pytest.approx(each / each.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("task", ["continuous", "count"])
def test_the_additive_network_separates_the_effects_given_rows_enough(task):
    case = Discs(task=task, effect=2)
    _, _, truth, outputs = outputs_of(case, "nam", shape="linear")
    # An uncontrolled model errs by 4 / 18.
    assert error(outputs["input_effect"], truth["input_effect"]) < 0.04
    assert error(outputs["confounder_effect"], truth["confounder_effect"]) < 0.04


@pytest.mark.parametrize(
    ("scheme", "folds", "members", "rows"),
    [("cross-fit", 3, 3, 40), ("split", 2, 1, 60), ("same-sample", 2, 1, 120)],
)
def test_each_scheme_gives_the_last_layer_its_rows(scheme, folds, members, rows):
    data = as_table(Discs().draw(120, seed=0))
    own = {"backbone": "mlp", "scheme": scheme, "folds": folds}
    context = make_context(settings={"mlp": {"steps": 2}, "refit": own})
    crossfit = context.method("uncontrolled").settings.crossfit(data, context)
    assert [len(positions) for positions, _ in crossfit.layers()] == [rows] * members
