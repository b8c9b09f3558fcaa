"""Sampling weights, and pointing out weights and censored times that were left untagged."""

import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError, Roles, Source
from auditor.engine.data.binding import bind
from auditor.engine.data.design_columns import suggest_follow_up, suggest_weight
from auditor.engine.data.loading import from_frame
from auditor.testing import censored_cohort

ROWS = 300


def bound(frame, **roles):
    return bind(
        from_frame(frame), Roles(**{"target": "y", "environment": "site"} | roles), Source()
    )


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=ROWS), "y": rng.integers(0, 2, ROWS)}
    return pd.DataFrame(columns | {"site": np.repeat(["A", "B", "C"], ROWS // 3)})


def test_weights_are_scaled_and_are_no_input(frame):
    weights = np.arange(1.0, ROWS + 1)
    data = bound(frame.assign(w=weights), weight="w").data
    assert data.weight == pytest.approx(weights / weights.mean())
    assert list(data.x) == ["x"]


def test_equal_weights_are_no_weights(frame):
    assert bound(frame.assign(w=7.5), weight="w").data.weight is None


def test_rows_that_cannot_count_are_in_the_flow(frame):
    weights = np.r_[[-1] * 2, [0] * 3, [np.nan] * 4, np.arange(1, ROWS - 8)]
    binding = bound(frame.assign(w=weights), weight="w")
    assert binding.dropped == {"missing weight": 4, "negative weight": 2, "weight of zero": 3}
    assert [finding.code for finding in binding.findings] == ["impossible-value"]


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (lambda f: f.x, "are negative"),
        (lambda f: f.site, "holds text"),
        (lambda f: f.x.abs().mask(f.site == "B"), 'No row of "B" has a weight'),
        (0, "Only 0 rows"),
    ],
)
def test_weights_that_cannot_be_used_get_a_message(frame, weights, words):
    with pytest.raises(InputError, match=words):
        bound(frame.assign(w=weights), weight="w")


def test_a_site_with_no_outcomes_needs_no_weights(frame):
    new = frame.site == "C"
    frame = frame.assign(y=frame.y.mask(new), w=frame.x.abs().mask(new))
    data = bound(frame, weight="w").data
    assert (len(data.unlabelled), data.unlabelled.weight) == (100, None)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("WTMEC2YR", lambda rng: rng.lognormal(9, 1, ROWS), True),
        ("sampling_weight", lambda rng: rng.uniform(50, 90, ROWS), True),
        ("fnlwgt", lambda rng: rng.lognormal(12, 0.5, ROWS), True),
        ("weight", lambda rng: rng.choice([1, 4], ROWS), True),
        ("wt", lambda rng: np.linspace(0.5, 1.5, ROWS), True),
        ("Weight", lambda rng: rng.normal(70, 20, ROWS).clip(3), False),
        ("weight", lambda rng: rng.normal(3300, 500, ROWS), False),
        ("weight", lambda rng: rng.integers(1, 5, ROWS), False),
        ("birth_weight", lambda rng: rng.lognormal(1, 0.2, ROWS), False),
        ("w", lambda rng: rng.normal(size=ROWS), False),
        ("w", lambda rng: rng.integers(0, 2, ROWS), False),
    ],
)
def test_a_sampling_weight_is_told_from_a_body_weight(frame, name, values, expected):
    frame[name] = values(np.random.default_rng(1))
    assert suggest_weight(from_frame(frame), Roles(target="y")) == (name if expected else None)
    assert any(f.code == "untagged-weight" for f in bound(frame).findings) == expected
    assert not bound(frame, ignore=(name,)).findings


def test_a_second_weight_among_the_inputs_is_pointed_out(frame):
    frame = frame.assign(WTINT2YR=frame.x.abs() + 1, WTMEC2YR=frame.x.abs() + 2)
    (finding,) = bound(frame, weight="WTINT2YR").findings
    assert (finding.code, finding.feature) == ("untagged-weight", "WTMEC2YR")


@pytest.mark.parametrize(
    ("time", "event", "target", "expected"),
    [
        ("rfstime", "status", "rfstime", True),
        ("OS_MONTHS", "OS_STATUS", "OS_MONTHS", True),
        ("time", "DEATH_EVENT", "DEATH_EVENT", True),
        ("days", "died", "days", True),
        ("years", "died", "died", True),
        ("wait_time", "died", "died", False),
        ("duration", "marital_status", "duration", False),
        ("time", "event", "x1", False),
    ],
)
def test_a_censored_time_is_pointed_out(time, event, target, expected):
    frame = censored_cohort(100).rename(columns={"time": time, "event": event})
    codes = [finding.code for finding in bound(frame, target=target).findings]
    assert ("untagged-follow-up" in codes) == expected
    assert not bound(frame, target=time, event=event, horizon=5).findings


@pytest.mark.parametrize(("unit", "expected"), [(0.2, 1), (12, 60), (100, 365)])
def test_round_horizons_are_suggested_in_the_unit_of_the_times(unit, expected):
    frame = censored_cohort(300).assign(time=lambda f: f.time.clip(upper=12) * unit)
    guess = suggest_follow_up(from_frame(frame), Roles())
    assert (guess.time, guess.event, guess.horizons[0]) == ("time", "event", expected)


@pytest.mark.parametrize(
    ("largest", "code", "dropped"),
    [(999999, "placeholder", 1), (250000, "extreme-weight", 0), (9000, None, 0)],
)
def test_a_weight_that_dwarfs_the_others_is_pointed_out(frame, largest, code, dropped):
    binding = bound(frame.assign(w=np.r_[largest, np.linspace(500, 3000, ROWS - 1)]), weight="w")
    assert [finding.code for finding in binding.findings] == ([code] if code else [])
    assert len(binding.data) == ROWS - dropped


@pytest.mark.parametrize("selective", [True, False])
def test_blank_times_or_weights_are_a_concern_where_they_follow_the_outcome(selective):
    frame = censored_cohort(300).assign(w=lambda f: 1 + f.x2.abs())
    blank = (frame.x3 > 0.3) & ((frame.event == 1) | (not selective))
    for column in ("time", "w"):
        holed = frame.assign(**{column: frame[column].mask(blank)})
        found = bound(holed, target="time", event="event", horizon=5, weight="w").findings
        assert [(f.code, f.feature) for f in found] == [("selective-exclusion", column)] * selective
