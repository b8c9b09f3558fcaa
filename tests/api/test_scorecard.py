import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.api.covariate_sets import tagged_sets
from auditor.api.scorecard import (
    Scorecard,
    constant_predictions,
    paired_gain,
    score_predictions,
    within_score,
)
from auditor.testing import make_dataset


@pytest.fixture
def data():
    """60 subjects at two sites, each with two equal rows."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=[*"aby"])
    frame = frame.assign(who=range(60), site=[*"PQ"] * 30).loc[np.repeat(range(60), 2)]
    return make_dataset(
        frame, target="y", subject="who", environment="site", causal=("b",), arguably_causal=("a",)
    )


def predicting(column, data, rows):
    fit = Fit(Split("id", (), rows[:0], rows), {"prediction": data.x[column].to_numpy()[rows]}, {})
    return Predictions(FitRequest(column), (fit,))


def squared_errors(column, data):
    return (data.y - data.x[column].to_numpy()) ** 2


def test_a_gain_is_a_paired_t_test_on_the_subjects_that_both_models_scored(data):
    first, second = predicting("a", data, np.arange(100)), predicting("b", data, np.r_[119:19:-1])
    gain = paired_gain(first, second, data, "id", "mse").tested("either")
    plain = stats.ttest_rel(*(squared_errors(column, data)[20:100:2] for column in "ba"))
    assert (gain.n, gain.p_value) == (80, pytest.approx(plain.pvalue))
    assert (gain.low, gain.high) == pytest.approx(plain.confidence_interval())


def test_a_gain_on_few_subjects_has_no_interval_and_on_none_no_value(data):
    first, second = predicting("a", data, np.arange(30)), predicting("b", data, np.arange(120))
    few = paired_gain(first, second, data, "id", "mse")
    assert math.isfinite(few.value) and math.isnan(few.high)
    assert paired_gain(first, second, data, "ood", "mse").undefined_because


def test_a_scorecard_has_each_environments_scores_and_holds_no_influences(data):
    model = predicting("a", data, np.arange(120))
    card, second = Scorecard.of(model, data, ["mse"]), data.environment == 1
    assert card.by_environment["id", 1] == score_predictions(model, data, "id", ["mse"], second)
    errors = squared_errors("a", data)
    found = {m.environment: m.value for m in card.measures(data)}
    plain = {None: errors.mean(), "P": errors[~second].mean(), "Q": errors[second].mean()}
    assert found == pytest.approx(plain)
    assert card.overall["id"]["mse"].influence is None


def test_the_constant_learns_from_the_training_rows_alone(data):
    constant = constant_predictions(data, [Split("id", (), np.arange(100), np.arange(100, 120))])
    assert constant.scored("id") == pytest.approx(np.full(20, data.y[:100].mean()))


def test_the_tagged_sets_are_nested_and_in_the_order_of_the_columns(data):
    assert tagged_sets(data) == {"causal": ("b",), "arguably_causal": ("a", "b")}


def test_ranks_are_compared_within_a_fit_and_on_request_within_an_environment(data):
    values = data.x["a"].to_numpy()

    def model(by_fit, by_site):
        shifted = values + by_site * data.environment
        fits = (
            Fit(Split("id", (), rows[:0], rows), {"prediction": shifted[rows] + by_fit * at}, {})
            for at, rows in enumerate(np.split(np.arange(120), 2))
        )
        return Predictions(FitRequest("a"), tuple(fits))

    def overall(predictions):
        return score_predictions(predictions, data, "id")["rank_correlation"].value

    assert overall(model(9, 0)) == pytest.approx(overall(model(0, 0)))
    cells = np.arange(120) // 60 * 2 + data.environment
    plain = [stats.spearmanr(values[cells == c], data.y[cells == c]).statistic for c in range(4)]
    found = within_score(model(9, 5), data, "id", "rank_correlation")
    assert found.value == pytest.approx(np.mean(plain))
