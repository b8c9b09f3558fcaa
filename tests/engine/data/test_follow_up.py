"""Reading times to an event, and the weights for censoring."""

import numpy as np
import pandas as pd
import pytest

from auditor.api import Estimate, InputError, Roles, Source
from auditor.engine.data.binding import bind
from auditor.engine.data.loading import from_frame
from auditor.testing import censored_cohort


def bound(frame, **roles):
    given = {"target": "time", "event": "event", "horizon": 5, "environment": "site"}
    return bind(from_frame(frame), Roles(**given | {"predictions": ("risk",)} | roles), Source())


def risk_by_site(data):
    rows = data.known()
    sites = (rows.take(rows.environment == code) for code in range(len(rows.environments)))
    return [Estimate.mean(site.y, site.unit, site.weight) for site in sites]


def plain_incidence(frame, horizon):
    """Aalen and Johansen's, one time after another."""
    free, risk = 1.0, 0.0
    for time in sorted(set(frame.time[frame.time <= horizon])):
        at_risk, now = frame.w[frame.time >= time].sum(), frame[frame.time == time]
        risk += free * now.w[now.event == 1].sum() / at_risk
        free *= 1 - now.w[now.event > 0].sum() / at_risk
    return risk


@pytest.mark.parametrize("competing", [0, 0.1])
@pytest.mark.parametrize("weighted", [False, True])
def test_weighted_rates_equal_the_product_limit_estimate_with_ties(competing, weighted):
    frame = censored_cohort(300, competing=competing).round({"time": 0})
    frame["w"] = np.random.default_rng(1).integers(1, 5, len(frame)) if weighted else 1
    data = bound(frame, weight="w").data
    expected = [plain_incidence(site, 5) for _, site in frame.groupby("site")]
    assert [each.value for each in risk_by_site(data)] == pytest.approx(expected)


def test_a_censoring_that_follows_the_risk_at_one_site_is_allowed_for():
    frame = censored_cohort(6000, censoring=(0, 0))
    truth = (frame.time <= 5).groupby(frame.site).mean()
    hazard = 0.12 * np.exp(0.8 * frame.x1 * (frame.site == "site 2"))
    lost = np.random.default_rng(2).exponential(1 / hazard)
    frame = frame.assign(event=(frame.time <= lost) * 1, time=np.minimum(frame.time, lost))
    binding = bound(frame)
    assert any("Censoring clearly depends on" in note for note in binding.notes)
    estimate, unadjusted = risk_by_site(binding.data)[1], frame[frame.site == "site 2"].round(1)
    assert abs(estimate.value - truth.iloc[1]) < 2 * estimate.standard_error
    assert truth.iloc[1] - plain_incidence(unadjusted.assign(w=1), 5) > 2 * estimate.standard_error


def test_a_column_recorded_afterwards_does_not_bear_on_the_weights():
    frame = censored_cohort(1000)
    plain = bound(frame).data.known().weight
    later = frame.assign(last_seen=frame.time + 0.01, lost=frame.event == 0)
    assert bound(later).data.known().weight == pytest.approx(plain)


@pytest.mark.parametrize("role", ["time", "input"])
def test_entries_too_late_to_reach_the_horizon_are_left_out(role):
    frame = censored_cohort(1000, censoring=(0.02, 0.02))
    frame["entry"] = np.random.default_rng(3).uniform(0, 10, len(frame)).round(2)
    end = 12 - frame.entry
    frame = frame.assign(event=frame.event * (frame.time <= end), time=np.minimum(frame.time, end))
    binding = bound(frame, time="entry" if role == "time" else None)
    late = binding.dropped["entered too late to reach the horizon"]
    assert late == pytest.approx((frame.entry > 7).sum(), abs=15)
    assert len(binding.data) == len(frame) - late
    assert not bound(frame.drop(columns="entry")).dropped


@pytest.mark.parametrize(
    ("levels", "roles"),
    [
        (["no", "yes"], {}),
        ([False, True], {}),
        (["Alive", "Dead"], {}),
        (["0:LIVING", "1:DECEASED"], {}),
        ([0.0, 2.0], {}),
        ([1, 2], {"positive": ("2",)}),
        ([1, 0], {"positive": ("0",)}),
    ],
)
def test_events_are_read_however_they_are_written(levels, roles):
    frame = censored_cohort(100)
    spelled = frame.assign(event=np.array(levels)[frame.event])
    assert np.array_equal(bound(spelled, **roles).data.follow_up.status, frame.event)


