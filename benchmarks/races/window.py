"""The window's work from opening a file to the start of its audit, with the table kept and not.

It makes the window's calls of the engine, in the window's order and on its two sets of workers.
"""

import os
import sys
from pathlib import Path

from auditor.api import Check, Roles, Source
from auditor.engine.audit.preview import PreviewJob
from auditor.engine.audit.profiles import ProfileJob
from auditor.engine.audit.run import count_work, run_audit
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.runner import run_job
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
    file = Path(os.environ["AUDITOR_DATA"], "readmission/diabetic_data.csv.gz")
    registry, untagged = Registry(), Study(data=Source(files=(file,)))
    study = untagged.model_copy(update={"roles": ROLES})
    early = [check.id for check in registry.all(Check) if check.while_tagging]
    chosen = revise(study, {"methods": ["linear"], "checks": ["performance"]})
    with Workers(None, keep_tables) as workers, Workers(1, keep_tables) as spare:
        run_job(PreviewJob(study=untagged), workers)
        run_job(ProfileJob(study=untagged), spare)
        run_job(ProfileJob(study=study), spare)
        run_audit(revise(study, {"checks": early}), registry, spare)
        for preset in ("standard", "quick", "thorough"):
            count_work(revise(chosen, {"preset": preset}), registry, spare)
        # An audit begins with this, and what follows is the same either way.
        count_work(chosen, registry, workers)


def race(folder):
    kept, reread = (typical(sys.executable, "-m", __name__, how) for how in ("keep", "read"))
    work = "The window's work on Readmission, up to the first fit"
    yield no_longer(work, kept.seconds, "Reading the file at each step", reread.seconds, at_most=1)


if __name__ == "__main__":
    one_pass(keep_tables=sys.argv[1] == "keep")
