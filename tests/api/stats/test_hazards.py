"""Cox's likelihood against a plain loop, and the risk against known curves."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from auditor.api import FollowUp
from auditor.api.stats import Incidence
from auditor.api.stats.hazards import Baseline, RiskSets


def plain_loss(time, event, weights, margin):
    loss, hazard = 0.0, weights * np.exp(margin)
    for when in np.unique(time[event]):
        tied = event & (time == when)
        loss -= weights[tied] @ margin[tied]
        for gone in np.arange(tied.sum()) / tied.sum():
            at_risk = hazard[time >= when].sum() - gone * hazard[tied].sum()
            loss += weights[tied].mean() * np.log(at_risk)
    return loss


def draw(tied):
    rng = np.random.default_rng(0)
    time = rng.integers(8, size=40).astype(float) if tied else rng.random(40)
    return time, rng.random(40) < 0.6, rng.uniform(0.3, 3, 40), rng.normal(size=(40, 2))


@pytest.mark.parametrize("tied", [False, True])
def test_the_loss_and_its_derivatives_are_efrons(tied):
    time, event, weights, x = draw(tied)
    sets, beta = RiskSets(time, event, weights), np.array([0.7, -0.4])
    assert sets.loss_and_expected(x @ beta)[0] == pytest.approx(
        plain_loss(time, event, weights, x @ beta)
    )

    def slope(beta):
        return x.T @ (sets.loss_and_expected(x @ beta)[1] - weights * event)

    plain = approx_fprime(beta, lambda each: plain_loss(time, event, weights, x @ each))
    assert slope(beta) == pytest.approx(plain, abs=1e-4)
    assert sets.information(x, x @ beta) == pytest.approx(approx_fprime(beta, slope), abs=1e-4)
    assert sets.scores(x, x @ beta).sum(axis=0) == pytest.approx(-slope(beta))


def test_a_rows_score_is_what_its_weight_adds_to_the_slope():
    time, event, weights, x = draw(tied=False)

    def slope(weights):
        expected = RiskSets(time, event, weights).loss_and_expected(x[:, 0])[1]
        return x.T @ (weights * event - expected)

    wanted = (approx_fprime(weights, slope) * weights).T
    assert RiskSets(time, event, weights).scores(x, x[:, 0]) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("causes", [1, 2])
def test_with_no_inputs_the_risk_is_aalen_and_johansens_even_in_whole_years(causes):
    rng = np.random.default_rng(0)
    times = rng.exponential([[8], [4], [3]], (3, 5000))[: causes + 1]
    time, status, weights = (
        np.ceil(times.min(axis=0)),
        times.argmin(axis=0),
        rng.uniform(1, 3, 5000),
    )
    margins = np.zeros((5000, causes))
    baseline = Baseline.fit(FollowUp(time, status, 4.0), margins, weights, 5)
    wanted = Incidence(time, status, np.arange(5000), weights).at(4).value
    assert baseline.risk(margins[:1]) == pytest.approx([wanted], abs=1e-3)


def test_the_risk_is_the_cumulative_incidence_under_constant_hazards():
    event, other = 0.5 * np.exp(1), 0.8 * np.exp(-0.5)
    risk = Baseline(np.tile([0.05, 0.08], (10, 1))).risk(np.array([[1, -0.5], [1e4, 0], [-1e4, 0]]))
    assert risk == pytest.approx([event / (event + other) * (1 - np.exp(-event - other)), 1, 0])
