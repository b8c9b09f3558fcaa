"""The check `shift` as a whole process, beside the estimates alone of two nearest-neighbour tools.

npeet-plus is the faster of them. tigramite is made for mixed data, and is the more accurate.
All get the same table, and errors are over the same terms. Only `shift` pays for its imports, for
reading the table, and for intervals and tests.
"""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from auditor.testing import SCENARIOS
from benchmarks import peers
from benchmarks.races.timing import AUDITOR, Line, faster, run

FORMULAS = {
    "label_shift": "y,e",
    "covariate_shift": "x,e",
    "conditional_covariate_shift": "x,e,y",
    "concept_shift": "y,e,x",
}
NAMES = {"npeet": "npeet-plus", "tigramite": "tigramite's `CMIknnMixed`"}
TARGETS = ("binary", "numeric")
# Rows, how many times as fast and as accurate `shift` must be, and how many of the peer's runs go
# side by side. npeet-plus uses one core and tigramite all. A peer's time grows with the square of
# the rows, and tigramite would take many minutes on the larger table.
HEATS = {"npeet": (20_000, 20, 5, 2), "tigramite": (2500, 2, 2, 1)}


def race(folder, heats=HEATS):
    table, report = folder / "table.csv", folder / "report.json"
    scenarios = [SCENARIOS[f"{target}, confounded"] for target in TARGETS]
    for peer, (rows, as_fast, as_accurate, at_once) in heats.items():
        frames = [scenario.draw(rows, seed=0, columns=50) for scenario in scenarios]
        peers.command(peer, f"{peer}_estimates.py")  # Installs it, before two runs can both try.
        with ThreadPoolExecutor(at_once) as pool:
            answers = list(pool.map(partial(_shifts_by, peer, folder), frames))
        for at, (theirs, seconds) in enumerate(answers):
            frames[at].to_csv(table, index=False)
            roles = ("--target", "y", "--environment", "site")
            ours = run(AUDITOR, "run", table, *roles, "--check", "shift", "--out", report)
            (section,) = json.loads(report.read_text())["sections"]
            found = {measure["name"]: measure["value"] for measure in section["measures"]}

            work = f"`shift`, whole process, {rows:,} × 50, {TARGETS[at]} target"
            yield faster(work, ours.seconds, NAMES[peer], seconds, at_least=as_fast)
            yield worst_errors(found, peer, theirs, scenarios[at].truth(), as_accurate)


def _shifts_by(peer, folder, frame):
    x, own = frame.drop(columns=["y", "site"]), Path(tempfile.mkdtemp(dir=folder))
    return estimates_by(peer, own, FORMULAS, x=x, y=frame.y, e=frame.site)


def estimates_by(peer, folder, formulas, **arrays):
    """The peer's value of each formula by its name, and the seconds for all, without imports."""
    if peer == "tigramite":
        # It would list every pair of tied rows, so it is spared the term with no inputs.
        formulas = {name: formula for name, formula in formulas.items() if "x" in formula}
    np.savez(file := folder / "arrays.npz", **arrays)
    answer = run(*peers.command(peer, f"{peer}_estimates.py"), file, *formulas.values()).answer
    return dict(zip(formulas, answer["values"], strict=True)), answer["seconds"]


def worst_errors(ours, peer, theirs, truth, as_accurate=None):
    """Over the terms that the peer gave and whose truth is known."""
    error, their_error = (
        max(abs(estimates[name] - truth[name]) for name in theirs.keys() & truth.keys())
        for estimates in (ours, theirs)
    )
    return Line(
        "Its worst error",
        f"{error:.3f} bits",
        f"{NAMES[peer]}, {their_error:.3f} bits",
        f"{error / their_error:.2f}× the error",
        f"≤ 1/{as_accurate}" if as_accurate else "",
        error <= their_error / as_accurate if as_accurate else None,
    )
