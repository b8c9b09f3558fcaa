import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import mutual_info_score

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.decomposition import Decomposing
from auditor_plugins.checks.decomposition.terms import DIFFERENCE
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
    truth[DIFFERENCE] = truth["conditional_informativeness"] - truth["residual"]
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


def test_many_methods_are_lined_up_by_score_with_the_reason_for_each():
    rng = np.random.default_rng(6)
    frame = pd.DataFrame({"a": rng.normal(size=1000), "e": rng.integers(2, size=1000)})
    frame["y"] = 1 * (rng.normal(3 * frame.a) > 0)
    a = frame.a.to_numpy()
    risks = {f"noise {sd}": special.expit(rng.normal(a, sd)) for sd in (4, 0, 1, 2)}
    models = [as_predictions(risk, method=name, fits=1) for name, risk in risks.items()]
    models.append(as_predictions(special.expit(-a), method="backwards", fits=1))
    guesses = special.expit(rng.normal(a, 8))
    models.append(as_predictions(guesses, a[:, None], method="wasteful", fits=1))
    section = run(frame, *models)
    chart, reasons, terms, _ = section.blocks
    order = ["noise 0", "noise 1", "noise 2", "noise 4", "wasteful", "backwards"]
    assert [each.label.partition(":")[0] for each in chart.intervals] == order
    own = [measured(section, method, "id") for method in order]
    differences = [each["conditional_informativeness"] - each["residual"] for each in own]
    assert [each.value for each in chart.intervals] == pytest.approx(differences)
    assert [row[-1] for row in reasons.rows[-3:]] == [
        "Its features know less",
        "Discards more",
        "Worse than chance",
    ]
    assert len({each.series for each in terms.intervals}) == 5
    agreement = stats.spearmanr(differences, range(6, 0, -1)).statistic
    assert f"rank correlation of {agreement:.2f}" in section.summary


def test_methods_that_cannot_be_told_apart_get_no_correlation():
    frame, rng = draw(cells(), 400, 7), np.random.default_rng(7)
    section = run(frame, *(as_predictions(rng.random(400), method=n, fits=1) for n in "vwxyz"))
    assert "none is shown to have more" in section.summary
    assert "correlation" not in section.summary
    assert {row[-1] for row in section.blocks[1].rows[1:]} == {"No clear gap in bits"}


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
