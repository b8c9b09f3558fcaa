"""Other tools, each in an environment of its own. The scripts here run in those environments."""

import os
import subprocess
import sys
from pathlib import Path

_HERE = Path(__file__).parent
# Evidently's switches, Deepchecks' and NannyML's. None may report its use, or look for updates.
_QUIET = {
    "DO_NOT_TRACK": "1",
    "ITERATIVE_DO_NOT_TRACK": "1",
    "DISABLE_DEEPCHECKS_ANONYMOUS_TELEMETRY": "1",
    "DISABLE_LATEST_VERSION_CHECK": "1",
    "NML_DISABLE_USAGE_LOGGING": "1",
}


def command(peer, script):
    """Runs `script`, in this folder, in the peer's environment."""
    return python(peer), _HERE / script


def python(peer):
    """Of an environment with what `peer`.txt lists. The first call installs that."""
    os.environ.update(_QUIET)
    home = Path(os.environ.get("AUDITOR_PEERS", _HERE / ".venv"), peer)
    program = home / ("Scripts" if os.name == "nt" else "bin") / "python"
    wanted, installed = _HERE / f"{peer}.txt", home / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing {peer} in {home}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([program, "-m", "pip", "install", "-qqr", wanted], check=True)
        installed.write_text(wanted.read_text())
    return program
