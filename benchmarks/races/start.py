"""How long the command takes to answer at all."""

import sys

from benchmarks.races.timing import AUDITOR, no_longer, typical


def race(folder):
    ours = typical(AUDITOR, "--help", repeats=7)
    pandas = typical(sys.executable, "-c", "import pandas", repeats=7)
    yield no_longer("`auditor --help`", ours.seconds, "`import pandas`", pandas.seconds, 1.5)
