import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from auditor.api import Estimate, Estimator
from auditor.api.decomposition import TERM_WEIGHTS, _never_negative, _sum_with_bias, decompose
from auditor.testing import SCENARIOS, make_context, make_dataset
from auditor_plugins.estimators.crossfit import Crossfit
from benchmarks.checks.truths import decomposition as known_terms
from benchmarks.checks.truths._world import World
from checks.decomposition.known_models import as_predictions, cells, draw, exact_terms, gaussian

ESTIMATORS = ("crossfit", "knn")
BIAS = 0.005


class ShiftsOnly(Estimator):
    """As a third party would write it, with no `decompose`."""

    def estimate(self, sample, context):
        return Crossfit().estimate(sample, context)


def terms(frame, predictions, estimator="crossfit", **roles):
    context = make_context(estimator="crossfit" if estimator == "third party" else estimator)
    if estimator == "third party":
        context.estimator = ShiftsOnly
    data = make_dataset(frame, target="y", environment="e", **roles)
    return decompose(predictions, data, "id", context)


def values(found, names):
    return {name: found[name].value for name in names}


def assert_near(found, truth, largest_error):
    """Within four standard errors, which must be small, and the estimator's bias."""
    for name, exact in truth.items():
        error = found[name].standard_error
        assert error < largest_error, name
        assert found[name].value == pytest.approx(exact, abs=4 * error + BIAS), name


def total(found):
    return sum(weight * found[name].value for name, weight in TERM_WEIGHTS.items())


@pytest.mark.parametrize("estimator", [*ESTIMATORS, "third party"])
def test_class_terms_match_the_exact_ones(estimator):
    frame = draw(cells(), 12_000, 1)
    known = as_predictions(0.2 + 0.6 * frame.a.to_numpy(), frame[[*"ab"]].to_numpy(), fits=2)
    found = terms(frame, known, estimator)
    truth = exact_terms(cells().assign(p=lambda table: table.a))
    assert_near(found, truth, largest_error=0.015)
    assert total(found) == pytest.approx(mutual_info_score(frame.y, frame.a) / np.log(2), abs=0.01)
    assert abs(truth["environment_information"]) > 0.04, "the four halves do not cancel here"


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_numeric_terms_match_the_exact_ones(estimator):
    frame, truth = gaussian(20_000, 2)
    found = terms(
        frame, as_predictions(frame.a.to_numpy(), frame[[*"ab"]].to_numpy(), 4), estimator
    )
    assert_near(found, truth, largest_error=0.015)
    assert total(found) == pytest.approx(found["predictive_information"].value, abs=1e-3)


def test_a_third_party_estimator_takes_a_numeric_target_in_bands():
    frame, truth = gaussian(400, 3)
    found = terms(frame, as_predictions(frame.a.to_numpy(), fits=1), "third party")
    assert_near(found, {"label_shift": truth["label_shift"]}, largest_error=0.05)
    assert all(found[name].value >= 0 for name in TERM_WEIGHTS)


def test_each_fit_has_its_own_coordinates():
    frame, _ = gaussian(2000, 4)
    plain = frame[[*"ab"]].to_numpy()
    turned = np.vstack([plain[:1000], plain[1000:] @ [[0, -5], [5, 0]] + 3])
    one, other = (terms(frame, as_predictions(frame.a.to_numpy(), phi)) for phi in (plain, turned))
    assert values(one, one) == pytest.approx(values(other, one), abs=0.01)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("target", ["binary", "multiclass", "count"])
