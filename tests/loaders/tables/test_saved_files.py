"""A table gives the same values however it was saved, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.api import InputError, Roles, Source
from auditor.engine.data.binding import bind
from auditor.engine.data.columns import type_column
from auditor.engine.data.loading import from_frame
from auditor_plugins.loaders.tables import grid

HEADER = ["id", "site", "dose", "cost", "seen", "outcome"]
ROWS = [
    [
        f"{n:03}",
        ["St. Mary, north", "Zürich", "east"][n % 3],
        None if n % 7 == 3 else n / 4 - 2,
        n * 997,
        datetime.date(2020, 1 + n % 12, 1 + n % 28),
        ["no", "yes", "no", None, "yes"][n % 5],
    ]
    for n in range(1, 31)
]


def write(rows=(HEADER, *ROWS), delimiter=",", spell=lambda cell: cell, **options):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n", **options})
    writer.writerows([spell(cell) for cell in row] for row in rows)
    return text.getvalue()


def numbers(thousands, decimal):
    signs = str.maketrans({",": thousands, ".": decimal})
    return lambda cell: f"{cell:,}".translate(signs) if isinstance(cell, int | float) else cell


def dates(form):
    return lambda cell: cell.strftime(form) if isinstance(cell, datetime.date) else cell


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


CLEAN = write()
SAVED = {
    "tabs": write(delimiter="\t"),
    "pipes": write(delimiter="|"),
    "spaces": write(delimiter=" ", spell=lambda cell: "?" if cell is None else cell),
    "semicolons and decimal commas": write(delimiter=";", spell=numbers("", ",")),
    "thousands points": write(delimiter=";", spell=numbers(".", ",")),
    "thousands commas": write(spell=numbers(",", ".")),
    "thousands spaces": write(delimiter="\t", spell=numbers("\u202f", ",")),
    "mark and CRLF": "\ufeff" + write(lineterminator="\r\n"),
    "CR": write(lineterminator="\r"),
    "all quoted": write(quoting=csv.QUOTE_ALL),
    "declared": "sep=;\n" + write(delimiter=";"),
    "title": "Ward survey, second wave\n\nExported:,2020\n" + CLEAN,
    "comments": "# a, b, c, d, e, f, g\n# made by hand\n" + CLEAN,
    "long preamble": "a remark\n" * 35 + write(delimiter=";"),
    "group headings": write([["who", "", "what", "what", "", "end"], HEADER, *ROWS]),
    "units": write([HEADER, ["", "", "mg", "EUR", "", ""], *ROWS]),
    "footer": CLEAN + "Total,,55,463605,,\n\nSource: ward records\n",
    "empty rows": write([[], HEADER, *ROWS[:9], [], [""] * 6, *ROWS[9:], []]),
    "empty columns": write([["", *row, "", ""] for row in (HEADER, *ROWS)]),
    "short rows": CLEAN.replace(",\n", "\n"),
    "trailing delimiters": write([HEADER, *([*row, ""] for row in ROWS)]),
    "header again": write([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "row numbers": write([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "row names": write([HEADER, *([n, *row] for n, row in enumerate(ROWS, start=1))]),
    "stray spaces": write(spell=lambda cell: f" {'' if cell is None else cell} "),
    "space before quotes": write(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "NA throughout": write(spell=lambda cell: "NA" if cell is None else cell),
    "day first": write(spell=dates("%d/%m/%Y")),
    "month first": write(spell=dates("%m/%d/%y")),
}
OTHER_FORMATS = {
    "data.csv.gz": lambda: gzip.compress(CLEAN.encode()),
    "plain.xlsx": lambda: workbook(data=[HEADER, *ROWS]),
    "titled.XLSX": lambda: workbook(about=[["Notes"]], data=[["Survey"], [], HEADER, *ROWS]),
    "as text.xlsx": lambda: workbook(
        data=[list(map(numbers(".", ","), r)) for r in (HEADER, *ROWS)]
    ),
    "data.parquet": lambda: pd.DataFrame(ROWS, columns=HEADER, index=[7] * 30).to_parquet(),
}


def test_the_clean_file(read, typed):
    table = read(CLEAN)
    values = typed(table)
    assert values.iloc[1].tolist() == ["002", "east", -1.5, 1994, 18324, "no"]
    assert values.shape == (30, 6) and table.notes == ()


@pytest.mark.parametrize("form", SAVED)
def test_text_as_people_save_it(form, read, typed):
    pd.testing.assert_frame_equal(typed(read(SAVED[form])), typed(read(CLEAN)))


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats(name, read, typed):
    table = read(OTHER_FORMATS[name](), name)
    pd.testing.assert_frame_equal(typed(table), typed(read(CLEAN)))


@pytest.mark.parametrize("form", ["title", "footer", "units", "short rows", "thousands points"])
def test_what_was_assumed_is_noted(form, read):
    assert any("delimiter" not in note for note in read(SAVED[form]).notes)


def test_no_header(read):
    table = read(write(ROWS))
    assert table.cells.shape == (30, 6) and table.cells.columns[0] == "column_1"
    assert "no header" in table.notes[0]
    assert list(read(write(ROWS), names=HEADER).cells) == HEADER
    assert len(read(CLEAN, header_row=0).cells) == 31
    assert len(read(SAVED["title"], header_row=4, footer_rows=2).cells) == 28


def test_headers_that_look_like_data(read):
    assert list(read("0,1,2\n" + "0.5,0.25,3\n" * 9).cells) == ["0", "1", "2"]
    assert len(read("smoker,sex\n" + "smoker,f\nnever,m\n" * 9).cells) == 18
    assert len(read("id,1990,2005\na,1,2\nb,3,4\n", roles=Roles(target="2005")).cells) == 2


def test_sparse_rows_of_data_are_not_a_footer(read):
    rows = "".join(f"sub-{n},{n},f,{n}\n" for n in range(20))
    assert len(read(f"id,age,sex,score\n{rows}sub-20,,,\n#2,,,\n").cells) == 22


def test_odd_first_and_last_rows_of_data_are_kept(read):
    rows = "".join(f"A,{n},{n},{n},yes\n" for n in range(20))
    text = f"site,a,b,c,y\nA,refused,absent,,yes\n{rows}Average,1,2,3,no\nSt Mary,1,,,\n"
    assert len(read(text).cells) == 23
    assert len(read(text.removesuffix("St Mary,1,,,\n")).cells) == 22


def test_names_are_kept_as_typed_and_made_unique(read):
    names = ["a<b", "#x$", "[mm]", "=SUM(A1)", "年龄", "n" * 120, "a", "a", "a (2)", ""]
    table = read(write([names, range(10), range(10)]))
    assert list(table.cells) == [*names[:7], "a (3)", "a (2)", "column_10"]


def test_an_ambiguous_comma_is_asked_about_only_if_the_column_is_used(read):
    text = 'n,y\n"1,234",a\n"2,500",b\n'
    cells = read(text).cells
    with pytest.raises(InputError, match=r'"1,234".*table\.decimal'):
        type_column(cells["n"])
    assert type_column(read(text, decimal=".").cells["n"]).values[0] == 1234
    assert type_column(read(text, decimal="comma").cells["n"]).values[0] == 1.234


def test_an_ambiguous_point(read):
    with pytest.raises(InputError, match=r'"1\.234".*table\.decimal'):
        read("n;y\n1.234;a\n2.500;b\n")
    assert type_column(read("n,y\n1.234,a\n").cells["n"]).values[0] == 1.234
    sheet = read(workbook(data=[["n", "m"], [1.234, "2,5"]]), "a.xlsx")
    assert type_column(sheet.cells["n"]).values[0] == 1.234


def test_settings_for_missing_values(read, typed):
    text = "chol,age,region,note\n0,0,NA,?\n-999.0,5,EU,a\n200,NA,EU,b\n"
    values = typed(read(text, missing=["chol=0", -999], keep="?"))
    assert values.count().tolist() == [1, 2, 3, 3]
    assert typed(read(text, missing="NA"))["region"].count() == 2


def test_several_sheets(read):
    content = workbook(first=[HEADER, *ROWS], second=[list("abcdef"), *ROWS[:25]])
    with pytest.raises(InputError, match=r'"first" and "second".*table\.sheet'):
        read(content, "a.xlsx")
    assert len(read(content, "a.xlsx", sheet="Second").cells) == 25
    assert len(read(content, "a.xlsx", roles=Roles(target="outcome")).cells) == 30
    with pytest.raises(InputError, match='no sheet "third"'):
        read(content, "a.xlsx", sheet="third")


def test_merged_cells_fill_their_rows(tmp_path, load):
    book = openpyxl.Workbook()
    for row in (["site", "age"], ["A", 1], [None, 2], ["B", 3]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "a.xlsx")
    assert load(tmp_path / "a.xlsx").cells["site"].tolist() == ["A", "A", "B"]


def test_the_encoding_is_never_guessed(read):
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(InputError, match="--encoding"):
            read(CLEAN.encode(encoding))
        assert read(CLEAN.encode(encoding), encoding=encoding).cells["site"][0] == "Zürich"
    with pytest.raises(InputError, match="no encoding"):
        read(CLEAN, encoding="klingon")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n,,\n", "is empty"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "a,b\n1,2\n1,2,3\n1,2\n", "Row 3 .* 3 cells"),
        (
            "a.csv",
            CLEAN.replace('"St. Mary, north"', "x").replace(",no\n", ',"no\n', 1),
            "quotation",
        ),
        ("a.csv", 'a,b\n1,x\n2,"y\n3,z\n', "quotation"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-30], "cut short"),
        ("a.xlsx", CLEAN, "not an xlsx"),
        ("a.parquet", CLEAN, "not a Parquet"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_files(name, content, cause, read):
    with pytest.raises(InputError, match=cause):
        read(content, name)


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="100,000 columns"):
        read(",".join(f"c{n}" for n in range(100_000)) + "\n" + "1," * 99_999 + "1\n")
    far = io.BytesIO()
    with zipfile.ZipFile(far, "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", '<dimension ref="A1:XFD1048576"/>')
    with pytest.raises(InputError, match="too large"):
        read(far.getvalue(), "a.xlsx")
    monkeypatch.setitem(grid.MOST, "bytes", 10_000)
    with pytest.raises(InputError, match="bytes"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 10_000), "a.csv.gz")


def test_files_in_different_notations_are_joined(tmp_path, load, typed):
    (tmp_path / "a.csv").write_text(SAVED["thousands points"], encoding="utf-8")
    (tmp_path / "b.parquet").write_bytes(OTHER_FORMATS["data.parquet"]())
    values = typed(load(tmp_path / "a.csv", tmp_path / "b.parquet"))
    assert values.pop("file").tolist() == ["a"] * 30 + ["b"] * 30
    pd.testing.assert_frame_equal(values[:30], values[30:].reset_index(drop=True))


def test_settings_reach_the_columns_of_joined_files(tmp_path, load, typed):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("seen,n\n01/02/1970,1\n")
    table = load(tmp_path / "a.csv", tmp_path / "b.csv", dates="day-first")
    assert typed(table)["seen"].tolist() == [31, 31]


def test_a_frame_with_odd_columns():
    table = from_frame(pd.DataFrame({1: [[1], [2]], ("a", "b"): [1, "x"]}, index=[5, 5]))
    assert list(table.cells) == ["1", "('a', 'b')"] and list(table.cells.index) == [0, 1]


WORDS = st.text('abcé年 ,;|"\n#', max_size=8).map(lambda text: f"w{text}x")


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(
        st.tuples(WORDS, st.integers(-(10**7), 10**7), st.none() | st.floats(-1e6, 1e6)),
        min_size=3,
        max_size=12,
    ),
    delimiter=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")]),
    ending=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "\ufeff", "A title\n\n"]),
)
def test_any_table_comes_back(tmp_path_factory, load, rows, delimiter, marks, ending, title):
    rows = [("first", 1, 0.5), *rows]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    text = write(
        [("word", "whole", "real"), *rows], delimiter, numbers(*marks), lineterminator=ending
    )
    path.write_bytes((title + text).encode())
    cells = load(path).cells
    words, whole, real = zip(*rows, strict=True)
    assert cells["word"].tolist() == list(words)
    assert type_column(cells["whole"]).values.tolist() == list(whole)
    np.testing.assert_array_equal(type_column(cells["real"]).values, np.array(real, dtype=float))


def test_readmission(real_data, load):
    table = load(real_data / "readmission/diabetic_data.csv.gz")
    x = bind(table, Roles(target="readmitted"), Source()).data.x
    assert x.shape == (101_766, 49)
    assert {"250.01", "V57"} < set(x["diag_1"].cat.categories)
    assert x["A1Cresult"].count() == len(x) and x["race"].isna().sum() == 2273


def test_participant_tables(real_data, load):
    for path in (real_data / "formats/participants").iterdir():
        plain = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
        assert load(path).cells.fillna("").to_dict("list") == plain.to_dict("list")
