"""The check `shift` as a whole process, beside npeet-plus's four estimates alone."""

import json

import numpy as np

from auditor.testing import SCENARIOS
from benchmarks import peers
from benchmarks.races.timing import AUDITOR, Line, faster, run, typical

FORMULAS = {
    "label_shift": "y,e",
    "covariate_shift": "x,e",
    "conditional_covariate_shift": "x,e,y",
    "concept_shift": "y,e,x",
}


def race(folder):
    table, arrays, report = folder / "table.csv", folder / "table.npz", folder / "report.json"
    for target in ("binary", "numeric"):
        scenario = SCENARIOS[f"{target}, confounded"]
        frame, truth = scenario.draw(20_000, seed=0, columns=50), scenario.truth()
        frame.to_csv(table, index=False)
        np.savez(arrays, x=frame.drop(columns=["y", "site"]), y=frame.y, e=frame.site)

        roles = ("--target", "y", "--environment", "site")
        ours = typical(AUDITOR, "run", table, *roles, "--check", "shift", "--out", report)
        (section,) = json.loads(report.read_text())["sections"]
        found = {measure["name"]: measure["value"] for measure in section["measures"]}
        npeet = peers.command("npeet", "npeet_estimates.py")
        theirs = run(*npeet, arrays, *FORMULAS.values()).answer

        work = f"`shift`, whole process, 20,000 × 50, {target} target"
        yield faster(work, ours.seconds, "npeet-plus", theirs["seconds"], at_least=20)
        error, their_error = (
            max(abs(estimates[name] - truth[name]) for name in FORMULAS)
            for estimates in (found, dict(zip(FORMULAS, theirs["values"], strict=True)))
        )
        yield Line(
            "Its worst error",
            f"{error:.3f} bits",
            f"npeet-plus, {their_error:.3f} bits",
            f"1/{their_error / error:.0f} of it",
            "≤ 1/5",
            error <= their_error / 5,
        )
