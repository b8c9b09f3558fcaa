"""All folds at once, against a problem of its own for each fold."""

import numpy as np
import pytest

from auditor_plugins.shared.last_layer.links import means_and_losses
from auditor_plugins.shared.last_layer.solver import Problem
from auditor_plugins.shared.last_layer.validation import CrossValidation
from benchmarks.gpu.cohort import draw
from benchmarks.races.refit import MOST_WAITS, waits_of_a_refit


def fold_by_fold(arrays, link, weights, folds, penalties, rank):
    features, terms, y = arrays
    total = 0
    for held in folds:
        rest = np.setdiff1d(np.arange(len(y)), held)
        problem = Problem(features[rest], terms[rest], y[rest], link, weights[rest])
        # A problem gives its own rows' weights a mean of 1.
        scale = weights[rest].mean()
        path = problem.solve(penalties / scale, 0.01 / scale, rank)
        margins = path.linear_predictor(features[held], terms[held])
        margins = margins.reshape(len(held), -1, len(penalties)).T
        losses = means_and_losses(margins, y[held].reshape(len(held), -1).T, link)[1]
        total += losses.sum(axis=1) @ weights[held]
    return total


@pytest.mark.parametrize("link", ["identity", "logit", "log", "softmax", "cumulative"])
@pytest.mark.parametrize("shape", [(300, 12), (70, 90)], ids=["tall", "wide"])
def test_the_search_finds_the_best_of_the_whole_grid(link, shape):
    features, terms, y = draw(*shape, link)
    arrays, rows = (features, terms[:, [0, 5]], y), len(y)
    weights = np.linspace(0.5, 1.5, rows)
    folds = [np.arange(first, rows, 4) for first in range(3)]
    problem = Problem(*arrays, link, weights)
    penalties, ranks = problem.penalties(24), [4, len(problem.spectrum)]
    searched = CrossValidation(problem, folds).search(penalties, 0.01, ranks)
    for found, rank in zip(searched, ranks, strict=True):
        expected = fold_by_fold(arrays, link, weights, folds, penalties, rank)
        rivals = found < 2 * found.min()
        assert found[rivals] == pytest.approx(expected[rivals], rel=1e-3)
        assert expected[found.argmin()] == pytest.approx(expected.min(), rel=1e-4)


def test_the_search_finds_a_signal_that_outliers_hide_from_least_squares():
    random = np.random.default_rng(0)
    features = random.normal(size=(400, 6)) * [3000, 3000, 3000, 3000, 3000, 1]
    y = (features[:, 5] + random.logistic(size=400) / 4 > 0).astype(float)
    features[0, 5] *= 300
    problem = Problem(features, features[:, :0], y, "logit")
    validation = CrossValidation(problem, np.arange(400).reshape(5, -1))
    penalties = problem.penalties(24)
    squares = validation.squares(problem.y, penalties / problem.null_curvature, 0, [6])
    assert squares.min() > 0.98 * squares[0, 0, 0]
    losses = validation.search(penalties, 0.01, [6])
    assert losses.min() < 0.5 * losses[0, 0]


def test_only_a_rank_that_a_larger_one_clearly_beats_is_passed_over():
    random = np.random.default_rng(0)
    features = random.normal(size=(1000, 20)) * 0.8 ** np.arange(20)
    y = (6 * features[:, 6] + random.logistic(size=1000) > 0).astype(float)
    problem = Problem(features, features[:, :0], y, "logit")
    whole, pruned = (
        CrossValidation(problem, np.arange(1000).reshape(5, -1))
        .search(problem.penalties(24), 0.01, [4, 10, 20], margin)
        .min(axis=1)
        for margin in (np.inf, 0.05)
    )
    assert whole[0] > 1.05 * whole[1]
    assert pruned == pytest.approx([np.inf, *whole[1:]], rel=1e-4)


def test_many_classes_reach_the_same_losses_from_a_pilot():
    features, terms, latent = draw(200, 8, "identity")
    y = np.eye(6)[latent.argsort().argsort() * 6 // 200]
    arrays, weights, folds = (features, terms[:, :1], y), np.ones(200), [np.arange(0, 200, 4)]
    penalties = np.array([30.0, 3.0, 0.3])
    validation = CrossValidation(Problem(*arrays, "softmax"), folds)
    expected = fold_by_fold(arrays, "softmax", weights, folds, penalties, 8)
    assert validation.losses(penalties, 0.01, np.full(3, 8)) == pytest.approx(expected, rel=1e-3)


def test_a_refit_seldom_waits_for_its_device():
    assert 0 < waits_of_a_refit() < MOST_WAITS
