"""In how many seeds each known case gets its right verdict. The target is 18 of 20."""

import argparse
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from auditor.api import InputError
from benchmarks.audit.verdicts import running
from benchmarks.audit.verdicts.cases import CASES, Case


def case_line(case: Case, seed: int, whole: bool, show: bool = False) -> running.Line:
    """`faults` is empty if the verdict is right. With `whole`, every check of note runs."""
    start, table = time.process_time(), case.table(np.random.default_rng(seed))
    try:
        report = running.audit(table, case.choices, seed, case.checks, whole)
    except InputError as error:
        line = {"faults": [f"refused: {error.message}"], "answers": [], "findings": []}
    else:
        if show:
            running.print_verdicts(report)
        # A check that failed says nothing, and so would meet a condition that asks for silence.
        faults = [f"{each.code} failed" for each in report.findings if each.outcome == "failed"]
        faults += filter(None, (condition(report, table) for condition in case.conditions))
        line = {"faults": faults, **running.verdicts_of(report)}
    return line | {"seconds": round(time.process_time() - start, 2)}


def print_summary(lines: Sequence[running.Line], names: Sequence[str]) -> None:
    print("| Case | Right | CPU-seconds each | What was wrong, in which seeds |\n|---|---|---|---|")
    for name in names:
        if own := {line["seed"]: line for line in lines if line["case"] == name}:
            faults = Counter(fault for line in own.values() for fault in line["faults"])
            wrong = "; ".join(
                f"{fault} ({' '.join(str(s) for s in sorted(own) if fault in own[s]['faults'])})"
                for fault, _ in faults.most_common()
            )
            right = sum(not line["faults"] for line in own.values())
            seconds = np.mean([line["seconds"] for line in own.values()])
            print(f"| `{name}` | {right}/{len(own)} | {seconds:.1f} | {wrong} |")


def main(cases: Mapping[str, Case] = CASES) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="Append the audits that the file lacks.")
    run.add_argument("file", type=Path)
    run.add_argument("--case", action="append", choices=list(cases), help="Default: all.")
    run.add_argument("--seeds", type=int, default=20)
    running.add_part_option(run)
    summary = commands.add_parser("summary", help="Print how often each case was right.")
    summary.add_argument("files", type=Path, nargs="+")
    one = commands.add_parser("show", help="Run one audit, and print its verdicts.")
    one.add_argument("case", choices=list(cases))
    one.add_argument("seed", type=int, nargs="?", default=0)
    for command in (run, one):
        command.add_argument("--whole", action="store_true", help="Not only the case's checks.")
    options = parser.parse_args()

    if options.command == "show":
        line = case_line(cases[options.case], options.seed, options.whole, show=True)
        print(f"\nWrong: {'; '.join(line['faults'])}." if line["faults"] else "\nRight.")
        return
    if options.command == "summary":
        print_summary(list(running.read_lines(options.files)), list(cases))
        return
    names = options.case or list(cases)
    wanted = [(n, s) for n in names for s in range(options.seeds if cases[n].seeded else 1)]
    done = {(line["case"], line["seed"]) for line in running.read_lines([options.file])}
    for name, seed in wanted[options.part]:
        if (name, seed) not in done:
            line = case_line(cases[name], seed, options.whole)
            running.append_line(options.file, {"case": name, "seed": seed} | line)
    print_summary(list(running.read_lines([options.file])), names)


if __name__ == "__main__":
    main()
