"""A folder with every wheel and the installer, from which a machine with no network can install.

An ordinary installation gathers one too, so nothing changes until all has been downloaded.
"""

import hashlib
import json
import platform
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torch_build import download_torch
from virtual_environment import SetUpError, VirtualEnvironment, torch_pin, with_tested_versions

MANIFEST = "bundle.json"
PYTHON = f"{sys.version_info[0]}.{sys.version_info[1]}"
_LAUNCHERS = {"win32": ["install.cmd"], "darwin": ["install.command", "install.sh"]}
# Runs pip out of its own wheel, so that a bundle needs no ensurepip, which Debian ships apart.
_PIP_FROM_WHEEL = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
    "runpy.run_module('pip', run_name='__main__', alter_sys=True)"
)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    wheels: tuple[str, ...]
    """File names."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Refuses a bundle that is for another kind of machine, or was damaged on the way."""
        try:
            manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            machine, digests = manifest["machine"], manifest["wheels"]
        except (OSError, ValueError, KeyError):
            raise SetUpError(
                f'"{folder}" has no readable {MANIFEST}. Copy the whole bundle again.'
            ) from None
        if machine != _this_machine():
            raise SetUpError(
                f"This bundle is for {machine}, and this is {_this_machine()}. Run the installer "
                "with that Python, or build a bundle on a machine like this one."
            )
        for name, digest in digests.items():
            wheel = folder / "wheels" / name
            if not wheel.is_file() or _digest(wheel) != digest:
                raise SetUpError(f'"{wheel}" is missing or damaged. Copy the whole bundle again.')
        return cls(folder, tuple(digests))

    def install_into(self, venv: VirtualEnvironment) -> None:
        """Names each file and ignores the user's settings for pip, so no index is ever asked."""
        venv.create(with_pip=False)
        folder = self.folder / "wheels"
        pip = folder / next(name for name in self.wheels if name.startswith("pip-"))
        # Python compiles the few modules that are used when they are first imported.
        options = ["--isolated", "--no-index", "--no-deps", "--no-compile", "--ignore-installed"]
        command = venv.python("-c", _PIP_FROM_WHEEL, pip, "install", "--quiet", *options)
        if subprocess.call([*command, "--no-warn-script-location", *self.wheels], cwd=folder):
            raise SetUpError(
                "pip could not unpack the libraries: its own message is above. Check the free "
                "disk space, then run this script again."
            )


def build_bundle(checkout: Path, folder: Path, torch: str) -> Bundle:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise SetUpError(f'"{folder}" already exists. Name a new or an empty folder.')
    folder.parent.mkdir(parents=True, exist_ok=True)
    # It takes its name only when it is whole.
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".bundle-") as scratch:
        draft, tools = Path(scratch, "bundle"), VirtualEnvironment(Path(scratch, "tools"))
        tools.create()
        _gather(checkout, tools, torch, draft / "wheels")
        copy_installer(checkout, draft)
        for launcher in _LAUNCHERS.get(sys.platform, ["install.sh"]):
            shutil.copy(checkout / "installer" / launcher, draft)
        write_manifest(draft)
        folder.mkdir(exist_ok=True)
        for part in draft.iterdir():
            part.rename(folder / part.name)
    return Bundle(folder, tuple(sorted(wheel.name for wheel in folder.glob("wheels/*.whl"))))


def copy_installer(source: Path, destination: Path) -> None:
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(source / "installer", destination / "installer", ignore=ignored)


def write_manifest(folder: Path) -> None:
    digests = {wheel.name: _digest(wheel) for wheel in sorted(folder.glob("wheels/*.whl"))}
    manifest = {"machine": _this_machine(), "wheels": digests}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    # The launchers read this, to pick the right Python where there are several.
    (folder / "python-version.txt").write_text(f"{PYTHON}\n")


def _gather(checkout: Path, tools: VirtualEnvironment, torch: str, wheels: Path) -> None:
    def attempt(pins: list[str]) -> None:
        shutil.rmtree(wheels, ignore_errors=True)
        wheels.mkdir(parents=True)
        if pins or torch != "auto":
            download_torch(tools, torch_pin(checkout), torch, wheels)
        print("Fetching the other libraries. This takes some minutes.", flush=True)
        wanted = [*wheels.iterdir(), ".[onnx,hub]", "pip"]
        options = ["--quiet", "--prefer-binary", "--wheel-dir", str(wheels), *pins]
        tools.pip("wheel", *options, *map(str, wanted), cwd=checkout)

    with_tested_versions(attempt)


def _this_machine() -> str:
    return f"Python {PYTHON} on {platform.system()} ({platform.machine()})"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
