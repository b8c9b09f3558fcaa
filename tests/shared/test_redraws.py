import numpy as np
import pytest

from auditor_plugins.shared.redraws import Redraws, noise_weights

# The weight of a control and of a case, at each of three sites.
WEIGHTS = np.array([[1, 4, 10], [1, 1, 2]])
SHARES, RATE = np.array([0.2, 0.3, 0.5]), 0.1


def sample():
    """Exactly the rows that are expected of a population of 20,000."""
    counts = np.rint(20_000 * np.outer([1 - RATE, RATE], SHARES) / WEIGHTS).astype(int)
    y, site = np.divmod(np.repeat(np.arange(6), counts.ravel()), 3)
    return y, site, WEIGHTS[y, site].astype(float)


@pytest.mark.parametrize("power", [1, 2, 3, 4])
def test_moments_are_those_of_the_rows_of_each_class(power):
    y, site, weights = sample()
    redraws = Redraws.of(site, np.tile(SHARES, (len(y), 1)), weights, y)
    scores = weights[:, None] * (np.eye(3)[site] - SHARES)
    for own in (y == 0, y == 1):
        plain = (scores[own] ** power).mean(axis=0)
        assert redraws.moment(power)[own][0] == pytest.approx(plain, abs=1e-6)


def test_noise_weights_give_the_variance_of_each_sites_weighted_residuals():
    y, site, weights = sample()
    implied = weights * RATE * (1 - RATE) * noise_weights(weights, y, np.full(len(y), RATE), site)
    observed = (weights * (y - RATE)) ** 2
    assert np.bincount(site, implied) == pytest.approx(np.bincount(site, observed))
