from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from auditor.testing import make_context, make_dataset
from auditor_plugins.methods.remedies import expert_groups


def opposite_slopes(sizes, classes=0):
    """`marker` hints at the site, and the slope of x changes sign from one site to the next."""
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(len(sizes)), sizes)
    x, marker = rng.normal(size=len(site)), rng.normal(3.0 * site)
    y = rng.normal(x * (-1) ** site, 0.3)
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    frame = pd.DataFrame({"site": site, "x": x, "marker": marker, "y": y})
    return make_dataset(frame, target="y", environment="site")


def predict(id, data, rows=None):
    context = make_context()
    return context.method(id).fit(data, context).predict(rows or data)["prediction"], context


def test_it_finds_the_bayes_mixture_without_reading_the_environment():
    data = opposite_slopes([1500, 1000, 500])
    likelihood = -((data.x[["marker"]].to_numpy() - [0, 3, 6]) ** 2) / 2
    truth = softmax(likelihood + np.log([3, 2, 1]), axis=1) @ [1, -1, 1] * data.x["x"]
    blind = replace(data.without_target(), environment=np.zeros(len(data), dtype=int))
    assert np.mean((predict("experts", data, blind)[0] - truth) ** 2) < 0.005
    assert np.mean((predict("linear", data)[0] - truth) ** 2) > 0.5


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_get_probabilities(classes):
    data = opposite_slopes([400, 400], classes)
    chances = predict("experts", data)[0]
    chances = np.column_stack([1 - chances, chances]) if classes == 2 else chances
    assert chances.sum(axis=1) == pytest.approx(1)
    assert (chances.argmax(axis=1) == data.y).mean() > 0.7


@pytest.mark.parametrize(
    ("sizes", "most", "experts"),
    [
        ([60, 200, 100], 10, [2, 0, 1]),
        ([200, 30, 30], 10, [0, 1, 1]),
        ([200, 100, 10], 10, [0, 1, 1]),
        ([200, 100, 90, 80], 3, [0, 1, 2, 2]),
        ([200, 10], 10, [0, 0]),
        ([30, 30, 30], 10, [0, 0, 0]),
    ],
)
def test_small_environments_share_an_expert(sizes, most, experts):
    assert (expert_groups(opposite_slopes(sizes), most, 50) == np.repeat(experts, sizes)).all()


def test_with_one_expert_it_is_the_wrapped_method():
    data = opposite_slopes([200, 10])
    mixed, context = predict("experts", data)
    assert (mixed == predict("linear", data)[0]).all()
    assert 'same as "linear"' in context.notes[0]
