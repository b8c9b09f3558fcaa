import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.calibration import Calibration
from checks.reliance.own_model import audit, concerns, is_near, most_alarms
from sample_tables import clinic, measure, outcomes

# With this many rows the smallest concern is over five standard errors of a gap, so a test that
# expects none does not rest on the 5% level.
CALM = 10_000


def cohort(rows=6000, odds=lambda frame: frame.x, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "age": rng.uniform(20, 80, rows)})
    frame["site"] = rng.choice(["A", "B"], rows)
    return frame.assign(y=rng.binomial(1, expit(odds(frame))))


def calibration(frame, scores, scale="mean", **roles):
    roles = {"environment": "site", "trained_on": "none"} | roles
    return audit(Calibration(), frame, scores, scale, **roles)


def finding(section, question):
    [found] = [each for each in section.findings if each.question == question]
    return found


def of(section, name, **about):
    return measure(section, name, method="own", split="id", **about)


def test_true_probabilities_are_clear():
    frame = cohort(CALM)
    section = calibration(frame, expit(frame.x))
    assert outcomes(section) == {"miscalibration": "clear", "calibration-gap": "clear"}
    plot = section.blocks[0]
    assert [each.name for each in plot.series][1:] == ["A", "B", "Perfect calibration"]
    # Each point is a share of 1,000 rows.
    assert np.allclose(plot.series[0].x, plot.series[0].y, atol=4 * np.sqrt(0.25 / 1000))


def test_overconfidence_everywhere_is_no_gap():
    frame = cohort(CALM)
    section = calibration(frame, expit(2.5 * frame.x))
    assert concerns(section, "code") == ["miscalibration"]
    # The error is S-shaped, and a level, a tilt and a bend follow only this much of it.
    error, rank = expit(2.5 * frame.x) - expit(frame.x), frame.x.rank(pct=True)
    followed = np.sqrt((np.polyval(np.polyfit(rank, error, 2), rank) ** 2).mean())
    assert is_near(of(section, "calibration_error"), followed)
    assert is_near(of(section, "calibration_slope"), 1 / 2.5)
    assert "too extreme" in finding(section, "performance").brief


def test_the_risks_of_a_rare_outcome_are_judged_by_their_ratio():
    frame = cohort(20_000, lambda frame: 0.5 * frame.x - 4)
    risk = 3 * expit(0.5 * frame.x - 4)
    section = calibration(frame, risk)
    assert is_near(of(section, "observed_expected"), 1 / 3)
    assert concerns(section, "question") == ["performance"]
    times = risk.mean() / frame.y.mean()
    assert f"{times:.1f} times too high" in finding(section, "performance").brief


def test_a_real_error_within_the_accepted_ratio_is_clear():
    frame = cohort(60_000, lambda frame: 0.5 * frame.x - 2)
    section = calibration(frame, 1.08 * expit(0.5 * frame.x - 2))
    assert set(outcomes(section).values()) == {"clear"}


def test_the_slope_finds_a_strong_model_that_is_overconfident():
    # Its error is S-shaped, so the curve follows too little of it.
    frame = cohort(CALM, lambda frame: 4 * frame.x)
    assert concerns(calibration(frame, expit(8 * frame.x)), "code") == ["miscalibration"]
    assert not concerns(calibration(frame, expit(4 * frame.x)), "code")


@pytest.mark.parametrize(("decimals", "outcome"), [(1, "concern"), (0, "inconclusive")])
def test_a_score_that_may_be_a_percentage_is_not_shown_as_calibrated(decimals, outcome):
    frame = cohort(20_000, odds=lambda frame: 0.5 * frame.x - 3)
    points = (300 * expit(0.5 * frame.x.clip(upper=3) - 3)).round(decimals)
    section = calibration(frame, points, "score")
    found = finding(section, "performance")
    assert found.outcome == outcome and "percentages" in found.brief
    assert f"{points.mean() / 100 / frame.y.mean():.1f} times too high" in found.brief
    biases = [m.value for m in section.measures if m.name == "bias" and m.environment is None]
    assert biases == pytest.approx([points.mean() / 100 - frame.y.mean()] if decimals else [])
    drawn = [each.name for each in section.blocks[0].series]
    assert ("Perfect calibration" in drawn) == bool(decimals)


