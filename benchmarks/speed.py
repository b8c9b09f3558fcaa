"""Every speed target, measured beside its peer in the same run and on the same cores.

It prints a Markdown table. Run it on an idle machine. The races on real data read the folder that
AUDITOR_DATA names. Peers are installed on first use, under AUDITOR_PEERS if that is set.
"""

import argparse
import compileall
import importlib
import tempfile
from pathlib import Path

RACES = (
    "release",
    "shift",
    "knn",
    "refit",
    "reliance",
    "forecast",
    "report",
    "cohort",
    "registration",
    "rerun",
    "window",
    "scaling",
    "start",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", help=f"Any of {', '.join(RACES)}. Default: all.")
    names = parser.parse_args().races or RACES
    if unknown := set(names) - set(RACES):
        parser.error(f"No race is named {', '.join(sorted(unknown))}.")
    # As an installed copy would be, and as the peers are.
    for package in ("auditor", "auditor_plugins"):
        compileall.compile_dir(importlib.import_module(package).__path__[0], quiet=1)
    print("| Work | Auditor | Beside | Result | Target | |", "|---" * 6 + "|", sep="\n")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for line in importlib.import_module(f"benchmarks.races.{name}").race(Path(folder)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
