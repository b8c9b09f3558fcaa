import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.decomposition import Decomposing
from auditor_plugins.methods.boosting import Boosting
from checks.decomposition.known_models import as_predictions, cells, draw, exact_terms


def measured(section, method, split):
    return {m.name: m.value for m in section.measures if (m.method, m.split) == (method, split)}


def run(frame, *results, **study):
    context = make_context(**study)
    context.predictions = {each.request: each for each in results}
    return Decomposing().run(make_dataset(frame, target="y", environment="e"), context)


def test_a_trained_xgboost_has_the_exact_terms_in_and_out_of_distribution():
    data = make_dataset(draw(cells(4), 16_000, 0), target="y", environment="e", holdout=("2", "3"))
    section = run_check(Decomposing(), data, ("xgboost",))
    table = cells()
    risk = (table.y * table.mass).groupby([table.a, table.b]).transform("sum")
    truth = exact_terms(table.assign(p=risk / table.groupby([*"ab"]).mass.transform("sum") > 0.5))
    assert len(section.measures) == 2 * len(truth)
    for each in section.measures:
        # An interval is about four standard errors wide.
        assert abs(each.value - truth[each.name]) < each.high - each.low < 0.06, each
    *rows, last = section.blocks[0].intervals
    assert sum(row.value for row in rows) == pytest.approx(last.value, abs=1e-3)
    assert "AUC 0." in last.series


def test_one_environment_left_out_has_no_halves():
    data = make_dataset(draw(cells(3), 600, 1), target="y", environment="e")
    section = run_check(Decomposing(), data, ("linear",))
    assert measured(section, "linear", "ood")["variation"] is None
    assert measured(section, "linear", "id")["variation"] >= 0
    assert [(f.outcome, f.split) for f in section.findings] == [("not_applicable", "ood")]


def test_the_summary_says_why_a_method_wins_and_which_is_backwards():
    frame = draw(cells(), 3000, 2).assign(y=lambda t: t.a ^ (np.arange(3000) % 10 == 0))
    good = 0.1 + 0.8 * frame.a.to_numpy()
    blind = as_predictions(0.1 + 0.8 * frame.b.to_numpy(), method="blind")
    wasteful = as_predictions(np.full(3000, 0.4), good[:, None], method="wasteful")
    best = as_predictions(good, method="good")
    assert "within each environment" in run(frame, best, blind).summary
    assert "discards less" in run(frame, best, wasteful).summary
    assert "worse than chance" not in run(frame, best).summary
    backwards = as_predictions(1 - good, method="backwards")
    assert '"backwards" does worse than chance' in run(frame, best, backwards).summary


def test_a_useful_model_of_a_rare_outcome_carries_information_however_low_its_risks():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame({"a": rng.normal(size=8000), "e": rng.integers(2, size=8000)})
    risk = 0.02 * np.exp(frame.a.clip(upper=3).to_numpy())
    frame["y"] = rng.binomial(1, risk)
    section = run(frame, as_predictions(risk / 10, fits=1))
    found = next(each for each in section.measures if each.name == "predictive_information")
    plain = mutual_info_score(frame.y, risk > risk.mean()) / np.log(2)
    assert found.low > 0 and found.value == pytest.approx(plain, abs=found.high - found.low)
    assert "above the mean prediction" in section.summary


def test_a_blind_estimator_is_flagged():
    frame = draw(cells(), 600, 3)
    features = np.random.default_rng(0).normal(size=(600, 20))
    section = run(frame, as_predictions(np.linspace(0, 1, 600), features), estimator="knn")
    assert [finding.outcome for finding in section.findings] == ["inconclusive"]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_xgboost_features_are_its_margin_and_what_columns_add_to_it(classes):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"a": rng.normal(size=400), "b": rng.choice([*"pqr"], 400)})
    signal = frame.a + (frame.b == "p") + rng.normal(size=400)
    frame["y"] = pd.qcut(signal, classes, labels=[*"uvw"][:classes]) if classes else signal
    data = make_dataset(frame, target="y", task="multiclass" if classes == 3 else None)
    features = Boosting().fit(data, make_context()).predict(data)["features"]
    width = 3 if classes == 3 else 1
    margin, added = features[:, :width], features[:, width:].reshape(400, width, 2).sum(axis=2)
    assert margin.std(axis=0).min() > 0.05
    assert np.ptp(margin - added, axis=0).max() < 1e-4


@pytest.mark.parametrize("scale", ["mean", "score"])
def test_the_predicted_class_follows_the_users_threshold(scale):
    rng = np.random.default_rng(0)
    risk = rng.random(2000)
    frame = pd.DataFrame({"x": risk, "y": rng.binomial(1, risk)})
    split = Split("id", (), np.arange(0), np.arange(2000))
    model = Predictions(FitRequest("own"), (Fit(split, {"prediction": risk}, {}),), True, scale)
    context = make_context()
    context.predictions = {model.request: model}
    section = Decomposing().run(make_dataset(frame, target="y", threshold=(0.1,)), context)
    told = next(each for each in section.measures if each.name == "predictive_information")
    counted, at_half = (mutual_info_score(frame.y, risk >= cut) / np.log(2) for cut in (0.1, 0.5))
    assert told.low < counted < told.high < at_half
    assert "your threshold" in section.summary
