import numpy as np
import pytest
from scipy import stats

from auditor.testing import SCENARIOS, make_dataset, run_check
from auditor_plugins.checks.shift import Shift
from sample_tables import outcomes

KINDS = ("no shift", "label", "covariate", "interaction", "confounded")


def test_the_integrated_truth_matches_a_closed_form():
    # Here y is the hidden state, which agrees with the site 85% of the time.
    truth = SCENARIOS["binary, label"].truth()
    assert truth["label_shift"] == pytest.approx(1 - stats.entropy([0.85, 0.15], base=2))
    assert truth["conditional_covariate_shift"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", [f"{y}, {kind}" for y in ("binary", "numeric") for kind in KINDS])
def test_measures_and_findings_match_the_truth(name):
    scenario = SCENARIOS[name]
    data = make_dataset(scenario.draw(20_000, seed=1), target="y", environment="site")
    section = run_check(Shift(), data)
    bits = [measure for measure in section.measures if measure.unit == "bits"]
    values = {measure.name: measure.value for measure in bits}
    # A row's gain has a standard deviation of about one bit at the most.
    assert values == pytest.approx(scenario.truth(), abs=4 / np.sqrt(len(data)))
    assert values["dataset_shift"] == pytest.approx(
        values["covariate_shift"] + values["concept_shift"]
    )
    assert values["dataset_shift"] == pytest.approx(
        values["label_shift"] + values["conditional_covariate_shift"]
    )
    found = outcomes(section)
    assert {code for code in found if found[code] == "concern"} == set(scenario.present)
    if not scenario.present:
        # At this size an upper end lies near the minimum of 0.005 bits, and may just exceed it.
        assert all(measure.high < 2 * 0.005 for measure in bits)
        hidden = found.pop("hidden-confounding")
        assert list(found.values()).count("clear") >= len(found) - 1
        assert (hidden == "clear") == (set(found.values()) == {"clear"})
    else:
        assert found["hidden-confounding"] != "clear"


def test_a_held_out_environment_is_compared_with_all_the_others():
    frame = SCENARIOS["binary, no shift"].draw(3000, seed=0, columns=3)
    frame["site"] = np.where(frame.site == 1, "new", np.where(frame.x1 > 0, "east", "west"))
    roles = {"target": "y", "environment": "site"}
    assert (
        outcomes(run_check(Shift(), make_dataset(frame, **roles)))["covariate-shift"] == "concern"
    )
    held_out = run_check(Shift(), make_dataset(frame, holdout=("new",), **roles))
    assert "concern" not in outcomes(held_out).values()


def test_concept_p_values_hold_under_strong_covariate_shift():
    rejections = 0
    for seed in range(25):
        frame = SCENARIOS["binary, curved covariate"].draw(400, seed, columns=5)
        section = run_check(Shift(), make_dataset(frame, target="y", environment="site"), seed=seed)
        rejections += next(m.p_value for m in section.measures if m.name == "concept_shift") < 0.05
    assert rejections <= stats.binom.isf(0.002, 25, 0.05)
