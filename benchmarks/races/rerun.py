"""An audit repeated with one more method, beside an audit of that method alone."""

from races.readmission import ROLES, write_sample
from races.timing import AUDITOR, no_longer, run

CHECKS = {"every check": (), "`performance` only": ("--check", "performance")}


def race(folder):
    table = write_sample(folder)
    for number, (title, checks) in enumerate(CHECKS.items()):
        audit = (AUDITOR, "run", table, *ROLES, *checks, "--out", folder / "report.json")
        cache = folder / f"cache-{number}"
        run(*audit, "--method", "linear", cache=cache)
        again = run(*audit, "--method", "linear", "--method", "xgboost", cache=cache)
        alone = run(*audit, "--method", "xgboost")
        work = f"Rerun after adding `xgboost` to `linear`, {title}"
        yield no_longer(work, again.seconds, "`xgboost` alone", alone.seconds, at_most=1.2)
