from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from auditor.neural.group_losses import WorstGroupLoss
from auditor.neural.invariance import VrexLoss
from auditor.neural.objective import Batch
from auditor.testing import make_context, make_dataset


def thinned(task, rows=4000):
    """The population, and a sample in which one of three sites kept a quarter of its low rows."""
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=rows), np.arange(rows) % 3
    y = {"binary": rng.normal(x) > 0.5, "continuous": rng.normal(x + 50)}[task]
    chance = np.where((site == 0) & (y <= np.median(1 * y)), 0.1, 1)
    frame = pd.DataFrame({"x": x, "site": site, "y": 1 * y})
    whole = make_dataset(frame, target="y", environment="site")
    return whole, replace(whole, weight=1 / chance).take(rng.random(rows) < chance)


def predict(method, train, test, **settings):
    context = make_context(device="cpu")
    model = context.method(method, **settings).fit(train, context)
    return model.predict(test.without_target())["prediction"], context.notes


@pytest.mark.parametrize("task", ["binary", "continuous"])
def test_weights_give_back_the_populations_relation(task):
    whole, sample = thinned(task)
    chance = np.where(sample.y <= np.median(whole.y), 0.3, 1)
    sample = replace(sample, weight=sample.weight / chance)
    sample = sample.take(np.random.default_rng(1).random(len(sample)) < chance)
    weighted, unweighted = (
        predict("mlp", each, whole)[0].mean() - whole.y.mean()
        for each in (sample, replace(sample, weight=None))
    )
    assert unweighted > 0.25 * whole.y.std()
    assert abs(weighted) < unweighted / 2


@pytest.mark.parametrize("method", ["irm", "groupdro", "dann"])
def test_only_the_ratios_of_weights_matter(method, monkeypatch):
    for loss in (VrexLoss.__base__, WorstGroupLoss):
        monkeypatch.setattr(loss, "schedule", replace(loss.schedule, steps=5))
    _, sample = thinned("binary", 300)
    sample = sample.take(sample.environment < 2)
    weights = sample.weight, 8 * sample.weight, None, np.full(len(sample), 3.0)
    each = [predict(method, replace(sample, weight=w), sample, steps=20)[0] for w in weights]
    assert (each[0] == each[1]).all() and (each[2] == each[3]).all()
    assert (each[0] != each[2]).any()


def test_sites_that_differ_only_in_their_sampling_differ_by_the_usual_chance():
    """By chance, the variance between three sites over its error is a χ² with 2 degrees."""
    rng, ratios = np.random.default_rng(0), []
    loss = VrexLoss(thinned("binary", 300)[0], 1)
    for _ in range(200):
        values, site = rng.normal(size=1500), np.arange(1500) % 3
        chance = np.where((site == 0) & (values < 0), 0.2, 1)
        kept = rng.random(1500) < chance
        values, site, weight = (torch.tensor(each[kept]) for each in (values, site, 1 / chance))
        between, error, _ = loss._analyse(values, Batch(values, values, site, weight))
        ratios.append(float(between / error))
    assert np.mean(ratios) == pytest.approx(2, abs=4 * np.std(ratios) / 200**0.5)
