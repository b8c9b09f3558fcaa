import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from auditor.testing import SCENARIOS, make_dataset
from auditor_plugins.checks.features.effects import find_effects


def dataset(frame, **roles):
    return make_dataset(frame, target="y", environment="site", **roles)


def effects(frame, **roles):
    return {e.feature: e for e in find_effects(dataset(frame, **roles), 0.1, 0.003, 0).effects}


def flagged(frame, **roles):
    return {name for name, e in effects(frame, **roles).items() if e.outcome == "concern"}


def shifted(rows=6000, change=1.0):
    """Label and covariate shift, curves and a product. Only x0 and x5 change; x1 follows x0."""
    rng = np.random.default_rng(0)
    site = rng.integers(3, size=rows)
    x = rng.normal(size=(rows, 8))
    x[:, 1] = 0.8 * x[:, 0] + 0.6 * x[:, 1]
    x[:, 2] += 1.2 * (site - 1)
    x[:, 3] *= 1 + 0.4 * site
    margin = x[:, 1] + 0.5 * x[:, 2] ** 2 + np.sin(2 * x[:, 3]) + x[:, 4] * np.tanh(x[:, 2])
    margin += site - 2 + change * ((site - 0.5) * x[:, 0] + (site == 2) * (x[:, 5] ** 2 - 1))
    return pd.DataFrame(x).add_prefix("x").assign(site=site), margin, rng


def target(task, margin, rng):
    if task == "multiclass":
        scores = np.column_stack([0 * margin, margin, 0 * margin])
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    if task == "count":
        return rng.poisson(np.exp(1 + 0.3 * margin.clip(-8, 6)))
    return rng.binomial(1, expit(margin)) if task == "binary" else rng.normal(margin)


@pytest.mark.parametrize("task", ["binary", "multiclass", "count", "continuous"])
@pytest.mark.parametrize(("change", "expected"), [(1.0, {"x0", "x5"}), (0.0, set())])
def test_exactly_the_changed_features_are_flagged(task, change, expected):
    frame, margin, rng = shifted(change=change)
    assert flagged(frame.assign(y=target(task, margin, rng)), task=task) == expected


@pytest.mark.parametrize(
    "name", [name for name in SCENARIOS if name.endswith(("no shift", "label", "covariate"))]
)
def test_label_or_covariate_shift_alone_flags_nothing(name):
    assert flagged(SCENARIOS[name].draw(5000, seed=1, columns=5)) == set()


def test_the_size_is_the_slope_difference_in_standard_deviations_of_the_target():
    # Slopes of −1 and 1, and Var(y) = 3.
    found = effects(SCENARIOS["numeric, interaction"].draw(10_000, seed=0, columns=3))
    change = found["x1"].change
    assert abs(change.value - 2 / np.sqrt(3)) < change.high - change.low < 0.1
    assert found["x2"].outcome == "clear"


def test_a_large_change_in_a_logit_does_not_spread_to_other_features():
    rng = np.random.default_rng(0)
    site, (a, b) = rng.integers(2, size=15_000), rng.normal(size=(2, 15_000))
    y = rng.binomial(1, expit(4 * site * a + 1.5 * b))
    assert flagged(pd.DataFrame({"site": site, "a": a, "b": b, "y": y})) == {"a"}


def test_a_count_may_differ_by_a_sum_as_well_as_by_a_factor():
    rng = np.random.default_rng(0)
    site, x = rng.integers(2, size=6000), rng.random(6000)
    frame = pd.DataFrame({"site": site, "x": x, "y": rng.poisson(1 + 10 * x + 8 * site)})
    assert flagged(frame, task="count") == set()


def test_a_site_identifier_or_a_blank_site_hides_no_change():
    frame, margin, rng = shifted()
    frame["code"] = frame["site"] * 2.5
    frame["x7"] = frame["x7"].where(frame["site"] > 0)
    found = effects(frame.assign(y=rng.normal(margin), same=1.0))
    assert {name for name, e in found.items() if e.outcome == "concern"} == {"x0", "x5"}
    assert found["code"].change.undefined_because and found["same"].change.undefined_because
    assert found["x7"].outcome == "inconclusive"


def test_a_category_whose_effect_changes_is_flagged_where_it_does():
    rng = np.random.default_rng(0)
    site, level = rng.choice(list("ABC"), 4000), rng.choice(list("pqrs"), 4000)
    y = rng.normal((level == "q") * np.where(site == "B", -1, 1))
    found = effects(pd.DataFrame({"site": site, "level": level, "y": y}))["level"]
    assert (found.outcome, found.environment) == ("concern", "B")


def test_copies_of_a_subject_are_not_evidence():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        people = pd.DataFrame(rng.normal(size=(80, 11)), columns=[*"abcdefghij", "y"])
        frame = people.assign(site=np.arange(80) % 2, id=np.arange(80))
        frame = frame.loc[frame.index.repeat(15)].reset_index(drop=True)
        found = effects(frame, subject="id")
        assert {effect.outcome for effect in found.values()} == {"inconclusive"}


def test_a_near_copy_of_an_unstable_feature_is_neither_clear_nor_stable():
    frame = SCENARIOS["numeric, interaction"].draw(5000, seed=0, columns=3)
    frame["copy"] = frame["x1"] * 2.54
    found = effects(frame)
    assert {found[name].outcome for name in ("x1", "copy")} == {"concern", "inconclusive"}
    assert set(find_effects(dataset(frame), 0.1, 0.003, 0).unstable_covariates) == {"x1", "copy"}


def test_merged_environments_are_never_called_clear():
    frame = SCENARIOS["numeric, no shift"].draw(20_000, seed=0, columns=2)
    found = effects(
        frame.assign(site=np.where(frame.index < 17_000, frame["site"], frame.index % 300))
    )
    assert {effect.outcome for effect in found.values()} == {"inconclusive"}
