import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from auditor.api.stats import Z_95, Estimate, Pooled


def normal_sites(rng, count, between, error):
    errors = error * np.exp(0.3 * rng.normal(size=count))
    values = rng.normal(0, np.hypot(between, errors))
    return [Estimate.normal(*pair) for pair in zip(values, errors, strict=True)]


def test_the_range_equals_that_of_a_plain_sum_over_both_parameters():
    values, errors = np.array([-0.3, 0.1, 0.2, 0.0, 0.4, -0.2]), np.linspace(0.15, 0.3, 6)
    mean, between = np.meshgrid(np.linspace(-2, 2, 401), np.linspace(0.002, 3, 750))
    spread = np.hypot(between[..., None], errors)
    # Sites this noisy and this alike leave the prior's scale as it was given.
    mass = stats.norm.pdf(values, mean[..., None], spread).prod(-1) * stats.t.pdf(between / 0.5, 3)
    pooled = Pooled.of(list(map(Estimate.normal, values, errors)))
    for end, share in ((pooled.next.low, 0.025), (pooled.next.high, 0.975)):
        below = np.average(special.ndtr((end - mean) / between), weights=mass)
        assert below == pytest.approx(share, abs=0.001)
    assert pooled.chance_below(pooled.next.low) == pytest.approx(0.025, abs=1e-4)
    assert pooled.next.low < pooled.mean.low < pooled.mean.high < pooled.next.high


@pytest.mark.parametrize("count", [3, 5, 30, 300])
@pytest.mark.parametrize("between", [0.3, 3.0])
def test_the_range_holds_the_next_site(count, between):
    rng = np.random.default_rng(count)
    ranges = [Pooled.of(normal_sites(rng, count, between, 0.1)).next for _ in range(100)]
    held = np.array([np.diff(special.ndtr(np.r_[r.low, r.high] / between))[0] for r in ranges])
    assert held.mean() > 0.94 - 3 * stats.sem(held)
    if count >= 5:
        assert np.mean([r.high - r.low for r in ranges]) < 2 * (2 * Z_95 * between)


def test_many_small_sites_with_rare_events_are_pooled_without_bias():
    rng, rows, rate = np.random.default_rng(1), 40, 0.03
    shares = [Estimate.share(rng.random(rows) < rate, np.arange(rows)) for _ in range(400)]
    assert any(each.value == 0 for each in shares)
    pooled = Pooled.of(shares, "logit", [rows] * 400)
    assert pooled.mean.value == pytest.approx(rate, abs=4 * np.sqrt(rate / rows / 400))


def test_shares_that_are_all_one_have_a_range_near_one():
    whole = Estimate.normal(1 - 1e-16, 0.005)
    assert 0.9 < Pooled.of([whole] * 5, "logit", [200] * 5).next.low < 1


def test_two_sites_give_a_prior_but_no_range():
    pooled = Pooled.of([Estimate.normal(0.2, 0.1), Estimate.normal(0.4, 0.1)])
    assert "3 sites" in pooled.next.undefined_because
    assert pooled.prior[0] == pytest.approx(0.3) and pooled.prior[1] > 0.1**2


def test_euroscore_gives_the_published_range(real_data):
    """Debray and others (2017), whose REML range is 0.679 to 0.868."""
    from benchmarks.checks.validation_references import euroscore

    pooled = euroscore(pd.read_csv(real_data / "euroscore" / "euroscore_meta.csv"))
    found = pooled.mean.value, pooled.mean.low, pooled.mean.high, pooled.next.low, pooled.next.high
    assert found == pytest.approx((0.789, 0.765, 0.811, 0.679, 0.868), abs=0.01)
