"""Files that state their columns' types keep them."""

import datetime
import gzip

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlwt

from auditor.api import InputError, Roles, Source
from auditor.engine.data.binding import bind

N = 40
FRAME = pd.DataFrame(
    {
        "id": np.arange(N) + 1234567890123.0,
        "town": ["Leeds", "", "York", "Hull"] * 10,
        "ward": [3.0, 1, 2, 1] * 10,
        "agree": [1.0, 2, 3, 4, 5] * 8,
        "age": [*np.arange(30.0, 29 + N), 999],
        "seen": [datetime.date(2020, 1, 1 + n % 28) for n in range(N)],
        "status": [0.0, 1] * 20,
    }
)
LABELS = {
    "ward": {1: "surgery", 2: "medicine", 3: "elderly", 4: "unused"},
    "agree": {1: "not at all", 3: "somewhat", 5: "fully"},
    "age": {999: "Refused"},
    "status": {0: "survived", 1: "died"},
}
WRITERS = {
    "a.sav": pyreadstat.write_sav,
    "a.zsav": lambda *args, **options: pyreadstat.write_sav(*args, compress=True, **options),
    "a.dta": pyreadstat.write_dta,
    "a.xpt": pyreadstat.write_xport,
}


@pytest.fixture
def save(tmp_path):
    def save(name, frame=FRAME, **options):
        WRITERS[name](frame, tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", WRITERS)
def test_plain_values(name, save, load, typed):
    table = load(save(name))
    values = typed(table)
    assert values.iloc[0].tolist() == [1234567890123, "Leeds", 3, 1, 30, 18262, 0]
    assert values["town"].count() == 30 and str(table.cells["id"][1]) == "1234567890124"


@pytest.mark.parametrize("name", ["a.sav", "a.dta"])
def test_value_labels(name, save, load):
    path = save(name, variable_value_labels=LABELS)
    table = load(path)
    assert table.cells["ward"][:3].tolist() == ["elderly", "surgery", "medicine"]
    assert table.cells["agree"].tolist() == FRAME["agree"].tolist()
    assert table.cells["age"].max() == 68
    assert load(path, labels=False).cells["ward"].tolist() == FRAME["ward"].tolist()


def test_the_higher_code_stays_the_positive_class(save, load):
    first = save("a.sav", variable_value_labels=LABELS)
    second = save("a.dta", FRAME[1::2], variable_value_labels=LABELS)
    second = second.rename(second.with_stem("b"))
    for table in (load(first), load(first, missing=-1), load(second, first)):
        data = bind(table, Roles(target="status"), Source()).data
        assert data.classes == ("survived", "died")
        assert data.y[-N:].tolist() == FRAME["status"].tolist()


def test_a_tag_settles_a_labelled_column_whatever_its_rows(save, load):
    path = save("a.sav", FRAME[:1], variable_value_labels=LABELS)
    assert load(path, roles=Roles(numeric=("agree",))).cells["agree"][0] == 1
    path = save("a.sav", FRAME[1:3], variable_value_labels=LABELS)
    cells = load(path, roles=Roles(categorical=("agree",))).cells
    assert cells["agree"].tolist() == ["2", "somewhat"]


def test_codes_that_share_a_label_stay_apart(save, load):
    path = save("a.sav", variable_value_labels={"ward": {1: "other", 2: "Other", 3: "elderly"}})
    assert load(path).cells["ward"][:3].tolist() == ["elderly", "other (1)", "Other (2)"]


def test_what_spss_declares(save, load):
    missing = {"age": [{"lo": 900, "hi": 999}], "ward": [3], "town": ["Hull"]}
    cells = load(save("a.sav", missing_ranges=missing, variable_measure={"ward": "nominal"})).cells
    assert cells[["age", "ward", "town"]].count().tolist() == [39, 30, 20]
    assert set(cells["ward"].cat.categories) == {"1", "2"}


def test_statas_tagged_missing_values_and_date_formats(save, load, typed):
    frame = pd.DataFrame({"smokes": [0, 1, "a"], "seen": [3653.0, 3654, 3655]})
    path = save(
        "a.dta",
        frame,
        missing_user_values={"smokes": ["a"]},
        variable_value_labels={"smokes": {0: "no", 1: "yes", "a": "declined to say"}},
        variable_format={"seen": "%tdDD/NN/CCYY"},
    )
    values = typed(load(path))
    assert values["smokes"].dropna().tolist() == ["no", "yes"]
    assert values["seen"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["a.sav", "a.dta"])
def test_a_file_that_is_cut_short(name, save, read):
    with pytest.raises(InputError, match="Cannot read"):
        read(save(name).read_bytes()[:-300], name)


@pytest.mark.parametrize("ending", ["sav", "dta", "sas7bdat", "xpt", "xls", "ods", "arff"])
def test_a_file_of_another_kind(ending, read):
    with pytest.raises(InputError, match=f'"a.{ending}"'):
        read("a,b\n1,2\n" * 200, f"a.{ending}")


def test_old_and_open_workbooks(tmp_path, load, typed):
    frame = FRAME.drop(columns="seen")
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_excel(tmp_path / "a.ods", engine="odf", index=False, startrow=2)
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate([list(frame), *frame.to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(tmp_path / "a.xls")
    for name in ("a.xls", "a.ods"):
        values = typed(load(tmp_path / name))
        pd.testing.assert_frame_equal(values, typed(load(tmp_path / "a.csv")))


def test_rows_merged_in_an_open_workbook_are_refused(tmp_path, load):
    FRAME.sort_values("ward").set_index(["ward", "id"]).to_excel(tmp_path / "a.ods", engine="odf")
    with pytest.raises(InputError, match="merged down"):
        load(tmp_path / "a.ods")


ARFF = """% A remark
@RELATION visits
@attribute 'birth date' DATE "yyyy-MM-dd"
@attribute\tward\t{7, 3, 'Zürich 5%'}
@attribute dose integer
@attribute note string
@data
1970-01-03,3,2.5,'a, b'
?,'Zürich 5%',?,?
{0 1970-01-01, 3 c}
"""


def test_arff(read, typed):
    for name, content in {"a.arff": ARFF, "a.arff.gz": gzip.compress(ARFF.encode())}.items():
        table = read(content, name)
        assert table.cells["ward"].tolist() == ["3", "Zürich 5%", "7"]
        assert typed(table).iloc[0].tolist() == [2, "3", 2.5, "a, b"]
        assert typed(table).count().tolist() == [2, 3, 2, 2]
    with pytest.raises(InputError, match="9% not found"):
        read(ARFF + "?,'9%',1,x\n", "a.arff")


def test_parquet_keeps_categories_of_numbers_and_leaves_out_an_unnamed_index(read):
    frame = pd.DataFrame({"ward": pd.Categorical([10, 2, None]), "age": [1, 2, 3]})
    cells = read(frame.set_index([[5, 6, 7], [1, 1, 2]]).to_parquet(), "a.parquet").cells
    assert list(cells) == ["ward", "age"] and set(cells["ward"].cat.categories) == {"2", "10"}
    assert cells["age"].dtype != "category"
    content = frame.rename_axis("id").to_parquet()
    assert read(content, "a.parquet", roles=Roles(subject="id")).cells["id"].tolist() == [0, 1, 2]
