from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.data_quality import Data
from auditor_plugins.checks.data_quality.missingness import Sites
from checks.reliance.own_model import is_near
from sample_tables import HEART, measure, outcomes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    """Ordinary columns, of every kind that could be mistaken for something worse."""
    rows = 1000
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    return table.assign(
        age=rng.integers(18, 90, rows),
        income=rng.lognormal(13, 1, rows).round(),
        ward=rng.choice([f"w{n}" for n in range(40)], rows),
        hospital_id=rng.integers(40, size=rows),
        visits=rng.poisson(0.5, rows),
        site=rng.choice(["A", "B"], rows),
        y=rng.binomial(1, expit(2 * table.a)),
    )


def check(frame, target="y", **roles):
    return run_check(Data(), make_dataset(frame, target=target, **roles))


def flagged(section, code):
    found = [f for f in section.findings if f.code == code and f.outcome == "concern"]
    return {each.feature: each for each in found}


def test_an_ordinary_table_is_clear(frame):
    section = check(frame, environment="site")
    assert set(outcomes(section).values()) == {"clear"}
    assert all(each.brief for each in section.findings)
    assert section.summary.startswith("This check found no inputs that may give the outcome away")


def test_a_table_of_predictions_alone_has_a_finding_that_decides(frame):
    data = make_dataset(frame[["y", "site", "a"]], target="y", environment="site")
    section = run_check(Data(), replace(data, x=data.x[[]]))
    assert outcomes(section)["leak"] == "clear"
    assert "give the outcome away" not in section.summary


def test_a_nested_code_is_no_sign_of_poor_overlap(frame):
    frame["clinic"] = (frame.site + frame.ward.str[-1]).mask((frame.site == "B") & (frame.a > 1))
    data = make_dataset(frame, target="y", environment="site", covariates=("a", "b", "clinic"))
    section = run_check(Data(), replace(data, nested=("clinic",)))
    assert set(outcomes(section).values()) == {"clear"}


def test_a_small_odd_environment_among_many_is_measured(frame, rng):
    frame["site"] = np.where(frame.index % 25 == 0, "odd", rng.choice(list("ABCDEFGHIJ"), 1000))
    section = check(frame.assign(c=frame.c + 8 * (frame.site == "odd")), environment="site")
    assert [each.environment for each in flagged(section, "poor-overlap").values()] == ["odd"]


