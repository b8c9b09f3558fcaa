"""How often a default audit is wrongly Clear, wrongly a Concern, or Inconclusive.

Each audit has real covariates, and a planted outcome and model. Its number decides all of it.
"""

import argparse
import time
from dataclasses import asdict
from pathlib import Path

from auditor.api import InputError
from benchmarks.audit.verdicts import running
from benchmarks.audit.verdicts.designs import AUDITS, design_of
from benchmarks.audit.verdicts.planting import Planted
from benchmarks.audit.verdicts.rates import print_summary


def study_line(number: int) -> running.Line:
    start = time.process_time()
    design = design_of(number)
    planted = Planted(design, number)
    line = {
        "number": number,
        "design": asdict(design),
        "nothing_planted": design.nothing_planted,
        "sizes": planted.sizes,
        "truths": planted.truths,
    }
    try:
        line |= running.verdicts_of(running.audit(planted.table(), planted.choices, seed=number))
    except InputError as error:
        line |= {"answers": [], "findings": [], "refusal": error.message}
    return line | {"seconds": round(time.process_time() - start, 2)}


def show(number: int, table_file: Path | None) -> None:
    planted = Planted(design_of(number), number)
    table = planted.table()
    print(planted.design, planted.choices, sep="\n")
    print(f"Sizes, in minima: {planted.sizes}\nTruths: {planted.truths}\n")
    if table_file:
        table.to_csv(table_file, index=False)
    running.print_verdicts(running.audit(table, planted.choices, seed=number))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="Append the audits that the file lacks.")
    run.add_argument("file", type=Path)
    run.add_argument("--audits", type=int, default=AUDITS)
    running.add_part_option(run)
    summary = commands.add_parser("summary", help="Print the rates, and list the wrong audits.")
    summary.add_argument("files", type=Path, nargs="+")
    one = commands.add_parser("show", help="Run one audit, and print its truth and its verdicts.")
    one.add_argument("number", type=int)
    one.add_argument("--table", type=Path, help="Also write its table, as CSV.")
    options = parser.parse_args()

    if options.command == "show":
        show(options.number, options.table)
    elif options.command == "summary":
        print_summary(list(running.read_lines(options.files)))
    else:
        done = {line["number"] for line in running.read_lines([options.file])}
        for number in range(options.audits)[options.part]:
            if number not in done:
                running.append_line(options.file, study_line(number))


if __name__ == "__main__":
    main()
