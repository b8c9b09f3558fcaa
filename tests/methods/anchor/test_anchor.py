from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from auditor.api import Encoder
from auditor.testing import make_context, make_dataset
from auditor_plugins.methods.anchor import Anchor, AnchorSettings
from auditor_plugins.methods.linear import Linear


def sites(shifts, rows=400, classes=0):
    """A hidden cause moves both x and y, and each site shifts x alone."""
    rng, site = np.random.default_rng(0), np.repeat(np.arange(len(shifts)), rows)
    hidden, other, noise, error = rng.normal(size=(4, len(site)))
    x = np.array(shifts)[site] + hidden + 0.5 * noise
    y = 0.3 * x + 2 * hidden + other + 0.5 * error
    if classes:
        y = pd.qcut(y, classes, labels=list("abc"[:classes])).astype(str)
    frame = pd.DataFrame({"x": x, "other": other, "site": site, "y": y})
    return make_dataset(frame, target="y", environment="site", units="rows")


def predicted(data, **settings):
    return Anchor(AnchorSettings(**settings)).fit(data, make_context()).predict(data)["prediction"]


def design(data):
    x = Encoder.fit(data.x).transform(data.x).astype(float)
    anchors = np.eye(len(data.environments))[data.environment]
    return x - x.mean(axis=0), anchors @ np.linalg.pinv(anchors)


def test_it_is_least_squares_on_the_papers_modified_rows():
    data = sites([-1, 0, 2], rows=50)
    x, projection = design(data)
    modify = np.eye(len(x)) + (np.sqrt(7) - 1) * projection
    beta = np.linalg.lstsq(modify @ x, modify @ (data.y - data.y.mean()))[0]
    wanted = data.y.mean() + x @ beta
    np.testing.assert_allclose(predicted(data, strength=7, penalty=1e-9), wanted, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_minimise_the_stated_loss(classes):
    data = sites([-1, 0, 2], rows=50, classes=classes)
    x, projection = design(data)
    shown = slice(None) if classes > 2 else slice(1, None)
    truth, plain = np.eye(classes)[data.y], predicted(data, strength=1, penalty=1)

    def chances(values):
        margin = x @ values[:2] + values[2]
        return softmax(margin if classes > 2 else np.hstack([0 * margin, margin]), axis=1)

    def loss(flat):
        values = flat.reshape(3, -1)
        p, ridge = chances(values), (values[:2] ** 2).sum() + 0.05 * (values[2] ** 2).sum()
        between = ((projection @ (truth - p)[:, shown]) ** 2).sum() / (plain * (1 - plain)).mean()
        return -(truth * np.log(p)).sum() + (6 * between + ridge) / 2

    best = minimize(loss, np.zeros(3 * truth[:, shown].shape[1])).x.reshape(3, -1)
    wanted = chances(best)[:, shown].squeeze()
    np.testing.assert_allclose(predicted(data, strength=7, penalty=1), wanted, atol=1e-3)


@pytest.mark.parametrize("classes", [0, 2])
def test_its_own_strength_beats_the_linear_model_under_a_larger_shift(classes):
    data = sites([-1, -0.5, 0, 0.5, 1, 4], classes=classes)
    train, new = data.take(data.environment < 5), data.take(data.environment == 5)
    anchor, linear = (
        data.task.loss(new.y, method.fit(train, make_context()).predict(new)["prediction"]).mean()
        for method in (Anchor(), Linear())
    )
    assert anchor < 0.6 * linear


def test_identical_sites_leave_it_near_the_linear_model():
    data = sites([0, 0, 0, 0])
    linear = Linear().fit(data, make_context()).predict(data)["prediction"]
    assert np.std(predicted(data) - linear) < 3 * data.y.std() / np.sqrt(len(data))


def test_a_weight_of_two_is_a_row_twice():
    data = sites([-1, 0, 2], rows=50)
    twice = np.arange(150) % 3 == 0
    method = Anchor(AnchorSettings(strength=5, penalty=1e-9))
    weighted, repeated = (
        method.fit(rows, make_context()).predict(data)["prediction"]
        for rows in (replace(data, weight=1.0 + twice), data.take(np.r_[:150, 0:150:3]))
    )
    np.testing.assert_allclose(weighted, repeated, atol=1e-4)


@pytest.mark.parametrize(("count", "words"), [(1, "plain linear"), (2, "too few to choose")])
def test_few_environments_are_noted(count, words):
    data, context = sites([-1, 0, 2], rows=50), make_context()
    Anchor().fit(data.take(data.environment < count), context)
    assert words in context.notes[0]
