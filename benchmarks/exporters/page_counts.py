"""Runs four default audits to PDF, and counts the pages before each one's appendix.

    python -m benchmarks.exporters.page_counts [NAME ...] [--out DIR]

It needs AUDITOR_DATA, and exits with status 1 if one has over eight, or if page one has an option,
an amount in bits or a plugin's id.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from pypdf import PdfReader

from auditor.api.plain_words import names_an_option, speaks_of_bits
from auditor.engine.reports.report_file import load_report

MOST_PAGES = 8
AUDITS = {
    "heart": "heart/heart.csv --target num --positive 1 --positive 2 --positive 3 --positive 4 "
    "--environment hospital",
    "ist": "ist/ist.csv.gz --target dead_or_dependent --prediction EXPDD --environment COUNTRY "
    "--ignore TD --ignore DIED",
    "readmission": "readmission/diabetic_data.csv.gz --target readmitted --positive <30 "
    "--positive >30 --environment admission_source_id --holdout 7 --ignore encounter_id "
    "--ignore patient_nbr --categorical admission_type_id --categorical discharge_disposition_id",
    "ixi": "ixi/participants.csv --images ixi/t1_6mm --subject MRID --target Age --confounder Sex",
}


def audit(name: str, folder: Path) -> Path:
    """With the JSON report beside it."""
    pdf = folder.resolve() / f"{name}.pdf"
    outputs = ["--out", str(pdf), "--out", str(pdf.with_suffix(".json"))]
    command = [sys.executable, "-m", "auditor", "run", *shlex.split(AUDITS[name]), *outputs]
    subprocess.run(command, cwd=os.environ["AUDITOR_DATA"], check=True, stdout=subprocess.DEVNULL)
    return pdf


def is_within_limits(pdf: Path) -> bool:
    reader = PdfReader(pdf)
    marks = (item for item in reader.outline if not isinstance(item, list))
    before = reader.get_destination_page_number(next(m for m in marks if m.title == "Appendix"))
    first = " ".join(reader.pages[0].extract_text().split())
    ids = [each.id for each in load_report(pdf).provenance.statements if f'"{each.id}"' in first]
    is_plain = not (ids or speaks_of_bits(first) or names_an_option(first))
    print(
        f"{pdf.stem}: {before} pages before the appendix, {len(reader.pages)} in all. "
        f"Page one is {'in plain words' if is_plain else 'NOT in plain words'}.",
        flush=True,
    )
    return is_plain and before is not None and before <= MOST_PAGES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(AUDITS))
    parser.add_argument("--out", type=Path, help="a folder to keep the reports in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        passed = [is_within_limits(audit(name, folder)) for name in options.names or AUDITS]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
