"""Opens the window on Windows, where pythonw has no console in which to show a failure.

Linux and macOS use the shell script in `desktop`, which works even if Python has been removed.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ADVICE = (
    "Confound Auditor could not open, or stopped early. Any message from it is above. Run "
    "`auditor doctor` in a terminal, which says how to mend it, or run the installer again."
)
# Untyped, so that this module can be imported and checked on any system.
_windows: Any = os


def main(files: list[str], log: Path) -> None:
    arguments = ["open", "--", files[0]] if files else []
    with log.open("wb") as errors:
        status = subprocess.call([sys.executable, "-I", "-m", "auditor", *arguments], stderr=errors)
    if status:
        with log.open("a") as file:
            file.write(f"\n{ADVICE}\n")
        _windows.startfile(log)


if __name__ == "__main__":
    main(sys.argv[1:], Path(sys.prefix, "launch.txt"))
