"""False alarms and detections of the auditor, Evidently and Deepchecks, on the same tables.

Each table has two sites of about the same size, a binary target, eight numeric columns and two of
categories. No tool is given a model, and each keeps its default thresholds.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from auditor.api import Roles, Source
from auditor.engine.audit.run import run_audit
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study
from auditor.testing import SCENARIOS
from benchmarks import peers
from benchmarks.races.timing import run


@dataclass(frozen=True)
class Case:
    title: str
    rows: int
    scenario: str = "binary, no shift"
    code: str | None = None
    """The finding that names what changed."""
    missing: tuple[float, float] = (0.05, 0.05)
    """The share of blanks in one column, at each site."""

    def draw(self, seed):
        frame = SCENARIOS[self.scenario].draw(self.rows, seed, columns=8)
        rng = np.random.default_rng([seed, 1])
        blank = rng.random(self.rows) < np.array(self.missing)[frame.site]
        return frame.assign(
            x3=frame.x3.mask(blank),
            sex=rng.choice(["female", "male"], self.rows),
            ward=rng.choice(list("ABCDE"), self.rows, p=[0.4, 0.3, 0.15, 0.1, 0.05]),
        )


CASES = (
    Case("No shift", 200),
    Case("No shift", 1000),
    Case("No shift", 5000),
    Case("A flipped relation, marginals unchanged", 1000, "binary, interaction", "concept-shift"),
    Case("5% missing becomes 20%", 1000, code="missingness-shift", missing=(0.05, 0.2)),
    Case("A hidden confounder", 1000, "binary, confounded", "hidden-confounding"),
)


def auditor(files, case):
    registry, concerns = Registry(), []
    with Workers() as workers:
        for seed, file in enumerate(files):
            study = Study(
                data=Source(files=(file,)),
                roles=Roles(target="y", environment="site"),
                checks=("shift", "features", "data"),
                seed=seed,
            )
            findings = run_audit(study, registry, workers, fresh=True).report.findings
            if failed := [f.message for f in findings if f.outcome == "failed"]:
                raise RuntimeError(failed[0])
            concerns.append({f.code for f in findings if f.outcome == "concern"})
    named = sum(case.code in each for each in concerns) if case.code else ""
    return {"Auditor, any concern": sum(map(bool, concerns)), "Auditor, the right one": named}


def evidently(files, case):
    shares = np.array(run(*peers.command("evidently", "evidently_alarms.py"), *files).answer)
    return {"Evidently, any column": sum(shares > 0), "Evidently, dataset": sum(shares >= 0.5)}


def deepchecks(files, case):
    failed = run(*peers.command("deepchecks", "deepchecks_suite.py"), *files).answer
    return {"Deepchecks, any condition": sum(map(bool, failed))}


def main():
    tools = {tool.__name__: tool for tool in (auditor, evidently, deepchecks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--tools", nargs="+", choices=tools, default=list(tools))
    options = parser.parse_args()
    for case in CASES:
        counts = {}
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{seed}.csv") for seed in range(options.seeds)]
            for seed, file in enumerate(files):
                case.draw(seed).to_csv(file, index=False)
            for tool in options.tools:
                counts |= tools[tool](files, case)
        if case is CASES[0]:
            print(
                f"| Table | Rows | {' | '.join(counts)} |",
                "|---" * (len(counts) + 2) + "|",
                sep="\n",
            )
        print(
            f"| {case.title} | {case.rows:,} | {' | '.join(map(str, counts.values()))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
