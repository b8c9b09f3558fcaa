import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from auditor.api import PredictedRows
from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.reliance import Reliance
from auditor_plugins.checks.reliance.dependence import dependences
from benchmarks.checks.leaning_rates import marked
from checks.reliance.own_model import audit, concerns, is_near, most_alarms
from sample_tables import clinic, measure


def cohort(rows=4000, seed=0, binary=True):
    """`z` and the score both follow the target, and nothing else links them."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows) if binary else rng.normal(size=rows)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "y": y, "z": y + rng.normal(size=rows)})
    return frame, y + rng.normal(size=rows), rng


def reliance(frame, scores, confounders=("z",), scale="score", **roles):
    return audit(Reliance(), frame, scores, scale, confounders=confounders, **roles)


def share(section, confounder="z"):
    return measure(section, "confounder_reliance", method="own", confounder=confounder)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("shape", ["linear", "U", "categories", "spread"])
def test_finds_reliance_of_any_shape(shape, binary):
    frame, score, rng = cohort(binary=binary)
    z = frame.z - frame.z.mean()
    if shape == "categories":
        level = np.digitize(z, [-1, 0, 1])
        frame["z"], score = np.array(list("abcd"))[level], score + 0.5 * (level % 2)
    else:
        spread = 2 * (z > 0) * rng.normal(size=len(z))
        score = score + {"linear": 0.3 * z, "U": 0.2 * z**2, "spread": spread}[shape]
    section = reliance(frame, score)
    assert concerns(section, "confounder") == ["z"]
    assert "only if the confounder comes before" in section.findings[0].advice
    assert "cannot show whether that is bias" in section.findings[0].message
    assert section.blocks[1].kind == ("intervals" if shape == "categories" else "xy")


def test_the_effect_size_is_the_partial_r_squared():
    frame, score, _ = cohort(20_000)
    # Given y, 0.5z has variance 0.25 beside noise of 1. The rank of a normal keeps 3/π of that.
    assert is_near(share(reliance(frame, score + 0.5 * frame.z)), 0.2 * 3 / np.pi)


@pytest.mark.parametrize("link", [lambda y: np.cos(2 * y) + y**2, lambda y: 2.0 * (y > 0.3)])
def test_p_values_hold_when_only_the_target_links_them(link):
    rejections = 0
    for seed in range(25):
        frame, _, rng = cohort(1500, seed, binary=False)
        frame["z"] = link(frame.y) + 0.4 * rng.normal(size=1500)
        section = reliance(frame, link(frame.y) + 0.4 * rng.normal(size=1500))
        rejections += share(section).p_value < 0.05
    assert rejections <= most_alarms(25)


def test_is_clear_with_no_reliance():
    frame, score, _ = cohort(10_000)
    assert [each.outcome for each in reliance(frame, score).findings] == ["clear"]


def test_a_model_that_is_unrelated_to_a_second_cause_is_no_concern():
    case = marked(0, through=0)
    section = case.section(Reliance())
    assert measure(section, "confounder_reliance", method="sound", confounder="z").p_value < 1e-6
    assert all("leaning" in method for method in concerns(section, "method"))
    assert "leaning, by z itself" in concerns(section, "method")


def test_names_the_right_one_of_two_correlated_confounders():
    frame, score, rng = cohort(10_000)
    frame["other"] = frame.z + 0.5 * rng.normal(size=len(frame))
    section = reliance(frame, score + 0.6 * frame.z, ("other", "z"))
    assert {f.confounder: f.outcome for f in section.findings} == {"z": "concern", "other": "clear"}


def test_twin_confounders_do_not_hide_each_other():
    frame, score, _ = cohort()
    section = reliance(frame.assign(twin=2 * frame.z), score + frame.z, ("z", "twin"))
    assert [f.outcome for f in section.findings] == ["inconclusive", "inconclusive", "concern"]
    assert '"z" and "twin"' in section.findings[-1].message


def test_copies_of_a_subject_are_not_evidence():
    alarms = 0
    for seed in range(15):
        frame, score, _ = cohort(40, seed)
        subject = np.repeat(np.arange(40), 20)
        frame = frame.iloc[subject].assign(who=subject).reset_index(drop=True)
        alarms += len(concerns(reliance(frame, score[subject], subject="who"), "code"))
    assert alarms <= most_alarms(15)


def test_the_scale_of_a_score_does_not_matter_and_labels_work():
    frame, score, _ = cohort()
    score = score + 0.5 * frame.z
    as_chances = share(reliance(frame, expit(score), scale="mean"))
    assert share(reliance(frame, score)).value == pytest.approx(as_chances.value)
    assert concerns(reliance(frame, score > 0.7, scale="label"), "confounder") == ["z"]


def test_several_classes_and_a_partly_blank_confounder():
    frame, _, rng = cohort()
    frame["y"] = rng.integers(3, size=len(frame))
    logits = np.eye(3)[frame.y] + rng.normal(size=(len(frame), 3))
    blanked = frame.assign(z=frame.z.mask(frame.x > 1))
    assert not concerns(reliance(blanked, softmax(logits, axis=1), scale="mean"), "code")
    logits[:, 2] += 0.5 * frame.z
    assert concerns(reliance(blanked, softmax(logits, axis=1), scale="mean"), "code")


@pytest.mark.parametrize("fault", ["constant score", "perfect score", "constant z", "blank z"])
def test_nothing_to_test_is_never_a_finding(fault):
    frame, score, _ = cohort(300)
    score = {"constant score": np.full(300, 0.4), "perfect score": frame.y}.get(fault, score)
    frame["z"] = {"constant z": 1.0, "blank z": np.nan}.get(fault, frame.z)
    section = reliance(frame, score)
    assert section.findings[0].outcome == "inconclusive"
    assert share(section).value is None


def test_models_trained_at_different_sites_are_not_compared():
    frame = clinic(1500)
    rng = np.random.default_rng(1)
    frame["sick"] |= (frame.site == "B") & (rng.random(1500) < 0.6)
    frame["z"] = 3 * (frame.site == "B") + rng.normal(size=1500)
    data = make_dataset(frame, target="sick", environment="site", confounders=("z",))
    assert not concerns(run_check(Reliance(), data, ("linear",)), "code")


def test_memory_is_linear():
    frame, score, _ = cohort(20_000, binary=False)
    tracemalloc.start()
    reliance(frame, score)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * len(frame)


@pytest.mark.parametrize("binary", [True, False])
def test_confounders_that_are_tested_together_get_what_each_would_alone(binary):
    frame, scores, rng = cohort(600, binary=binary)
    a, b = rng.integers(3, size=(2, 600))
    # Each of the last three repeats a part of the other two.
    others = {"twin": frame.z, "a": a.astype(str), "b": b.astype(str), "sum": (a + b).astype(str)}
    names, same = ["z", *others], np.zeros(600, dtype=int)
    frame = frame.assign(**others, w=rng.uniform(0.5, 2, 600))
    rows = make_dataset(frame, target="y", confounders=tuple(names), weight="w")
    models = {"own": PredictedRows(rows, scores + 0.3 * a, same, same)}
    for (model, name), found in dependences(models, names, names).items():
        rest = [other for other in names if other != name]
        alone = dependences(models, [name], rest)[model, name].share
        assert found.share.undefined_because == alone.undefined_because
        both = [(each.value, each.high, each.p_value) for each in (found.share, alone)]
        assert both[0] == pytest.approx(both[1], abs=1e-6, nan_ok=True)
