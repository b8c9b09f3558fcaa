from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from auditor.testing import make_context, make_dataset, unequal_sample
from auditor_plugins.methods.remedies.profiles import Profiles


def sites(site, **columns):
    frame = pd.DataFrame({"site": site, "y": np.arange(len(site)) / 7} | columns)
    return make_dataset(frame, target="y", environment="site")


def test_statistics_stand_in_for_a_hidden_confounder():
    rng, context = np.random.default_rng(0), make_context()
    site = np.repeat(np.arange(4), 2000)
    u = rng.normal(np.array([-2, 2, 0, 4])[site])
    x = rng.normal(0.3 * u)
    data = sites(site, x=x, y=rng.normal(x - 2 * u))
    train, test = data.take(site < 2), data.take(site >= 2)
    plain, remedied = (
        context.method(id).fit(train, context).predict(test.without_target())["prediction"]
        for id in ("linear", "envstats")
    )
    # Knowing an environment's mean of U leaves 1 + 4 / 1.09 = 4.67.
    assert np.mean((remedied - test.y) ** 2) < 5.5 < 20 < np.mean((plain - test.y) ** 2)
    slope = np.polyfit(test.x["x"][:2000], remedied[:2000], 1)[0]
    assert slope == pytest.approx(1 - 2 * 0.3 / 1.09, abs=0.1)


def test_only_statistics_that_differ_are_kept():
    rng = np.random.default_rng(0)
    site = np.arange(3000) % 3
    level = np.where(rng.random(3000) < 0.2 + 0.2 * site, "a", "b")
    data = sites(site, noise=rng.normal(size=3000), wide=rng.normal(0, 1 + site), level=level)
    kept = {(each.kind, each.column) for each in Profiles.fit(data, 50).statistics}
    assert kept == {
        ("SD", 1),
        ("lower quartile", 1),
        ("upper quartile", 1),
        ("mean", 2),
        ("mean", 3),
    }
    assert len(Profiles.fit(data, 2).statistics) == 2


@pytest.mark.parametrize("trained_on", [1, 3])
def test_with_nothing_that_differs_it_is_the_wrapped_method(trained_on):
    site, context = np.arange(600) % 3, make_context()
    data = sites(site, x=np.random.default_rng(0).normal(size=600), blank=np.nan, constant=1)
    plain, remedied = (
        context.method(id).fit(data.take(site < trained_on), context).predict(data)["prediction"]
        for id in ("linear", "envstats")
    )
    assert (plain == remedied).all()
    assert 'same as "linear"' in context.notes[0]


def test_a_known_environment_keeps_its_values_and_a_tiny_new_one_is_pulled_in():
    site = np.repeat(np.arange(3), 2000)
    data = sites(site, x=np.random.default_rng(0).normal(0.3 * site))
    profiles = Profiles.fit(data.take(site < 2), 1)
    assert profiles.statistics[0].kind == "mean"

    def appended(rows):
        return profiles.appended_to(data.take(rows)).x.iloc[0, -1]

    assert appended(np.array([5])) == appended(site == 0)
    assert appended(site == 2) == pytest.approx(0.45, abs=0.07)
    extreme = np.array([4000 + data.x["x"][4000:].argmax()])
    assert 0 < appended(extreme) < 0.3


def test_sites_that_differ_only_in_sampling_have_no_statistic():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=6000), "site": np.arange(6000) % 3})
    frame["y"] = frame["x"] + rng.normal(size=6000) > 1
    sample = unequal_sample(frame, 1 - 0.75 * ((frame["site"] == 0) & ~frame["y"]))
    data = make_dataset(sample, target="y", environment="site", weight="weight")
    assert not Profiles.fit(data, 50).statistics
    assert Profiles.fit(replace(data, weight=None), 50).statistics
