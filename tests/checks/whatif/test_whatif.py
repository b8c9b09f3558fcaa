import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from auditor.api import Estimate, FeatureEffect, FeatureEffects, InputError
from auditor.testing import SCENARIOS, make_context, make_dataset, run_check
from auditor.tools.examples import causal_features_example
from auditor_plugins.checks.whatif import WhatIf, WhatIfSettings


def curves(section):
    return {series.name: np.array(series.y) for series in section.blocks[0].series}


def test_the_papers_curves_cross_at_a_half_with_no_environment():
    frame, _ = causal_features_example(5000)
    frame = frame[frame["site"].str.startswith("training")].drop(columns="site")
    section = run_check(WhatIf(), make_dataset(frame, target="y", causal=("x",)))
    chart = section.blocks[0]
    s = np.array(chart.series[0].x)
    assert chart.slider and (s[0], s[-1]) == (-1, 1)
    assert list(curves(section)) == ["Causal", "All covariates"]
    # Four standard errors of a mean of squared normal errors.
    near = {"rel": 4 * np.sqrt(2 / len(frame))}
    assert curves(section)["Causal"] == pytest.approx(1 + s**2 * 0.98, **near)
    assert curves(section)["All covariates"] == pytest.approx(1 + (1 - s) ** 2 * 0.98, **near)
    crossover = next(m for m in section.measures if m.covariates == "causal")
    assert crossover.low < 0.5 < crossover.high < 0.55


def test_log_loss_matches_a_population_in_which_the_effect_reversed():
    rng = np.random.default_rng(0)
    x, r = rng.normal(size=(2, 10_000))
    frame = pd.DataFrame({"x": x, "r": r, "y": rng.binomial(1, expit(x + 1.5 * r))})
    section = run_check(WhatIf(), make_dataset(frame, target="y", causal=("x",)))
    model, truth = expit(x + 1.5 * r), expit(x - 1.5 * r)
    expected = -(truth * np.log(model) + (1 - truth) * np.log1p(-model)).mean()
    # The reversed loss grows with the fitted slope, whose standard error is 2.3% of it.
    assert curves(section)["All covariates"][0] == pytest.approx(expected, rel=4 * 0.023)


def test_unstable_features_come_before_tiers_and_the_setting_before_both():
    frame = SCENARIOS["numeric, interaction"].draw(2000, seed=0, columns=3)
    data = make_dataset(frame, target="y", environment="site", holdout=("1",), causal=("x1",))
    assert 'without "x1" in' in run_check(WhatIf(), data).summary
    assert 'without "x2" in' in run_check(WhatIf(WhatIfSettings(features=("x2",))), data).summary
    assert "nothing clear" in run_check(WhatIf(WhatIfSettings(features=("x3",))), data).summary
    with pytest.raises(InputError, match='names "x9"') as refusal:
        run_check(WhatIf(WhatIfSettings(features=("x9",))), data)
    assert refusal.value.option.key == "whatif.features"


def test_the_unstable_features_are_those_of_the_shared_analysis():
    frame = SCENARIOS["numeric, no shift"].draw(500, seed=0, columns=3)
    context = make_context()
    unstable = FeatureEffect("x2", Estimate(0.5, 0.4, 0.6), copies=("x3",), outcome="concern")
    context.analyses = {"features": FeatureEffects([unstable])}
    section = WhatIf().run(make_dataset(frame, target="y", environment="site"), context)
    assert 'differs between environments: "x2" and "x3".' in section.blocks[0].caption


def test_with_nothing_to_scale_there_is_no_curve():
    frame = SCENARIOS["binary, no shift"].draw(500, seed=0, columns=3)
    data = make_dataset(frame, target="y", environment="site")
    section = run_check(WhatIf(), data, settings={"features": {"minimum": 0.9}})
    assert section.findings[0].outcome == "not_applicable" and not section.blocks


def test_a_tier_that_holds_every_covariate_changes_no_curve():
    frame = SCENARIOS["numeric, no shift"].draw(200, seed=0, columns=2).drop(columns="site")
    check = WhatIf(WhatIfSettings(features=("x1",)))
    plain, tagged = (
        curves(run_check(check, make_dataset(frame, target="y", causal=causal)))
        for causal in ((), ("x1", "x2"))
    )
    assert tagged.keys() == plain.keys()
    assert all(tagged[name] == pytest.approx(plain[name]) for name in plain)
