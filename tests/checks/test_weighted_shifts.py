"""The checks of shift and of its causes, under sampling weights and censoring."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from auditor.testing import SCENARIOS, make_dataset, run_check
from auditor_plugins.checks.attribution import Attribution
from auditor_plugins.checks.decomposition import Decomposing
from auditor_plugins.checks.features import Features
from auditor_plugins.checks.proxies import Proxies
from auditor_plugins.checks.shift import Shift
from auditor_plugins.checks.shift.score_tests import ScoreTests, plain_chances
from auditor_plugins.checks.tiers import Tiers, TiersSettings
from auditor_plugins.checks.whatif import WhatIf
from benchmarks.checks.truths import attribution, decomposition, features, proxies, shift, whatif
from benchmarks.checks.weighted_shift import SAMPLES, censored, sampled


def concerns(check, data):
    return {each.code for each in run_check(check, data).findings if each.outcome == "concern"}


@pytest.mark.parametrize("name", ["case-control", "sampled by the inputs"])
def test_only_the_weights_make_the_sites_alike(name):
    data = sampled(name, 500, 0)
    assert not concerns(Shift(), data) | concerns(Features(), data)
    assert "label-shift" in concerns(Shift(), replace(data, weight=None))


def test_unequal_censoring_is_no_shift_and_a_doubled_hazard_is_one():
    assert not concerns(Shift(), censored(700, 0)) | concerns(Features(), censored(700, 0))
    section = run_check(Shift(), censored(700, 0, hazard_ratios=(1, 1, 2)))
    concept = next(each for each in section.findings if each.code == "concept-shift")
    assert concept.outcome == "concern"
    assert 'the event by 5 in "site 3"' in concept.message
    assert section.blocks[0].axis == "Odds ratio of the event by 5"


@pytest.mark.parametrize("name", ["case-control", "skewed at one site"])
def test_the_level_of_the_score_test_holds(name):
    rejections = 0
    for seed in range(200):
        frame = SAMPLES[name](200, seed)
        site, y, weights = (frame[column].to_numpy() for column in ("site", "y", "weight"))
        tests = ScoreTests(site, plain_chances(site, weights), np.arange(len(y)), weights, y)
        rejections += tests.levels((y - np.average(y, weights=weights))[:, None]) < 0.02
    assert rejections <= stats.binom.isf(0.001, 200, 0.02)


CHECKS = [Shift(), Features(), Proxies(), WhatIf(), Decomposing(), Attribution()]


@pytest.mark.parametrize("check", [*CHECKS, Tiers(TiersSettings(terms=False))], ids=lambda c: c.id)
def test_equal_weights_change_nothing(check):
    frame = SCENARIOS["binary, confounded"].draw(400, 0, columns=3)
    data = make_dataset(frame, target="y", environment="site", causal=("x2",), holdout=("1",))
    plain, weighted = (
        np.array(
            [(m.value, m.low, m.high) for m in run_check(check, each, ("linear",)).measures], float
        )
        for each in (data, replace(data, weight=np.full(400, 7.0)))
    )
    assert plain.size
    np.testing.assert_allclose(weighted, plain, atol=1e-4)


WEIGHTED = {
    f"{family.__name__.rpartition('.')[2]}: {name}": case
    for family in (shift, features, proxies, whatif, decomposition, attribution)
    for name, case in family.CASES.items()
    if "weighted" in name
}


@pytest.mark.parametrize("name", WEIGHTED)
def test_weights_restore_the_populations_measures(name):
    readings = list(WEIGHTED[name](0))
    assert readings
    for each in readings:
        # Twice as wide is about four standard errors on each side.
        half = (each.high - each.low) / 2
        assert each.low - half <= each.truth + 1e-6 and each.truth <= each.high + half, each
