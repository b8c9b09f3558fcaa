import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

from auditor.api import Estimate, Roles, Section, Source, count_distinct, count_units
from auditor.engine.audit.faults import led_by
from auditor.engine.data.binding import bind
from auditor.engine.data.dependence import alpha_for
from auditor.engine.data.disclosure import rows_for_checks
from auditor.engine.data.loading import from_frame
from auditor.engine.data.splits import make_splits, training_rows


def bound(frame, **roles):
    roles = {"target": "y", "environment": "site"} | roles
    return bind(from_frame(frame), Roles(**roles), Source())


def drifting(rows=2400, memory=0.93, seed=0):
    """One stationary process, cut into an early and a late site."""
    shocks = np.random.default_rng(seed).normal(size=(3, rows + 200))
    a, b, noise = lfilter([1], [1, -memory], shocks)[:, 200:]
    site = np.where(np.arange(rows) < rows / 2, "early", "late")
    return pd.DataFrame({"a": a, "b": b, "y": a - b + noise, "site": site})


def clustered(groups=80, size=15, share=0.3, nested=True, name="ward"):
    """Shuffled rows, with `share` of the outcome's noise common to each group."""
    rng = np.random.default_rng(1)
    group = rng.integers(groups, size=groups * size)
    x = rng.normal(size=len(group))
    noise = share**0.5 * rng.normal(size=groups)[group]
    noise += (1 - share) ** 0.5 * rng.normal(size=len(group))
    site = group % 2 if nested else rng.integers(2, size=len(group))
    return pd.DataFrame({"x": x, "y": x + noise, name: group, "site": site})


def patients(rows=1500):
    rng = np.random.default_rng(2)
    age, illness = rng.integers(20, 90, rows), rng.integers(40, size=rows)
    marker = rng.normal(size=rows) + rng.normal(size=40)[illness]
    hour = np.arange(rows) % 24
    risk = (age - 50) ** 2 / 500 + rng.normal(size=40)[illness] + marker + np.sin(hour / 4)
    return pd.DataFrame(
        {
            "age": age,
            "illness": pd.Categorical(illness),
            "marker": marker,
            "hour": hour,
            "site": rng.choice(["A", "B", "C"], rows),
            "y": (risk + rng.logistic(size=rows) > 1).astype(int),
        }
    )


def test_a_series_gets_blocks_whose_errors_are_near_the_truth():
    errors = []
    for seed in range(8):
        data = bound(drifting(seed=seed)).data
        assert count_units(data.unit, data.environment).min() >= 20
        errors.append(Estimate.mean(data.x["a"].to_numpy(), data.unit).standard_error)
    truth = 1 / (1 - 0.93) / 2400**0.5
    # Blocks of 60 rows hold this share of the variance. Each error has 39 degrees of freedom.
    held = 1 - 2 * 0.93 / (1 - 0.93**2) / 60
    assert np.mean(errors) == pytest.approx(truth * held**0.5, rel=4 / (2 * 39 * 8) ** 0.5)


def test_tests_allow_for_what_the_blocks_miss():
    data = bound(drifting()).data
    assert 0.5 < data.variance_seen < 0.9
    needed = norm.isf(alpha_for(data, 0.02) / 2) * data.variance_seen**0.5
    assert needed == pytest.approx(norm.isf(0.01))
    assert alpha_for(bound(patients()).data, 0.02) == 0.02


def test_a_column_of_dates_restores_the_order_of_shuffled_rows():
    days = pd.date_range("2020-01-01", periods=600).repeat(4)
    frame = drifting().assign(seen=days).sample(frac=1, random_state=0)
    binding = bound(frame, ignore=("seen",))
    assert count_distinct(binding.data.unit) == 40 and binding.findings[0].feature == "seen"
    assert list(binding.data.dates) == ["seen"]


