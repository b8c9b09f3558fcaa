"""The check `data` on censored times and on weighted samples."""

import numpy as np
import pytest

from auditor.testing import censored_cohort, make_dataset, run_check, unequal_sample
from auditor_plugins.checks.data_quality import Data


def concerns(frame, **roles):
    data = make_dataset(frame, environment="site", predictions=("risk",), **roles)
    return {f.code for f in run_check(Data(), data).findings if f.outcome == "concern"}


def survival_concerns(frame):
    return concerns(frame.reset_index(drop=True), target="time", event="event", horizon=5)


@pytest.mark.parametrize("key", ["event", "time"])
def test_a_site_that_is_sorted_by_its_follow_up_has_no_stuck_outcome(key):
    frame = censored_cohort(600)
    frame["order"] = frame[key].where(frame.site == "site 1", 0)
    assert not survival_concerns(frame.sort_values(["site", "order"]).drop(columns="order"))


def test_a_run_of_rows_whose_events_were_never_entered_is_found():
    frame = censored_cohort(600)
    frame.loc[200:400, ["time", "event"]] = 6, 0
    assert "stuck-outcome" in survival_concerns(frame)


def test_blanks_that_differ_only_through_sampling_are_no_shift():
    frame = censored_cohort(3000, censoring=(0, 0))
    frame = frame.assign(y=(frame.time <= 5) * 1).drop(columns=["time", "event"])
    blank = np.random.default_rng(1).random(len(frame)) < 0.1 + 0.4 * frame.y
    frame["x3"] = frame.x3.mask(blank)
    sample = unequal_sample(frame, 1 - 0.8 * ((frame.site == "site 2") & (frame.y == 0)))
    assert "missingness-shift" in concerns(sample, target="y", ignore=("weight",))
    assert not concerns(sample, target="y", weight="weight")


def test_the_rate_beside_a_constant_outcome_is_weighted():
    frame = censored_cohort(1500, censoring=(0, 0))
    frame = frame.assign(y=((frame.time <= 5) & (frame.x3 > -1)) * 1).drop(
        columns=["time", "event"]
    )
    sample = unequal_sample(frame, 1 - 0.75 * frame.y)
    data = make_dataset(sample, target="y", weight="weight", predictions=("risk",))
    (found,) = (f for f in run_check(Data(), data).findings if f.code == "constant-outcome")
    others = sample[sample.x3 >= sample.x3[sample.y == 1].min()]
    assert f"against {1 - np.average(others.y, weights=others.weight):.0%} of" in found.message
