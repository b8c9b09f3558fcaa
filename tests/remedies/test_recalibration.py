"""The three recalibrations, against scikit-learn, known truths and their own printed formulas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression

from auditor.api import Site, Training
from auditor.testing import make_context, make_dataset
from auditor_plugins.remedies import BaseRate, Recalibrate, RecalibrateLocally


def training(y, prediction, site=None, scale="mean", **roles):
    site = np.arange(len(y)) % 4 if site is None else site
    frame = pd.DataFrame({"y": y, "site": site, "x": np.random.default_rng(9).normal(size=len(y))})
    rows = make_dataset(frame, target="y", environment="site", units="rows", **roles)
    return Training(rows=rows, model="m", prediction=prediction, scale=scale, supplied=True)


def site_of(given, y=None):
    return Site(given.rows.without_target(), given.prediction, y)


def typed_in(formula, **values):
    return eval(formula, {"exp": np.exp, "ln": np.log, "max": np.maximum} | values)


def risks(rows, rng, shift=0.0):
    margin = 1.5 * rng.normal(size=rows)
    return rng.binomial(1, expit(margin + shift)), expit(margin)


def test_it_is_logistic_regression_on_the_log_odds_and_heeds_weights():
    rng = np.random.default_rng(0)
    y, p = risks(4000, rng, shift=-0.5)
    weights, margins = rng.uniform(0.2, 1.8, 4000), logit(p)[:, None]
    given = training(y, p)
    given = replace(given, rows=replace(given.rows, weight=weights))
    plain = LogisticRegression(C=1e9, tol=1e-8).fit(margins, y, weights).predict_proba(margins)
    fitted = Recalibrate().fit(given, make_context())
    np.testing.assert_allclose(fitted.predict(given.rows, p), plain[:, 1], atol=1e-3)


@pytest.mark.parametrize("kind", ["risk", "score", "label", "continuous", "count"])
def test_the_formula_gives_the_predictions(kind):
    rng = np.random.default_rng(0)
    y, p = risks(400, rng)
    given = {
        "risk": lambda: training(y, p),
        "score": lambda: training(y, 300 + 40 * logit(p), scale="score"),
        "label": lambda: training(y, 1.0 * (p > 0.5), scale="label"),
        "continuous": lambda: training(1000 - 50 * p + rng.normal(size=400), p),
        "count": lambda: training(rng.poisson(np.exp(4 * p - 2)), p, task="count"),
    }[kind]()
    fitted, values = Recalibrate().fit(given, make_context()), given.prediction
    expected = fitted.predict(given.rows, values)
    np.testing.assert_allclose(typed_in(fitted.formula(), p=values, s=values), expected, 1e-4, 1e-4)


def test_several_classes_get_back_their_true_probabilities_also_by_formula():
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(8000, 3))
    y = np.array(list("abc"))[(logs + rng.gumbel(size=logs.shape)).argmax(axis=1)]
    given = training(y, softmax(2 * logs + [1, 0, -1], axis=1))
    fitted = Recalibrate().fit(given, make_context())
    mended = fitted.predict(given.rows, given.prediction)
    # Three free coefficients leave an error of about √(3 × 0.2 / n) in a probability.
    assert (mended - softmax(logs, axis=1)).std() < 3 * np.sqrt(0.6 / 8000)
    inputs = {f"p{k + 1}": given.prediction[:, k] for k in range(3)}
    parts = fitted.formula().split("; ")[:-1]
    weights = np.column_stack([typed_in(part.partition(" = ")[2], **inputs) for part in parts])
    np.testing.assert_allclose(weights / weights.sum(axis=1, keepdims=True), mended, atol=1e-3)


def test_one_large_site_does_not_dominate_the_line_for_a_new_one():
    site = np.r_[np.zeros(9000, dtype=int), 1 + np.arange(3000) % 6]
    y, p = risks(len(site), np.random.default_rng(0), shift=-1.0 * (site > 0))
    given = training(y, p, site)
    middle = Recalibrate().fit(given, make_context()).predict(given.rows, np.array([0.5]))
    assert logit(middle[0]) < -0.5  # Pooling the rows gives −0.25.


@pytest.mark.parametrize("binary", [True, False])
def test_the_base_rate_is_found_from_rows_without_outcomes(binary):
    rng = np.random.default_rng(0)

    def drawn(level):
        y = rng.binomial(1, expit(level), 6000) if binary else level + rng.normal(size=6000)
        x = 2 * y + rng.normal(size=6000)
        return training(y, expit(2 * x - 2) if binary else 0.4 * x)

    new = drawn(-1.5)
    fitted = BaseRate().fit(drawn(0.0), make_context()).adapt(site_of(new))
    error = 3 * np.sqrt(2 / 6000) * (0.5 if binary else 1)
    assert fitted.predict(new.rows, new.prediction).mean() == pytest.approx(
        new.rows.y.mean(), abs=error
    )


@pytest.mark.parametrize(("shift", "outcomes", "tolerance"), [(-0.7, 10, 0.2), (2, 200, 0.6)])
def test_like_sites_lend_their_line_and_do_not_hold_back_an_unlike_one(shift, outcomes, tolerance):
    """Ten outcomes alone would leave a standard error of 0.8 in the intercept, and 200 of 0.2."""
    rng = np.random.default_rng(0)
    others = training(*risks(12_000, rng, -0.7), site=np.arange(12_000) % 20)
    fitted, new = (
        RecalibrateLocally().fit(others, make_context()),
        training(*risks(4000, rng, shift)),
    )
    found = []
    for _ in range(9):
        y = np.where(rng.permutation(4000) < outcomes, new.rows.y, np.nan)
        found.append(fitted.adapt(site_of(new, y)).predict(new.rows, np.array([0.5]))[0])
    assert logit(np.median(found)) == pytest.approx(shift, abs=tolerance)


def test_copies_of_a_subject_count_once():
    rng = np.random.default_rng(0)
    y, p = (np.repeat(each, 5) for each in risks(800, rng))
    others = training(y, p, site=np.arange(4000) // 1000)
    others = replace(others, rows=replace(others.rows, unit=np.arange(4000) // 5))
    fitted = RecalibrateLocally().fit(others, make_context())
    copies, once = (others.take(np.arange(0, 100, step)) for step in (1, 5))
    lines = [fitted.adapt(site_of(each, np.ones(len(each.rows)))).line for each in (copies, once)]
    np.testing.assert_allclose(*lines, atol=0.02)


def test_sites_adapted_together_get_the_lines_that_they_get_alone():
    rng = np.random.default_rng(0)
    y, p = risks(400, rng, shift=0.5)
    given = training(y, p)
    fitted = RecalibrateLocally().fit(given, make_context())
    rows = replace(given.rows.without_target(), weight=rng.lognormal(0, 0.5, 400))
    sites = [Site(rows, p, np.where(rng.permutation(400) < n, y, np.nan)) for n in (3, 0, 40, 400)]
    for together, site in zip(fitted.adapt_each(sites), sites, strict=True):
        np.testing.assert_allclose(together.line, fitted.adapt(site).line)
