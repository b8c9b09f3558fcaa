import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from auditor.api.stats import StrongTerms, fit_ridge, loss_and_residual, prediction_from_margin


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(500, 8), (60, 200)])
@pytest.mark.parametrize(
    ("classes", "link"), [(0, "identity"), (0, "log"), (2, "logit"), (4, "logit")]
)
def test_it_matches_scikit_learn(classes, link, shape, weighted):
    rng = np.random.default_rng(0)
    x = rng.normal(1, size=shape).astype(np.float32)
    y = x[:, 0] - x[:, 1] + rng.normal(size=len(x))
    weights = rng.permutation(np.linspace(0.2, 1.8, len(x))) if weighted else None
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
        model = LogisticRegression(C=1 / 5, tol=1e-8, max_iter=1000).fit(x, y, weights)
        reference = model.predict_proba(x)[:, 1] if classes == 2 else model.predict_proba(x)
    elif link == "log":
        y = rng.poisson(np.exp(y / 4)).astype(float)
        model = PoissonRegressor(alpha=5 / len(x), tol=1e-8, max_iter=1000)
        reference = model.fit(x.astype(float), y, weights).predict(x)
    else:
        reference = Ridge(alpha=5).fit(x, y, weights).predict(x)
    ridge = fit_ridge(x, y, classes, link=link, weights=weights, penalty=5)
    ours = prediction_from_margin(ridge.margin(x), classes, link)
    # The solver stops within a few hundredths of a row's standard deviation.
    assert ours == pytest.approx(reference, abs=0.03 if link == "log" else 0.01, rel=0.01)


def test_the_evidence_shrinks_noise_and_keeps_signal():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 10)).astype(np.float32)

    def size(y, **penalty):
        return np.linalg.norm(fit_ridge(x, y, 2, **penalty).coefficients)

    # Noise is shrunk by 10 / χ², which is over a third unless χ²(10) > 30: once in 1,000.
    noise, signal = rng.integers(2, size=1000), rng.binomial(1, expit(2 * x[:, 0]))
    assert size(noise) < size(noise, penalty=1e-3) * 2 / 3
    assert size(signal) == pytest.approx(size(signal, penalty=1e-3), rel=0.1)


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_a_number_may_be_in_any_unit(unit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3)).astype(np.float32)
    y = rng.normal(5 + x[:, 0])
    expected = fit_ridge(x, y, 0).margin(x)
    assert fit_ridge(x, y * unit, 0).margin(x) / unit == pytest.approx(expected, abs=1e-4)


def test_strong_terms_are_picked_out_of_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 50)).astype(np.float32)
    truth = x[:, 7] + x[:, 3] * x[:, 20]
    terms, ridge = StrongTerms.fit(x, rng.normal(truth), 0)
    assert (terms.columns[0], terms.first[0], terms.second[0]) == (7, 3, 20)
    assert terms.design(x).shape[1] <= 4
    # Five parameters cost χ²(5) / n.
    assert np.mean((ridge.margin(terms.design(x))[:, 0] - truth) ** 2) < 50 / len(x)


def test_sampling_the_controls_of_a_rare_outcome_hardly_changes_the_penalty():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40_000, 30)).astype(np.float32)
    y = (x @ rng.normal(0, 0.1, 30) + rng.logistic(size=len(x)) > 4.5).astype(int)
    kept, weights = (y == 1) | (rng.random(len(y)) < 0.05), np.where(y, 1.0, 20.0)
    sampled = fit_ridge(x[kept], y[kept], 2, weights=weights[kept])
    # The events hold most of the information, and all are kept. Weights count for their mean.
    ratio = sampled.penalty * weights[kept].mean() / fit_ridge(x, y, 2).penalty
    assert 0.5 < ratio < 2.5


@pytest.mark.parametrize("classes", [2, 12])
def test_a_warm_start_and_a_rough_fit_end_near_the_optimum(classes):
    rng = np.random.default_rng(0)
    x = rng.normal(1, size=(2000, 6)).astype(np.float32)
    y = (x @ rng.normal(0, 0.5, (6, classes)) + rng.gumbel(size=(2000, classes))).argmax(axis=1)

    def loss(**options):
        ridge = fit_ridge(x, y, classes, penalty=1, **options)
        return loss_and_residual(ridge.margin(x), y, classes)[0] + (ridge.coefficients**2).sum() / 2

    # Sampling noise costs half a nat for each coefficient.
    noise = 6 * (classes - 1) / 2
    assert loss(start=fit_ridge(x[:, :3], y, classes)) == pytest.approx(loss(), abs=noise / 100)
    assert loss(rough=True) == pytest.approx(loss(), abs=noise / 100)