def test_groups_become_the_units_and_people_stay_the_subjects():
    frame = clustered()
    binding = bound(frame, ignore=("ward",))
    data, [finding] = binding.data, binding.findings
    assert data.unit.tolist() == pd.factorize(frame.ward)[0].tolist()
    assert count_distinct(data.subjects) == len(frame) and data.copies == 0
    checked = rows_for_checks(data, None).take(np.arange(600))
    assert count_distinct(checked.subjects) == 600 and count_distinct(checked.unit) <= 80
    assert (finding.code, finding.feature) == ("dependent-rows", "ward")
    assert "--subject" in finding.advice and "80 groups" in finding.brief
    # The between-group variance has 78 degrees of freedom.
    effect = float(finding.brief.split("design effect ")[1].split(")")[0])
    assert effect == pytest.approx(1 + 15 * 0.3, rel=4 * (2 / 78) ** 0.5)
    section = led_by(binding.findings, Section(summary="Nothing was found."))
    assert section.summary.startswith("The rows are not independent")
    assert not section.concerns[0].decides


def test_units_that_all_environments_share_leave_rows_to_train_on():
    data = bound(clustered(nested=False, name="batch"), holdout=("1",)).data
    assert count_distinct(data.unit) == 80
    assert len(training_rows(data)) == (~data.is_held_out).sum()
    splits = make_splits(data, 0)
    assert not any("copies" in note for note in splits.notes)
    assert any("share their groups" in note for note in splits.notes)
    for split in splits.splits[1:]:
        assert not set(data.unit[split.train]) & set(data.unit[split.test])


def test_rows_without_outcomes_are_grouped_alike():
    frame = drifting()
    new = drifting(seed=1).assign(site="new", y=np.nan)
    unlabelled = bound(pd.concat([frame, new])).data.unlabelled
    assert 20 <= count_distinct(unlabelled.unit) < 100


@pytest.mark.parametrize("overruled", [{"subject": "id"}, {"units": "rows", "ignore": ("id",)}])
def test_the_user_can_overrule_it(overruled):
    binding = bound(drifting().assign(id=np.arange(2400)), **overruled)
    assert count_distinct(binding.data.unit) == 2400 and not binding.findings


@pytest.mark.parametrize(
    "keys",
    ["", "y", "site", "marker", "illness", "hour", "site y", "y site age", "illness marker"],
)
def test_sorting_and_ordinary_categories_are_no_dependence(keys):
    frame = patients().sort_values(keys.split(), kind="stable")
    assert bound(frame).data.ungrouped is None
    assert bound(frame.rename(columns={"illness": "dx"}), ignore=("dx",)).data.ungrouped is None


def test_a_trend_and_a_step_are_no_dependence():
    frame, along = patients(), np.linspace(0, 1, 1500)
    dates = pd.date_range("2020-01-01", periods=300).repeat(5)
    frame = frame.assign(date=dates, marker=frame.marker + 5 * along**2, site=along > 0.5)
    assert bound(frame).data.ungrouped is None
    assert bound(frame.assign(y=frame.y | (along > 0.8))).data.ungrouped is None


def test_a_nested_column_is_left_out_unless_it_is_named():
    frame = clustered(share=0)
    frame.loc[:2, "site"] = 1 - frame.site[:3]
    binding = bound(frame)
    assert list(binding.data.x) == ["x"] and binding.data.ungrouped is None
    assert any('"ward"' in note and "left out" in note for note in binding.notes)
    named = bound(frame, covariates=("x", "ward")).data
    assert list(named.x) == ["x", "ward"] and named.nested == ("ward",)


def test_a_few_nested_groups_are_noted_and_are_not_the_units():
    binding = bound(clustered(groups=12, size=100))
    assert binding.data.ungrouped is None
    assert any("few groups" in note and "correlation" in note for note in binding.notes)


def test_measurements_that_do_not_overlap_are_not_nested():
    frame = patients()
    frame["site"] = np.where(frame.age < 50, "young", "old")
    frame["sex"] = np.where(frame.age < 50, np.resize(["F", "M"], 1500), frame.hour % 2)
    data = bound(frame.rename(columns={"age": "q"})).data
    assert {"q", "sex"} <= set(data.x) and not data.nested
