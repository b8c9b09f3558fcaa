"""Thresholds are read on each model's own scale, and what no model allows is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from auditor.api import InputError, ModelOutput, model_thresholds
from auditor.engine.data.loading import from_frame
from auditor.engine.models.decisions import check_decisions
from auditor.engine.models.supplied import OutputReader
from auditor.testing import make_dataset

RNG = np.random.default_rng(0)
RISK = expit(RNG.normal(-1, 1.2, 500)).round(2).clip(0.01, 0.99)
FRAME = pd.DataFrame({"x": RNG.normal(size=500), "y": RNG.binomial(1, RISK)})


def read(values, kind, classes=("0", "1"), **roles):
    data = make_dataset(FRAME, target="y", scale={"own": kind}, **roles)
    model = OutputReader(data, from_frame(FRAME)).read("own", ModelOutput(values, classes))
    return data, model, check_decisions(data, [model], trains=False)


@pytest.mark.parametrize(
    ("values", "kind", "threshold"),
    [
        (RISK, "probability", 0.29),
        (100 * RISK, "percent", 29),
        (100 * RISK, "percent", 0.29),
        (RISK, "percent", 0.29),
        (logit(RISK), "logit", logit(0.29)),
        (logit(RISK), "logit", 0.29),
        ((100 * RISK).round() - 29, "score", 0),
    ],
)
def test_the_same_rows_are_called_on_every_scale_and_a_tie_is_positive(values, kind, threshold):
    data, model, notes = read(values, kind, threshold=(threshold,))
    [found] = model_thresholds(data, model)
    assert (RISK == 0.29).any() and found.value == threshold and "at or above" in notes[0]
    assert (data.task.decide(model.scored("id"), found.cut) == (RISK >= 0.29)).all()


def test_a_score_of_the_other_class_is_cut_at_its_own_value():
    data, model, notes = read((100 - 100 * RISK).round(), "score", ("1", "0"), threshold=(71,))
    called = data.task.decide(model.scored("id"), model_thresholds(data, model)[0].cut)
    assert (called == (RISK >= 0.29)).all() and "at or below" in notes[0]


@pytest.mark.parametrize(
    ("kind", "roles", "words"),
    [
        ("probability", {"threshold": (20,)}, "give 0.2"),
        ("probability", {"threshold": (0,)}, "above 0"),
        ("percent", {"threshold": (120,)}, "below 100"),
        ("score", {"threshold": (3,)}, "both sides"),
        ("score", {"require": ("sensitivity>=0.8",)}, "at which value you act"),
        ("score", {"require": ("calibration_slope>=0.8",)}, "only ranks"),
        ("score", {"require": ("o/e>=0.8",)}, "--scale own=percent"),
        ("probability", {"require": ("r2>=0.3",)}, "binary target"),
        ("probability", {"require": ("ppv@0.3>=0.5",), "threshold": (0.2,)}, "not one of your"),
    ],
)
def test_what_the_model_does_not_allow_is_refused(kind, roles, words):
    with pytest.raises(InputError, match=words):
        read(RISK, kind, **roles)


def test_a_threshold_needs_two_classes():
    with pytest.raises(InputError, match="two classes"):
        check_decisions(make_dataset(FRAME, target="x", threshold=(0.2,)), [], trains=True)
