from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.engine.data.splits import make_splits
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.comparison import Comparison


def table(rows=3000, seed=0, shift=0.0, numeric=False):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "site": rng.choice([*"abc"], rows)})
    frame["noise"] = rng.normal(size=rows)
    signal = 2 * frame.x + shift
    return frame.assign(y=rng.normal(signal) if numeric else rng.binomial(1, special.expit(signal)))


def compare(frame, holdout=(), scale=None, trained_on="none", **methods):
    """Each method is its prediction for every row. With a `scale`, they are the user's own."""
    data = make_dataset(
        frame, target="y", environment="site", holdout=holdout, trained_on=trained_on
    )
    context = make_context()
    splits = context.splits = make_splits(data, 0).splits
    if scale:
        data = replace(data, supplied=tuple(methods))
        sides = {"id": data.row[~data.is_held_out], "ood": data.row[data.is_held_out]}
        splits = [Split(k, data.held_out, at[:0], at) for k, at in sides.items() if len(at)]
    for name, values in methods.items():
        values = np.broadcast_to(values, len(data))
        fits = tuple(Fit(split, {"prediction": values[split.test]}, {}) for split in splits)
        request = FitRequest(name)
        context.predictions[request] = Predictions(request, fits, bool(scale), scale or "mean")
    return Comparison().run(data, context)


def collapses(section):
    return {f.method: f.outcome for f in section.findings if f.code == "collapsed"}


def skill(section):
    [found] = [each for each in section.findings if each.question == "performance"]
    return found


def recommendation(section):
    return next(f for f in section.findings if f.code == "recommendation")


def test_a_better_method_is_recommended_and_is_no_concern():
    frame = table()
    good, poor = special.expit(2 * frame.x), special.expit(frame.x + frame.noise)
    section = compare(frame, poor=poor, good=good)
    assert (recommendation(section).method, recommendation(section).split) == ("good", "ood")
    assert {finding.outcome for finding in section.findings} == {"clear"}
    lead = next(m for m in section.measures if m.name == "accuracy_behind_best")
    right = [((each > 0.5) == frame.y).mean() for each in (good, poor)]
    assert (lead.method, lead.value) == ("poor", pytest.approx(right[0] - right[1]))
    assert section.leader == "good"
    own = [(f.code, f.method) for f in section.findings if f.question == "performance"]
    assert own == [("beats-constant", "poor"), ("beats-constant", "good")]


def test_equally_good_methods_show_no_clear_difference():
    # With each row's mirror image, the two are exactly as good as each other.
    frame = pd.concat(
        [table(1500), table(1500).assign(noise=lambda t: -t.noise)], ignore_index=True
    )
    one, other = (special.expit(2 * frame.x + sign * frame.noise) for sign in (1, -1))
    # Otherwise each row and its image would be found to be one unit.
    frame = frame.drop(columns="x").sample(frac=1, random_state=0)
    one, other = one[frame.index].to_numpy(), other[frame.index].to_numpy()
    unsettled = recommendation(compare(frame, one=one, other=other))
    same = recommendation(compare(frame, one=one, twin=one))
    assert "no clear difference" in unsettled.message and "no clear difference" in same.message
    assert (unsettled.outcome, same.outcome) == ("inconclusive", "clear")


def test_the_front_the_worst_environment_and_a_method_that_flips():
    frame = table(numeric=True)
    away = frame.site == "c"
    section = compare(
        frame,
        holdout=("c",),
        spurious=np.where(away, -frame.y, frame.y + 0.1 * frame.noise),
        stable=2 * frame.x + (frame.site == "b"),
        weak=0.5 * frame.x,
    )
    front = next(b for b in section.blocks if b.kind == "xy")
    assert front.caption.endswith("stable, spurious.")
    assert recommendation(section).method == "stable" and not collapses(section)
    worst = next(m for m in section.measures if (m.name, m.method) == ("worst_mse", "stable"))
    # A squared error of (1 + noise)² has the variance 6.
    error = np.sqrt(6 / worst.n)
    assert (worst.environment, worst.value) == ("b", pytest.approx(2, abs=4 * error))


def test_nothing_is_recommended_if_all_fail_in_new_environments():
    frame = table()
    flips = special.expit(np.where(frame.site == "c", -2, 2) * frame.x)
    found = recommendation(compare(frame, holdout=("c",), one=flips, other=flips**1.2))
    assert found.outcome == "inconclusive" and found.message.startswith("No method")
    assert "does worse than always predicting the same" in found.message


@pytest.mark.parametrize("numeric", [False, True])
def test_an_over_penalised_method_has_collapsed_even_alone_with_no_environment(numeric):
    data = make_dataset(table(1500, shift=1, numeric=numeric).drop(columns="site"), target="y")
    crushed = run_check(Comparison(), data, ("linear",), settings={"linear": {"penalty": 1e9}})
    assert collapses(crushed) == {"linear": "concern"}
    assert not collapses(run_check(Comparison(), data, ("linear",)))


