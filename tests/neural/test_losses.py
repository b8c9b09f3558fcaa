import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import mean_poisson_deviance

from auditor.neural.group_losses import WorstGroupLoss
from auditor.neural.invariance import IrmLoss, VrexLoss
from auditor.neural.objective import Batch
from auditor.testing import make_dataset

LATE = 1000


def batch(site, y, scores, **roles):
    frame = pd.DataFrame({"site": site, "y": y, "x": scores})
    data = make_dataset(frame, target="y", environment="site", **roles)
    tensors = torch.tensor(scores)[:, None], torch.tensor(y).double()
    return data, Batch(*tensors, torch.tensor(data.environment), step=LATE)


def test_the_penalties_are_the_published_ones_less_the_reach_of_chance():
    rng = np.random.default_rng(0)
    site, y = np.arange(4000) % 2, rng.integers(2, size=4000)
    scores = rng.normal((2 * y - 1) * 2.0 * site)
    data, rows = batch(site, y, scores)
    losses = np.logaddexp(0, scores) - y * scores
    risks = [losses[site == e].mean() for e in (0, 1)]
    each = (expit(scores) - y) * scores
    slopes = np.array([each[site == e].mean() for e in (0, 1)])

    def chance(values):
        return (1 + 3 * 2**0.5) * np.mean([values[site == e].var(ddof=1) for e in (0, 1)]) / 4000

    assert VrexLoss(data, 9).training_loss(rows).item() == pytest.approx(
        (np.mean(risks) + 9 * (np.var(risks) - chance(losses))) / 10
    )
    assert IrmLoss(data, 9).penalty(rows).item() == pytest.approx(
        np.mean(slopes**2) - chance(each), abs=1e-8
    )


@pytest.mark.parametrize("spread", [0, 0.5])
def test_chance_differences_among_many_environments_are_not_penalised(spread):
    rng = np.random.default_rng(0)
    site, means = np.arange(4000) % 400, rng.normal(0, spread, 400)
    values = rng.normal(means[site])
    data, rows = batch(site, values, values)
    # The plain variance would be 0.1 too high.
    found = VrexLoss(data, 1).variance_between(rows.scores[:, 0], rows)
    # The standard error of a variance of 400 means, each with a noise variance of 0.1.
    error = np.sqrt((4 * spread**2 * 0.1 + 2 * 0.1**2) / 400)
    assert found.item() == pytest.approx(means.var(), abs=4 * error if spread else 1e-9)


def test_counts_are_compared_by_their_deviance():
    rng = np.random.default_rng(0)
    y, scores = rng.poisson(3, 100), rng.normal(1, 0.2, 100)
    data, rows = batch(np.arange(100) % 2, y, scores, task="count")
    half = VrexLoss(data, 1).row_losses(rows.scores, rows.y).mean().item()
    assert 2 * half == pytest.approx(mean_poisson_deviance(y, np.exp(scores)))


def test_weight_goes_to_the_worst_environment_and_not_to_a_few_unlucky_rows():
    site = np.repeat([0, 1, 2], [1000, 500, 5])
    errors = np.array([1.0, 2.0, 2.5])[site]
    data, rows = batch(site, np.linspace(0, 1, len(site)), np.linspace(0, 1, len(site)) + errors)
    loss = WorstGroupLoss(data.task, data.environment, rate=0.3)
    values = [loss.training_loss(rows).item() for _ in range(50)]
    assert values[0] < 1.5
    assert values[-1] == pytest.approx(2**2 / 2, abs=0.05)
    assert loss.validation_loss(rows).item() == pytest.approx(values[-1], abs=0.01)
