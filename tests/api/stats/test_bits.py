import numpy as np
import pytest
from scipy import stats

from auditor.api.stats import BITS_PER_NAT, bounded_bits, entropy, near_normal


def test_entropy_is_in_bits_and_ignores_unused_codes():
    assert entropy(np.array([0, 0, 3, 7])) == pytest.approx(1.5)


def test_a_gain_is_in_bits_and_a_mistake_costs_at_most_ten():
    gains = bounded_bits(np.array([0, 1, -np.inf]))
    assert gains == pytest.approx([0, BITS_PER_NAT, np.log2(0.001)], abs=1e-3)


def test_only_a_skewed_number_is_reshaped():
    bell = stats.t.ppf(np.linspace(0.001, 0.999, 500), 30)
    assert near_normal(5 + 2 * bell) == pytest.approx(bell / bell.std())
    reshaped = near_normal(np.exp(bell))
    assert (np.diff(reshaped) > 0).all() and abs(stats.skew(reshaped)) < 1e-6
    assert not near_normal(np.ones(5)).any()
