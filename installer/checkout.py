"""Creates the checkout's virtual environment, and keeps it in step with the project's files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from virtual_environment import VirtualEnvironment, torch_pin, with_tested_versions

# Its tests and type checks need its libraries, so developers get it too.
_TABLESHIFT = "plugins/auditor-tableshift"


@dataclass(frozen=True)
class Checkout:
    root: Path

    @property
    def venv(self) -> VirtualEnvironment:
        return VirtualEnvironment(self.root / ".venv")

    @property
    def constraints(self) -> Path:
        return self.root / "installer" / "constraints.txt"

    def program(self, name: str) -> Path:
        return self.venv.program(name)

    def set_up(self, dev: bool) -> None:
        """Does nothing if the last set-up finished, from the same files, with all that is asked."""
        stamp = self.venv.folder / "bootstrap-stamp"
        done = stamp.read_text() if stamp.exists() and self.program("python").exists() else ""
        if done in (self._fingerprint(dev), self._fingerprint(dev=True)):
            return
        stamp.unlink(missing_ok=True)
        if not (self.program("python").exists() and self.program("pip").exists()):
            print(f"Creating {self.venv.folder}", flush=True)
            self.venv.create()
        self._install(dev)
        stamp.write_text(self._fingerprint(dev))

    def _fingerprint(self, dev: bool) -> str:
        # An editable install points at the checkout, so moving that calls for a new one.
        parts = [(self.root / "pyproject.toml").read_bytes(), self.constraints.read_bytes()]
        parts += [each.read_bytes() for each in self.root.glob(f"{_TABLESHIFT}/pyproject.toml")]
        return hashlib.sha256(repr([*parts, str(self.root), dev]).encode()).hexdigest()

    def _install(self, dev: bool) -> None:
        def install(pins: list[str]) -> None:
            command = ["install", "--prefer-binary", *pins]
            if pins:
                # Torch goes first, or pip would choose a newer and far larger build.
                self.venv.pip(*command, torch_pin(self.root), cwd=self.root)
            # One at a time: asked for both, pip before 23.3 does not see that ".[dev]" is the
            # project which the plugin requires, and looks for that in the package index.
            for project in [".[dev]", f"./{_TABLESHIFT}"] if dev else ["."]:
                self.venv.pip(*command, "--editable", project, cwd=self.root)

        print("Installing the libraries. The first time, this takes some minutes.", flush=True)
        with_tested_versions(install)
