"""The manual's tutorial on checks, run as it is printed."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from scipy import stats
from typer.testing import CliRunner

from auditor.cli import app
from auditor.engine.reports.report_file import load_report
from auditor.testing import make_context, make_dataset
from auditor.testing.in_process import fit_requests

TUTORIAL = (Path(__file__).parents[2] / "docs" / "writing-a-check.md").read_text(encoding="utf-8")


@pytest.fixture
def visits(tmp_path, monkeypatch):
    """300 patients with four like visits each. The effect of "b" grows from site to site."""
    monkeypatch.chdir(tmp_path)
    for name, code in re.findall(r"Save this as\s`(.*?)`.*?```python\n(.*?)```", TUTORIAL, re.S):
        Path(name).write_text(code, encoding="utf-8")
    rng, patient = np.random.default_rng(0), np.arange(1200) // 4
    a, b, noise = rng.normal(size=(3, 300))[:, patient] + rng.normal(0, 0.3, (3, 1200))
    y = a + (1 + patient % 3) * b + noise
    frame = pd.DataFrame({"patient": patient, "site": patient % 3, "a": a, "b": b, "y": y})
    frame.to_csv("visits.csv", index=False)
    return frame


def test_it_leads_page_one_with_its_own_headline(visits):
    command = re.search(r"```sh\nauditor (.*)", TUTORIAL)[1]
    result = CliRunner().invoke(app, [*command.split(), "--method", "linear"])
    assert result.exit_code == 0, result.output
    page = " ".join(PdfReader("audit.pdf").pages[0].extract_text().split())
    assert "everywhere. A model leans on inputs whose effect changes." in page
    assert "Compare it with a model that goes without those inputs." in page
    [finding] = [f for f in load_report(Path("audit.pdf")).findings if f.code.startswith("leans")]
    assert finding.message.startswith('Shuffling "b" raises')


def test_its_interval_is_that_of_a_paired_test_by_subject(visits):
    check, context = runpy.run_path("leaning.py")["Leaning"](), make_context()
    data = make_dataset(visits, target="y", environment="site", subject="patient")
    fit_requests(check, data, ("linear",), context)
    [rise] = check.run(data, context).measures

    [predictions] = context.predictions.values()
    rows = data.take(predictions.rows("id"))
    after, before = (
        pd.Series((rows.y - each) ** 2 / rows.y.var()).groupby(rows.unit).mean()
        for each in (predictions.altered("id", "shuffled"), predictions.scored("id"))
    )
    assert (rise.low, rise.high) == pytest.approx(
        stats.ttest_rel(after, before).confidence_interval()
    )


def test_its_own_tests_pass(visits):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:pytest-qt", "test_leaning.py"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
