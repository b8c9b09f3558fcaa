import datetime
import io

import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError, Notation, Roles, Source
from auditor.engine.data import dates
from auditor.engine.data.binding import bind
from auditor.engine.data.columns import type_column
from auditor.engine.data.levels import find_level
from auditor.engine.data.loading import from_frame
from sample_tables import clinic

NAN = np.nan
AGES = [str(age) for age in range(40, 80)]


def column(cells, kind=None, identifier=False, **notation):
    cells = pd.Series(cells, name="c")
    return type_column(cells, kind, Notation(**notation), identifier=identifier)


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


@pytest.mark.parametrize("form", ["{} 10^9/L", "{}x10^9/L", "0{}Y", "{} mL/min/1.73m2", "{} mm Hg"])
def test_units_of_the_laboratory(form):
    assert column([form.format(age) for age in AGES]).values.tolist() == list(range(40, 80))


def test_bounds_debts_and_spellings_of_one_unit():
    crp = column([*(f"{age} mg/L" for age in AGES), "<0.5 mg/L", "> 200 mg/l"])
    assert crp.values.tolist()[-2:] == [0.5, 200] and '"mg/L"' in crp.notes[0]
    assert column([*(f"${age}" for age in AGES), "($7.50)", "-$2"]).values.tolist()[-2:] == [
        -7.5,
        -2,
    ]
    assert column(["$446"], "numeric").values.tolist() == [446]


def test_a_letter_after_some_numbers_is_no_unit():
    assert column([*AGES, "12B", "13B", "14B"]).kind == "categorical"
    with pytest.raises(InputError, match="5k"):
        column([*AGES, "5k"])


def test_a_unit_on_numbers_of_another_size_is_not_dropped():
    assert column([*AGES, "61 years"]).values.tolist()[-1] == 61
    with pytest.raises(InputError, match="6 months"):
        column([*AGES, "6 months"])
    assert column([*AGES, *(f"1{age} lb" for age in AGES)]).findings


def test_a_file_s_own_signs_beside_a_unit(read, typed):
    rows = "".join(f"{n},5 mg/L\t({n}.000,25 €)\n" for n in range(1, 20))
    table = read(f"crp\tdebt\n{rows}", delimiter="tab")
    assert typed(table).iloc[1].tolist() == [2.5, -2000.25]


@pytest.mark.parametrize(
    "forms", [("{} mg/dL", "{}.5 mmol/L"), ("1{}/80", "{}/60"), ("19{}-Q1",), ("Mar-{}",)]
)
def test_measurements_that_stay_categories_are_a_finding(forms):
    cells = [form.format(age) for age in AGES for form in forms]
    (finding,) = column(cells).findings
    assert (finding.code, finding.feature) == ("unread-numbers", "c")
    assert not column(cells, "categorical").findings


@pytest.mark.parametrize("form", ["V{}", "0{}", "ward {}", "1{}-45-6789", "0{}.9"])
def test_codes_are_no_finding(form):
    codes = column([form.format(age) for age in AGES] * 3)
    assert codes.kind == "categorical" and not codes.findings


def test_padded_decimals_are_codes_unless_they_are_readings():
    assert levels(["038.9", "250.01", "428.0"], None) == ["038.9", "250.01", "428"]
    readings = column([f"{tenths / 10:05.1f}" for tenths in range(970, 1030)] * 3)
    assert readings.values[0] == 97 and column(["0.5", "0.25", "10.5"]).kind == "numeric"


def test_a_declared_category_stays_one_unless_tagged():
    assert levels(pd.Categorical([3, None, 1]), None) == ["1", "3"]
    np.testing.assert_array_equal(column(pd.Categorical([3, None]), "numeric").values, [3, NAN])


def test_only_an_ordered_category_keeps_its_declared_order():
    declared = ["survived", "unused", "died"]
    cells = pd.Categorical(["died", "survived"], declared)
    assert levels(cells) == ["died", "survived"]
    assert levels(cells.as_ordered()) == ["survived", "died"]


def test_per_cents_and_shares_are_put_on_one_scale():
    percents, whole = [f"{age}%" for age in AGES], list(range(40, 80))
    shares = [f"0.{age}" for age in AGES]
    assert column(percents + shares).values.tolist() == whole * 2
    assert column(percents + AGES).values.tolist() == whole * 2
    with pytest.raises(InputError, match="per cents or shares"):
        column(percents + AGES + shares[:10])


