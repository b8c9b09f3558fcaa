import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from auditor.api import Estimate, FitRequest
from auditor.testing import SCENARIOS, make_context, make_dataset, run_check
from auditor.testing.in_process import fit_requests
from auditor.tools.examples import causal_features_example
from auditor_plugins.checks.comparison import Comparison
from auditor_plugins.checks.tiers import SIGNED_TERMS, Tiers, TiersSettings, sign_consistency
from sample_tables import measure

SCORES_ONLY = Tiers(TiersSettings(terms=False))
# Far above the noise in a change of effect, and far below the changes of `spurious`.
ONLY_LARGE_CHANGES = {"features": {"minimum": 0.15}}


def example(rows=1000, **changes):
    frame, roles = causal_features_example(rows)
    return make_dataset(frame, **roles.model_dump() | changes)


def value(section, name, **about):
    about = {"environment": None, "covariates": None} | about
    (found,) = (
        m
        for m in section.measures
        if m.name == name and all(getattr(m, key) == v for key, v in about.items())
    )
    return found.value


def spurious(strengths, holdout=("2",)):
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(len(strengths)), 1000)
    x, r = rng.normal(size=(2, len(site)))
    y = rng.normal(x + np.array(strengths)[site] * r)
    frame = pd.DataFrame({"site": site, "x": x, "r": r, "y": y})
    return make_dataset(frame, target="y", environment="site", holdout=holdout)


def planned(data, **study):
    context = make_context(**study)
    context.analyses = {"features": context.analyse("features", data)}
    return Tiers().plan(data, ("linear",), context)


def test_the_causal_set_wins_only_where_the_other_effects_reverse():
    section = run_check(Tiers(), example(), ("linear",))
    # |b|² = 0.98. The causal model's error is 1 + |b|², and the other's 1 + (1 − s)²|b|².
    for place, key, truth in [
        ("unchanged", None, 1),
        ("unchanged", "causal", 1.98),
        ("reversed", None, 4.92),
        ("reversed", "causal", 1.98),
    ]:
        found = value(section, "mse", split="ood", environment=place, covariates=key)
        assert found == pytest.approx(truth, rel=4 * math.sqrt(2 / 1000))
    (finding,) = section.findings
    assert (finding.outcome, finding.covariates) == ("concern", "causal")
    assert 'though in "unchanged" it falls' in finding.brief and finding.method == "linear"
    r2 = [value(section, "r2", split="ood", covariates=key) for key in ("causal", None)]
    gain = value(section, "r2_gain", split="ood", covariates="causal")
    assert gain == pytest.approx(r2[0] - r2[1])
    assert value(section, "sign_consistency_conditional_informativeness") == 1
    assert value(section, "conditional_informativeness", split="id", covariates="causal") > 0.1


def test_stable_effects_leave_all_covariates_ahead():
    frame, roles = causal_features_example(1000)
    frame = frame[frame["site"] != "reversed"]
    data = make_dataset(frame, **roles.model_dump() | {"holdout": ("unchanged",)})
    assert [f.outcome for f in run_check(SCORES_ONLY, data, ("linear",)).findings] == ["clear"]


def test_dropping_noise_is_no_concern_about_environments():
    frame = SCENARIOS["numeric, no shift"].draw(400, seed=0, columns=100)
    data = make_dataset(frame, target="y", environment="site", causal=("x1", "x2"))
    context = make_context()
    context.alpha = 1e-3
    fit_requests(SCORES_ONLY, data, ("linear",), context)
    section = SCORES_ONLY.run(data, context)
    gain = measure(section, "r2_gain", method="linear", split="ood", covariates="causal")
    assert gain.value > 0.05 and gain.p_value < context.alpha
    assert section.findings[0].outcome == "inconclusive"


def test_the_stable_set_comes_from_the_training_environments_alone():
    section = run_check(Tiers(), spurious([2, 1, -1]), ("linear",), settings=ONLY_LARGE_CHANGES)
    assert (section.findings[0].outcome, section.findings[0].covariates) == ("concern", "stable")
    assert section.findings[0].remedy == "stable-features"
    assert section.blocks[-1].rows == (("Stable", 'All but "r" (6 of 6 fits)'),)
    assert planned(spurious([1, 1, -1]), settings=ONLY_LARGE_CHANGES) == []


def test_the_training_rows_are_not_analysed_if_no_effect_changes_anywhere(monkeypatch):
    data, context = spurious([1, 1, 1]), make_context()
    found = context.analyse("features", data)
    steady = [replace(e, change=replace(e.change, p_value=0.5)) for e in found.effects]
    context.analyses = {"features": replace(found, effects=steady)}
    monkeypatch.setattr(type(context), "analyse", None)
    assert Tiers().plan(data, ("linear",), context) == []


