"""Audits the heart example, and saves a picture of the PDF's first page.

Needs pdftoppm, from poppler: python -m benchmarks.exporters.report_page
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from auditor.engine.audit.run import run_audit
from auditor.engine.plugins.registry import Registry
from auditor.engine.reports.report_file import load_report, save_report
from auditor.engine.running.workers import Workers
from auditor.tools.examples import example_study

_SETTINGS = {
    "title": "Heart disease at four hospitals",
    "intended_use": "Choosing whom to refer for angiography.",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parents[2] / "docs" / "images" / "report.png"
    parser.add_argument("--out", type=Path, default=default)
    parser.add_argument("--report", type=Path, help="a saved report to draw, in place of the audit")
    options = parser.parse_args()

    registry = Registry()
    if options.report:
        report = load_report(options.report, registry)
    else:
        with Workers() as workers:
            report = run_audit(example_study("heart"), registry, workers).report
    with tempfile.TemporaryDirectory() as folder:
        pdf = Path(folder, "report.pdf")
        save_report(report, pdf, registry, {"pdf": _SETTINGS})
        command = ["pdftoppm", "-png", "-r", "110", "-singlefile", pdf]
        picture = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_bytes(picture)
    print(options.out)


if __name__ == "__main__":
    main()
