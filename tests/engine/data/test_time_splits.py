import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError
from auditor.engine.data.splits import make_splits
from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.performance import Performance
from sample_tables import clinic, measure, outcomes


def visits(rows=900, sites="ABC", days=60, seed=0):
    rng = np.random.default_rng(seed)
    day = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(days, size=rows), "D")
    return clinic(rows, seed, sites).assign(day=day)


@pytest.mark.parametrize("subjects", [None, "at one site", "anywhere", "a few return"])
@pytest.mark.parametrize(
    "roles", [{}, {"environment": "site"}, {"environment": "site", "holdout": ("C",)}]
)
@pytest.mark.parametrize("sites", ["ABC", "ABCDEFGH"])
def test_no_model_learns_from_a_row_as_late_as_one_that_it_scores(sites, roles, subjects):
    frame = visits(sites=sites)
    ids = {
        "at one site": frame.site + (frame.groupby("site").cumcount() // 4).astype(str),
        "anywhere": frame.index // 4,
        "a few return": np.minimum(frame.index, frame.index % 895),
    }
    if subjects:
        frame, roles = frame.assign(who=ids[subjects]), roles | {"subject": "who"}
    data = make_dataset(frame, target="sick", time="day", **roles)
    made = make_splits(data, 0)
    assert "day" not in data.x and data.time_is_date
    scored = {"id": [], "ood": []}
    for split in made.splits:
        shown = np.r_[split.test, split.later]
        assert frame.day[split.train].max() < frame.day[shown].min()
        assert not set(data.unit[split.train]) & set(data.unit[shown])
        assert not set(data.environment[split.train]) & set(split.left_out)
        assert (
            np.isin(data.environment[split.test], split.left_out) == (split.kind == "ood")
        ).all()
        scored[split.kind] += list(split.test)
    assert all(len(rows) == len(set(rows)) for rows in scored.values())
    assert bool(scored["ood"]) == ("environment" in roles)
    never = frame.drop(index=list({*scored["id"], *scored["ood"]}))
    assert len(never) < 0.3 * len(frame)
    after = frame.day[frame.day > never.day.max()].min()
    assert f"{len(never)} rows, all from before {after:%Y-%m-%d}" in made.description


def test_a_later_environment_is_compared_with_rows_that_the_same_model_scored():
    frame = visits().assign(month=lambda frame: frame.day.dt.month.clip(upper=2))
    data = make_dataset(frame, target="sick", time="day", environment="month", holdout=("2",))
    *_, last = splits = make_splits(data, 0).splits
    (away,) = [split for split in splits if split.kind == "ood"]
    assert (away.window, list(away.train)) == (last.window, list(last.train))
    assert list(away.test) == list(np.flatnonzero(data.is_held_out))
    assert set(away.test) <= set(splits[0].later)


def test_an_environment_with_no_past_is_named():
    frame = visits(days=90).assign(month=lambda frame: frame.day.dt.month)
    made = make_splits(make_dataset(frame, target="sick", time="month", environment="month"), 0)
    assert any("Never scored as a new environment" in n and '"1"' in n for n in made.notes)


def test_an_early_site_does_not_drop_merely_because_less_had_been_learned():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 200))
    frame = pd.DataFrame(x).assign(t=np.arange(3000), y=x.sum(axis=1) / 14 + rng.normal(size=3000))
    frame["site"] = np.where(frame.t.between(500, 1300) & (frame.t % 2 == 0), "early", "other")
    data = make_dataset(frame, target="y", time="t", environment="site", holdout=("early",))
    section = run_check(Performance(), data, ("linear",))
    home, away = (measure(section, "r2", method="linear", split=s) for s in ("id", "ood"))
    drop = measure(section, "r2_drop", method="linear", environment="early")
    assert outcomes(section)["performance-drop"] != "concern"
    assert drop.value < home.value - away.value - 0.03


def test_blocks_of_a_series_are_found_along_the_time_and_stay_whole():
    rng = np.random.default_rng(0)
    slow = np.convolve(rng.normal(size=3019), np.ones(20) / 20**0.5, "valid")
    frame = pd.DataFrame({"when": np.arange(3000) / 8, "x": rng.normal(size=3000)})
    frame = frame.assign(y=frame.x + slow).sample(frac=1, random_state=0)
    data = make_dataset(frame, target="y", time="when")
    assert data.ungrouped is not None
    assert (np.diff(data.unit[np.argsort(data.time)]) != 0).sum() == data.unit.max()
    splits = make_splits(data, 0).splits
    assert len(splits) == 4
    assert not any(set(data.unit[s.train]) & set(data.unit[s.test]) for s in splits)


@pytest.mark.parametrize(
    ("roles", "words"),
    [
        ({"time": "kind"}, "neither dates nor numbers"),
        ({"time": "same"}, "cannot order them"),
        ({"time": "day", "covariates": ("x", "day")}, "both the time and a covariate"),
        ({"time": "sick"}, "both the time and the target"),
    ],
)
def test_a_column_that_cannot_be_the_time_is_refused(roles, words):
    with pytest.raises(InputError, match=words):
        make_dataset(visits().assign(same=3), target="sick", **roles)
