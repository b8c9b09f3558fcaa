"""Near leaks, stuck outcomes and caps, each beside what it could be mistaken for."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from auditor.testing import make_dataset
from auditor_plugins.checks.data_quality import DataSettings
from auditor_plugins.checks.data_quality.constant_outcome import constant_outcome_findings
from auditor_plugins.checks.data_quality.leaks import leak_findings
from auditor_plugins.checks.data_quality.missingness import Sites
from auditor_plugins.checks.data_quality.placeholders import placeholder_findings
from auditor_plugins.checks.data_quality.recovery import Recovery
from checks.data_quality import planted

ALPHA = 0.001


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tagged(frame, **roles):
    return make_dataset(frame, **{"target": "y", "environment": "site"} | roles)


def leaks(frame, **settings):
    return leak_findings(tagged(frame), DataSettings(**settings), 0)


def stretches(data):
    return constant_outcome_findings(data, set(), ALPHA, 0)


def placeholders(frame):
    data = tagged(frame)
    found = placeholder_findings(data.x, data, Sites.of(data.environment, data.unit), ALPHA)
    return {each.feature: each for each in found}


@pytest.mark.parametrize("kind", [kind for kind in planted.NEAR_LEAKS if "skewed" not in kind])
def test_a_near_leak_is_a_concern_that_asks_when_it_is_known(rng, kind):
    [finding] = leaks(planted.NEAR_LEAKS[kind](rng))
    assert (finding.outcome, finding.feature) == ("concern", "p")
    assert "known at the time of prediction" in finding.brief


def test_a_near_copy_of_a_skewed_target_is_never_clear(rng):
    [finding] = leaks(planted.NEAR_LEAKS["r = 0.97, skewed"](rng))
    assert finding.feature == "p"


@pytest.mark.parametrize("kind", planted.STRONG_PREDICTORS)
def test_a_strong_predictor_is_no_concern(rng, kind):
    [finding] = leaks(planted.STRONG_PREDICTORS[kind](rng))
    few = "rows" in kind or "rare" in kind
    assert finding.outcome == "clear" or (few and finding.outcome == "inconclusive")


def test_the_user_can_accept_a_very_strong_predictor(rng):
    [finding] = leaks(planted.NEAR_LEAKS["8% errors"](rng), near_leak_error=0)
    assert finding.outcome == "clear" and '"p"' in finding.brief


@pytest.mark.parametrize(
    ("kind", "truth"),
    [("AUC 0.9", stats.norm.cdf(-1.81 / 2)), ("r = 0.85", 1 - 0.85**2)],
)
def test_the_error_of_one_column_matches_theory(rng, kind, truth):
    data = tagged(planted.STRONG_PREDICTORS[kind](rng))
    error = Recovery(data, 0).alone(data.x.p).error
    assert abs(error.value - truth) < error.high - error.low


@pytest.mark.parametrize("kind", planted.STUCK | planted.CONSTANT)
def test_finds_rows_with_one_outcome(rng, kind):
    [finding] = stretches(tagged((planted.STUCK | planted.CONSTANT)[kind](rng)))
    code = "stuck-outcome" if kind in planted.STUCK else "constant-outcome"
    assert (finding.code, finding.outcome) == (code, "concern")


@pytest.mark.parametrize("kind", planted.VARYING)
def test_sorting_smooth_tails_and_chance_are_no_stuck_outcome(rng, kind):
    assert [each.outcome for each in stretches(tagged(planted.VARYING[kind](rng)))] == ["clear"]


@pytest.mark.parametrize(
    "roles", [{}, {"ignore": ("seen",)}, {"environment": "seen", "bins": "month"}]
)
def test_names_the_date_and_counts_the_rows_whatever_the_dates_role(rng, roles):
    frame = planted.plain(rng)
    month = frame.pop("month") - 1
    frame["seen"] = [f"{2020 + m // 12}-{m % 12 + 1:02}-15" for m in month]
    frame = frame.assign(y=frame.y.mask(month >= 20, 1)).sort_values("seen")
    [finding] = stretches(tagged(frame, **roles))
    assert f'all {(month >= 20).sum()} rows where "seen" is 2021-09-15 or later' in finding.brief


def test_the_rows_of_a_few_units_count_as_few(rng):
    unit = np.repeat(np.arange(20), 100)
    frame = planted.plain(rng).assign(site=np.where(unit < 2, "A", "B"))
    data = tagged(frame.assign(y=np.where(unit < 2, 1, unit % 2)))
    order = rng.permutation(len(data))
    data = replace(data, row=order, unit=unit, ungrouped=np.arange(len(data)))
    assert [each.outcome for each in stretches(data)] == ["clear"]


def test_a_cap_is_named_with_a_true_range_and_no_advice(rng):
    frame = planted.capped(rng)
    finding = placeholders(frame)["gain"]
    assert (finding.outcome, finding.advice) == ("clear", None)
    others = frame.gain[frame.gain < 99999]
    assert "capped" in finding.message and f"{(others == 0).mean():.0%} are 0" in finding.message
    low, high = finding.message.split("lie from ")[1].split(". ")[0].replace(",", "").split(" to ")
    assert others[others > 0].between(float(low), float(high)).mean() > 0.97


def test_a_top_value_whose_outcomes_follow_no_trend_is_not_to_be_blanked(rng):
    finding = placeholders(planted.capped(rng, slope=0))["gain"]
    assert finding.outcome != "concern" and "blank" not in (finding.advice or "")


def test_values_that_run_up_to_the_top_are_capped(rng):
    frame = planted.plain(rng, 20_000)
    frame["p"] = np.minimum(rng.lognormal(7, 1.8, len(frame)).round(), 99999)
    assert "run up to it" in placeholders(frame)["p"].message


@pytest.mark.parametrize("kind", planted.CODES)
def test_a_code_is_still_found(rng, kind):
    assert placeholders(planted.CODES[kind](rng))["p"].outcome == "concern"


def test_a_code_that_goes_with_the_outcome_is_no_cap(rng):
    frame = planted.CODES["999 in age"](rng)
    assert placeholders(frame.assign(y=frame.y | (frame.p == 999)))["p"].outcome == "concern"


def test_bikes_with_the_registered_riders_left_in(real_data):
    frame = pd.read_csv(real_data / "bike_sharing/hour.csv").drop(columns="casual")
    [finding] = leaks(frame.rename(columns={"cnt": "y", "yr": "site"}))
    assert (finding.outcome, finding.feature) == ("concern", "registered")
