"""Tries a library in a process of its own, so that even a crash in it becomes an answer.

This module and its callers import only the standard library and `packaging`: they have to work
when the rest does not.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PYTHON = (sys.executable, "-I" if sys.flags.isolated else "-P", "-X", "utf8")
"""A command. -P keeps the current folder, which may hold anything, off the import path."""
_PATIENCE_S = 180
_WRAPPER = """
import json, pathlib, sys
names = {}
exec(sys.argv[1], names)
pathlib.Path(sys.argv[2]).write_text(json.dumps(names["answer"]))
"""


class ProbeError(Exception):
    """The message is the last thing that the process said."""


def probe(code: str, variables: dict[str, str] | None = None) -> Any:
    """The value that `code` gives to `answer`, which must suit JSON."""
    settings = {"ORT_DISABLE_TELEMETRY": "1", "QT_FORCE_STDERR_LOGGING": "1"}
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        try:
            ended = subprocess.run(
                [*PYTHON, "-c", _WRAPPER, code, answer],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=os.environ | settings | (variables or {}),
                timeout=_PATIENCE_S,
            )
        except subprocess.TimeoutExpired:
            raise ProbeError(f"It gave no answer in {_PATIENCE_S} seconds.") from None
        if ended.returncode:
            raise ProbeError(_cause(ended.stderr.decode(errors="replace"), ended.returncode))
        return json.loads(answer.read_text())


def is_headless() -> bool:
    """Whether there is no display, in which case Qt would abort the process."""
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return sys.platform == "linux" and not any(map(os.environ.get, displays))


def _cause(errors: str, status: int) -> str:
    _, raised, traceback = errors.rpartition("Traceback (most recent call last):\n")
    lines = [line for line in traceback.splitlines() if line and not (raised and line[0] == " ")]
    words = " ".join(lines[:3])[:400]
    return words if raised else f"It crashed with status {status}. {words}".strip()
