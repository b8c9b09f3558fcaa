import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import precision_score, recall_score

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.calibration import Calibration
from checks.reliance.own_model import audit, concerns, is_near, most_alarms
from sample_tables import clinic, measure, outcomes

# With this many rows the smallest concern, 0.025, is five standard errors of a gap, so a test that
# expects none does not rest on the 5% level.
CALM = 40_000


def cohort(rows=6000, odds=lambda frame: frame.x, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "age": rng.uniform(20, 80, rows)})
    frame["site"] = rng.choice(["A", "B"], rows)
    return frame.assign(y=rng.binomial(1, expit(odds(frame))))


def calibration(frame, scores, scale="mean", **roles):
    return audit(Calibration(), frame, scores, scale, environment="site", **roles)


def of(section, name, **about):
    return measure(section, name, method="own", split="id", **about)


def test_true_probabilities_are_clear():
    frame = cohort(100_000)
    section = calibration(frame, expit(frame.x))
    assert outcomes(section) == {"miscalibration": "clear", "calibration-gap": "clear"}
    plot = section.blocks[0]
    assert [each.name for each in plot.series][1:] == ["A", "B", "Perfect calibration"]
    # Each point is a share of 10,000 rows.
    assert np.allclose(plot.series[0].x, plot.series[0].y, atol=4 * np.sqrt(0.25 / 10_000))


def test_overconfidence_everywhere_is_no_gap():
    frame = cohort(CALM)
    section = calibration(frame, expit(2.5 * frame.x))
    assert concerns(section, "code") == ["miscalibration"]
    # The error is S-shaped, and a level, a tilt and a bend follow only this much of it.
    error, rank = expit(2.5 * frame.x) - expit(frame.x), frame.x.rank(pct=True)
    followed = np.sqrt((np.polyval(np.polyfit(rank, error, 2), rank) ** 2).mean())
    assert is_near(of(section, "calibration_error"), followed)


def test_a_rare_outcome_is_held_to_a_closer_margin():
    frame = cohort(20_000, lambda frame: frame.x - 5)
    assert "miscalibration" in concerns(calibration(frame, expit(frame.x - 4.3)), "code")


@pytest.mark.parametrize("scale", ["mean", "score"])
def test_finds_a_gap_between_sites(scale):
    frame = cohort(odds=lambda frame: frame.x + 0.8 * (frame.site == "B"))
    section = calibration(frame, expit(frame.x) if scale == "mean" else 9 * frame.x, scale)
    assert outcomes(section)["calibration-gap"] == "concern"
    truth = np.sqrt(((expit(frame.x + 0.8) - expit(frame.x)) ** 2).mean())
    assert is_near(of(section, "calibration_gap", environment="B"), truth)
    assert outcomes(section)["miscalibration"] == (
        "concern" if scale == "mean" else "not_applicable"
    )


def test_finds_a_gap_between_strata_of_a_confounder():
    frame = cohort(odds=lambda frame: frame.x + (frame.age - 50) / 30)
    section = calibration(frame, expit(frame.x), confounders=("age",))
    assert concerns(section, "confounder") == ["age"]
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


def test_a_marginalised_prediction_is_not_faulted_for_omitting_the_confounder():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, CALM))
    frame = pd.DataFrame({"x": x, "z": z, "y": rng.normal(x + 2 * z)})
    data = make_dataset(frame, target="y", confounders=("z",))
    context = make_context()
    split = Split("id", (), np.empty(0, dtype=int), np.arange(CALM))
    fit = Fit(split, {"prediction": x + 2 * z, "marginalised": x}, {})
    context.predictions = {FitRequest("refit"): Predictions(FitRequest("refit"), (fit,))}
    section = Calibration().run(data, context)
    assert "concern" not in {finding.outcome for finding in section.findings}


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
    assert outcomes(section)["calibration-gap"] == "inconclusive"
    assert concerns(section, "environment") == ["B"]


def test_a_model_that_learned_nothing_still_shows_a_change_of_level():
    frame = cohort(2000, lambda frame: 1.0 * (frame.site == "B"))
    data = make_dataset(frame, target="y", environment="site", holdout=("B",))
    assert outcomes(run_check(Calibration(), data, ("linear",)))["calibration-gap"] == "concern"
