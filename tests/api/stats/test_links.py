import numpy as np
import pytest
from scipy import stats

from auditor.api.stats import (
    apply_link,
    inverse_link,
    link_slope,
    log_probabilities,
    log_shares,
    loss_and_residual,
    margin_from_logs,
)


@pytest.mark.parametrize("link", ["identity", "logit", "log"])
def test_a_link_has_its_inverse_and_its_slope(link):
    margin = np.linspace(-4, 4, 9)
    mean = inverse_link(margin, link)
    assert apply_link(mean, link) == pytest.approx(margin)
    rise = (inverse_link(margin + 1e-6, link) - mean) / 1e-6
    assert link_slope(mean, link) == pytest.approx(rise, rel=1e-4)
    assert np.isfinite(apply_link(np.array([0, 1], np.float32), link)).all()
    assert np.isfinite(inverse_link(np.array([-1e4, 1e4]), link)).all()


@pytest.mark.parametrize(
    ("link", "family"),
    [("identity", stats.norm), ("logit", stats.bernoulli), ("log", stats.poisson)],
)
def test_the_loss_is_the_weighted_log_likelihood_up_to_a_constant(link, family):
    rng = np.random.default_rng(0)
    y, weights, margins = rng.integers(2, size=50), rng.random(50), rng.normal(size=(2, 50, 1))
    density = family.logpdf if link == "identity" else family.logpmf
    ours = [loss_and_residual(each, y, 0, link, weights)[0] for each in margins]
    plain = [-weights @ density(y, inverse_link(each[:, 0], link)) for each in margins]
    assert np.diff(ours) == pytest.approx(np.diff(plain))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_margin_of_the_shares_gives_them_back(classes):
    logs = log_shares(np.array([0, 0, 1]), classes, np.array([1.0, 2.0, 4.0]))
    counts = np.array([3.5, 4.5, 0.5])[:classes]
    assert np.exp(log_probabilities(margin_from_logs(logs[None])))[0] == pytest.approx(
        counts / counts.sum()
    )
