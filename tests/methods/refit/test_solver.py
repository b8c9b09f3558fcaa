"""The solver against a plain IRLS that shares no code with it."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from auditor_plugins.shared.last_layer.arrays import to_device, to_host
from auditor_plugins.shared.last_layer.solver import FULL_TOLERANCE, TOLERANCE, Problem

MEANS = {"identity": lambda eta: eta, "logit": expit, "log": np.exp}
WEIGHTS = {"identity": np.ones_like, "logit": lambda mu: mu * (1 - mu), "log": lambda mu: mu}
PENALTIES = [300.0, 10.0, 1.0, 0.03]


def irls(features, terms, y, link, penalty):
    design = np.column_stack([np.ones(len(y)), terms, features])
    ridge = np.diag([0] * (1 + terms.shape[1]) + [penalty] * features.shape[1])
    mean = (y + y.mean()) / 2
    eta = {"identity": mean, "logit": np.log(abs(mean / (1 - mean))), "log": np.log(abs(mean))}[
        link
    ]
    for _ in range(200):
        mean = MEANS[link](eta)
        weight = WEIGHTS[link](mean)
        right = design.T @ (weight * eta + y - mean)
        coefficients = np.linalg.lstsq(design.T * weight @ design + ridge, right, rcond=1e-13)[0]
        step = design @ coefficients - eta
        if np.abs(step).max() < 1e-7:
            return coefficients
        eta = eta + step
    raise AssertionError("The reference did not converge.")


def draw(link, rows, columns, intercept=0.0, seed=0):
    random = np.random.default_rng(seed)
    z = random.normal(size=(rows, 2))
    features = 3 + random.normal(size=(rows, columns)) * random.uniform(0.2, 2, columns) + z[:, :1]
    features[:, 0], features[:, 1], features[:, 2] = 7.1, 0, features[:, 3]
    terms = np.column_stack([z, z.sum(axis=1)])
    mean = MEANS[link](intercept + 0.4 * (features[:, 4] - 3) + 0.4 * z[:, 1])
    noisy = {"identity": random.normal, "log": random.poisson}.get(link)
    return features, terms, (noisy(mean) if noisy else random.binomial(1, mean)).astype(float)


def solve(features, terms, y, link, **options):
    path = Problem(features, terms, y, link).solve(PENALTIES, **options)
    return path, path.linear_predictor(features, terms)


@pytest.mark.parametrize("link", MEANS)
@pytest.mark.parametrize(
    ("rows", "columns", "intercept"),
    [(300, 12, 0), (60, 150, 0), (1500, 30, -5)],
    ids=["tall", "wide", "rare"],
)
def test_agrees_with_irls_despite_constant_and_repeated_columns(link, rows, columns, intercept):
    features, terms, y = draw(link, rows, columns, intercept)
    path, eta = solve(features, terms, y, link)
    fresh = draw(link, rows, columns, intercept)
    fresh = [matrix + matrix[::-1] - matrix.mean(axis=0) for matrix in fresh[:2]]
    beyond = path.linear_predictor(*fresh)
    for column, penalty in enumerate(PENALTIES):
        reference = irls(features, terms, y, link, penalty)
        for found, (phi, b) in ((eta, (features, terms)), (beyond, fresh)):
            expected = np.column_stack([np.ones(rows), b, phi]) @ reference
            assert np.abs(found[:, column] - expected).max() < 1e-6
    assert MEANS[link](eta).mean(axis=0) == pytest.approx(y.mean(), abs=1e-8)


@pytest.mark.parametrize("link", MEANS)
def test_needs_neither_features_nor_terms(link):
    features, terms, y = draw(link, 100, 6)
    _, eta = solve(features[:, :2], terms[:, :0], y, link)
    assert MEANS[link](eta) == pytest.approx(y.mean())


def test_a_term_that_separates_the_classes_stays_finite():
    features, terms, _ = draw("logit", 200, 6)
    y = (terms[:, 0] > 0).astype(float)
    _, eta = solve(features, terms, y, "logit", term_penalty=0.01)
    assert np.abs(eta).max() < 200
    assert ((eta > 0) == y[:, None]).mean() > 0.98


def test_a_rank_is_a_ridge_on_the_leading_components():
    features, terms, y = draw("logit", 200, 12)
    centred = features - features.mean(axis=0)
    leading = centred @ np.linalg.svd(centred)[2][:3].T
    _, eta = solve(features, terms[:, :0], y, "logit", rank=3)
    assert eta == pytest.approx(solve(leading, terms[:, :0], y, "logit")[1], abs=1e-6)


@pytest.mark.parametrize("link", ["logit", "log"])
@pytest.mark.parametrize(("tolerance", "error"), [(FULL_TOLERANCE, 1e-6), (TOLERANCE, 0.01)])
def test_a_long_path_agrees_with_irls(link, tolerance, error):
    features, terms, y = draw(link, 300, 40)
    problem = Problem(features, terms, y, link)
    penalties = problem.penalties(50)
    eta = problem.solve(penalties, tolerance=tolerance).linear_predictor(features, terms)
    for column in (5, 24, 48):
        reference = irls(features, terms, y, link, float(penalties[column]))
        expected = np.column_stack([np.ones(len(y)), terms, features]) @ reference
        assert np.abs(eta[:, column] - expected).max() < error


def draw_classes(rows, columns, shares):
    features, terms, _ = draw("identity", rows, columns)
    random = np.random.default_rng(1)
    signal = np.column_stack([features[:, 4] - 3, terms[:, 1]])
    margins = np.log(shares) + signal @ random.normal(0, 0.6, (2, len(shares)))
    y = (margins + random.gumbel(size=margins.shape)).argmax(axis=1)
    return features, terms, np.eye(len(shares))[y]


def softmax_by_newton(features, terms, y, penalty):
    """With the whole Hessian."""
    design, classes = np.column_stack([np.ones(len(y)), terms, features]), y.shape[1]
    ridge = np.repeat([0] * (1 + terms.shape[1]) + [penalty] * features.shape[1], classes)
    theta = np.zeros(len(ridge))
    for _ in range(100):
        p = softmax(design @ theta.reshape(-1, classes), axis=1)
        rows = (design[:, :, None] * p[:, None]).reshape(len(y), -1)
        hessian = np.diag(ridge) - rows.T @ rows
        for k in range(classes):
            hessian[k::classes, k::classes] += design.T * p[:, k] @ design
        gradient = (design.T @ (y - p)).ravel() - ridge * theta
        step = np.linalg.lstsq(hessian, gradient, rcond=1e-12)[0]
        theta += step / max(1, np.abs(design @ step.reshape(-1, classes)).max() / 4)
        if np.abs(gradient).max() < 1e-9:
            return design @ theta.reshape(-1, classes)
    raise AssertionError("The reference did not converge.")


@pytest.mark.parametrize(
    ("rows", "columns", "shares"),
    [
        (300, 12, [0.5, 0.3, 0.2]),
        (50, 60, [0.4, 0.3, 0.3]),
        (900, 10, [0.9, 0.04, 0.03, 0.02, 0.01]),
    ],
    ids=["tall", "wide", "rare"],
)
def test_the_softmax_agrees_with_newton(rows, columns, shares):
    features, terms, y = draw_classes(rows, columns, shares)
    _, eta = solve(features, terms, y, "softmax")
    for column, penalty in enumerate(PENALTIES):
        expected = softmax_by_newton(features, terms, y, penalty)
        expected -= expected.mean(axis=1, keepdims=True)
        assert np.abs(eta[..., column] - expected).max() < 1e-6


def test_the_softmax_agrees_with_scikit_learn():
    features, terms, y = draw_classes(300, 12, [0.4, 0.3, 0.2, 0.1])
    path, _ = solve(features, terms[:, :0], y, "softmax")
    for column, penalty in enumerate(PENALTIES):
        theirs = LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-12)
        theirs.fit(features, y.argmax(axis=1))
        assert np.abs(path.beta[..., column] - theirs.coef_.T).max() < 1e-6


def test_an_absent_class_gets_no_probability_and_changes_little():
    features, terms, y = draw_classes(200, 8, [0.5, 0.3, 0.2])
    _, eta = solve(features, terms, np.column_stack([y, 0 * y[:, 0]]), "softmax", term_penalty=0.01)
    three = solve(features, terms, y, "softmax", term_penalty=0.01)[1]
    assert softmax(eta, axis=1)[:, :3] == pytest.approx(softmax(three, axis=1), abs=1e-5)


def test_cumulative_logits_agree_with_irls_on_a_row_for_each_cut():
    features, terms, latent = draw("identity", 300, 12)
    above = (latent[:, None] > [-1, 0, 0.5, 2]).astype(float)
    _, eta = solve(features, terms, above, "cumulative")
    stacked = np.repeat(features, 4, axis=0)
    free = np.column_stack([np.repeat(terms, 4, axis=0), np.tile(np.eye(4)[:, 1:], (300, 1))])
    for column, penalty in enumerate(PENALTIES):
        reference = irls(stacked, free, above.ravel(), "logit", penalty)
        expected = np.column_stack([np.ones(1200), free, stacked]) @ reference
        assert np.abs(eta[..., column].ravel() - expected).max() < 1e-6
    assert (np.diff(eta, axis=1) < 0).all()


@pytest.mark.parametrize("link", [*MEANS, "softmax", "cumulative"])
def test_tensors_give_the_path_of_arrays_and_stay_on_their_device(link):
    features, terms, y = draw_classes(100, 8, [0.5, 0.3, 0.2])
    y = {"softmax": y, "cumulative": 1 - y.cumsum(axis=1)[:, :2]}.get(link, y[:, 0])

    def margins(device):
        arrays = [to_device(each, device) for each in (features, terms, y)]
        problem = Problem(*arrays, link)
        return to_host(problem.solve(problem.penalties(50)).linear_predictor(*arrays[:2]))

    with torch.device("meta"):
        assert margins(torch.device("cpu")) == pytest.approx(margins(None), abs=1e-6)


def test_imports_nothing_but_numpy():
    code = "import sys, auditor_plugins.shared.last_layer.layer; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "numpy" in loaded.split()
    assert not {"auditor", "pandas", "scipy", "sklearn", "torch"} & set(loaded.split())
