import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.performance import Performance
from checks.reliance.own_model import audit, most_alarms
from sample_tables import clinic, measure, outcomes


def performance(frame, method="linear", target="sick", **roles):
    return run_check(Performance(), make_dataset(frame, target=target, **roles), (method,))


@pytest.mark.parametrize("target", ["sick", "level"])
def test_a_flipped_relation_is_a_drop_and_the_environment_is_named(target):
    frame = clinic(900, sites="ABC")
    frame["level"] = frame.x + np.random.default_rng(1).normal(size=900)
    frame.loc[frame.site == "C", "x"] *= -1
    section = performance(frame, target=target, environment="site", covariates=("x",))
    assert section.findings[0].outcome == "concern" and '"C"' in section.findings[0].message


def test_with_ample_rows_and_no_shift_it_is_clear():
    section = performance(clinic(300_000), environment="site", holdout=("B",))
    assert outcomes(section) == {"performance-drop": "clear"}


def test_a_model_that_learned_nothing_is_not_said_to_hold_up():
    frame = clinic(20_000).assign(y=np.random.default_rng(1).uniform(size=20_000) * 1e-3)
    frame.loc[frame.site == "B", "y"] = frame.y * 0.5 + 0.25e-3
    section = performance(frame, target="y", environment="site", holdout=("B",))
    assert section.findings[0].outcome == "inconclusive"
    assert "nothing to lose" in section.findings[0].message


def test_a_small_training_set_is_not_mistaken_for_a_shift():
    frame = clinic(2100).assign(site=["A"] * 2000 + ["B"] * 100)
    section = performance(frame, "xgboost", environment="site")
    drops = [each for each in section.measures if each.name.endswith("_drop")]
    assert len(drops) == 9 and min(drop.p_value for drop in drops) > 1e-4


def test_a_tiny_site_gets_counts_and_intervals_but_no_gap():
    frame = clinic(1005).assign(site=["A"] * 1000 + ["B"] * 5)
    frame.loc[1000:, "sick"] = 1
    section = performance(frame, environment="site", holdout=("B",))
    about = {"method": "linear", "split": "ood", "environment": "B"}
    accuracy = measure(section, "accuracy", **about)
    assert accuracy.n == 5 and accuracy.high - accuracy.low > 0.4
    assert section.findings[0].outcome == "inconclusive"
    assert measure(section, "auc", **about).value is None
    assert any(f.environment == "B" and 'class "1"' in f.message for f in section.findings)


def test_the_constant_predictor_scores_the_majority_share():
    frame = clinic(1000)
    section = performance(frame)
    constant = measure(section, "accuracy", method="constant", split="id")
    assert constant.value == pytest.approx(frame.sick.mean())
    assert outcomes(section) == {"performance-drop": "not_applicable"}


def test_near_copies_cannot_be_memorised_once_subjects_are_tagged():
    rng = np.random.default_rng(0)
    frame = clinic(60).assign(id=range(60), sick=rng.integers(2, size=60))
    frame = frame.loc[np.repeat(range(60), 10)]
    frame["x"] += rng.normal(scale=0.001, size=600)
    about = {"method": "xgboost", "split": "id"}
    assert measure(performance(frame, "xgboost", ignore=("id",)), "auc", **about).value > 0.9
    auc = measure(performance(frame, "xgboost", subject="id"), "auc", **about)
    assert auc.value - 0.5 < auc.high - auc.low < 0.4, "an interval is four standard errors wide"


def own(frame, scores, scale="mean", holdout=("B",), trained_on="none", **roles):
    roles |= {"environment": "site", "holdout": holdout, "trained_on": trained_on}
    return audit(Performance(), frame, scores, scale, **roles)


