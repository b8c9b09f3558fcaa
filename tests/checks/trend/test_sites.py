"""Drifts at some sites and not at others."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from auditor.api.stats import Z_95
from auditor_plugins.checks.trend import drifts
from tests.checks.trend.drifting import DAYS, day_of, drifting, trend


def by_site(frame, method=None, alpha=0.002):
    return trend(frame, method, alpha=alpha, environment="site")


def measure(section, name, site):
    return next(each for each in section.measures if (each.name, each.environment) == (name, site))


def is_near(found, truth):
    return found.value == pytest.approx(truth, abs=4 * (found.high - found.low) / 2 / Z_95)


@pytest.mark.parametrize(("sites", "method"), [(3, None), (3, "linear"), (10, None)])
def test_a_step_at_one_site_is_named_with_its_own_start_and_size(sites, method):
    section = by_site(drifting(0, 24_000, level=1.0, sites=sites, by_site=[1]), method)
    (finding,) = section.findings
    assert (finding.outcome, finding.environment, finding.places) == ("concern", "S0", ("S0",))
    assert 'drifts at "S0"' in finding.brief and 'at "S0"' in section.blocks[0].title
    assert is_near(measure(section, "level_change", "S0"), 1.0)
    start = measure(section, "drift_start", "S0")
    assert start.value == pytest.approx(day_of(0.6), abs=0.08 * DAYS)


def test_drifts_in_opposite_ways_do_not_cancel():
    section = by_site(drifting(0, 20_000, level=0.7, sites=3, by_site=[1, -1]))
    assert sorted(section.findings[0].places) == ["S0", "S1"]
    assert is_near(measure(section, "level_change", "S0"), 0.7)
    assert is_near(measure(section, "level_change", "S1"), -0.7)


def test_a_ranking_lost_at_one_site_is_named():
    (finding,) = by_site(drifting(0, 20_000, kept=0.2, sites=8, by_site=[1])).findings
    assert finding.places == ("S0",) and "its AUC falls" in finding.brief


def test_a_drift_that_all_sites_share_is_not_laid_to_the_largest():
    frame = drifting(0, 8000, level=0.7, sites=20)
    frame.loc[:5999, "site"] = "large"
    (finding,) = by_site(frame).findings
    assert (finding.outcome, finding.environment, finding.places) == ("concern", None, ())
    assert 'At "large" it drifts' in finding.message


def test_a_site_that_may_drift_forbids_a_clear():
    frame = drifting(0, 60_000, level=0.8, sites=20, by_site=[1])
    (finding,) = by_site(frame, alpha=1e-30).findings
    assert (finding.outcome, finding.environment) == ("inconclusive", "S0")
    assert 'may drift at "S0"' in finding.brief


@pytest.mark.parametrize(
    ("sizes", "covered"),
    [
        ([50_000] * 2, "in any of the 2 environments."),
        ([50_000, 500], 'together or at "0"; a drift within another is not ruled out.'),
        ([1000] * 40, "over the 40 environments together; a drift within one is not ruled out."),
    ],
)
def test_a_clear_says_which_sites_it_covers(sizes, covered):
    frame = drifting(0, sum(sizes)).assign(site=np.repeat(range(len(sizes)), sizes).astype(str))
    (finding,) = by_site(frame).findings
    assert finding.outcome == "clear" and finding.brief.endswith(covered)


def test_many_small_sites_with_uneven_noise_raise_no_alarm():
    # A count's noise is largest at the very rows that set a small site's slope.
    frame = drifting(502, 48_000, task="count", sites=400)
    assert by_site(frame, alpha=0.05).findings[0].outcome != "concern"


def test_the_sites_divide_half_of_alpha(monkeypatch):
    find = drifts.find_change

    def with_p_value(p_value):
        def found(*args, **more):
            change = find(*args, **more)
            return replace(change, size=replace(change.size, value=-1.0, p_value=p_value))

        monkeypatch.setattr(drifts, "find_change", found)
        return by_site(frame, alpha=0.06).findings[0].outcome

    frame = pd.concat([drifting(at, 500).assign(site=f"S{at}") for at in range(4)])
    # Each of the three tests of all rows is left a sixth.
    assert with_p_value(0.0099) == "concern"
    assert with_p_value(0.0101) == "inconclusive"