@pytest.mark.parametrize("whole_days", [True, False])
def test_blanks_count_by_days_only_as_far_as_days_share_them(rng, whole_days):
    day = np.repeat(np.arange(40), 500)
    blank = day < 3 if whole_days else rng.random(len(day)) < 0.1
    contrast = Sites.of(day // 20, day).contrast(blank)
    assert contrast.size.p_value > 0.001
    assert (contrast.size.high < 0.05) != whole_days


LEAKS = {
    "copy": lambda f, rng: f.assign(p=np.where(f.y, "dead", "alive")),
    "noisy copy": lambda f, rng: f.assign(p=f.y + 0.05 * f.b),
    "blank": lambda f, rng: f.assign(p=f.b.where(f.y == 1)),
    "threshold": lambda f, rng: f.assign(p=(p := rng.normal(size=len(f))), y=p > 1.5),
    "classes": lambda f, rng: f.assign(p=(p := rng.random(len(f))), y=np.digitize(p, [0.2, 0.5])),
    "logarithm": lambda f, rng: f.assign(p=(p := rng.normal(size=len(f))), y=np.exp(2 * p)),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_finds_a_column_that_leaks_alone(frame, rng, kind):
    assert set(flagged(check(LEAKS[kind](frame, rng)), "leak")) == {"p"}


FORMULAS = {
    "sum": lambda f: f.p + f.q,
    "difference": lambda f: f.p - f.q,
    "ratio": lambda f: f.p / f.q**2,
    "sum with slips": lambda f: f.p + f.q + 50 * (f.index < 4),
    "both high": lambda f: (f.p > 9) & (f.q > 9),
    "high sum": lambda f: f.p + f.q > 20,
}


@pytest.mark.parametrize("kind", FORMULAS)
def test_finds_columns_that_leak_together(frame, rng, kind):
    frame["p"], frame["q"] = rng.uniform(5, 15, (2, len(frame)))
    assert set(flagged(check(frame.assign(y=FORMULAS[kind])), "leak")) == {"p", "q"}


def test_honest_columns_that_come_close_together_are_no_leak(frame, rng):
    frame["y"] = frame.a + frame.b + 0.04 * rng.normal(size=len(frame))
    assert outcomes(check(frame))["leak"] == "clear"


def test_a_few_rows_cannot_show_a_leak(frame):
    assert outcomes(check(frame.assign(p=frame.y).head(20)))["leak"] == "inconclusive"


def test_finds_ids_and_counters_and_never_quotes_one(frame, rng):
    rows = len(frame)
    ids = {
        "n": rng.permutation(rows),
        "thinned": rng.permutation(10 * rows)[:rows],
        "per_site": frame.groupby("site").cumcount(),
        "code": [f"secret{n}" for n in range(rows)],
        "long": rng.choice(9 * 10**7, rows, replace=False) + 10**7,
    }
    section = check(frame.assign(**ids), environment="site")
    assert set(flagged(section, "identifier")) == set(ids)
    assert "secret" not in section.model_dump_json()
    assert outcomes(section)["poor-overlap"] == "clear"


@pytest.mark.parametrize("spell", [int, "s{}".format])
def test_points_out_a_repeated_id_among_near_copies(rng, spell):
    who = np.repeat(np.arange(20), 5)
    copies = rng.normal(size=(20, 4))[who] + 0.001 * rng.normal(size=(100, 4))
    frame = pd.DataFrame(copies, columns=list("abcd"))
    frame = frame.assign(k=[spell(n) for n in who], y=rng.permutation(20)[who] % 2)
    section = check(frame)
    assert "--subject" in flagged(section, "identifier")["k"].advice
    assert not flagged(section, "leak")
    assert not flagged(check(frame, subject="k"), "identifier")
    assert not flagged(check(frame, ignore=("k",)), "leak")


@pytest.mark.parametrize("roles", [{}, {"subject": "PatientID"}])
def test_counts_subjects_on_both_sides(frame, rng, roles):
    frame = frame.assign(PatientID=rng.integers(700, size=1000), site=rng.choice(list("ABC"), 1000))
    held = frame.site == "C"
    both = len(set(frame.PatientID[held]) & set(frame.PatientID[~held]))
    section = check(frame, environment="site", holdout=("C",), **roles)
    [finding] = flagged(section, "subject-overlap").values()
    assert finding.message.startswith(f"{both} of the")


def test_a_panel_has_subjects_and_years_but_no_counter(frame):
    frame = frame.assign(site=frame.index // 50, year=1970 + frame.index % 50)
    assert not flagged(check(frame, environment="site"), "identifier")
    section = check(frame.assign(patient_id=frame.index % 50), environment="site")
    assert measure(section, "subject_overlap").value == 50


def test_subjects_that_stay_in_one_site_are_clear(frame):
    frame["who"] = frame.site + (frame.index // 4).astype(str)
    assert outcomes(check(frame, environment="site", subject="who"))["subject-overlap"] == "clear"


def test_finds_blanks_that_depend_on_the_site(frame, rng):
    away = frame.site == "B"
    frame["a"] = frame.a.mask(away & (rng.random(1000) < 0.6))
    frame["b"] = frame.b.mask(rng.random(1000) < 0.3)
    section = check(frame.assign(c=frame.c.mask(away), d=np.nan, e=1), environment="site")
    found = flagged(section, "missingness-shift")
    assert {name: each.environment for name, each in found.items()} == {"a": "B", "c": "B"}
    share = measure(section, "missing_fraction", feature="a", environment="B")
    assert share.value == pytest.approx(frame.a[away].isna().mean())
    others = {each.code: each.feature for each in section.findings}
    assert (others["blank-column"], others["constant-column"]) == ("d", "e")


def test_finds_placeholders(frame, rng):
    away = frame.site == "B"
    frame["a"] = frame.a.mask(away & (rng.random(1000) < 0.1), -9999)
    frame["b"] = frame.b.mask(away, 0)
    frame["age"] = (frame.age + 100).mask(rng.random(1000) < 0.1, 0)
    frame["visits"] = rng.poisson(np.where(away, 0.1, 20))
    section = check(frame, environment="site")
    assert {n: f.environment for n, f in flagged(section, "placeholder").items()} == {
        "a": "B",
        "b": "B",
    }
    assert [f.outcome for f in section.findings if f.feature == "age"] == ["inconclusive"]


@pytest.mark.parametrize(("move", "truth", "outcome"), [(1, 0.8, "clear"), (4, 0.07, "concern")])
def test_overlap_matches_that_of_two_normals(frame, move, truth, outcome):
    section = check(frame.assign(c=frame.c + move * (frame.site == "B")), environment="site")
    # A learned classifier is a little worse than the best, which overstates the overlap.
    assert is_near(measure(section, "overlap", environment="B"), truth, bias=0.02)
    assert outcomes(section)["poor-overlap"] == outcome


def test_many_columns_that_are_blank_in_one_place_are_one_finding_with_few_measures(rng):
    site = rng.integers(100, size=2000)
    values = np.where((site < 10)[:, None], np.nan, rng.normal(size=(2000, 40)))
    frame = pd.DataFrame(values).add_prefix("x").assign(site=site, y=rng.normal(size=2000))
    section = check(frame, environment="site")
    [finding] = flagged(section, "missingness-shift").values()
    assert "39 more columns" in finding.brief
    assert len(section.measures) < 700


def test_swiss_cholesterol_is_zero_throughout():
    frame = pd.read_csv(HEART, na_values="?")
    section = check(frame, "num", positive=tuple("1234"), environment="hospital")
    [finding] = flagged(section, "placeholder").values()
    assert '"chol" is 0 throughout' in finding.message
    assert finding.environment.lower() == "switzerland"
    assert len(flagged(section, "missingness-shift")) <= frame.hospital.nunique()
    # The Hungarian rows are sorted by the outcome.
    assert outcomes(section)["leak"] == outcomes(section)["constant-outcome"] == "clear"
    assert all(len(each.brief.split()) <= 35 for each in section.findings)


def test_bike_sharing(real_data):
    section = check(pd.read_csv(real_data / "bike_sharing/hour.csv"), "cnt", environment="yr")
    assert set(flagged(section, "leak")) == {"casual", "registered"}
    assert set(flagged(section, "identifier")) == {"instant"}


def test_readmission(real_data):
    frame = pd.read_csv(real_data / "readmission/diabetic_data.csv.gz", dtype=str)
    roles = {"environment": "admission_source_id", "holdout": ("7",), "positive": ("<30", ">30")}
    section = check(frame, "readmitted", **roles)
    assert set(flagged(section, "identifier")) == {"encounter_id", "patient_nbr"}
    assert measure(section, "subject_overlap").value == 6376
    # The usual benchmark drops the stays with no recorded race.
    known = check(frame[frame.race != "?"], "readmitted", **roles)
    assert measure(known, "subject_overlap").value == 6300


def test_a_column_that_leaks_at_one_site_only(frame, rng):
    frame["code"] = frame.y.where(frame.site == "A", rng.integers(2, size=len(frame)))
    section = run_check(Data(), make_dataset(frame, target="y", environment="site"))
    [leak] = [finding for finding in section.findings if finding.code == "leak"]
    assert (leak.outcome, leak.feature, leak.environment) == ("concern", "code", "A")
