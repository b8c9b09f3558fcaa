"""Weights under which the confounders say nothing about the target."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from auditor.api import Dataset, Estimate, Floats, balancing_weights
from auditor.testing import make_dataset

ROWS = 2000


def confounded(task: str, strength: float = 1.0) -> tuple[Dataset, Floats]:
    """A target that follows an age and a ward, and the part of it that they explain."""
    random = np.random.default_rng(0)
    age, ward = random.normal(size=ROWS), random.choice(["a", "b", "c"], ROWS)
    explained = strength * (0.7 * age + (ward == "b"))
    level = explained + random.normal(size=ROWS)
    y = {
        "binary": (level > 1.5).astype(int),
        "multiclass": np.array(["low", "mid", "top"])[np.digitize(level, [0, 1])],
        "continuous": level,
    }[task]
    table = pd.DataFrame({"x": random.normal(size=ROWS), "age": age, "ward": ward, "y": y})
    return make_dataset(table, target="y", confounders=("age", "ward")), explained


def covariance(data: Dataset, values: Floats, weights: Floats | None) -> Estimate:
    y, values = (each - np.average(each, weights=weights) for each in (data.y, values))
    return Estimate.mean(y * values, data.unit, weights)


@pytest.mark.parametrize("task", ["binary", "multiclass", "continuous"])
def test_the_link_goes_and_the_target_keeps_its_mean(task):
    data, explained = confounded(task)
    found = balancing_weights(data)
    assert found.obstacle is None
    assert found.correlation_before > 0.4
    assert found.weights.mean() == pytest.approx(1)
    assert found.effective_units == pytest.approx(ROWS / np.mean(found.weights**2))
    assert covariance(data, explained, None).low > 0
    left = covariance(data, explained, found.weights)
    assert abs(left.value) < left.standard_error
    mean = Estimate.mean(data.y.astype(float), data.unit, found.weights)
    assert abs(mean.value - data.y.mean()) < mean.standard_error


def test_only_the_named_confounder_is_balanced():
    data, _ = confounded("binary")
    weights = balancing_weights(data, ["ward"]).weights
    ward = covariance(data, (data.z.ward == "b").to_numpy(float), weights)
    assert abs(ward.value) < ward.standard_error
    assert covariance(data, data.z.age.to_numpy(), weights).low > 0


def test_a_blank_is_a_level():
    data, _ = confounded("binary")
    blank = (data.y == 1) & (np.arange(ROWS) % 2 == 0) | (np.arange(ROWS) % 10 == 1)
    weights = balancing_weights(replace(data, z=data.z.mask(np.c_[blank, blank]))).weights
    left = covariance(data, blank.astype(float), weights)
    assert abs(left.value) < left.standard_error


def test_an_unrelated_confounder_costs_next_to_nothing():
    assert balancing_weights(confounded("binary", 0)[0]).effective_units > 0.98 * ROWS


@pytest.mark.parametrize("task", ["binary", "continuous"])
def test_rows_that_do_not_overlap_are_refused(task):
    assert "too few rows that are alike" in balancing_weights(confounded(task, 500)[0]).obstacle


def test_a_handful_of_rows_is_refused():
    data, _ = confounded("binary")
    assert balancing_weights(data.take(np.arange(10))).obstacle == "there are too few rows"


def test_the_extremes_of_a_numeric_target_are_freed_too():
    random = np.random.default_rng(0)
    z = random.normal(size=10_000)
    table = pd.DataFrame({"x": 0.0, "z": z, "y": random.normal(0.6 * z)})
    data = make_dataset(table, target="y", confounders=("z",))
    weights = balancing_weights(data).weights
    far = Estimate.mean(np.where(z > 1.5, data.y - data.y.mean(), 0), data.unit, weights)
    assert abs(far.value) < 2 * far.standard_error
