"""Default audits from an empty cache to a PDF, beside the first release, which has fewer checks.

The two take turns, so that a change in the machine's pace falls on both.
"""

import os
import shlex
import statistics
from pathlib import Path

from benchmarks import peers
from benchmarks.exporters.page_counts import AUDITS
from benchmarks.races.timing import AUDITOR, Line, faster, run

_TRAINED = "--method linear --method xgboost --method refit"
_WORK = {
    "Heart": AUDITS["heart"],
    "Heart, two confounders": f"{AUDITS['heart']} --confounder age --confounder sex",
    "Stroke trial, its own score": AUDITS["ist"],
    "Stroke trial, two confounders, trained models": (
        f"{AUDITS['ist']} --confounder AGE --confounder SEX {_TRAINED}"
    ),
    "Readmission": AUDITS["readmission"],
}


def race(folder):
    os.environ["AUDITOR_CHECKOUT"] = Path(__file__).resolve().parents[2].as_uri()
    programs = AUDITOR, peers.python("release").with_name("auditor")
    ratios = []

    def line(work, arguments, repeats, cached=False):
        file, *options = shlex.split(arguments)
        audit = "run", Path(os.environ["AUDITOR_DATA"], file), *options, "--out", folder / "r.pdf"
        caches = [folder / str(n) if cached else None for n in range(len(programs))]
        turns = [
            [
                run(each, *audit, cache=own).seconds
                for each, own in zip(programs, caches, strict=True)
            ]
            for _ in range(repeats + cached)
        ]
        ours, theirs = map(statistics.median, zip(*turns[-repeats:], strict=True))
        ratios.append(theirs / ours)
        return faster(work, ours, "The release", theirs, at_least=2)

    for work, arguments in _WORK.items():
        yield line(work, arguments, repeats=3 if work == "Heart" else 1)
    yield line("Heart, every result cached", _WORK["Heart"], repeats=3, cached=True)
    mean = statistics.geometric_mean(ratios)
    yield Line("Their geometric mean", "", "", f"{mean:.1f}× faster", "3×", mean >= 3)
