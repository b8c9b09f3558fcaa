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


def compare(frame, ordinary, refit, **roles):
    data, context = make_dataset(frame, target="y", **roles), make_context()
    splits = context.splits = make_splits(data, 0).splits
    plain = (Fit(each, {"prediction": ordinary[each.test]}, {}) for each in splits)
    controlled = (
        Fit(
            each,
            dict.fromkeys(["prediction", "marginalised"], refit[each.test]),
            {},
            control=ControlRecord(uncontrolled=ordinary[each.test]),
        )
        for each in splits
    )
    for name, fits in (("refit", controlled), ("plain", plain)):
        context.predictions[FitRequest(name)] = Predictions(FitRequest(name), tuple(fits))
    return Comparison().run(data, context)


def found(section, code, method="plain"):
    [finding] = [each for each in section.findings if (each.code, each.method) == (code, method)]
    return finding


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