def test_the_stable_set_is_the_transforms_and_follows_the_settings_of_features():
    data = spurious([2, 1, -1])
    stable = FitRequest("linear", transforms=("stable-features",))
    assert planned(data) == [stable, FitRequest("linear")]
    assert planned(data, settings={"features": {"minimum": 1.0}}) == []


@pytest.mark.parametrize("binary", [True, False])
def test_a_gain_is_the_lead_that_comparison_finds_on_the_same_rows(binary):
    scenario = SCENARIOS["binary, no shift" if binary else "numeric, no shift"]
    frame = scenario.draw(2000, seed=0, columns=3).assign(who=np.arange(2000) // 2)
    data = make_dataset(frame, target="y", subject="who", causal=("x1",), ignore=("site",))
    context = make_context()
    fit_requests(SCORES_ONLY, data, ("linear",), context)
    tiers = SCORES_ONLY.run(data, context)
    smaller = context.predictions.pop(FitRequest("linear", ("x1",)))
    context.predictions[FitRequest("smaller")] = replace(smaller, request=FitRequest("smaller"))
    comparison = Comparison().run(data, context)

    rows = data.take(smaller.rows("id"))
    whole, part = (context.score(rows, each.scored("id")) for each in context.predictions.values())
    # Both take accuracy for a class. For a number, one takes R² and the other squared error.
    gained, led = data.task.headline, data.task.plain_score
    gain = measure(tiers, f"{gained}_gain", method="linear", split="id", covariates="causal")
    lead = measure(comparison, f"{led}_behind_best", method="smaller", split="id")
    ahead = whole[led] - part[led] if binary else part[led] - whole[led]
    for found, expected in ((gain, part[gained] - whole[gained]), (lead, ahead)):
        assert (found.low, found.high) == pytest.approx((expected.low, expected.high))
    assert gain.value == pytest.approx(-lead.value / (1 if binary else data.y.var()))


def test_no_fit_is_asked_for_twice_or_in_vain():
    assert planned(spurious([1, -1], holdout=())) == []
    assert planned(example(100, causal=("x", "r1", "r2", "r3"))) == []
    data = example(100, arguably_causal=("r1", "r2", "r3"))
    assert planned(data) == [FitRequest("linear", ("x",)), FitRequest("linear")]
    section = run_check(SCORES_ONLY, data, ("linear",))
    shared = [value(section, "mse", split="id", covariates=k) for k in ("arguably_causal", None)]
    assert shared[0] == shared[1]


def test_a_users_own_model_cannot_be_trained_again():
    data = replace(example(100), supplied=("risk",))
    assert [f.outcome for f in run_check(Tiers(), data, ("risk",)).findings] == ["not_applicable"]


def test_with_no_environment_sets_are_compared_in_distribution():
    data = example(200, environment=None, holdout=(), ignore=("site",))
    section = run_check(Tiers(), data, ("linear",))
    assert {m.split for m in section.measures} <= {"id", None}
    assert value(section, "r2_gain", covariates="causal") < 0
    assert section.findings[0].outcome == "not_applicable"


def test_sign_consistency_counts_the_pairs_of_sets():
    def terms(at_home, away):
        ends = {"id": at_home, "ood": away}
        return {kind: dict.fromkeys(SIGNED_TERMS, Estimate(v)) for kind, v in ends.items()}

    # In distribution all three pairs rise. Out of it, one falls and two are undefined.
    shares = sign_consistency([terms(1, 2), terms(2, math.nan), terms(3, 1)])
    assert (shares["feature_shift"].value, shares["feature_shift"].n) == (0.75, 4)
    assert shares["concept_shift"].value == shares["residual"].value == 0.25


def test_a_rare_outcome_is_judged_by_its_auc():
    rng = np.random.default_rng(0)
    site, (x, r) = np.arange(12_000) % 2, rng.normal(size=(2, 12_000))
    y = rng.random(12_000) < 0.01 * np.exp(x + r * np.where(site, -1, 1))
    frame = pd.DataFrame({"site": site, "x": x, "r": r, "y": y.astype(int)})
    data = make_dataset(frame, target="y", environment="site", holdout=("1",), causal=("x",))
    section = run_check(SCORES_ONLY, data, ("linear",))
    assert section.findings[0].outcome == "concern" and "AUC" in section.findings[0].brief
    assert abs(value(section, "accuracy_gain", split="ood", covariates="causal")) < 0.01
