import numpy as np
import pandas as pd
import pytest

from auditor.engine.audit.cohort import cohort_table
from auditor.engine.data.disclosure import Gate
from auditor.testing import censored_cohort, make_dataset, unequal_sample
from auditor.testing.cohorts import HORIZON


def cohort(frame, **roles):
    data = make_dataset(frame, **roles)
    names = [frame[each.column] for each in data.identifiers if each.is_personal]
    table = cohort_table(data, Gate.of(data, names))
    return pd.DataFrame(table.rows, columns=table.columns).set_index(table.columns[0])


def number(cell):
    return float(cell.split()[0].rstrip("%").replace(",", ""))


def people(rows=3000, sites=3):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 9)), columns=[f"x{n}" for n in range(9)])
    return frame.assign(
        site=[f"S{n % sites}" for n in range(rows)],
        age=random.normal(60, 10, rows).round(),
        sex=random.choice(["F", "M"], rows, p=[0.7, 0.3]),
        y=(random.random(rows) < 1 / (1 + np.exp(1 - 2 * frame.x7))).astype(int),
    )


def test_each_cell_is_the_plain_summary():
    frame = people()
    frame.loc[(frame.site == "S1") & (frame.index < 900), "x0"] = np.nan
    table = cohort(frame, target="y", environment="site")
    assert list(table.columns[:5]) == ["Rows", "Outcome rate", "age", "sex: F", "x7"]
    for name, own in [("All", frame), *frame.groupby("site")]:
        row = table.loc[name]
        assert row["Rows"] == f"{len(own):,}"
        assert row["Outcome rate"] == f"{own.y.mean():.0%}"
        assert row["age"] == f"{own.age.mean():.1f} ({own.age.std(ddof=0):.1f})"
        assert row["sex: F"] == f"{(own.sex == 'F').mean():.0%}"
    assert list(table["Blank inputs"]) == ["0.91%", "0%", "2.7%", "0%"]


def test_weights_restore_the_population_and_leave_the_counts():
    frame = people(12_000)
    sample = unequal_sample(frame, frame.y.map({0: 0.25, 1: 1.0}))
    row = cohort(sample, target="y", environment="site", weight="weight").loc["All"]
    assert row["Rows"] == f"{len(sample):,}"
    rate = np.average(sample.y, weights=sample.weight)
    assert row["Outcome rate"] == f"{rate:.0%}" != f"{sample.y.mean():.0%}"


def test_survival_counts_every_row_and_allows_for_censoring():
    rates, rows = (0.05, 0.25), 4000
    frame = censored_cohort(rows, rates)
    roles = {"target": "time", "event": "event", "horizon": HORIZON, "environment": "site"}
    table = cohort(frame.drop(columns="risk"), **roles)
    for rate, (site, own) in zip(rates, frame.groupby("site"), strict=True):
        row, early = table.loc[site], own.time < HORIZON
        assert number(row["Rows"]) == rows
        assert number(row["Events"]) == (early & (own.event == 1)).sum()
        assert number(row["Censored"]) == (early & (own.event == 0)).sum()
        error = 100 * np.sqrt(0.25 / (rows - number(row["Censored"])))
        risk = number(row[f"Risk by {HORIZON:g}"])
        assert risk == pytest.approx(100 * own.risk.mean(), abs=4 * error + 0.5)
        # An exponential median has a relative error of about 1.44 / √(its events).
        error = 1.44 / np.sqrt((own.event == 0).sum() / 2)
        assert number(row["Median follow-up"]) == pytest.approx(np.log(2) / rate, rel=4 * error)


def test_a_small_cell_is_withheld_and_cannot_be_had_by_subtraction():
    frame = people(600)
    frame.loc[frame.site == "S0", "y"] = 0
    frame.loc[[0, 3], "y"] = 1
    rates = cohort(frame, target="y", environment="site")["Outcome rate"]
    assert rates["S0"] == "–" and list(rates).count("–") == 2 and rates["All"] != "–"


def test_subjects_are_counted_and_no_name_is_shown():
    frame = people(600).assign(patient=lambda each: [f"P{n // 3:04}" for n in each.index])
    frame["site"] = [f"S{n // 200}" for n in frame.index]
    table = cohort(frame, target="y", environment="site", subject="patient")
    assert table.loc["All", "Subjects"] == "200"
    untagged = cohort(frame, target="y", environment="site")
    assert "patient" not in untagged.to_string() and "P0" not in untagged.to_string()


def test_many_sites_and_awkward_columns_give_a_table_of_one_page():
    frame = people(3000, sites=300)[["site", "y"]].assign(
        blank=np.nan, same=1, word="a", huge=np.linspace(1, 2, 3000) * 1e30
    )
    table = cohort(frame, target="y", environment="site")
    assert len(table) == 41 and table.index[-1].startswith("The other")
    assert sum(map(number, table["Rows"][1:])) == 3000
    assert table.map(len).max().max() < 25
    assert list(cohort(people().drop(columns="site"), target="age").index) == ["All"]
