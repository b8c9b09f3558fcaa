"""Installs a plugin's package into the running environment, as the installer's `add` does.

An installed copy's pip.conf keeps the release's libraries as they are, and its upgrade carries
over whatever pip added.
"""

import contextlib
import importlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from auditor.api import InputError
from auditor.engine.running.probes import PYTHON
from auditor.engine.running.runner import Cancelled

_LINES_SHOWN = 8


def read_package(text: str) -> Path | Requirement:
    """A bare name is never a folder, since the window's user cannot see the current one."""
    text = text.strip().strip('"')
    with contextlib.suppress(InvalidRequirement):
        named = Requirement(text)
        if named.url is None and not text.endswith((".whl", ".py", ".zip", ".gz")):
            return named
    path = Path(os.path.expanduser(text))  # noqa: PTH111  Path's own raises for "~unknown".
    if not path.is_absolute():
        raise InputError(f'"{text}" is neither a package\'s name nor the full path of one.')
    if not path.exists():
        raise InputError(f'"{path}" does not exist.')
    if path.is_dir() and not any((path / n).is_file() for n in ("pyproject.toml", "setup.py")):
        raise InputError(f'"{path}" has no pyproject.toml. Choose the package\'s top folder.')
    if path.is_file() and not path.name.endswith((".whl", ".tar.gz")):
        raise InputError(
            f'"{path.name}" is not a wheel. A single .py file is loaded by starting the program '
            "with --plugin FILE."
        )
    return path


def install_package(package: Path | Requirement, cancel: threading.Event) -> None:
    """Blocks until pip has ended. Raises `InputError` with its last words, or `Cancelled`."""
    options = ["--prefer-binary", "--no-input", "--disable-pip-version-check", "--quiet"]
    # In an empty folder, pip cannot take a name for something that lies there.
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            [*PYTHON, "-m", "pip", "install", *options, "--", str(package)],
            cwd=empty,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ) as pip:
            while pip.poll() is None:
                if cancel.wait(0.05):
                    _interrupt(pip)
                    raise Cancelled
        if pip.returncode:
            log.seek(0)
            said = log.read().decode(errors="replace").strip().splitlines()[-_LINES_SHOWN:]
            raise InputError("\n".join([f'pip could not install "{package}". It said:', *said]))
    importlib.invalidate_caches()


def _interrupt(pip: "subprocess.Popen[bytes]") -> None:
    """As Ctrl+C would, which lets pip clear up."""
    pip.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
    with contextlib.suppress(subprocess.TimeoutExpired):
        pip.wait(3)
    pip.kill()
