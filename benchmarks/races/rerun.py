"""A default audit repeated with one more method, beside an audit of that method alone.

Adding the quick method to the slow one is the harder case, since checks that compare methods are
run again for both.
"""

from benchmarks.races.readmission import ROLES, write_sample
from benchmarks.races.timing import AUDITOR, no_longer, run


def race(folder):
    audit = (AUDITOR, "run", write_sample(folder), *ROLES, "--out", folder / "report.json")
    alone = {
        method: run(*audit, "--method", method, cache=folder / method)
        for method in ("linear", "xgboost")
    }
    for first, added in (("linear", "xgboost"), ("xgboost", "linear")):
        again = run(*audit, "--method", first, "--method", added, cache=folder / first)
        work = f"Rerun after adding `{added}` to `{first}`, 30,000 rows of Readmission"
        yield no_longer(work, again.seconds, f"`{added}` alone", alone[added].seconds, at_most=1.2)
