import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax

from auditor.api.stats import Z_95
from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.attribution import Attribution, parts
from checks.reliance.own_model import audit, is_near, most_alarms
from sample_tables import measure, outcomes

CAUSES = "base_rate", "harder_cases", "unfamiliar_cases", "changed_relation"


def sites(rows=3000, move=0.0, seed=0):
    """Only `a` moves, at site B."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    away = np.arange(rows) % 2 == 1
    return frame.assign(a=frame.a + move * away, site=np.where(away, "B", "A")), away, rng


def attribution(frame, scores, scale="mean", **roles):
    return audit(Attribution(), frame, scores, scale, environment="site", holdout=("B",), **roles)


def value(section, name, method="own", **about):
    return measure(section, name, method=method, **about).value


def features(section, name):
    return [each.feature for each in section.measures if each.name == name]


@pytest.mark.parametrize("binary", [True, False])
def test_a_flipped_relation_is_put_down_to_the_relation(binary):
    frame, away, rng = sites()
    mean, score = np.where(away, -2, 2) * frame.a + frame.b, 2 * frame.a + frame.b
    frame["y"] = rng.binomial(1, expit(mean)) if binary else rng.normal(mean)
    section = attribution(frame, expit(score) if binary else score)
    assert is_near(measure(section, "concept_share", method="own"), 1)
    assert features(section, "feature_relation_change") == ["a"]
    assert outcomes(section) == {"drop-attribution": "concern"}
    loss = (score > 0) != frame.y if binary else (frame.y - score) ** 2
    total = loss[away].mean() - loss[~away].mean()
    assert value(section, "drop_total") == pytest.approx(total)
    assert value(section, "drop_covariate") + value(section, "drop_concept") == pytest.approx(total)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("cause", ["harder_cases", "unfamiliar_cases", "base_rate"])
def test_each_planted_cause_is_found_and_only_unfamiliar_cases_call_for_rows(cause, binary):
    frame, away, rng = sites(8000)
    if cause == "harder_cases":
        frame["b"] *= np.where(away, 0.5, 1)
    if cause == "unfamiliar_cases":
        frame["a"] += 7 * (away & (frame.c > 0))
    mean = 2 * frame.b * np.where(frame.a > 4, -1, 1) - 2 + 2.5 * away * (cause == "base_rate")
    frame["y"] = rng.binomial(1, expit(mean)) if binary else rng.normal(mean)
    score = 2 * frame.b - 2
    section = attribution(frame, score > -1, "label") if binary else attribution(frame, score)
    about = {"method": "own", "environment": "B"}
    total = sum(measure(section, f"drop_{each}", **about).value for each in CAUSES)
    # Of cases twice as common as at home, about a sixth count as unfamiliar.
    assert is_near(measure(section, f"drop_{cause}", **about), total, bias=total / 6)
    finding = section.findings[0]
    assert finding.outcome == "concern" and "relation" not in finding.brief
    assert ("training rows" in finding.advice) == (cause == "unfamiliar_cases")


def test_a_steep_error_in_moved_inputs_names_the_input():
    frame, _, rng = sites(move=1.5)
    frame["y"] = rng.normal(3 * frame.b * np.where(frame.a > 1.2, -1, 1))
    section = attribution(frame, 3 * frame.b)
    assert is_near(measure(section, "covariate_share", method="own"), 1)
    assert features(section, "feature_covariate_part") == ["a"]


def test_a_base_rate_that_costs_only_accuracy_has_no_drop_to_explain():
    frame, away, rng = sites(6000)
    frame["y"] = rng.binomial(1, np.where(away, 0.4, 0.1))
    frame["a"] += frame.y
    section = attribution(frame, expit(frame.a - 2.7))
    assert measure(section, "drop_total", method="own").low > 0.1
    assert outcomes(section) == {"drop-attribution": "not_applicable"}


def test_it_explains_the_drop_that_performance_finds_at_its_minimum():
    frame, away, rng = sites(900)
    frame["y"] = rng.normal(frame.a + away)
    data = make_dataset(frame, target="y", environment="site", holdout=("B",))
    for minimum, outcome in ((0.02, "concern"), (1, "not_applicable")):
        settings = {"performance": {"minimum": minimum}}
        section = run_check(Attribution(), data, ("linear",), settings=settings)
        assert section.findings[0].outcome == outcome


def test_predictions_that_follow_the_site_are_not_called_a_changed_relation():
    frame, away, rng = sites(4000)
    frame["y"] = rng.binomial(1, expit(2 * frame.a - 2))
    section = audit(Attribution(), frame, expit(2 * frame.a - 2 - 3 * away), environment="site")
    assert "not a tagged input" in section.findings[0].brief


def test_mixed_shift_matches_the_integral():
    frame, away, rng = sites(8000, move=1.0)
    frame["y"] = rng.normal(frame.a + away * (1 + 0.3 * frame.a))
    grid = np.linspace(-7, 8, 2000)
    p, q = stats.norm.pdf(grid), stats.norm.pdf(grid, 1)
    truth = np.average((1 + 1.3 * grid) ** 2 - grid**2, weights=p * q / (p + q))
    found = measure(attribution(frame, np.zeros(len(frame))), "drop_concept", method="own")
    assert is_near(found, truth)
    assert found.high - found.low < 0.3 * truth


def test_no_shares_when_nothing_dropped():
    quiet = 0
    for seed in range(6):
        frame, _, rng = sites(move=1.0, seed=seed)
        section = attribution(frame.assign(y=rng.normal(frame.b)), frame.b)
        if outcomes(section) == {"drop-attribution": "not_applicable"}:
            quiet += 1
            names = {each.name for each in section.measures}
            assert names == {"drop_total", "drop_covariate", "drop_concept"}
    # Each table has a 5% chance of a false drop, so three in six have a chance of 0.2%.
    assert quiet >= 4


def test_sides_with_nothing_in_common_are_not_split():
    frame, away, rng = sites(600, move=12.0)
    section = attribution(frame.assign(y=rng.normal(frame.b + 2 * away)), frame.b)
    assert value(section, "drop_total") > 3
    assert value(section, "drop_concept") is value(section, "drop_covariate") is None
    assert section.findings[0].outcome == "inconclusive"
    assert 'like those at home (see "a")' in section.findings[0].message


def test_overfitting_is_not_called_a_changed_relation():
    frame, away, rng = sites(600)
    frame["y"] = rng.normal(frame.b)
    section = attribution(frame, np.where(away, frame.b, frame.y), trained_on="training")
    assert outcomes(section) == {"drop-attribution": "inconclusive"}


def test_labels_scores_and_several_classes_work():
    frame, away, _ = sites(800)
    frame["y"] = ((frame.a > 0) ^ away).astype(int)
    assert value(attribution(frame, frame.a > 0, "label"), "drop_concept") == pytest.approx(1)
    assert value(attribution(frame, frame.a, "score"), "concept_share") > 0.85
    logits = frame[["a", "b", "c"]].to_numpy()
    frame["y"] = (logits.argmax(axis=1) + away) % 3
    assert value(attribution(frame, softmax(logits, axis=1)), "concept_share") > 0.85


def test_a_tiny_site_is_not_attributed():
    frame, _, rng = sites(300)
    frame = frame.assign(y=rng.normal(frame.b), site=np.where(frame.index < 6, "B", "A"))
    section = attribution(frame, frame.b)
    assert outcomes(section) == {"drop-attribution": "not_applicable"}
    assert not section.measures


def test_trained_methods_share_one_model_of_the_sites(monkeypatch):
    frame, _, rng = sites(900)
    frame["site"] = rng.choice(list("ABC"), 900, p=[0.4, 0.4, 0.2])
    frame["y"] = rng.normal(np.where(frame.site == "C", -2, 2) * frame.a)
    fit, calls = parts.fit_densities, []
    monkeypatch.setattr(parts, "fit_densities", lambda *args: calls.append(1) or fit(*args))
    data = make_dataset(frame, target="y", environment="site")
    section = run_check(Attribution(), data, ("linear", "xgboost"))
    assert len(calls) == 1
    assert is_near(measure(section, "concept_share", method="linear", environment="C"), 1)
    each = [value(section, "drop_total", "linear", environment=name) for name in "ABC"]
    overall = np.average(each, weights=np.bincount(data.environment))
    assert value(section, "drop_total", "linear") == pytest.approx(overall)


def test_a_steep_loss_under_moved_inputs_is_no_changed_relation():
    found = []
    for seed in range(6):
        frame, _, rng = sites(1500, move=1.5, seed=seed)
        frame["y"] = rng.normal(frame.b + frame.a**2)
        section = attribution(frame, frame.b)
        found.append(measure(section, "drop_concept", method="own"))
        part = value(section, "feature_covariate_part", feature="a")
        assert part == pytest.approx(value(section, "drop_total"), rel=0.04)
    assert sum(not each.low < 0 < each.high for each in found) <= most_alarms(6)
    error = np.mean([each.high - each.value for each in found]) / Z_95
    assert abs(np.mean([each.value for each in found])) < 4 * error / np.sqrt(6) < 0.5


@pytest.mark.parametrize("moved", ["its predictions", "the outcome"])
def test_a_drop_in_level_is_laid_to_the_side_that_moved(moved):
    frame, away, rng = sites(6000)
    frame["y"] = rng.normal(2 * frame.a + away * (moved == "the outcome"))
    scores = 2 * frame.a + away * (moved == "its predictions")
    [found] = audit(Attribution(), frame, scores, environment="site", holdout=("B",)).findings
    assert f"a different level of {moved}" in found.brief
