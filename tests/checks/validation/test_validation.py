from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from auditor.api import Fit, FitRequest, Outline, Predictions, Split
from auditor.engine.audit.plan import choose_checks
from auditor.engine.study import Study
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.validation import Validation
from checks.reliance.own_model import audit, most_alarms
from sample_tables import measure


def cohort(sizes, intercepts=0.0, slopes=1.0, spread=1.3, seed=0):
    """Sites "s0", "s1" and so on. `risk` is right where the intercept is 0 and the slope 1."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(-1, spread, len(site))
    shift, slope = (np.broadcast_to(each, len(sizes))[site] for each in (intercepts, slopes))
    y = rng.binomial(1, expit(shift - 1 + slope * (x + 1)))
    return pd.DataFrame({"site": [f"s{each}" for each in site], "x": x, "y": y})


def validate(frame, scores=None, scale="mean", **roles):
    roles = {"environment": "site", "trained_on": "none"} | roles
    return audit(Validation(), frame, expit(frame.x) if scores is None else scores, scale, **roles)


def at(section, name, site=None, **about):
    return measure(section, name, method="own", split="id", environment=site, **about)


def pooled(section, name):
    return measure(section, name, method="own")


def statuses(section):
    return {row[0]: row[1] for row in section.blocks[0].rows}


def verdicts(section, code="requirement"):
    return [(f.question, f.outcome, f.environment) for f in section.findings if f.code == code]


def test_a_sites_measures_are_scikit_learns():
    frame = cohort([600, 800], intercepts=[0, 0.5])
    section, rows = validate(frame, threshold=(0.2, 0.4)), frame[frame.site == "s1"]
    y, risk = rows.y, expit(rows.x)
    plain = {
        "auc": metrics.roc_auc_score(y, risk),
        "observed_expected": y.sum() / risk.sum(),
        "calibration_slope": LogisticRegression(C=1e9, tol=1e-9).fit(rows[["x"]], y).coef_.item(),
        "events": y.sum(),
    }
    for name, value in plain.items():
        assert at(section, name, "s1").value == pytest.approx(value, abs=1e-4), name
    for cut in (0.2, 0.4):
        (right, alarms), (missed, hits) = metrics.confusion_matrix(y, risk >= cut)
        plain = {
            "sensitivity": hits / (hits + missed),
            "specificity": right / (right + alarms),
            "positive_predictive_value": hits / (hits + alarms),
            "negative_predictive_value": right / (right + missed),
            "flagged_share": (hits + alarms) / len(y),
            "net_benefit": (hits - alarms * cut / (1 - cut)) / len(y),
        }
        for name, value in plain.items():
            assert at(section, name, "s1", threshold=cut).value == pytest.approx(value), name


def test_sampling_weights_act_as_repeated_rows_do():
    frame = cohort([400]).drop(columns="site")
    counts = np.random.default_rng(1).integers(1, 4, 400)

    class Weighted(Validation):
        def run(self, data, context):
            return super().run(replace(data, weight=counts / counts.mean()), context)

    weighted = audit(Weighted(), frame, expit(frame.x))
    copies = frame.loc[frame.index.repeat(counts)].reset_index(drop=True)
    repeated = validate(copies, environment=None)
    for each in weighted.measures:
        if each.low is not None:
            assert each.value == pytest.approx(at(repeated, each.name).value, abs=1e-5)


def test_each_site_gets_its_status_and_the_defaults_raise_no_concern():
    frame = cohort([8000, 3000, 3000, 250, 12], [0, 1, 0, 0, 0], [1, 1, 0, 1, 1])
    section = validate(frame)
    found = statuses(section)
    assert found["s0"] == "Fit for use" and found["s1"] == "Needs recalibration"
    assert found["s2"].startswith("Unfit: ") and "AUC" in found["s2"]
    assert "to tell" in found["s3"] and found["s4"] == "Needs about 100 rows of each class to tell"
    assert [f.code for f in section.findings] == ["next-site"]
    assert section.findings[0].outcome == "inconclusive"


def test_the_events_asked_for_are_enough_if_the_estimate_holds():
    frame = cohort([300]).drop(columns="site")
    auc = metrics.roc_auc_score(frame.y, frame.x)
    roles = {"environment": None, "require": (f"auc>={auc - 0.03:.4f}",)}
    growth = 1 + at(validate(frame, **roles), "events_needed").value / frame.y.sum()
    for factor, outcome in ((growth * 0.6, "inconclusive"), (growth * 1.2 + 1, "clear")):
        more = pd.concat([frame] * int(factor), ignore_index=True)
        more["x"] += np.random.default_rng(0).normal(0, 1e-6, len(more))
        assert verdicts(validate(more, **roles)) == [("performance", outcome, None)]


def test_a_site_that_fails_the_users_criterion_is_named_and_nothing_is_clear():
    section = validate(cohort([2000] * 4, slopes=[1, 1, 0.3, 1]), require=("auc>=0.7",))
    assert verdicts(section) == [
        ("transfer", "concern", "s2"),
        ("performance", "inconclusive", None),
    ]
    assert "you require at least 0.7" in section.findings[0].brief
    assert verdicts(section, "next-site") == [("transfer", "inconclusive", None)]


def test_a_failure_that_recalibrating_would_mend_says_so():
    frame = cohort([3000, 3000])
    risk = expit(frame.x - 1.5 * (frame.site == "s1"))
    section = validate(frame, risk, threshold=(0.2,), require=("sensitivity>=0.75",))
    assert statuses(section) == {"s0": "Fit for use", "s1": "Needs recalibration"}
    assert "Recalibrate" in section.findings[0].advice


def test_small_sites_that_each_prove_nothing_can_fail_together():
    section = validate(cohort([60] * 30, spread=0.8), require=("auc>=0.76",))
    assert ("performance", "concern", None) in verdicts(section)
    assert "clear" not in {f.outcome for f in section.findings}


@pytest.mark.parametrize(
    ("sizes", "trained_on", "outcome"),
    [
        ([3000] * 3, "none", "clear"),
        ([3000] * 3, None, "inconclusive"),
        ([3000, 12], "none", "inconclusive"),
    ],
)
def test_criteria_are_clear_only_when_proven_at_every_site(sizes, trained_on, outcome):
    section = validate(cohort(sizes), require=("auc>=0.7",), trained_on=trained_on)
    assert {found for _, found, _ in verdicts(section)} == {outcome}
    if outcome != "clear":
        assert {question for question, *_ in verdicts(section)} == {"transfer", "performance"}


def test_sites_that_lie_on_the_limit_seldom_fail():
    trials, alarms = 20, 0
    for seed in range(trials):
        frame = cohort([80] * 6, seed=seed)
        section = validate(frame, require=("observed_expected>=1", "calibration_slope>=1"))
        alarms += any(f.outcome == "concern" for f in section.findings)
    assert alarms <= most_alarms(trials)


def test_the_range_is_far_wider_than_the_pooled_interval_where_sites_differ():
    intercepts = np.linspace(-0.8, 0.8, 12)
    frame = cohort([1500] * 12, intercepts)
    frame["age"] = np.repeat(intercepts, 1500) + np.random.default_rng(1).normal(size=len(frame))
    section = validate(frame, require=("intercept>=0",))
    mean, new = (pooled(section, f"{w}_calibration_intercept") for w in ("pooled", "next"))
    assert new.low < -0.8 < mean.low < 0 < mean.high < 0.8 < new.high
    assert pooled(section, "next_meets_criteria").value == pytest.approx(0.5, abs=0.08)
    assert 'the mean of "age" is lower' in section.summary
    assert {"table", "intervals", "xy", "panels"} == {block.kind for block in section.blocks}


def test_columns_of_noise_are_seldom_said_to_go_with_doing_badly():
    trials, named = 10, 0
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        frame = cohort([100] * 9, rng.normal(0, 0.5, 9), seed=seed)
        noise = np.repeat(rng.normal(size=(9, 30)), 100, axis=0) + rng.normal(size=(900, 30))
        named += "correlation" in validate(frame.join(pd.DataFrame(noise).add_prefix("n"))).summary
    assert named <= most_alarms(trials)


def test_like_sites_are_clear_even_for_a_weak_model_and_two_give_no_range():
    [finding] = validate(cohort([15_000] * 3, spread=0.3)).findings
    assert finding.outcome == "clear" and "95% range" in finding.figures
    section = validate(cohort([500] * 2))
    assert section.findings[0].outcome == "not_applicable"
    assert not any(each.name.startswith("next_") for each in section.measures)


def test_a_trained_model_is_judged_only_where_it_was_not_trained():
    frame = cohort([500] * 3, slopes=[1, 1, -1])
    data = make_dataset(
        frame, target="y", environment="site", holdout=("s2",), require=("auc>=0.6",)
    )
    section = run_check(Validation(), data, ("linear",))
    assert statuses(section) == {"s2": "Unfit: AUC", "s0": "Trained on", "s1": "Trained on"}
    assert verdicts(section) == [("transfer", "concern", "s2"), ("performance", "clear", None)]


@pytest.mark.parametrize(
    ("kind", "quoted"),
    [
        ("score", "auc"),
        ("label", "sensitivity"),
        ("classes", "observed_expected[1]"),
        ("chosen class", "balanced_accuracy"),
        ("number", "mean_absolute_error"),
        ("count", "observed_expected"),
    ],
)
def test_every_kind_of_output_has_a_range_beside_a_site_with_one_outcome(kind, quoted):
    frame, rng = cohort([300] * 4 + [30]), np.random.default_rng(0)
    scores, scale, roles = frame.x, "mean", {}
    if kind in ("score", "label"):
        scores, scale = frame.x if kind == "score" else frame.x > -1, kind
    elif kind in ("number", "count"):
        scores = frame.x if kind == "number" else np.exp(1 + frame.x / 2)
        frame["y"] = rng.normal(scores) if kind == "number" else rng.poisson(scores)
        roles["task"] = "continuous" if kind == "number" else "count"
    else:
        scores = softmax(np.outer(frame.x + 1, [-1, 0, 1]), axis=1)
        frame["y"] = rng.multinomial(1, scores).argmax(axis=1)
        roles["task"] = "multiclass"
        if kind == "chosen class":
            scores, scale = np.eye(3)[scores.argmax(axis=1)], "label"
    frame.loc[frame.site == "s4", "y"] = 0
    section = validate(frame, scores, scale, **roles)
    found = pooled(section, f"next_{quoted}")
    assert found.low < at(section, quoted, "s0").value < found.high
    texts = [
        section.summary,
        *(str(row) for b in section.blocks if b.kind == "table" for row in b.rows),
    ]
    assert not any(word in text for text in texts for word in ("undefined", "nan"))


def test_no_count_or_bar_is_of_under_five_subjects():
    frame = cohort([400, 400, 60])
    frame.loc[frame.site == "s2", "y"] = [1] * 3 + [0] * 57
    section = validate(frame)
    assert ("s2", "60", "–") in {(row[0], *row[2:4]) for row in section.blocks[0].rows}
    [panel] = [p for b in section.blocks if b.kind == "panels" for p in b.panels if p.title == "s2"]
    assert min(height for height in panel.heights if height) > 4.5 / 60


def test_a_criterion_brings_its_check_into_any_audit(registry):
    study = Study(checks=("performance",), roles={"require": ("auc>=0.7",)})
    chosen = choose_checks(study, Outline("binary"), registry)
    assert [each.plugin.id for each in chosen] == ["performance", "validation"]


def test_the_stroke_trials_countries_lie_in_the_range_from_the_others(real_data):
    from benchmarks.checks.validation_references import left_out_in_turn, stroke_trial

    frame = stroke_trial(real_data)
    frame = frame[frame.groupby("site").y.transform("size") >= 100]
    assert all(inside >= 22 and of == 24 for _, inside, of in left_out_in_turn(frame))
    found = pooled(validate(frame, frame.risk), "next_auc")
    assert (found.value, found.low, found.high) == pytest.approx((0.782, 0.72, 0.83), abs=0.01)


@pytest.mark.parametrize("go_with_the_outcome", [True, False])
def test_criteria_are_not_met_by_leaving_the_missed_cases_blank(go_with_the_outcome):
    frame = cohort([1500, 1500], intercepts=[-0.5, 0.5])
    missed = (frame.y == 1) & (frame.x < -1.4)
    blank = missed if go_with_the_outcome else (frame.site == "s1") & (frame.index % 3 == 0)
    data = make_dataset(
        frame, target="y", environment="site", trained_on="none", require=("auc>=0.7",)
    )
    rows, context = np.flatnonzero(~blank), make_context()
    fit = Fit(Split("id", (), rows[:0], rows), {"prediction": expit(frame.x.to_numpy()[rows])}, {})
    context.predictions[FitRequest("own")] = Predictions(FitRequest("own"), (fit,), True)
    found = Validation().run(data, context).findings[0]
    assert found.outcome == ("inconclusive" if go_with_the_outcome else "clear")
    assert ("left blank" in found.brief) == go_with_the_outcome


def test_the_best_of_many_methods_is_in_the_charts():
    frame = cohort([300] * 3, spread=2.5)

    frame["y"] = frame.y ^ (frame.x.abs() > 2.5)
    data = make_dataset(frame, target="y", environment="site")
    section = run_check(Validation(), data, methods=("linear", "anchor", "xgboost"))
    aucs = {name: measure(section, "next_auc", method=name).value for name in ("linear", "xgboost")}
    assert aucs["xgboost"] > aucs["linear"]
    charts = [block for block in section.blocks if "at each site, and at" in block.title]
    assert charts and all("xgboost" in {each.series for each in c.intervals} for c in charts)
