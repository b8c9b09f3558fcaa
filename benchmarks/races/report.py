"""From a table to a report on what differs between its two sides, beside Deepchecks."""

from benchmarks import peers
from benchmarks.races.readmission import ROLES, write_sample
from benchmarks.races.timing import AUDITOR, no_longer, typical


def race(folder):
    table = write_sample(folder)
    checks = ("--check", "shift", "--check", "features", "--check", "data")
    ours = typical(AUDITOR, "run", table, *ROLES, *checks, "--out", folder / "report.pdf")
    deepchecks = peers.command("deepchecks", "deepchecks_suite.py")
    theirs = typical(*deepchecks, table, "--html", folder / "report.html")
    work = "`shift`, `features` and `data` to PDF, whole process, 30,000 rows of Readmission"
    yield no_longer(work, ours.seconds, "Deepchecks to HTML", theirs.seconds, at_most=1)
