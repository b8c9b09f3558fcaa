"""Harm that an average over classes, or an R² near 1, would hide."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from checks.performance.test_performance import own, sites
from sample_tables import measure


def classes(kept):
    """Eight classes. In site B the last one's input keeps this correlation with its cause."""
    frame, away, rng = sites(16_000)
    inputs = rng.normal(size=(len(frame), 8))
    causes = inputs.copy()
    causes[away, 7] = kept * inputs[away, 7] + np.sqrt(1 - kept**2) * rng.normal(size=away.sum())
    drawn = (1.5 * causes + rng.gumbel(size=causes.shape)).argmax(axis=1)
    return frame.assign(y=np.array(list("abcdefgh"))[drawn]), away, softmax(1.5 * inputs, axis=1)


def test_one_class_that_is_ranked_worse_is_a_drop():
    frame, away, chances = classes(kept=0.6)
    section = own(frame, chances)
    assert section.findings[0].outcome == "concern"
    assert 'its AUC for "h"' in section.findings[0].message
    there = frame.y[away]
    weights = 1 / there.map(there.value_counts())
    found = measure(section, "auc[h]", method="own", split="ood", environment="B")
    expected = roc_auc_score(there == "h", chances[away, 7], sample_weight=weights)
    assert found.value == pytest.approx(expected)


def test_classes_that_are_ranked_alike_are_not_mentioned():
    frame, _, chances = classes(kept=1)
    finding = own(frame, chances).findings[0]
    assert finding.outcome != "concern" and "AUC for" not in finding.message


def precise(noise, spread, signal=13):
    """The finding for an R² near 1, with the noise and the signal multiplied in site B."""
    frame, away, rng = sites(4000)
    mean = signal * frame.x * np.where(away, spread, 1)
    frame["y"] = mean + rng.normal(size=4000) * np.where(away, noise, 1)
    return own(frame, mean).findings[0]


def test_an_error_that_triples_is_a_drop_though_r2_stays_high():
    finding = precise(noise=1.8, spread=1)
    assert finding.outcome == "concern" and '"B": its mean squared error' in finding.brief


@pytest.mark.parametrize(
    ("noise", "spread", "signal"), [(1, 1, 13), (1, 0.6, 13), (1.8, 1.8, 13), (1.8, 1, 1000)]
)
def test_another_spread_or_a_trifling_error_is_no_drop(noise, spread, signal):
    assert precise(noise, spread, signal).outcome == "clear"
