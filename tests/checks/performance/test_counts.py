"""A lower mean count lowers R² and rank correlation, and is no drop."""

import numpy as np
import pytest

from checks.performance.test_performance import own, performance, sites


def counts(rows, names="ABC", rates=None):
    """With each row's true mean, which `rates` multiply by site."""
    frame, _, rng = sites(rows, names)
    mean = np.exp(0.6 * frame.x) * frame.site.map(rates or {"C": 2.5}).fillna(1)
    return frame.assign(y=rng.poisson(mean)), mean, rng


def finding(frame, predicted, holdout=()):
    return own(frame, predicted, holdout=holdout, task="count").findings[0]


@pytest.mark.parametrize("holdout", [(), ("A", "B")])
def test_an_exact_model_is_clear_where_counts_are_lower(holdout):
    frame, mean, _ = counts(750_000)
    found = finding(frame, mean, holdout)
    assert found.outcome == "clear" and "beyond what lower counts alone bring" in found.brief
    assert "at the same mean count" in found.message


def test_overdispersed_counts_at_many_rates_are_no_concern():
    frame, mean, rng = counts(30_000, "ABCDEF", {"A": 0.1, "B": 0.2, "C": 0.5, "D": 2, "E": 4})
    frame["y"] = rng.poisson(mean * rng.gamma(3, 1 / 3, len(frame)))
    assert finding(frame, mean).outcome != "concern"


def test_a_trained_model_does_not_drop_where_counts_are_lower():
    frame, mean, _ = counts(12_000, rates={"A": 0.3})
    section = performance(frame.assign(x=mean), target="y", environment="site", task="count")
    assert section.findings[0].outcome != "concern"


def test_a_site_whose_counts_are_underestimated_does_not_make_the_others_drop():
    frame, _, _ = counts(30_000, rates={"A": 0.2, "B": 0.2, "C": 0.35})
    assert not {"A", "B"} & set(finding(frame, 0.2 * np.exp(0.6 * frame.x)).places)


def test_a_real_loss_where_counts_are_lower_is_still_a_drop():
    frame, mean, rng = counts(15_000)
    noise = np.exp(0.6 * (frame.site == "A") * rng.normal(size=len(frame)))
    found = finding(frame, mean * noise)
    assert found.outcome == "concern" and found.places == ("A",)


def test_steady_counts_are_not_thinned_into_noise_that_would_excuse_a_drop():
    frame, away, rng = sites(4000)
    mean = 100 + 5 * frame.x - 30 * away
    frame["y"] = (mean + rng.normal(size=4000) * np.where(away, 3, 1)).round()
    assert finding(frame, mean, ("B",)).outcome == "concern"
