import numpy as np
import pandas as pd
import pytest

from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.shift import Shift
from sample_tables import clinic, measure, outcomes


def shift(frame, **roles):
    return run_check(Shift(), make_dataset(frame, target="sick", environment="site", **roles))


def bits(section):
    return [each for each in section.measures if each.unit == "bits"]


def test_missingness_alone_is_covariate_shift():
    frame = clinic(1000)
    frame.loc[(frame.site == "B") & (np.arange(1000) % 5 < 3), "x"] = np.nan
    assert outcomes(shift(frame))["covariate-shift"] == "concern"


def test_disjoint_codes_are_total_shift_whatever_their_numbers():
    frame = clinic(3000)
    code = 2 * np.random.default_rng(1).integers(1, 50, 3000) + (frame.site == "B")
    section = shift(frame.assign(diagnosis=code), categorical=("diagnosis",))
    assert measure(section, "covariate_shift").value > 0.95
    renumbered = shift(frame.assign(diagnosis=code * 37 % 101), categorical=("diagnosis",))
    assert bits(renumbered) == bits(section)

    concept = next(finding for finding in section.findings if finding.code == "concept-shift")
    assert concept.outcome == "inconclusive" and "overlaps" in concept.message


def test_a_small_table_is_neither_negative_nor_clear():
    section = shift(clinic(200))
    assert all(0 <= each.low <= each.value <= each.high for each in bits(section))
    assert set(outcomes(section).values()) == {"inconclusive"}
    assert "not distinguishable from zero" in section.findings[0].message


def test_a_rare_target_with_a_constant_input():
    sick = np.arange(200_000) < 100
    frame = pd.DataFrame({"x": 1, "sick": sick, "site": np.resize(["A", "B"], 200_000)})
    section = shift(frame)
    assert max(each.value for each in bits(section)) < 1e-4
    assert "concern" not in outcomes(section).values()


def test_a_gross_shift_in_a_tiny_environment_is_no_all_clear():
    frame = clinic(20_000, sites="A")
    frame.loc[:7, ["site", "sick"]] = "B", 1
    assert "clear" not in outcomes(shift(frame)).values()


def test_copies_of_a_few_subjects_give_no_significance():
    for seed in range(5):
        frame = clinic(20, seed).assign(id=range(20)).loc[np.repeat(range(20), 20)]
        assert "concern" not in outcomes(shift(frame, subject="id")).values()


def test_sorting_the_rows_changes_no_conclusion():
    frame = clinic(6000)
    frame.loc[frame.site == "B", "x"] *= -1
    ordered, shuffled = shift(frame.sort_values(["sick", "site"])), shift(frame)
    for one, other in zip(bits(ordered), bits(shuffled), strict=True):
        assert one.low <= other.high and other.low <= one.high
    assert outcomes(ordered)["concept-shift"] == "concern"


@pytest.mark.parametrize("target", ["kind", "x"])
def test_many_environments(target):
    frame = clinic(1200, sites=[f"s{number}" for number in range(60)])
    section = run_check(Shift(), make_dataset(frame, target=target, environment="site"))
    assert set(outcomes(section).values()) == {"inconclusive"}
