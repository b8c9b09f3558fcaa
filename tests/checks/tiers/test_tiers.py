import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from auditor.api import Estimate, FitRequest
from auditor.testing import SCENARIOS, make_dataset, run_check
from auditor.tools.example_causal import causal_features_example
from auditor_plugins.checks.tiers import Tiers, TiersSettings
from auditor_plugins.checks.tiers.signs import SIGNS, sign_consistency

SCORES_ONLY = Tiers(TiersSettings(terms=False))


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
        assert found == pytest.approx(truth, rel=0.12)
    (finding,) = section.findings
    assert (finding.outcome, finding.covariates) == ("concern", "causal")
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
    section = run_check(SCORES_ONLY, data, ("linear",))
    assert value(section, "r2_gain", split="ood", covariates="causal") > 0.05
    assert section.findings[0].outcome == "inconclusive"


def test_the_stable_set_comes_from_the_training_environments_alone():
    section = run_check(Tiers(), spurious([2, 1, -1]), ("linear",))
    assert (section.findings[0].outcome, section.findings[0].covariates) == ("concern", "stable")
    assert section.blocks[-1].rows == (("Stable", 'All but "r" (6 of 6 fits)'),)
    assert Tiers().fits(spurious([1, 1, -1]), ("linear",)) == []


def test_no_fit_is_asked_for_twice_or_in_vain():
    assert Tiers().fits(spurious([1, -1], holdout=()), ("linear",)) == []
    assert Tiers().fits(example(100, causal=("x", "r1", "r2", "r3")), ("linear",)) == []
    data = example(100, arguably_causal=("r1", "r2", "r3"))
    assert Tiers().fits(data, ("linear",)) == [FitRequest("linear", ("x",)), FitRequest("linear")]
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
        return {kind: dict.fromkeys(SIGNS, Estimate(v)) for kind, v in ends.items()}

    # In distribution all three pairs rise. Out of it, one falls and two are undefined.
    shares = sign_consistency([terms(1, 2), terms(2, math.nan), terms(3, 1)])
    assert (shares["feature_shift"].value, shares["feature_shift"].n) == (0.75, 4)
    assert shares["concept_shift"].value == shares["residual"].value == 0.25