def test_a_score_from_0_to_100_that_is_no_risk_is_no_concern():
    frame = cohort(odds=lambda frame: frame.x - 2)
    for score in (100 * frame.x.rank(pct=True), (5 + frame.x).clip(0), 100 * expit(frame.x - 2)):
        assert finding(calibration(frame, score, "score"), "performance").outcome == "inconclusive"


@pytest.mark.parametrize("trained_on", [None, "all", "training"])
def test_a_model_that_may_have_seen_the_rows_is_never_clear(trained_on):
    frame = cohort(CALM)
    section = calibration(frame, expit(frame.x), trained_on=trained_on)
    assert set(outcomes(section).values()) == {"inconclusive"}
    assert "trained on these rows" in finding(section, "performance").brief
    off = calibration(frame, expit(frame.x + 1), trained_on=trained_on)
    assert finding(off, "performance").outcome == "concern"


def test_a_model_trained_on_the_other_rows_is_judged_on_the_held_out_ones():
    frame, roles = cohort(CALM), {"holdout": ("B",), "trained_on": "training"}
    for site, outcome in (("A", "clear"), ("B", "concern")):
        section = calibration(frame, expit(frame.x + (frame.site == site)), **roles)
        assert finding(section, "performance").outcome == outcome


def test_one_site_in_ten_with_doubled_odds_is_one_concern_and_nothing_is_clear():
    frame = cohort(30_000).assign(site=np.repeat([*"ABCDEFGHIJ"], 3000))
    chance = expit(frame.x - 2 + np.log(2) * (frame.site == "B"))
    frame["y"] = np.random.default_rng(1).binomial(1, chance)
    section = calibration(frame, expit(frame.x - 2))
    assert outcomes(section) == {"miscalibration": "inconclusive", "calibration-gap": "concern"}
    assert finding(section, "transfer").environment == "B"
    assert is_near(of(section, "gap_odds_ratio", environment="B"), 2)


def test_the_odds_ratio_is_that_of_a_logistic_regression_when_the_inputs_differ_too():
    frame = cohort(20_000)
    frame["x"] += 1.5 * (frame.site == "B")
    frame["y"] = np.random.default_rng(1).binomial(
        1, expit(frame.x - 2 - 0.7 * (frame.site == "B"))
    )
    found = of(calibration(frame, expit(frame.x - 2)), "gap_odds_ratio", environment="B")
    design = np.column_stack([frame.site == "B", frame.x, np.ones(len(frame))])
    model = LogisticRegression(C=1e6, fit_intercept=False).fit(design, frame.y)
    chance = model.predict_proba(design)[:, 1]
    error = np.sqrt(np.linalg.inv((design.T * chance * (1 - chance)) @ design)[0, 0])
    assert np.log(found.value) == pytest.approx(model.coef_[0, 0], abs=error)
    assert np.log(found.high / found.low) / (2 * 1.96) == pytest.approx(error, rel=0.1)


def test_error_rates_are_at_the_users_threshold():
    frame = cohort()
    section = calibration(frame, expit(frame.x), threshold=(0.2,))
    rate = next(each for each in section.measures if each.name == "sensitivity")
    assert rate.threshold == 0.2
    assert rate.value == pytest.approx((expit(frame.x)[frame.y == 1] >= 0.2).mean())


@pytest.mark.parametrize("scale", ["mean", "score"])
def test_finds_a_gap_between_sites(scale):
    frame = cohort(odds=lambda frame: frame.x + 0.8 * (frame.site == "B"))
    section = calibration(frame, expit(frame.x) if scale == "mean" else 9 * frame.x, scale)
    assert (finding(section, "transfer").outcome, finding(section, "transfer").environment) == (
        "concern",
        "B",
    )
    truth = np.sqrt(((expit(frame.x + 0.8) - expit(frame.x)) ** 2).mean())
    assert is_near(of(section, "calibration_gap", environment="B"), truth)
    assert outcomes(section)["miscalibration"] == (
        "concern" if scale == "mean" else "not_applicable"
    )


