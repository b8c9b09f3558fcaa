"""The predictions are given, so that each case has a known truth and needs no fit."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from auditor.api import ControlRecord, Fit, FitRequest, Predictions
from auditor.engine.data.splits import make_splits
from auditor.testing import make_context, make_dataset
from auditor_plugins.checks.comparison import Comparison
from sample_tables import measure


def compare(frame, ordinary, refit, uncontrolled=None, **roles):
    """`uncontrolled` is the refit's own learner with no control. By default it is `ordinary`."""
    data, context = make_dataset(frame, target="y", **roles), make_context()
    splits = context.splits = make_splits(data, 0).splits
    twin = ordinary if uncontrolled is None else uncontrolled
    plain = (Fit(each, {"prediction": ordinary[each.test]}, {}) for each in splits)
    controlled = (
        Fit(
            each,
            dict.fromkeys(["prediction", "marginalised"], refit[each.test]),
            {},
            control=ControlRecord(uncontrolled=twin[each.test]),
        )
        for each in splits
    )
    for name, fits in (("refit", controlled), ("plain", plain)):
        context.predictions[FitRequest(name)] = Predictions(FitRequest(name), tuple(fits))
    return Comparison().run(data, context)


def found(section, code, method="plain"):
    [finding] = [each for each in section.findings if (each.code, each.method) == (code, method)]
    return finding


def confounded(rows=8000):
    """y = x + z + 2 noise, where all three are standard normal."""
    x, z, noise = np.random.default_rng(0).normal(size=(3, rows))
    return pd.DataFrame({"x": x, "z": z, "y": x + z + 2 * noise}), x, z


def test_the_refit_helps_a_model_that_leans_and_the_advice_is_conditional():
    frame, x, z = confounded()
    section = compare(frame, x + z, x, confounders=("z",))
    gain = found(section, "refit-gain")
    assert (gain.outcome, gain.question, gain.remedy) == ("clear", "remedy", "refit")
    assert "only if" in gain.advice and "does harm" in gain.advice
    assert "unrelated to the outcome" in gain.brief and "as they are" in gain.brief
    assert section.leader == "plain"
    # It gives up the variance of z, out of 6.
    cost = measure(section, "refit_r2_gain", method="plain", split="id", remedy="refit")
    assert cost.value == pytest.approx(-1 / 6, abs=cost.high - cost.low)


def test_it_is_not_recommended_over_a_model_that_does_not_lean():
    frame, x, _ = confounded()
    gain = found(compare(frame, x, x, confounders=("z",)), "refit-gain")
    assert (gain.outcome, gain.advice) == ("not_applicable", None) and "was tried" in gain.brief


def test_a_better_learner_is_not_taken_for_a_gain_from_control():
    frame, x, _ = confounded()
    section = compare(frame, x / 3, x, uncontrolled=x, confounders=("z",))
    assert found(section, "refit-gain").outcome == "inconclusive"


def test_a_pure_shortcut_is_not_recommended_and_the_refit_is_not_blamed():
    rng = np.random.default_rng(0)
    scanner, noise = rng.integers(2, size=3000), rng.normal(size=3000)
    frame = pd.DataFrame({"x": noise, "scanner": np.where(scanner, "new", "old")})
    frame["y"] = rng.binomial(1, 0.2 + 0.6 * scanner)
    shortcut = expit(2.8 * scanner - 1.4 + noise / 10)
    section = compare(frame, shortcut, expit(noise / 100), confounders=("scanner",))
    assert {each.outcome for each in section.findings} == {"inconclusive"}
    assert section.summary.startswith("No method is recommended")
    assert "nothing left to learn" in found(section, "collapsed", "refit").message
    there = measure(section, "unconfounded_auc", method="plain", split="id")
    assert there.value == pytest.approx(0.5, abs=there.high - there.low)


def test_it_is_not_recommended_if_it_controls_for_the_site_and_fails_at_a_new_one():
    rng = np.random.default_rng(0)
    site = rng.integers(4, size=4000)
    age = site + rng.normal(size=4000)
    x = age + rng.normal(size=4000)
    frame = pd.DataFrame({"x": x, "y": age, "site": site.astype(str)})
    roles = {"environment": "site", "confounders": ("site",)}
    section = compare(frame, 1.5 + 0.7 * (x - 1.5), 1.5 + 0.4 * (x - 1.5), **roles)
    gain = found(section, "refit-gain")
    assert gain.outcome == "not_applicable" and "worse in the left-out environments" in gain.brief
