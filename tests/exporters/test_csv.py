import csv
import io

import pytest

from auditor.api import Measure
from auditor_plugins.exporters.csv_measures import CsvExporter
from exporters.pdf.sample_reports import report, section


def cells(*measures, delimiter=","):
    content = CsvExporter().render(report(section(measures=measures)))
    assert content.startswith(b"\xef\xbb\xbf")
    text = io.StringIO(content.decode("utf-8-sig"), newline="")
    return list(csv.reader(text, delimiter=delimiter))


def row(**fields):
    header, first, _ = cells(Measure(name="auc", **fields), Measure(name="other", value=None))
    return dict(zip(header, first, strict=True))


def test_numbers_are_exact_and_undefined_ones_are_blank():
    found = row(value=-1 / 3, low=None, p_value=1e-300, n=920, method="linear")
    assert (float(found["value"]), float(found["p_value"])) == (-1 / 3, 1e-300)
    assert (found["check"], found["low"], found["n"], found["feature"]) == ("drift", "", "920", "")


@pytest.mark.parametrize(
    "name", ["=SUM(A1)", "+1", "-a", "@x", " =1", "＝1", "007", "1-2", "2019-01", "1E5"]
)
def test_text_that_a_spreadsheet_would_act_on_is_marked_as_text(name):
    assert row(value=1, feature=name)["feature"] == f"'{name}"


@pytest.mark.parametrize("name", ["年龄", "العمر", 'a,"b"', "a\nb", "a-b", "2019", "40 to 60"])
def test_other_text_is_as_typed(name):
    assert row(value=1, environment=name)["environment"] == name


@pytest.mark.parametrize("name", ["a;=1", 'a;"=1', "a\n=1", "\t=1"])
def test_no_formula_appears_where_the_separator_is_a_semicolon(name):
    lines = cells(Measure(name="auc", value=1, feature=name), delimiter=";")
    assert not [cell for line in lines for cell in line if cell.lstrip().startswith("=")]


def test_a_report_without_measures_gives_the_header():
    assert [line[:3] for line in cells()] == [["check", "name", "value"]]
