import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from auditor.testing import SCENARIOS, make_dataset, run_check
from auditor_plugins.checks.features import Features


def section(frame, **roles):
    return run_check(Features(), make_dataset(frame, target="y", environment="site", **roles))


def measure(result, name, feature):
    return next(m for m in result.measures if (m.name, m.feature) == (name, feature))


def holds(measure, truth):
    """Within the width of its own 95% interval, which is four standard errors."""
    return abs(measure.value - truth) <= measure.high - measure.low


def outcomes(result, code):
    return {f.feature: f.outcome for f in result.findings if f.code == code}


def test_simpsons_reversal_matches_least_squares_and_the_papers_model():
    frame = SCENARIOS["numeric, the paper's model"].draw(10_000, seed=0, columns=3)
    result = section(frame)
    pooled, within = (measure(result, name, "x1") for name in ("pooled_slope", "within_slope"))
    design = np.column_stack([frame["x1"], pd.get_dummies(frame["site"], dtype=float)])
    assert pooled.value == pytest.approx(stats.linregress(frame["x1"], frame["y"]).slope)
    assert within.value == pytest.approx(np.linalg.lstsq(design, frame["y"])[0][0])
    assert holds(pooled, -1.07) and holds(within, 0.45)
    assert outcomes(result, "reversal") == {"x1": "concern"}
    chart = next(block for block in result.blocks if "reversal" in block.title)
    assert [s.y[-1] > s.y[0] for s in chart.series] == [True, True, False]
    assert max(len(s.x) for s in chart.series) <= 8


def test_a_reversal_in_a_two_level_category():
    rng = np.random.default_rng(0)
    hard = rng.integers(2, size=12_000)
    treated = rng.binomial(1, 0.2 + 0.6 * hard)
    y = rng.binomial(1, 0.75 - 0.5 * hard + 0.1 * treated)
    result = section(pd.DataFrame({"site": hard, "arm": np.where(treated, "b", "a"), "y": y}))
    assert outcomes(result, "reversal") == {"arm": "concern"}
    assert holds(measure(result, "within_slope", "arm"), 0.1)


def test_with_no_shift_all_is_clear():
    result = section(SCENARIOS["numeric, no shift"].draw(12_000, 0, 4), causal=("x1",))
    assert [(f.code, f.outcome) for f in result.findings] == [
        ("unstable-feature", "clear"),
        ("tier-conflict", "clear"),
        ("reversal", "clear"),
    ]


def test_only_an_unstable_causal_feature_is_a_tier_conflict():
    frame = SCENARIOS["binary, interaction"].draw(2000, seed=0, columns=3)
    result = section(frame, causal=("x1",), anti_causal=("x2",))
    assert outcomes(result, "tier-conflict") == {"x1": "concern"}
    chart = next(block for block in result.blocks if block.title.startswith("Concept"))
    assert [i.series for i in chart.intervals] == ["Causal", "Anti-causal", "No tier"]
    assert "concern" not in outcomes(section(frame, causal=("x2",)), "tier-conflict").values()


@pytest.mark.parametrize("name", ["binary, label", "numeric, label", "numeric, the paper's model"])
def test_shifts_match_the_truth_where_one_column_holds_it_all(name):
    truth, result = SCENARIOS[name].truth(), section(SCENARIOS[name].draw(12_000, 0, 3))
    for own, feature, true in [
        ("feature_shift", "x1", "covariate_shift"),
        ("feature_concept_shift", "x1", "concept_shift"),
        ("feature_concept_shift", "x3", "label_shift"),
    ]:
        assert holds(measure(result, own, feature), truth[true])
    assert measure(result, "feature_shift", "x3").value < 0.002


def test_doses_that_differ_by_a_thousandth_show_how_small_the_move_is():
    rng = np.random.default_rng(0)
    site, dose = np.repeat([0, 1], 900), np.tile([1, 2, 3], 600)
    result = section(
        pd.DataFrame({"site": site, "dose": dose + site / 1000, "y": rng.normal(dose)})
    )
    assert measure(result, "feature_move", "dose").value == pytest.approx(0.0012, abs=1e-4)
    assert measure(result, "feature_shift", "dose").value < 0.005
    assert measure(result, "effect_change", "dose").high < 0.25


def test_disjoint_codes_are_total_shift_however_they_are_numbered():
    rng = np.random.default_rng(0)
    site = np.repeat([0, 1], 1000)
    frame = pd.DataFrame({"site": site, "y": rng.normal(size=2000)})
    code = 2 * rng.integers(49, size=2000) + site
    first, second = (
        section(frame.assign(code=codes), categorical=("code",))
        for codes in (code, rng.permutation(100)[code])
    )
    assert measure(first, "feature_shift", "code").value > 0.98
    assert first.measures == second.measures
    assert measure(first, "effect_change", "code").value is None


def test_blanks_at_one_site_are_a_shift():
    frame = SCENARIOS["binary, no shift"].draw(3000, seed=0, columns=2)
    frame.loc[(frame["site"] == 1) & (frame.index % 5 < 3), "x1"] = np.nan
    result = section(frame)
    assert measure(result, "feature_shift", "x1").low > 0.3
    assert all(finding.outcome != "concern" for finding in result.findings)


def test_five_hundred_features_give_a_small_section():
    result = section(SCENARIOS["numeric, interaction"].draw(1000, seed=0, columns=500))
    assert outcomes(result, "unstable-feature") == {"x1": "concern", None: "inconclusive"}
    assert len(result.blocks[-2].rows) == 30 and len(result.blocks) <= 9


def test_choosing_the_stable_set_loads_no_xgboost_beside_torch():
    code = "import sys, auditor_plugins.checks.features.effects; sys.exit('xgboost' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def simpson(rows=3000):
    """Within sites y rises with x, but the site with more x has a far lower level."""
    rng, site = np.random.default_rng(0), np.arange(rows) % 2
    x = rng.normal(1.5 * site)
    return pd.DataFrame({"site": site, "x": x, "y": rng.normal(0.5 * x - 4 * site)}), rng


def test_a_reversal_that_would_mislead_no_model_is_no_concern():
    frame, rng = simpson()
    assert outcomes(section(frame), "reversal") == {"x": "concern"}
    with_proxy = section(frame.assign(proxy=rng.normal(frame["site"], 0.1)))
    assert outcomes(with_proxy, "reversal") == {None: "inconclusive"}
    assert "once the other inputs are allowed for" in with_proxy.findings[-1].message
    assert outcomes(section(frame, holdout=("1",)), "reversal") == {None: "inconclusive"}


def test_a_nested_column_is_neither_reversed_nor_unstable():
    frame, rng = simpson()
    frame = frame.assign(y=frame["y"] + frame["x"] * frame["site"], other=rng.normal(size=3000))
    data = replace(make_dataset(frame, target="y", environment="site"), nested=("x",))
    result = run_check(Features(), data)
    assert "x" not in {finding.feature for finding in result.findings}
    assert "finer name for the environment" in result.findings[0].message


def test_a_changed_effect_on_a_class_is_given_as_an_odds_ratio():
    result = section(SCENARIOS["binary, interaction"].draw(3000, seed=0, columns=2))
    ratio = np.exp(measure(result, "effect_change", "x1").value * np.pi / 3**0.5)
    assert (
        f'between "0" and "1", by a factor of {ratio:.2f} in the odds' in result.findings[0].brief
    )
