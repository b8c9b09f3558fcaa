"""One audit from a study file to a PDF, as a whole process, by each of the three ways in."""

import sys
import tempfile
from pathlib import Path

from auditor.engine.study import revise
from auditor.engine.study.study_file import save_study
from benchmarks.plugins.costs import Cost
from benchmarks.plugins.inputs import write_study
from benchmarks.races.timing import AUDITOR, run

_PYTHON = "import sys, auditor; auditor.audit(sys.argv[1]).save(sys.argv[2])"
WAYS = {
    "command": lambda study, pdf: (AUDITOR, "run", study, "--out", pdf),
    "python": lambda study, pdf: (sys.executable, "-c", _PYTHON, study, pdf),
    "window": lambda study, pdf: (sys.executable, "-m", "benchmarks.plugins.window", study, pdf),
}
_LISTS = {"method": "methods", "check": "checks", "transform": "transforms"}


def costs(shape, ways, entries, seed):
    """By the way in. The `entries` take the place of the default plugins of their kinds."""
    choices = {
        field: [entry.plugin.id for entry in entries if entry.kind == kind]
        for kind, field in _LISTS.items()
    }
    choices |= {e.kind: e.plugin.id for e in entries if e.kind in ("estimator", "remedy")}
    found = {}
    with tempfile.TemporaryDirectory() as name:
        study, pdf = Path(name, "study.toml"), Path(name, "report.pdf")
        save_study(revise(write_study(shape, Path(name), seed), choices), study)
        for way in ways:
            try:
                done = run(*WAYS[way](study, pdf), watch_memory=True)
                pdf.unlink()
                found[way] = Cost(done.seconds, done.peak_bytes / 1e6)
            except RuntimeError as error:
                found[way] = Cost(fault=str(error).strip().splitlines()[-1])
    return found
