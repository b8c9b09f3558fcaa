"""The checks of scores, under sampling weights and censoring."""

from dataclasses import replace

import numpy as np
import pytest

import auditor
from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.api.stats import Incidence, concordance
from auditor.testing import censored_cohort, make_context, make_dataset, run_check
from auditor_plugins.checks.calibration import Calibration
from auditor_plugins.checks.comparison import Comparison
from auditor_plugins.checks.performance import Performance
from auditor_plugins.checks.subgroups import Subgroups
from auditor_plugins.checks.trend import Trend
from auditor_plugins.checks.validation import Validation
from benchmarks.checks.cohorts import TIMED, WEIGHTED, one_control_in_four, supplied, uncensored
from benchmarks.checks.weighted_rates import entered
from checks.reliance.own_model import concerns, is_near

CHECKS = Performance, Validation, Calibration, Comparison, Subgroups, Trend
COVARIATES = "x1", "x2", "x3"


def measures(section, name):
    return {m.environment: m for m in section.measures if m.name == name and m.method != "constant"}


def numbers(section):
    return np.array([[m.value, m.low, m.high, m.p_value] for m in section.measures], dtype=float)


@pytest.mark.parametrize("target", ["y", "number", "grade"])
@pytest.mark.parametrize("check", CHECKS)
def test_equal_weights_and_the_scale_of_any_weights_change_nothing(check, target):
    frame, rows = entered(uncensored(150, 0), 0), np.arange(450)
    frame["number"] = frame["risk"] + frame["x3"] / 4
    frame["grade"] = np.where(frame["y"], "c", np.where(frame["x3"] > 0, "b", "a"))
    roles = {"environment": "site", "covariates": COVARIATES, "time": "entered"}
    data = make_dataset(frame, target=target, subgroups=("x2",), units="rows", **roles)
    risk, request = frame["risk"].to_numpy()[data.row], FitRequest("risk")
    if target == "grade":
        risk = np.column_stack([(1 - risk) / 2, (1 - risk) / 2, risk])
    fit = Fit(Split("id", (), rows[:0], rows), {"prediction": risk}, {})

    def found(weight):
        context = make_context()
        context.predictions[request] = Predictions(request, (fit,), supplied=True)
        return numbers(check().run(replace(data, supplied=("risk",), weight=weight), context))

    uneven = np.random.default_rng(0).lognormal(0, 0.5, 450)
    for one, other in ((None, np.full(450, 0.3)), (uneven, 500 * uneven)):
        np.testing.assert_allclose(found(one), found(other), rtol=1e-4, atol=1e-6)


def test_one_control_in_four_gives_the_full_tables_scores_and_threshold():
    frame = uncensored(1500, 1)
    full = supplied(frame, target="y")[1](Validation())
    sample = supplied(one_control_in_four(frame, 1), **WEIGHTED)[1](Validation())
    for name in ("outcome_rate", "auc", "observed_expected", "calibration_slope", "net_benefit"):
        assert is_near(measures(sample, name)["site 1"], measures(full, name)["site 1"].value), name
    rate = measures(sample, "outcome_rate")[None].value
    assert measures(sample, "sensitivity")[None].threshold == pytest.approx(rate)


@pytest.mark.parametrize("check", CHECKS)
def test_sampling_that_differs_by_site_group_and_time_is_no_concern(check):
    frame = entered(uncensored(1500, 2), 2)
    thinned = (frame["site"] == "site 2") | (frame["x3"] > 0.5) | (frame["entered"] > 6)
    frame["weight"] = np.where(thinned & (frame["y"] == 0), 4.0, 1.0)
    frame = frame[np.random.default_rng(0).random(len(frame)) < 1 / frame["weight"]]
    roles = {"time": "entered", "subgroups": ("x3",), "units": "rows"}
    assert not concerns(supplied(frame, **WEIGHTED, **roles)[1](check(), 0.005), "code")
    if check in (Calibration, Subgroups, Trend):
        assert concerns(supplied(frame, target="y", **roles)[1](check(), 0.005), "code")


def test_unequal_censoring_is_no_concern_and_a_doubled_hazard_is():
    _, alike = supplied(censored_cohort(1000), **TIMED)
    assert not concerns(alike(Calibration(), 0.005), "code")
    assert not concerns(alike(Performance(), 0.005), "code")
    _, shifted = supplied(censored_cohort(1000, hazard_ratios=(1, 1, 2)), **TIMED)
    assert "site 3" in concerns(shifted(Calibration(), 0.005), "environment")


def test_a_sites_concordance_risk_and_counts_are_those_of_all_its_rows():
    frame = censored_cohort(400, competing=0.05)
    section = supplied(frame, **TIMED)[1](Validation())
    rows = frame[frame["site"] == "site 3"]
    time, status, risk = (rows[name].to_numpy() for name in ("time", "event", "risk"))
    unit, early = np.arange(400), time <= 5
    expected = {
        "concordance": concordance(time.clip(max=5), status * early, risk, unit).value,
        "concordance_all_follow_up": concordance(time, status, risk, unit).value,
        "outcome_rate": Incidence(time, status, unit).at(5).value,
        "events": (early & (status == 1)).sum(),
        "censored": (early & (status == 0)).sum(),
    }
    for name, value in expected.items():
        assert measures(section, name)["site 3"].value == pytest.approx(value), name
    assert measures(section, "concordance")[None].n == 1200
    assert measures(section, "next_concordance")[None].low < expected["concordance"]
    assert {row[2] for row in section.blocks[0].rows} == {"400"}
    [chart] = [b for b in section.blocks if b.title == "Cumulative incidence by site"]
    [curve] = [each for each in chart.series if each.name == "site 3"]
    assert (curve.x[-1], curve.y[-1]) == pytest.approx((5, expected["outcome_rate"]))


@pytest.mark.parametrize(("least", "outcome"), [(0.6, "clear"), (0.85, "concern")])
def test_concordance_can_be_required_of_a_plain_score(least, outcome):
    frame = censored_cohort(400).assign(risk=lambda rows: 50 * rows["x1"])
    _, section = supplied(frame, "score", require=(f"concordance>={least}",), **TIMED)
    assert {f.outcome for f in section(Validation()).findings if f.code == "requirement"} >= {
        outcome
    }


def test_no_step_of_a_curve_shows_a_few_events():
    frame = censored_cohort(40, censoring=[0.03] * 12)
    section = supplied(frame, **TIMED)[1](Validation())
    [chart] = [b for b in section.blocks if b.title == "Kaplan–Meier curves by site"]
    assert 2 < len(chart.series) <= 7
    for curve in chart.series:
        times = frame["time"][(frame["site"] == curve.name) & (frame["event"] == 1)]
        steps = np.histogram(times, [0, *curve.x, 5])[0]
        assert not ((steps > 0) & (steps < 5)).any()


def test_a_trained_method_has_a_concordance_at_each_left_out_site():
    data = make_dataset(censored_cohort(300), environment="site", covariates=COVARIATES, **TIMED)
    found = measures(run_check(Validation(), data, ("linear",)), "concordance")
    assert [(each.n, each.split) for each in found.values()] == [(300, "ood")] * 3 + [(900, "ood")]
    assert all(each.low > 0.6 for each in found.values())


def test_a_model_after_a_remedy_is_validated_without_a_concordance():
    roles = {"environment": "site", "predictions": "risk", "trained_on": "none"} | TIMED
    frame = censored_cohort(200)
    report = auditor.audit(frame, checks="validation", remedy="recalibrate", **roles)
    methods = report.measures.groupby("name")["method"].nunique()
    assert (methods["auc"], methods["concordance"]) == (2, 1)