def test_a_collapsed_method_is_not_recommended_when_its_one_answer_is_lucky():
    frame = table(shift=-1)
    frame.loc[frame.site == "c", "y"] = 1
    section = compare(frame, holdout=("c",), stuck=0.51, real=special.expit(2 * frame.x - 1))
    assert collapses(section) == {"stuck": "concern"} and recommendation(section).method == "real"
    assert section.leader == "real"


@pytest.mark.parametrize("rows", [24, 200])
def test_too_few_rows_to_tell_is_inconclusive(rows):
    data = make_dataset(table(rows).drop(columns=["site", "x"]), target="y")
    assert collapses(run_check(Comparison(), data, ("linear",))) == {"linear": "inconclusive"}


def test_a_rare_outcome_does_not_make_a_good_model_collapsed():
    frame = table(8000, shift=-7)
    risk = special.expit(2 * frame.x - 7)
    section = compare(frame, calibrated=risk / 2, balanced=special.expit(2 * frame.x - 1))
    assert not collapses(section)
    assert "AUC" in recommendation(section).message


@pytest.mark.parametrize("scale", ["mean", "score", "label"])
def test_the_users_own_models(scale):
    frame = table()
    as_given = {"mean": special.expit, "score": lambda z: 9 * z, "label": lambda z: 1.0 * (z > 0)}
    own = compare(frame, scale=scale, real=as_given[scale](frame.x), flat=1.0 * (scale == "label"))
    assert collapses(own) == {"flat": "concern"}


def test_multiclass():
    frame = table(600, numeric=True)
    frame["y"] = pd.qcut(frame.y, 3, labels=[*"uvw"]).astype(str)
    section = run_check(
        Comparison(), make_dataset(frame, target="y", environment="site"), ("linear",)
    )
    assert [finding.outcome for finding in section.findings] == ["not_applicable", "clear"]


def test_the_worst_of_many_equal_sites_has_an_interval_that_allows_for_luck():
    covered = 0
    for seed in range(30):
        frame = table(1600, seed, numeric=True).assign(site=np.arange(1600) % 40)
        measures = compare(frame, scale="mean", own=2 * frame.x).measures
        worst = next(each for each in measures if each.name == "worst_mse")
        covered += worst.low < 1 < worst.high
    assert covered >= stats.binom.ppf(1e-3, 30, 0.95)


def test_risks_that_are_far_too_low_still_show_skill():
    frame = table(8000, shift=-6)
    risk = special.expit(2 * frame.x - 9)
    found = skill(compare(frame, scale="mean", own=risk))
    assert (found.code, found.outcome) == ("beats-constant", "clear")
    assert f"{roc_auc_score(frame.y, risk):.3f}" in found.brief and "AUC" in found.figures


def test_a_model_that_is_worse_than_the_constant_is_said_to_be():
    frame = table(numeric=True)
    noise, biased = (skill(compare(frame, scale="mean", own=p)) for p in (frame.noise, frame.x + 5))
    assert (noise.outcome, biased.outcome) == ("concern", "inconclusive")
    assert "worse than" in noise.brief and "worse than" in biased.brief


@pytest.mark.parametrize("trained_on", [None, "all", "training"])
def test_a_model_that_may_have_seen_the_rows_is_never_clear(trained_on):
    frame = table(600)
    section = compare(frame, scale="mean", trained_on=trained_on, own=0.1 + 0.8 * frame.y)
    assert "clear" not in {finding.outcome for finding in section.findings}
    assert "AUC is 1.000" in skill(section).brief and "trained on" in skill(section).brief


def test_a_model_trained_on_the_other_rows_is_judged_on_the_held_out_ones():
    frame = table(12_000)
    for elsewhere, outcome in ((frame.x, "clear"), (frame.noise, "concern")):
        own = np.where(frame.site == "c", special.expit(elsewhere), 0.1 + 0.8 * frame.y)
        assert skill(compare(frame, ("c",), "mean", "training", own=own)).outcome == outcome


def test_telling_sites_apart_is_no_skill():
    frame = table(12_000)
    level = frame.site.map({"a": -2, "b": 0, "c": 2})
    frame["y"] = np.random.default_rng(1).binomial(1, special.expit(level + frame.x))
    only, both = (
        skill(compare(frame, scale="mean", own=special.expit(level + 0.1 * frame[column])))
        for column in ("noise", "x")
    )
    assert (only.outcome, both.outcome) == ("concern", "clear")
    assert all("among cases of one environment" in each.brief for each in (only, both))


def test_no_skill_at_one_site_is_not_clear():
    frame = table(12_000)
    own = special.expit(np.where(frame.site == "c", -frame.x / 9 + frame.noise, 2 * frame.x))
    found = skill(compare(frame, scale="mean", own=own))
    assert found.outcome == "inconclusive" and 'in "c"' in found.brief


def test_a_model_of_classes_is_quoted_by_its_sensitivity_and_specificity():
    frame = table(shift=-4)
    found = skill(compare(frame, scale="label", own=1.0 * (frame.x > 1)))
    assert found.outcome == "clear"
    assert f"sensitivity is {(frame.x > 1)[frame.y == 1].mean():.3f}" in found.brief
