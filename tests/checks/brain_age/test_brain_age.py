from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.testing import make_context, make_dataset
from auditor_plugins.checks.brain_age import BrainAge
from auditor_plugins.shared.ages import names_age


def section_of(frame, weight=None, target="age", **roles):
    data = make_dataset(frame.rename(columns={"age": target}), target=target, **roles)
    data, context = replace(data, supplied=("own",), weight=weight), make_context()
    split = Split("id", (), np.arange(0), np.arange(len(data)))
    fit, request = Fit(split, {"prediction": frame["own"].to_numpy()}, {}), FitRequest("own")
    context.predictions = {request: Predictions(request, (fit,), supplied=True)}
    return BrainAge().run(data, context)


def draw(rows):
    """A calibrated model with r² = 0.64, less 3 years."""
    own, rest = np.random.default_rng(0).normal(0, [[8], [6]], (2, rows))
    return pd.DataFrame({"age": 50 + own + rest, "own": 47 + own, "id": range(rows)})


def test_the_gap_and_its_slope_are_near_their_truths_and_are_explained():
    section = section_of(draw(2000))
    for found, truth in zip(section.measures, (-3, 0.64 - 1), strict=True):
        assert abs(found.value - truth) < found.high - found.low < 0.2 * abs(truth)
    assert "regression to the mean" in section.summary
    (series,) = section.blocks[0].series
    assert series.y[0] > 0 > series.y[-1] and len(series.x) == 10


def test_visits_add_no_confidence_and_weights_are_heeded():
    frame = draw(300)
    once, copied = (
        section_of(f, subject="id").measures[1] for f in (frame, pd.concat([frame] * 4))
    )
    assert copied.high - copied.low == pytest.approx(once.high - once.low)
    weight = np.where(frame["age"] > 50, 1.8, 0.2)
    gap = section_of(frame, weight).measures[0]
    assert gap.value == pytest.approx(np.average(frame["own"] - frame["age"], weights=weight))


def test_it_applies_only_to_a_present_age():
    assert all(map(names_age, ["Age", "AGE_AT_SCAN", "ageYears", "age (y)", "interview_age"]))
    assert not any(map(names_age, ["stage", "age_at_onset", "brain_age_gap", "dosage", ""]))
    assert section_of(draw(100), target="wage").findings[0].outcome == "not_applicable"
