"""Shifts that an average over all rows hides, their sizes, and what is said of them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from auditor.testing import make_context, make_dataset
from auditor_plugins.checks.shift import Shift
from auditor_plugins.checks.shift.differences import Term
from auditor_plugins.checks.shift.groups import Groups
from auditor_plugins.checks.shift.means import InputTerms, input_differences
from sample_tables import measure, outcomes


def table(rows, sites="AB"):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return frame.assign(site=np.resize(list(sites), rows)), rng


def dataset(frame, **roles):
    return make_dataset(frame, target="y", environment="site", **roles)


def run(data):
    """At about the share of the 5% that the check has in an audit."""
    return Shift().run(data, replace(make_context(), alpha=0.02))


def finding(section, code):
    return next(each for each in section.findings if each.code == code)


def holds(found, truth):
    """Within the width of its own 95% interval, which is four standard errors."""
    return abs(found.value - truth) <= found.high - found.low


def test_a_rare_outcome_that_triples_is_a_change_of_base_rate_alone():
    frame, rng = table(16_000)
    y = rng.binomial(1, np.where(frame.site == "B", 0.018, 0.006))
    section = run(dataset(frame.assign(y=y, a=frame.a + y), holdout=("B",)))
    assert outcomes(section)["label-shift"] == outcomes(section)["concept-shift"] == "concern"

    counts = pd.crosstab(frame.site, y).to_numpy() + 0.5
    found = measure(section, "label_odds_ratio", environment="B")
    assert found.value == pytest.approx(counts[1, 1] * counts[0, 0] / counts[1, 0] / counts[0, 1])
    woolf = np.sqrt((1 / counts).sum())
    assert np.log(found.high / found.value) == pytest.approx(1.96 * woolf, rel=0.02)
    assert holds(measure(section, "concept_odds_ratio", environment="B"), 3.05)
    assert finding(section, "concept-shift").brief.startswith("Only the base rate")
    assert outcomes(section)["hidden-confounding"] == "inconclusive"


def test_one_site_among_many_is_named():
    frame, rng = table(6000, "ABCDEFGHIJKL")
    section = run(dataset(frame.assign(y=rng.normal(frame.a + 0.4 * (frame.site == "E")))))
    concept = finding(section, "concept-shift")
    assert concept.outcome == "concern" and 'higher in "E"' in concept.brief
    assert holds(measure(section, "concept_difference", environment="E"), 0.4)
    assert holds(measure(section, "label_difference", environment="E"), 0.4 / 2**0.5)


def test_opposite_shifts_in_two_held_out_sites_do_not_cancel():
    frame, rng = table(3000, "ABC")
    y = rng.binomial(1, frame.site.map({"A": 0.3, "B": 0.15, "C": 0.45}))
    section = run(dataset(frame.assign(y=y), holdout=("B", "C")))
    assert outcomes(section)["label-shift"] == "concern"
    assert holds(measure(section, "label_odds_ratio", environment="B"), (15 / 85) / (3 / 7))
    assert holds(measure(section, "label_odds_ratio", environment="C"), (45 / 55) / (3 / 7))


def test_a_changed_slope_is_named_and_is_no_hidden_confounder():
    frame, rng = table(3000)
    y = rng.binomial(1, expit(frame.a * np.where(frame.site == "B", -1, 1) + frame.b))
    section = run(dataset(frame.assign(y=y)))
    assert finding(section, "concept-shift").brief.startswith('The effect of "a" changes')
    assert holds(measure(section, "slope_odds_ratio", environment="B", feature="a"), np.exp(-2))
    assert outcomes(section)["hidden-confounding"] == "inconclusive"


def test_a_spread_or_one_class_may_be_all_that_differs():
    frame, rng = table(2000)
    there = (frame.site == "B").to_numpy()
    section = run(dataset(frame.assign(y=rng.normal(0, 1 + 0.5 * there))))
    assert finding(section, "label-shift").brief.startswith('The spread of "y"')
    assert holds(measure(section, "label_spread_ratio", environment="B"), 1.5)

    y = np.where(rng.random(2000) < 0.03 + 0.07 * there, "rare", rng.choice(["p", "q"], 2000))
    assert 'outcome "rare"' in finding(run(dataset(frame.assign(y=y))), "label-shift").brief


def test_sampling_equal_cases_and_controls_hides_no_confounder():
    frame, rng = table(12_000)
    hidden = rng.normal(2.0 * (frame.site == "B") - 1)
    frame = frame.assign(a=frame.a + hidden, y=rng.binomial(1, expit(2 * hidden + frame.b)))
    found = outcomes(run(dataset(frame.groupby(["site", "y"]).head(900))))
    assert found["label-shift"] != "concern" and found["hidden-confounding"] == "concern"


def test_a_mild_covariate_shift_is_not_called_unfamiliar():
    frame, rng = table(4000)
    frame["a"] += 0.35 * (frame.site == "B")
    section = run(dataset(frame.assign(y=rng.normal(frame.b))))
    covariate = finding(section, "covariate-shift")
    assert covariate.outcome == "concern" and "unlike" not in covariate.message
    assert holds(measure(section, "covariate_difference", environment="B", feature="a"), 0.35)
    assert outcomes(section)["hidden-confounding"] == "inconclusive"
    assert "carry over" not in section.summary


def test_clear_names_the_sites_that_were_too_small_and_never_covers_a_held_out_one():
    frame, rng = table(8000)
    frame.loc[:11, "site"] = "tiny"
    frame["y"] = rng.binomial(1, expit(frame.a))
    label = finding(run(dataset(frame)), "label-shift")
    assert label.outcome == "clear" and 'Too small to judge one by one: "tiny"' in label.message
    section = run(dataset(frame, holdout=("B", "tiny")))
    assert "clear" not in outcomes(section).values()
    assert all(each.brief and "bits" not in each.brief for each in section.findings)


def test_a_trifle_at_a_large_site_is_not_blamed_on_the_noise_of_small_ones():
    frame, rng = table(16_000)
    frame.loc[:299, "site"] = np.resize(list("CDEFGHIJKL"), 300)
    noise = pd.Series(rng.normal(size=len(frame)))
    noise -= noise.groupby(frame.site).transform("mean") * frame.site.isin(["A", "B"])
    frame["y"] = noise + 0.11 * (frame.site == "B")
    section = run(dataset(frame[["site", "y", "a"]]))
    assert measure(section, "label_shift").p_value < 0.001
    assert outcomes(section)["label-shift"] == "inconclusive"


def test_a_column_nested_in_the_environment_is_left_out():
    frame, rng = table(600)
    frame = frame.assign(y=rng.normal(frame.a), b=frame.b + 50 * (frame.site == "B"))
    section = run(replace(dataset(frame), nested=("b",)))
    assert "concern" not in outcomes(section).values() and '"b"' in section.summary


def test_an_id_of_rows_is_no_shift():
    frame, rng = table(600)
    frame = frame.assign(y=rng.normal(frame.a)).sort_values("site").assign(id=np.arange(600))
    data = dataset(frame)
    assert "id" in data.x and outcomes(run(data))["covariate-shift"] != "concern"


def test_a_number_that_one_person_has_at_a_site_is_not_disclosed():
    frame, rng = table(400)
    frame = frame.assign(y=rng.normal(size=400), b=frame.b.where(frame.site == "A"))
    frame.loc[1, "b"] = 7.0
    data = dataset(frame)
    inputs = InputTerms.of(data.x, data.unit)
    found = input_differences(inputs, data.environment, Groups.of(data), data.unit)
    assert [
        term for term, size in zip(inputs.terms, found.value[0], strict=True) if np.isnan(size)
    ] == [Term("b")]