def test_near_copies_of_unrelated_subjects_show_nothing(estimator, target):
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.normal(size=(300, 3))).add_prefix("x")
    y = (
        rng.poisson(1, 300)
        if target == "count"
        else rng.integers(2 + (target != "binary"), size=300)
    )
    frame = frame.assign(y=y, e=rng.integers(3, size=300), subject=range(300))
    frame = frame.loc[frame.index.repeat(4)].reset_index(drop=True)
    x = frame.filter(like="x").to_numpy() + rng.normal(0, 0.01, (1200, 3))
    chances = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    prediction = chances if target == "multiclass" else chances[:, 0]
    found = terms(frame, as_predictions(prediction, x), estimator, subject="subject", task=target)
    # knn is blind on so few subjects, and gives no bounds.
    assert not any(found[name].low > 0.005 for name in TERM_WEIGHTS)
    assert max(found[name].value for name in TERM_WEIGHTS) < 0.1
    assert min(found[name].value for name in TERM_WEIGHTS) >= 0
    assert total(found) == pytest.approx(found["predictive_information"].value, abs=1e-3)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_constant_prediction_carries_nothing(estimator):
    frame = draw(cells(), 1000, 6)
    found = terms(frame, as_predictions(np.full(1000, 0.3), np.ones((1000, 4))), estimator)
    assert found["predictive_information"].value < 0.005
    assert found["conditional_informativeness"].low == 0


def test_one_environment_or_one_class_in_each_fit():
    frame = draw(cells(), 600, 7).assign(e=np.repeat([0, 1], 300))
    frame.loc[:299, "y"] = 1
    found = terms(frame, as_predictions(0.2 + 0.6 * frame.a.to_numpy()))
    halves = ("variation", "label_shift", "feature_shift", "concept_shift")
    assert all("one environment" in found[name].undefined_because for name in halves)
    second = mutual_info_score(frame.y[300:], frame.a[300:]) / np.log(2)
    assert found["predictive_information"].value == pytest.approx(second / 2, abs=0.01)


@pytest.mark.parametrize(
    ("rows", "features", "extra", "reason"),
    [
        (40, 1.0, {}, "fewer than"),
        (200, np.nan, {}, "NaN"),
        (200, 1.0, {"scale": "score"}, "class"),
    ],
)
def test_what_cannot_be_decomposed_says_why(rows, features, extra, reason):
    known = as_predictions(np.linspace(0, 1, rows), np.full((rows, 2), features), **extra)
    for estimate in terms(draw(cells(), rows, 8), known).values():
        assert math.isnan(estimate.value) and reason in estimate.undefined_because


def test_noise_averages_away_and_an_allowance_for_bias_does_not():
    each = Estimate(1.0, 1 - 0.196 - 0.05, 1 + 0.196, n=10, standard_error=0.1)
    mean = _sum_with_bias([each / 4] * 4)
    assert (mean.value, mean.low, mean.high, mean.n) == pytest.approx((1, 0.852, 1.098, 40), 1e-5)


def test_raising_a_negative_term_neither_makes_nor_hides_a_gap():
    names = ["predictive_information", *TERM_WEIGHTS]
    raw = dict(zip(names, [0.30, 0.2, -0.02, 0.05, 0.04, -0.01, 0.01], strict=True))
    before = {name: Estimate(v, v - 0.04, v + 0.04, standard_error=0.02) for name, v in raw.items()}
    after = _never_negative(before)
    assert all(0 <= e.low <= e.value <= e.high for e in after.values())
    gap = total(after) - after["predictive_information"].value
    assert gap == pytest.approx(total(before) - 0.30, abs=1e-6)


def test_a_link_too_weak_to_learn_from_a_few_subjects_is_within_the_interval():
    rng, covered = np.random.default_rng(0), 0
    truth = 1 - stats.entropy([0.42, 0.58], base=2)
    for _ in range(20):
        a = rng.integers(2, size=250)
        frame = pd.DataFrame({"a": a, "e": rng.integers(2, size=250), "who": range(250)})
        frame["y"] = rng.binomial(1, 0.42 + 0.16 * a)
        frame = frame.loc[frame.index.repeat(4)].reset_index(drop=True)
        known = as_predictions(0.2 + 0.6 * frame.a.to_numpy(), frame[["a"]].to_numpy(), fits=5)
        found = terms(frame, known, subject="who")["predictive_information"]
        covered += found.low <= truth <= found.high
    assert covered >= stats.binom.ppf(1e-3, 20, 0.95)


def test_a_product_whose_sign_follows_the_environment_is_found_in_small_fits():
    world = World(SCENARIOS["binary, product interaction"], 1000, columns=2)
    found = known_terms.estimate(world, 0)[2]["concept_shift"]
    assert 0 < found.low < known_terms.truth(world)["concept_shift"]