def sites(rows, names="AB", seed=0):
    """One input, `x`. Also returns the marks of site B, and the generator."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "site": np.resize(list(names), rows)})
    return frame, (frame.site == "B").to_numpy(), rng


@pytest.mark.parametrize("scale", ["label", "mean"])
def test_fewer_cases_found_is_a_drop_though_accuracy_rises(scale):
    frame, away, rng = sites(12_000)
    frame["y"] = rng.binomial(1, expit(2 * frame.x - 4))
    risk = expit(2 * frame.x - 4 - 2.5 * away)
    section = own(frame, risk > 0.06 if scale == "label" else risk, scale)
    finding = section.findings[0]
    assert finding.outcome == "concern" and '"B": its sensitivity' in finding.brief
    called = risk > (0.06 if scale == "label" else frame.y[~away].mean())
    home, there = (metrics.recall_score(frame.y[side], called[side]) for side in (~away, away))
    drop = measure(section, "sensitivity_drop", method="own", environment="B")
    assert drop.value == pytest.approx(home - there)
    assert ("No threshold was given" in finding.message) == (scale == "mean")


@pytest.mark.parametrize("holdout", [("A",), ("B",), ()])
def test_lower_risks_that_are_rightly_predicted_are_no_drop(holdout):
    frame, _, rng = sites(90_000, "ABC")
    risk = expit(frame.x + frame.site.map({"A": 0, "B": -1.2, "C": 1.2}))
    frame["y"] = rng.binomial(1, risk)
    section = own(frame, risk, holdout=holdout)
    finding = section.findings[0]
    assert finding.outcome == "clear"
    assert "only as the cases there differ in risk" in finding.brief or holdout == ("A",)
    rest = ~frame.site.isin(holdout)
    pooled = measure(section, "auc", method="own", split="id").value
    assert pooled == pytest.approx(metrics.roc_auc_score(frame.y[rest], risk[rest]))
    assert measure(section, "auc_within", method="own", split="id").value < pooled


def test_a_base_rate_that_it_does_not_foresee_is_neither_a_drop_nor_clear():
    frame, away, rng = sites(40_000)
    frame["y"] = rng.binomial(1, expit(frame.x + 1.8 * away))
    finding = own(frame, expit(frame.x)).findings[0]
    assert finding.outcome == "inconclusive" and "base rate" in finding.brief


def test_other_shares_of_several_classes_are_no_drop_but_a_lost_class_is():
    frame, away, rng = sites(60_000)
    frame["y"] = np.where(away, rng.choice(3, len(frame), p=[0.2, 0.7, 0.1]), frame.index % 3)
    logits = np.eye(3)[frame.y] * [3, 0.7, 0.7] + rng.normal(size=(len(frame), 3))
    assert own(frame, softmax(logits, axis=1)).findings[0].outcome == "clear"
    called = (logits - 2 * np.outer(away, [0, 0, 1])).argmax(axis=1)
    assert 'recall of "2"' in own(frame, np.eye(3)[called], "label").findings[0].brief


def test_a_narrower_outcome_is_a_drop_though_squared_error_falls():
    frame, away, rng = sites(3000)
    frame["y"] = rng.normal(frame.x) * np.where(away, 0.5, 1)
    section = own(frame, frame.x)
    assert section.findings[0].outcome == "concern"
    assert measure(section, "mse_drop", method="own", environment="B").value < 0
    home, there = (metrics.r2_score(frame.y[side], frame.x[side]) for side in (~away, away))
    drop = measure(section, "r2_drop", method="own", environment="B")
    assert drop.value == pytest.approx(home - there)


def test_a_skewed_outcome_drops_by_its_ranks_or_level_and_not_by_a_few_extremes():
    def finding(seed, slope=1, level=0):
        frame, away, rng = sites(3000, seed=seed)
        logs = rng.normal(np.where(away, slope * frame.x + level, frame.x), 1.4)
        return own(frame.assign(y=np.exp(logs)), np.exp(frame.x + 1)).findings[0]

    assert "rank correlation" in finding(0, slope=0.5).brief
    assert finding(0, level=-2).outcome == "concern"
    assert sum(finding(seed).outcome == "concern" for seed in range(20)) <= most_alarms(20)


@pytest.mark.parametrize("trained_on", [None, "all", "training"])
def test_a_model_that_may_have_seen_the_rows_is_never_clear(trained_on):
    frame, _, rng = sites(4000)
    frame["y"] = rng.binomial(1, 0.3, len(frame))
    finding = own(frame, 0.01 + 0.98 * frame.y, holdout=(), trained_on=trained_on).findings[0]
    assert finding.outcome == "inconclusive" and "rows that it has seen" in finding.brief
    assert ("--trained-on none" in finding.message) == (trained_on is None)


def test_a_clear_names_the_tiny_sites_that_it_leaves_out_and_needs_the_others():
    frame, _, rng = sites(6000)
    frame["y"] = rng.normal(frame.x, 0.2)

    def finding(tiny):
        site = frame.site.where(frame.index >= 15 * tiny, "tiny " + (frame.index // 15).astype(str))
        return own(frame.assign(site=site), frame.x, holdout=tuple({*site} - {"A"})).findings[0]

    one, many = finding(1), finding(20)
    assert one.outcome == "clear" and '"tiny 0" had too few rows' in one.brief
    assert many.outcome == "inconclusive"


def test_many_modest_differences_are_found_together():
    frame, _, rng = sites(12_000, [f"site {number}" for number in range(60)])
    frame["y"] = rng.binomial(1, expit(frame.x * np.resize([0.7, 1.3], len(frame))))
    section = own(frame, expit(frame.x), holdout=())
    assert section.findings[0].outcome == "concern"
    # The true AUCs are 0.68 and 0.79, and the estimate's standard error is about 0.006.
    spread = measure(section, "auc_spread", method="own")
    assert spread.value == pytest.approx(0.055, abs=4 * 0.006) and spread.p_value < 1e-6


def test_a_small_drop_in_every_held_out_site_is_found_in_their_mean():
    frame, _, rng = sites(6000, [f"site {number}" for number in range(60)])
    away = frame.index % 60 < 30
    frame["y"] = rng.normal(frame.x, np.where(away, 1.15, 1))
    section = own(frame, frame.x, holdout=tuple(frame.site[away].unique()))
    assert section.findings[0].outcome == "concern"
    assert measure(section, "r2_drop", method="own").p_value < 0.005


@pytest.mark.parametrize(("scale", "thresholds"), [("mean", (0.02, 0.1)), ("score", (-4, -2))])
def test_drops_are_judged_at_each_of_the_users_thresholds(scale, thresholds):
    frame, away, rng = sites(12_000)
    frame["y"] = rng.binomial(1, expit(2 * frame.x - 4))
    values = 2 * frame.x - 4 - 2.5 * away
    values = expit(values) if scale == "mean" else values
    section = own(frame, values, scale, threshold=thresholds)
    assert section.findings[0].outcome == "concern"
    assert "at your threshold of" in section.findings[0].brief
    for at in thresholds:
        home, there = (metrics.recall_score(frame.y[s], values[s] >= at) for s in (~away, away))
        about = {"method": "own", "environment": "B", "threshold": at}
        assert measure(section, "sensitivity_drop", **about).value == pytest.approx(home - there)
        assert measure(section, "sensitivity", split="ood", **about).value == pytest.approx(there)
    if scale == "mean":
        found = measure(section, "accuracy", method="own", split="ood", threshold=thresholds[0])
        assert found.value == pytest.approx((frame.y == (values >= thresholds[0]))[away].mean())


def test_a_site_that_flags_too_few_does_not_make_the_others_drop_in_specificity():
    frame, away, rng = sites(24_000, "ABC")
    frame["y"] = rng.binomial(1, expit(2 * frame.x))
    [found] = own(frame, frame.x > 0.8 * away, "label", holdout=()).findings
    assert (found.outcome, found.places) == ("concern", ("B",))
