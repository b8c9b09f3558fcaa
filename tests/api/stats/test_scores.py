import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from auditor.api import Task
from auditor.testing import make_dataset


def score(rows, prediction, weights=None, scale="mean"):
    return rows.task.scores(rows.y, np.asarray(prediction), rows.unit, weights, scale)


def rows_with(y, **roles):
    return make_dataset(
        pd.DataFrame({"y": y, "x": 0.0, "id": roles.pop("id", 0)}), target="y", **roles
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_binary_scores_match_scikit_learn(weighted):
    rng = np.random.default_rng(0)
    chance = rng.random(400).round(1).clip(0.1, 0.9)
    y = rng.binomial(1, chance)
    weights = rng.random(400) if weighted else None
    given = {"sample_weight": weights}
    expected = {
        "accuracy": metrics.accuracy_score(y, chance > 0.5, **given),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, chance > 0.5, **given),
        "auc": metrics.roc_auc_score(y, chance, **given),
        "log_loss": metrics.log_loss(y, chance, **given),
        "brier": metrics.brier_score_loss(y, chance, **given),
    }
    assert {k: e.value for k, e in score(rows_with(y), chance, weights).items()} == pytest.approx(
        expected
    )


def test_multiclass_and_numeric_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    y, chances = rng.integers(3, size=200), rng.dirichlet([1, 1, 1], 200)
    scores = score(rows_with(y), chances)
    assert scores["auc"].value == pytest.approx(
        metrics.roc_auc_score(y, chances, multi_class="ovr")
    )
    assert scores["log_loss"].value == pytest.approx(metrics.log_loss(y, chances))
    values, guesses = rng.normal(size=(2, 200))
    scores = score(rows_with(values), guesses)
    assert scores["r2"].value == pytest.approx(metrics.r2_score(values, guesses))
    assert scores["mse"].value == pytest.approx(metrics.mean_squared_error(values, guesses))


@pytest.mark.parametrize("binary", [True, False])
def test_intervals_cover_when_each_subject_is_copied(binary):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=100_000)
    prediction = 1 / (1 + np.exp(-1.5 * signal)) if binary else signal
    y = rng.binomial(1, prediction) if binary else rng.normal(signal)
    population = rows_with(y)
    truth = score(population, prediction)
    covered = dict.fromkeys(truth, 0)
    for _ in range(200):
        rows = np.repeat(rng.choice(len(y), 80, replace=False), 3)
        for name, estimate in score(population.take(rows), prediction[rows]).items():
            covered[name] += estimate.low <= truth[name].value <= estimate.high
    assert min(covered.values()) >= stats.binom.ppf(1e-4, 200, 0.94), covered


def test_one_class_has_no_auc_and_a_perfect_score_still_has_an_interval():
    rows = rows_with([0] * 20 + [1] * 5).take(np.arange(20, 25))
    scores = score(rows, np.full(5, 0.9))
    assert math.isnan(scores["auc"].value) and 'class "1"' in scores["auc"].undefined_because
    assert scores["accuracy"].value == 1 and scores["accuracy"].low == pytest.approx(
        0.5655, abs=1e-3
    )


def test_the_r2_of_a_constant_has_an_interval_that_holds_the_truth():
    rows = rows_with(np.random.default_rng(0).normal(size=200))
    draws = np.random.default_rng(1).normal(size=(200, 200))
    found = [score(replace(rows, y=y), np.full(200, 0.02))["r2"] for y in draws]
    covered = sum(each.low <= -(0.02**2) <= each.high for each in found)
    assert covered >= stats.binom.ppf(1e-4, 200, 0.95)


@pytest.mark.parametrize("rows", range(20, 30))
def test_a_class_with_every_row_right_is_still_uncertain(rows):
    table = rows_with([0] * rows + [1] * 7)
    found = score(table, np.full(rows + 7, 0.1))["balanced_accuracy"]
    assert found.standard_error == pytest.approx(math.hypot(1 / (rows + 2), 1 / 9) / 2)


def test_the_codes_of_the_units_do_not_matter():
    y, prediction = np.random.default_rng(0).normal(size=(2, 60))
    table, unit = rows_with(y), np.arange(60) // 3
    near, far = (score(replace(table, unit=step * unit), prediction)["r2"] for step in (2, 1000))
    assert near == far


def test_rank_correlation_is_spearmans_and_a_weight_acts_as_copies():
    rng = np.random.default_rng(0)
    y, copies = rng.normal(size=300).round(1), rng.integers(1, 4, 300)
    prediction = rng.normal(y).round()
    found = score(rows_with(y), prediction, copies.astype(float))["rank_correlation"]
    plain = stats.spearmanr(y.repeat(copies), prediction.repeat(copies)).statistic
    assert found.value == pytest.approx(plain)
    assert score(rows_with(y), np.ones(300))["rank_correlation"].value == pytest.approx(0)


def test_sensitivity_and_specificity_need_classes_or_a_threshold():
    rng = np.random.default_rng(0)
    chance = rng.random(300)
    rows = rows_with(rng.binomial(1, chance))
    called = (chance > 0.2).astype(float)
    plain = metrics.recall_score(rows.y, called, average=None)
    at_threshold = rows.task.scores(rows.y, chance, rows.unit, threshold=0.2)
    for found in (at_threshold, score(rows, called, scale="label")):
        assert [found["specificity"].value, found["sensitivity"].value] == pytest.approx(plain)
    assert "sensitivity" not in score(rows, chance)


@pytest.mark.parametrize("name", ["auc", "rank_correlation", "r2"])
def test_a_score_within_groups_ignores_their_differences_and_has_its_error(name):
    rng = np.random.default_rng(0)
    task = Task("binary", ("no", "yes")) if name == "auc" else Task("continuous")

    def drawn(rows, apart):
        group, noise = np.arange(rows) % 4, rng.normal(size=rows)
        # Half the rows of each group are high, so the AUC within a group is the same in all.
        y = (rng.random(rows) < 0.5).astype(int) if name == "auc" else rng.normal(size=rows)
        prediction = (y + noise) / 2 + apart * group
        y = y if name == "auc" else y + apart * group
        return task.scores(y, prediction, np.arange(rows), only=[name], within=group)[name]

    truth, found = drawn(100_000, 0), [drawn(400, 3) for _ in range(200)]
    values = np.array([each.value for each in found])
    assert values.mean() == pytest.approx(truth.value, abs=4 * values.std() * math.sqrt(0.009))
    error = np.mean([each.standard_error for each in found])
    assert error == pytest.approx(values.std(), rel=4 / math.sqrt(2 * 200))
