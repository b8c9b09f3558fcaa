"""Runs the simulations behind Figures D16 to D24 of "When Shift Happens - Confounding Is to Blame",
and judges each conclusion that the paper draws from them.

Each fit is a line of --out, and is not made again. `ratio` needs the packages
plugins/auditor-tableshift and plugins/auditor-lightgbm.
"""

import argparse
from dataclasses import astuple
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks.audit.appendix.conclusions import RULES
from benchmarks.audit.appendix.experiments import EXPERIMENTS, measure
from benchmarks.audit.verdicts.running import append_line, read_lines

_KEYS = ("experiment", "rows", "seed", "setting", "level", "method")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--experiments", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=600, help="At each of the four sites.")
    options = parser.parse_args()
    done = {tuple(line[key] for key in _KEYS) for line in read_lines([options.out])}
    for seed, name in product(range(options.seeds), options.experiments):
        for trial in EXPERIMENTS[name](seed, options.rows):
            key = (name, options.rows, seed, trial.setting, trial.level, trial.method)
            if key not in done:
                append_line(options.out, dict(zip(_KEYS, key, strict=True)) | measure(trial, seed))
    fits = pd.DataFrame(read_lines([options.out]))
    fits = fits[(fits.rows == options.rows) & (fits.seed < options.seeds)]
    print("| Figure | Conclusion | Measured | Verdict |\n|---|---|---|---|")
    for name in options.experiments:
        for each in RULES[name](fits[fits.experiment == name]):
            print("|", " | ".join(astuple(each)), "|")
    for name in options.experiments:
        own = fits[fits.experiment == name].dropna(axis=1, how="all").drop(columns=["rows", "seed"])
        means = own.groupby(["setting", "level", "method"], sort=False).mean(numeric_only=True)
        print(f"\n{name}: means over {options.seeds} seeds\n{means.round(3).to_string()}")


if __name__ == "__main__":
    main()