def test_two_ways_to_write_two_levels():
    assert column(["TRUE", "1", "0", "no"]).values.tolist() == ["True", "True", "False", "False"]
    assert column(["TRUE", "1", "0"], "numeric").values.tolist() == [1, 1, 0]
    assert levels(["M", "F", "male", "Female"]) == ["female", "male"]
    assert levels(["yes", "no"]) == ["no", "yes"]
    assert len(levels(["N", "T", "0"])) == len(levels(["0", "1", "2", "no"])) - 1 == 3
    assert find_level(["False", "True"], "1") == "True" and find_level(["0", "2"], "no") is None


@pytest.mark.parametrize("filler", ["no_file", "unknown", "pending", "-", "0", "-999"])
def test_a_filler_is_no_subject(filler):
    ids = column([f"s{n}" for n in range(40)] * 2 + [filler] * 9, identifier=True)
    assert ids.values.nunique() == 49 and not ids.values.hasnans
    assert "9 rows" in ids.notes[0]
    kept = column([f"s{n}" for n in range(40)] + [filler] * 9, identifier=True, keep=(filler,))
    assert kept.values.nunique() == 41


def test_a_subject_with_many_rows_or_an_odd_name_is_a_subject():
    ids = [f"s{n}" for n in range(40)] * 3
    assert column(ids + ["s99"] * 30, identifier=True).values.nunique() == 41
    assert column(ids + ["pilot", "0"] * 3, identifier=True).values.nunique() == 42
    assert column(["Na", "Li", "Wu", "Bo"] * 3, identifier=True).values.nunique() == 4


def years(cells, **notation):
    days = column(cells, **notation).values
    return pd.to_datetime(days, unit="D").dt.year.tolist()


@pytest.mark.parametrize("form", ["25/03/{:02}", "25-Mar-{:02}", "25MAR{:02}:10:00:00"])
@pytest.mark.parametrize("span", [range(1925, 1963), range(1995, 2011), range(1931, 2005)])
def test_two_digit_years_stay_together(form, span):
    assert years([form.format(year % 100) for year in span]) == list(span)


@pytest.mark.parametrize("span", [range(1921, 2019), range(1920, 1940)])
def test_an_unclear_century_is_asked_about(span, monkeypatch):
    monkeypatch.setattr(dates, "_this_year", lambda: 2025)
    cells = [f"25/03/{year % 100:02}" for year in span]
    with pytest.raises(InputError, match=r"table\.last_year"):
        column(cells)
    assert years(cells, last_year=2018) == list(span)


def test_months_are_dates_and_school_years_are_not():
    months = [f"1970-{month:02}" for month in range(1, 13)]
    assert column(months).values.tolist()[:2] == [0, 31] and levels(months) == months
    assert column([f"20{n:02}-{n + 1:02}" for n in range(14)]).kind == "categorical"
    assert column(["02JAN1970:12:00:00"]).values.tolist() == [1.5]


def test_one_column_under_two_spellings_of_its_name(tmp_path, load):
    (tmp_path / "a.csv").write_text("age,blood pressure,pH,PH\n1,2,3,4\n")
    (tmp_path / "b.csv").write_text("Age,Blood_Pressure,ph\n5,6,7\n")
    table = load(tmp_path / "a.csv", tmp_path / "b.csv")
    assert list(table.cells) == ["age", "blood pressure", "pH", "PH", "ph", "file"]
    assert table.cells["age"].tolist() == ["1", "5"] and '"Age"' in " ".join(table.notes)


def test_a_declared_category_outlasts_missing_codes_and_joining(tmp_path, load, typed):
    for name, wards in (("a", ["3", "-9", "1"]), ("b", ["1", "2"])):
        ward = pd.Categorical(wards, wards, ordered=True)
        pd.DataFrame({"ward": ward}).to_parquet(tmp_path / f"{name}.parquet")
    table = load(tmp_path / "a.parquet", tmp_path / "b.parquet", missing=-9)
    assert list(typed(table)["ward"].cat.categories) == ["3", "1", "2"]


def test_a_frame_s_named_index_takes_a_role_but_is_no_input():
    frame = clinic().assign(person=np.arange(300) // 2).set_index(["person", "site"])
    roles = Roles(target="sick", environment="site")
    data = bind(from_frame(frame), roles, Source()).data
    assert data.environments == ("A", "B") and "person" not in data.x
    assert list(from_frame(clinic().sample(frac=1)).cells) == list(clinic())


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
