import pandas as pd
import pytest

from auditor.api import InputError, Table
from auditor.engine.data.environments import environment_column

DATES = pd.Series(["30/12/2020", "31/12/2020", "01/01/2021", "", "15/02/2021"], name="day")


def binned(cells, rule):
    column = environment_column(Table(cells.to_frame()), cells.name, rule)
    return column.values.astype(object).fillna("").tolist()


def test_dates_by_year_and_month():
    assert binned(DATES, "year") == ["2020", "2020", "2021", "", "2021"]
    assert binned(DATES, "month") == ["2020-12", "2020-12", "2021-01", "", "2021-02"]


def test_times_with_a_zone_are_binned_by_the_local_clock():
    times = pd.Series(["2020-12-31T23:30:00-05:00", "2021-01-01 00:30+09:00"], name="seen")
    assert binned(times, "year") == ["2020", "2021"]
    tokyo = pd.Series(pd.to_datetime(["2020-12-31 23:30", "2021-01-01 00:30"]), name="seen")
    assert binned(tokyo.dt.tz_localize("Asia/Tokyo"), "month") == ["2020-12", "2021-01"]


def test_months_by_year():
    assert binned(pd.Series(["2020-12", "2021-01"], name="month"), "year") == ["2020", "2021"]


def test_numbers_by_edges_and_into_equal_groups():
    ages = pd.Series([39, 40, 60, 61], name="age")
    assert binned(ages, "40,61") == ["under 40", "40 to under 61", "40 to under 61", "61 and over"]
    assert binned(ages, "2") == ["under 50"] * 2 + ["50 and over"] * 2


@pytest.mark.parametrize(
    ("cells", "rule", "message"),
    [
        (["01/02/2020", "03/04/2021"], "month", "day or the month"),
        ([1, 2], "year", "holds no dates"),
        ([1, 2], "week", "Cannot bin"),
        ([1, 2], "5,9", "every row in one bin"),
    ],
)
def test_impossible_bins(cells, rule, message):
    with pytest.raises(InputError, match=message):
        binned(pd.Series(cells, name="c"), rule)