def test_the_event_of_interest_may_be_any_level():
    frame = censored_cohort(100, competing=0.1)
    status = bound(frame, positive=("2",)).data.follow_up.status
    assert np.array_equal(status, np.array([0, 2, 1])[frame.event])


@pytest.mark.parametrize(
    ("change", "roles", "words", "option"),
    [
        ({}, {"horizon": None}, "Give one", "horizon"),
        ({}, {"horizon": 5000}, "No one was followed as far", "horizon"),
        ({}, {"horizon": 1e-9}, "No event came by", "horizon"),
        ({}, {"event": None}, "needs a column", "event"),
        ({}, {"task": "continuous"}, "the task is continuous", "task"),
        ({"event": lambda f: f.event + 1}, {}, "which level", "positive"),
        ({"CNSR": lambda f: 1 - f.event}, {"event": "CNSR"}, "which level", "positive"),
        ({"event": lambda f: f.event.mask(f.x1 > 2, 9)}, {}, "missing value", "table.missing"),
        ({"event": lambda f: f.x1}, {}, "different values", "event"),
        ({"event": 0}, {}, "No row of", None),
        ({"time": "2020-01-31"}, {}, "holds dates", "target"),
        ({"time": lambda f: f.site}, {}, "holds text", "target"),
        ({"time": lambda f: f.x1}, {}, "are negative", "target"),
        ({}, {"covariates": ("x1", "event")}, "cannot be both", None),
    ],
)
def test_what_cannot_be_read_gets_a_message(change, roles, words, option):
    with pytest.raises(InputError, match=words) as caught:
        bound(censored_cohort(200).assign(**change), **roles)
    assert (caught.value.option and caught.value.option.key) == option


def test_a_horizon_that_only_a_few_reach_is_refused_with_ones_that_would_do():
    frame = censored_cohort(200)
    with pytest.raises(InputError, match="Too few were followed") as caught:
        bound(frame, horizon=frame.time.nlargest(3).min())
    for horizon in caught.value.option.choices:
        assert len(bound(frame, horizon=float(horizon)).data) >= 200


def test_negative_and_blank_times_and_events_are_counted_in_the_flow():
    frame = censored_cohort(100)
    frame.loc[:2, "time"], frame.loc[3:6, "time"], frame.loc[7:8, "event"] = -1, np.nan, np.nan
    frame.loc[9, "time"] = 0
    binding = bound(frame)
    assert binding.dropped == {"negative time": 3, "missing time": 4, "missing event": 2}
    assert [(f.code, f.outcome) for f in binding.findings] == [("impossible-value", "concern")]


def test_a_site_with_too_little_follow_up_is_named_and_kept_for_a_forecast():
    frame = censored_cohort(200)
    cut = (frame.site == "site 2") & (frame.time > 3)
    binding = bound(frame.assign(time=frame.time.mask(cut, 3), event=frame.event.mask(cut, 0)))
    assert binding.data.environments == ("site 1", "site 3")
    assert binding.data.unlabelled.rows_by_environment() == {"site 2": 200}
    assert binding.dropped == {"environment with too little follow-up": 200}
    assert [(f.code, f.environment) for f in binding.findings] == [("short-follow-up", "site 2")]


def test_a_site_with_no_event_is_kept_and_named():
    binding = bound(censored_cohort(100, hazard_ratios=(1, 0, 1)))
    assert len(binding.data) == 300
    assert any('No event came by the horizon in "site 2"' in note for note in binding.notes)


def test_without_censoring_before_the_horizon_there_are_no_weights():
    frame = censored_cohort(100, censoring=(0, 0))
    data = bound(frame).data.known()
    assert data.weight is None
    assert np.array_equal(data.y, frame.time <= 5)


def test_rows_in_another_order_get_the_same_weights():
    frame = censored_cohort(200)
    shuffled = frame.sample(frac=1, random_state=0)
    own = bound(shuffled.reset_index(drop=True)).data.follow_up.censoring_weight
    expected = bound(frame).data.follow_up.censoring_weight
    assert pd.Series(own, shuffled.index).sort_index().to_numpy() == pytest.approx(expected)
