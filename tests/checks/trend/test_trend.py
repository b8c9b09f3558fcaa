import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats
from sklearn.metrics import roc_auc_score

from auditor.api.stats import Z_95
from auditor_plugins.checks.trend.change_point import BlockSeries, _chance_of, _shapes, find_change
from tests.checks.trend.drifting import DAYS, FIRST, day_of, drifting, trend


def found(section, name):
    return next(each for each in section.measures if each.name == name)


def is_near(measure, truth):
    return measure.value == pytest.approx(truth, abs=4 * (measure.high - measure.low) / 2 / Z_95)


@pytest.mark.parametrize("method", [None, "linear"])
def test_a_step_in_the_odds_is_dated_and_sized(method):
    section = trend(drifting(0, 6000, level=0.8), method)
    (finding,) = section.findings
    assert (finding.outcome, finding.period) == ("concern", "2021 Q4")
    assert "it predicts" in finding.brief and "Recalibrate" in finding.advice
    assert len(finding.brief.split()) <= 30
    assert is_near(found(section, "level_change"), 0.8)
    assert found(section, "drift_start").value == pytest.approx(day_of(0.6), abs=0.08 * DAYS)
    assert section.blocks[0].series[-1].name == "Start of the drift"


def test_a_lost_ranking_is_named_as_such():
    frame = drifting(0, 6000, kept=0.3)
    section = trend(frame)
    late = frame.date >= FIRST + pd.Timedelta(days=0.6 * DAYS)
    before, after = (roc_auc_score(frame.y[rows], frame.own[rows]) for rows in (~late, late))
    assert "its AUC falls" in section.findings[0].brief
    assert is_near(found(section, "ranking_change"), after - before)


@pytest.mark.parametrize("kind", ["score", "label", "continuous", "count", "multiclass", "gradual"])
def test_every_kind_of_target_and_output_can_drift(kind):
    task = {"multiclass": "continuous", "continuous": kind, "count": kind}.get(kind, "binary")
    frame, more = drifting(0, level=1.2, task=task, gradual=kind == "gradual"), {}
    if kind in ("score", "label"):
        more = {"scale": kind, "own": 10 * frame.x if kind == "score" else 1.0 * (frame.own > 0.4)}
    if kind == "multiclass":
        frame["y"], more = np.array([*"abc"])[np.digitize(frame.y, [-1.5, 0])], {"method": "linear"}
    assert trend(frame, **more).findings[0].outcome == "concern"


def test_a_steady_model_is_clear_only_if_the_rows_are_known_to_be_new():
    frame = drifting(0, 60_000, case_mix=0.5)
    assert trend(frame, alpha=0.001).findings[0].outcome == "clear"
    assert trend(frame, alpha=0.001, trained_on=None).findings[0].outcome == "inconclusive"


@pytest.mark.parametrize("rows", [25, 300])
def test_few_rows_rule_nothing_out(rows):
    assert trend(drifting(0, rows), alpha=0.001).findings[0].outcome == "inconclusive"


def test_spells_are_no_drift_and_no_all_clear():
    (finding,) = trend(drifting(0, 20_000, wander=0.5), alpha=0.001).findings
    assert finding.outcome == "inconclusive"


def test_a_sudden_dip_that_fades_is_no_lasting_change():
    values, shares = np.zeros(100), np.full(100, 0.01)
    values[70:] = -0.15 * np.exp(-np.arange(30) / 3)
    values += np.random.default_rng(0).normal(scale=0.005, size=100)
    change = find_change(BlockSeries(values, np.full(100, 0.005**2), shares, shares[None]))
    assert change.size.p_value > 0.01 and abs(change.size.value) < 0.03


def test_a_site_that_joins_late_is_no_drift():
    steady, other = drifting(0, 8000), drifting(1, 8000, start=0.0, level=1.5, kept=0.5)
    late = other[other.date > FIRST + pd.Timedelta(days=DAYS / 2)]
    frame = pd.concat([steady.assign(site="A"), late.assign(site="B")], ignore_index=True)
    assert trend(frame, alpha=0.001, ignore=("own", "site")).findings[0].outcome == "concern"
    assert trend(frame, alpha=0.001, environment="site").findings[0].outcome != "concern"


def test_environments_that_are_periods_hide_no_drift():
    frame = drifting(0, start=2 / 3, level=0.8).assign(year=lambda frame: frame.date.dt.year)
    (finding,) = trend(frame, time="year", environment="year", ignore=("own", "date")).findings
    assert finding.outcome == "concern" and "from year 2022" in finding.brief


def test_scores_by_period_are_those_of_its_rows():
    frame = drifting(0)
    measures = {(each.name, each.period): each.value for each in trend(frame).measures}
    for quarter, rows in frame.groupby(frame.date.dt.to_period("Q")):
        name = f"{quarter.year} Q{quarter.quarter}"
        assert measures["auc", name] == pytest.approx(roc_auc_score(rows.y, rows.own))
        assert measures["observed_expected", name] == pytest.approx(rows.y.mean() / rows.own.mean())


def test_no_period_holds_only_a_few_subjects():
    frame = drifting(0, 1000).assign(date=lambda frame: (frame.date - FIRST).dt.days)
    frame.loc[:2, "date"] = 99_999
    table = trend(frame).blocks[-1]
    assert table.rows[0][0] == "0 to 199"
    assert min(int(row[1].replace(",", "")) for row in table.rows) >= 20


def test_the_bound_on_the_search_is_above_the_true_chance_and_near_it():
    shapes, *_ = _shapes(np.full(50, 0.02))
    centred = shapes - shapes.mean(axis=0)
    noise = np.random.default_rng(0).normal(size=(40_000, 50))
    exceeded = ((noise @ centred / np.linalg.norm(centred, axis=0)).max(axis=1) > 3).sum()
    bound = _chance_of(3, centred / np.linalg.norm(centred, axis=0))
    assert (
        stats.binom.ppf(1e-4, 40_000, bound / 3)
        <= exceeded
        <= stats.binom.ppf(0.999, 40_000, bound)
    )


def test_serial_dependence_does_not_fool_the_test():
    rng, shares, alarms, naive = np.random.default_rng(0), np.full(40, 1 / 40), 0, 0
    for _ in range(60):
        values = 2 * signal.lfilter([1], [1, -0.4], rng.normal(size=60))[20:] + rng.normal(size=40)
        alarms += (
            find_change(BlockSeries(values, np.ones(40), shares, shares[None])).size.p_value < 0.05
        )
        naive += 2 * special.ndtr(-abs(values[:20].mean() - values[20:].mean()) * 10**0.5) < 0.05
    assert alarms <= stats.binom.ppf(0.999, 60, 0.05) < naive


def test_bike_hire_grows_in_its_second_year(real_data):
    frame = pd.read_csv(real_data / "bike_sharing" / "hour.csv").assign(own=0)
    roles = {"target": "cnt", "time": "dteday"}
    unused = "own", "instant", "casual", "registered", "yr"
    section = trend(frame, "linear", alpha=0.002, ignore=unused, **roles)
    assert section.findings[0].outcome == "concern"
    start = pd.Timestamp(found(section, "drift_start").value, unit="D")
    assert abs(start - pd.Timestamp("2012-01-01")).days < 60