def test_every_site_that_is_off_is_named_and_none_that_only_mirrors_them():
    frame = cohort(CALM).assign(site=np.resize(list("AAAABCDE"), CALM))
    shift = frame.site.map({"A": 1.5, "B": -0.9}).fillna(0)
    frame["y"] = np.random.default_rng(1).binomial(1, expit(frame.x + shift))
    found = finding(calibration(frame, expit(frame.x)), "transfer")
    assert sorted(found.places) == ["A", "B"]
    assert re.search('underestimates [a-z ]+ in "A"', found.brief)
    assert re.search('overestimates [a-z ]+ in "B"', found.brief)


def test_finds_a_gap_between_strata_of_a_confounder():
    frame = cohort(odds=lambda frame: frame.x + (frame.age - 50) / 30)
    section = calibration(frame, expit(frame.x), confounders=("age",))
    assert concerns(section, "confounder") == ["age"]
    assert "rightly leaves out" in finding(section, "groups").message
    assert 'Reliability of own by "age"' in [block.title for block in section.blocks]


def test_error_rates_match_scikit_learn_also_for_labels():
    frame = cohort(800)
    section, own = calibration(frame, frame.x > 0, "label"), frame[frame.site == "A"]
    for name, score, positive in (
        ("sensitivity", recall_score, 1),
        ("specificity", recall_score, 0),
        ("positive_predictive_value", precision_score, 1),
        ("negative_predictive_value", precision_score, 0),
    ):
        expected = score(own.y, (own.x > 0).astype(int), pos_label=positive)
        assert of(section, name, environment="A").value == pytest.approx(expected)
    assert outcomes(section) == {"miscalibration": "not_applicable"}


def test_a_numeric_target_has_a_bias():
    frame = cohort(2000)
    frame["y"] = np.random.default_rng(1).normal(frame.x + (frame.site == "B"))
    section = calibration(frame, frame.x, holdout=("B",))
    bias = measure(section, "bias", method="own", split="ood", environment="B")
    assert bias.value == pytest.approx((frame.x - frame.y)[frame.site == "B"].mean())
    assert concerns(section, "environment") == ["B"]


def test_several_classes():
    frame, rng = cohort(CALM), np.random.default_rng(1)
    logits = rng.normal(size=(CALM, 3))
    frame["y"] = (logits + rng.gumbel(size=(CALM, 3))).argmax(axis=1)
    assert not concerns(calibration(frame, softmax(logits, axis=1)), "code")
    assert concerns(calibration(frame, softmax(3 * logits, axis=1)), "code") == ["miscalibration"]


def test_a_tiny_site_with_one_class_claims_nothing():
    frame = cohort(1005)
    frame["site"] = np.where(frame.index < 5, "B", "A")
    frame.loc[:4, "y"] = 1
    section = calibration(frame, expit(frame.x))
    assert outcomes(section)["calibration-gap"] == "inconclusive"
    assert of(section, "specificity", environment="B").value is None
    assert "undefined-rate" in outcomes(section)


def test_a_constant_prediction_is_judged_by_its_level():
    frame = cohort(CALM)
    assert not concerns(calibration(frame, np.full(CALM, 0.5)), "code")
    assert concerns(calibration(frame, np.full(CALM, 0.7)), "code") == ["miscalibration"]


def test_copies_of_a_subject_are_not_evidence():
    alarms = 0
    for seed in range(10):
        subject = np.repeat(np.arange(60), 15)
        frame = cohort(60, seed=seed).iloc[subject].assign(who=subject).reset_index(drop=True)
        alarms += bool(concerns(calibration(frame, expit(frame.x), subject="who"), "code"))
    assert alarms <= most_alarms(10)


