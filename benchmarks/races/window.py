"""The work of one pass through the window, with the loaded table kept and without.

It makes the window's calls of the engine, in the window's order and on its two sets of workers.
"""

import os
import sys
import time
from pathlib import Path

from auditor.api import Check, Roles, Source
from auditor.engine.audit.preview import preview
from auditor.engine.audit.profiles import profiles
from auditor.engine.audit.run import count_work, run_audit
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study, revise
from benchmarks.races.timing import no_longer, typical

ROLES = Roles(
    target="readmitted",
    positive=("<30", ">30"),
    environment="admission_source_id",
    holdout=("7",),
    subject="patient_nbr",
    ignore=("encounter_id",),
)


def one_pass(keep_tables):
    """Seconds until the audit starts, and until its model is fitted."""
    file = Path(os.environ["AUDITOR_DATA"], "readmission/diabetic_data.csv.gz")
    registry, untagged = Registry(), Study(data=Source(files=(file,)))
    study = untagged.model_copy(update={"roles": ROLES})
    early = [check.id for check in registry.all(Check) if check.while_tagging]
    chosen = revise(study, {"methods": ["uncontrolled"], "checks": ["performance"]})
    start = time.perf_counter()
    with Workers(None, keep_tables) as workers, Workers(1, keep_tables) as spare:
        preview(untagged, workers)
        profiles(untagged, spare)
        profiles(study, spare)
        run_audit(revise(study, {"checks": early}), registry, spare)
        for preset in ("standard", "quick", "thorough"):
            count_work(revise(chosen, {"preset": preset}), registry, spare)
        tagged = time.perf_counter() - start
        run_audit(chosen, registry, workers)
        fit_final_model(chosen, registry, workers)
    return [tagged, time.perf_counter() - start]


def race(folder):
    kept, reread = (typical(sys.executable, "-m", __name__, how).answer for how in ("keep", "read"))
    works = ("The window on Readmission, until Run", "The same, to a saved model")
    for work, ours, theirs in zip(works, kept, reread, strict=True):
        yield no_longer(work, ours, "Reading the file at each step", theirs, at_most=1)


if __name__ == "__main__":
    print(one_pass(sys.argv[1] == "keep"))
