"""Runs the statistical tests on other random data, to show that no tolerance fits only one seed.

python tests/reseed.py 1 2 3 [-- pytest arguments]
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

TESTS = Path(__file__).parent
STATISTICAL = ("api/stats", "backbones", "checks", "estimators", "methods", "transforms")
# The product's own generators of data with known answers.
GENERATORS = ("shifts.py", "simulation.py")


def shift_seeds(number):
    """From now on, a generator that test data is drawn from mixes `number` into its seed."""
    default_rng = np.random.default_rng

    def reseeded(seed=None):
        caller = Path(sys._getframe(1).f_code.co_filename)
        if caller.is_relative_to(TESTS) or caller.name in GENERATORS:
            seed = [*np.atleast_1d(seed), number] if isinstance(seed, int | list | tuple) else seed
        return default_rng(seed)

    np.random.default_rng = reseeded


def main(arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    chosen = arguments[split + 1 :] or [str(TESTS / folder) for folder in STATISTICAL]
    failed = []
    for number in arguments[:split] or ["1"]:
        command = [sys.executable, "-m", "pytest", "-q", *chosen]
        if subprocess.run(command, env=os.environ | {"AUDITOR_RESEED": number}).returncode:
            failed.append(number)
    return f"Failed when reseeded with {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