def test_a_model_trained_on_a_small_side_is_no_gap():
    alarms = 0
    for seed in range(10):
        frame = clinic(2100, seed).assign(site=np.repeat(["A", "B"], [2000, 100]))
        data = make_dataset(frame, target="sick", environment="site")
        alarms += "calibration-gap" in concerns(run_check(Calibration(), data, ("linear",)), "code")
    assert alarms <= most_alarms(10)


@pytest.mark.parametrize("bias", [0, 1])
def test_the_marginalised_prediction_is_judged_but_not_for_omitting_the_confounder(bias):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, CALM))
    frame = pd.DataFrame({"x": x, "z": z, "y": rng.normal(x + 2 * z)})
    data = make_dataset(frame, target="y", confounders=("z",))
    context = make_context()
    split = Split("id", (), np.empty(0, dtype=int), np.arange(CALM))
    fit = Fit(split, {"prediction": x + 2 * z, "marginalised": x + bias}, {})
    context.predictions = {FitRequest("refit"): Predictions(FitRequest("refit"), (fit,))}
    section = Calibration().run(data, context)
    assert measure(section, "bias", method="refit", split="id").value == pytest.approx(
        (x + bias - frame.y).mean()
    )
    assert concerns(section, "code") == (["miscalibration"] if bias else [])


def test_one_fault_in_groups_with_different_predictions_is_no_gap():
    frame = cohort(CALM)
    frame["x"] += 1.5 * (frame.site == "B") + (frame.age - 50) / 20
    frame["y"] = np.random.default_rng(1).binomial(1, expit(frame.x))
    section = calibration(frame, expit(2.5 * frame.x), confounders=("age",))
    assert concerns(section, "code") == ["miscalibration"]


def test_errors_beyond_the_usual_predictions_are_found_in_their_site():
    frame = cohort(3000)
    frame["x"] += 8 * (frame.site == "B")
    frame["y"] = np.random.default_rng(1).normal(frame.x.clip(upper=5))
    section = calibration(frame, frame.x, holdout=("B",))
    assert concerns(section, "question") == ["transfer"]
    assert concerns(section, "environment") == ["B"]


def test_a_model_that_learned_nothing_still_shows_a_change_of_level():
    frame = cohort(2000, lambda frame: 1.0 * (frame.site == "B"))
    data = make_dataset(frame, target="y", environment="site", holdout=("B",))
    assert outcomes(run_check(Calibration(), data, ("linear",)))["calibration-gap"] == "concern"


def test_sound_sites_are_not_said_to_differ_because_one_is_far_off():
    frame = cohort().assign(site=np.resize(["A", "B", "C"], 6000))
    found = finding(calibration(frame, expit(frame.x - 2.5 * (frame.site == "B"))), "transfer")
    assert found.environment == "B" and "2 other groups, perhaps only because" in found.message


@pytest.mark.parametrize(("stretch", "outcome"), [(1.7, "concern"), (1.0, "clear")])
def test_sites_that_differ_only_in_slope_have_a_gap(stretch, outcome):
    frame = cohort(30_000, lambda frame: 2.3 * frame.x)
    section = calibration(frame, expit(2.3 * frame.x * np.where(frame.site == "B", stretch, 1)))
    found = finding(section, "transfer")
    assert is_near(of(section, "gap_odds_ratio", environment="B"), 1)
    assert found.outcome == outcome
    if outcome == "concern":
        low, high = map(float, re.findall(r"([\d.]+) times", found.brief))
        assert found.places == ("B",) and low > 1.4 and high < 1 / 1.4


def test_one_curved_error_over_different_ranges_is_no_gap_in_slope():
    frame = cohort(30_000)
    frame["x"] += np.where(frame.site == "B", 1.5, 0)
    truth = np.where(frame.x > 0.5, 0.5 + 0.3 * (frame.x - 0.5), frame.x)
    frame["y"] = np.random.default_rng(1).binomial(1, expit(truth))
    assert finding(calibration(frame, expit(frame.x)), "transfer").outcome == "clear"
