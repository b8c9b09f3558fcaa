from pathlib import Path

from pypdf import PdfReader

OLD, NEW = (Path(__file__).parents[1] / "formats" / each / "report.json" for each in "12")


def test_compare_prints_and_writes_a_pdf(auditor, tmp_path):
    status, output, _ = auditor("compare", OLD, NEW, "--out", "both.pdf", "--set", "pdf.author=Ada")
    assert status == 0 and "Before: 1/report.json" in output and "The files differ" in output
    text = PdfReader(tmp_path / "both.pdf").pages[0].extract_text()
    assert "Before and after" in text and "Ada" in text


def test_compare_refuses_bad_input(auditor):
    for arguments, cause in (
        ((OLD, "absent.json"), "Cannot read"),
        ((OLD, NEW, "--out", NEW), "is an input"),
        ((OLD, NEW, "--out", "both.txt"), "cannot be written"),
    ):
        status, _, errors = auditor("compare", *arguments)
        assert status == 2 and cause in errors
