import datetime
import io

import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError
from auditor.engine.columns import type_column
from auditor.engine.levels import find_level

NAN = np.nan
AGES = [str(age) for age in range(40, 80)]


def column(cells, kind=None, identifier=False, **attrs):
    series = pd.Series(cells, name="c")
    series.attrs.update(attrs)
    return type_column(series, kind, identifier=identifier)


def levels(cells, kind="categorical", **options):
    return list(column(cells, kind, **options).values.cat.categories)


@pytest.mark.parametrize(
    "marker", ["", " ", "?", "n/a", "N/A", "NA", "NaN", "null", "None", ".", "-", "#DIV/0!", "inf"]
)
def test_spellings_of_missing_among_numbers(marker):
    np.testing.assert_array_equal(column(["1", marker, " 2.5 "]).values, [1, NAN, 2.5])


def test_na_and_none_are_levels_among_words():
    region = column(["NA", "EU", "?", "n/a", "APAC"])
    assert list(region.values.cat.categories) == ["APAC", "EU", "NA"]
    assert region.values.isna().sum() == 2
    assert any('"NA" read as a level' in note for note in region.notes)
    assert levels(["None", ">7", ">8", "Norm"], None) == [">7", ">8", "None", "Norm"]
    assert levels(["None", ">200", ">300"], None) == [">200", ">300", "None"]
    assert levels(["yes", "no", "NA"], None) == ["no", "yes"]


def test_a_bound_is_read_as_its_number_and_noted():
    ages = column([*AGES, "89+", "89+", "<18"])
    assert ages.values.tolist()[-3:] == [89, 89, 18]
    assert "3 cells" in ages.notes[0] and "89+" in ages.notes[0]


def test_case_and_spacing_make_one_level_unless_kept():
    sex = column(["M", "m ", "M", "F"])
    assert sex.values.tolist() == ["M", "M", "M", "F"]
    assert '"m" as "M"' in sex.notes[0]
    assert levels(["M", "m ", "M", "F", "?"], keep=("m", "?")) == ["?", "F", "M", "m"]
    assert levels(["AA", "Aa", "aa"]) == ["AA", "Aa", "aa"]
    assert levels(["Zu\u0308rich", "Zürich", "Bern", "Bern", "Bern."]) == ["Bern", "Zürich"]


def test_stray_words_leave_a_column_numeric_and_are_not_quoted():
    ages = column([*AGES, "refused", "ask Smith"])
    assert ages.kind == "numeric" and ages.values.isna().sum() == 2
    assert "2 cells" in ages.notes[0] and "Smith" not in ages.notes[0]


@pytest.mark.parametrize("stray", ["about 60", "60-65", "６３", "(5)", "1O5"])
def test_a_stray_cell_with_digits_is_asked_about(stray):
    with pytest.raises(InputError, match=r"data row 41.*--numeric"):
        column([*AGES, stray])
    assert column([*AGES, stray], "numeric").values.isna().sum() == 1


def test_numbers_with_lettered_codes_are_categories():
    codes = column([*AGES, "250.10", "250.1", "V57", "E885"])
    assert list(codes.values.cat.categories)[-4:] == ["250.1", "250.10", "E885", "V57"]
    assert "categories" in codes.notes[0]


def test_words_cannot_be_tagged_numeric():
    with pytest.raises(InputError, match="has none"):
        column(["low", "high"], "numeric")


@pytest.mark.parametrize("form", ["{}%", "${}", "{} kg", "{}mm"])
def test_one_shared_unit_is_taken_off(form):
    assert column([form.format(age) for age in AGES]).values.tolist() == list(range(40, 80))


def test_levels_that_are_numbers():
    assert levels([7, 7.0, "7", "7.0", 10, "2.50", None]) == ["2.5", "7", "10"]
    assert levels(["007", "7", "07"]) == ["007", "07", "7"]
    assert levels(["250.10", "250.1"]) == ["250.1", "250.10"]
    assert levels(["9007199254740993", "9007199254740992"])[1] == "9007199254740993"
    assert levels(["01234", "90210"], None) == ["01234", "90210"]


def test_close_doses_stay_numeric():
    assert column(["1", "2", "1.001", "2.001"]).values.tolist() == [1, 2, 1.001, 2.001]


def test_identifiers_keep_their_spelling_and_stay_out_of_notes():
    ids = column(["007", "7", "ab", "AB", "n/a"], identifier=True)
    assert list(ids.values.cat.categories) == ["007", "7", "AB", "ab"]
    assert "ab" not in " ".join(ids.notes).replace("table", "")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pd.array([1, None, 3], "Int64"), [1, NAN, 3]),
        (pd.array([1.5, None, np.inf], "Float32"), [1.5, NAN, NAN]),
        (pd.Categorical([3, None, 1]), [3, NAN, 1]),
        ([1, "2", None], [1, 2, NAN]),
        ([None, None], [NAN, NAN]),
        (pd.to_datetime(["1970-01-02", None]), [1, NAN]),
        (pd.to_datetime(["1970-01-02 14:00+02:00"]), [1.5]),
        ([datetime.date(1970, 1, 3), None], [2, NAN]),
        (pd.to_timedelta(["36h", None]), [1.5, NAN]),
    ],
)
def test_columns_that_come_typed(cells, expected):
    np.testing.assert_array_equal(column(cells).values, expected)


def test_truth_values_are_two_levels():
    for cells in ([True, False], pd.array([True, None, False]), ["TRUE", "false"]):
        assert levels(cells, None) == ["False", "True"]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/24", "2/1/24"],
        ["31.01.2024", "1.2.2024 00:00"],
        ["31-Jan-2024", "Feb 1, 2024"],
    ],
)
def test_dates(cells):
    assert column(cells).values.tolist() == [19753, 19754]
    assert levels(cells) == ["2024-01-31", "2024-02-01"]


def test_day_or_month_first_is_not_guessed():
    cells = ["01/02/2024", "03/02/2024"]
    with pytest.raises(InputError, match=r"01/02/2024.*table\.dates"):
        column(cells)
    assert column(cells, dates="day-first").values.diff()[1] == 2
    assert column(cells, dates="month-first").values.diff()[1] == 60
    for wrong in (["13/01/2024", "01/13/2024"], ["2024-02-30"], ["2024-01-02"] * 9 + ["2024-1"]):
        with pytest.raises(InputError, match="not a date"):
            column(wrong)


def test_find_level():
    assert find_level(["7", "10"], "7.0") == "7"
    assert find_level(["False", "True"], "true") == "True"
    assert find_level(["007", "07"], "7") is None
    assert find_level(["a"], "b") is None


def test_a_file_and_its_data_frame_agree(read):
    text = (
        "whole,gaps,real,flag,word,day,marked\n"
        "10,1,1.50,TRUE,b,2020-01-02,?\n2,,0.25,FALSE,A,2020-03-04,3.0\n3,10,1e-3,TRUE,,,12\n"
    )
    cells, frame = read(text).cells, pd.read_csv(io.StringIO(text))
    for name in frame:
        for kind in (None, "categorical"):
            ours, theirs = (type_column(table[name], kind).values for table in (cells, frame))
            pd.testing.assert_series_equal(ours, theirs)
