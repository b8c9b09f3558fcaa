import numpy as np
import pytest

from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.performance import Performance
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
    assert len(drops) == 4 and min(drop.p_value for drop in drops) > 1e-4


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
