"""Installs, upgrades and removes the user's own copy.

Each release gets a new environment beside the old one. The command and the menu entry turn to it
only after it has passed `auditor doctor`, so a failure at any step leaves the old one working.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from bundle import MANIFEST, Bundle, build_bundle, copy_installer
from desktop import Desktop, write_file
from kept_plugins import carry_over
from virtual_environment import SetUpError, VirtualEnvironment, package_name

_RECORD, _LOCK, _SCRATCH = "installation.json", "installer.lock", "scratch-"


@dataclass(frozen=True)
class Record:
    number: int
    """Of the environment in use."""
    torch: str
    """The build that was asked for, or "auto"."""
    packages: list[str]
    """What came with the release. Anything else in the environment is the user's."""


@dataclass(frozen=True)
class Installation:
    desktop: Desktop

    def install(self, source: Path, torch: str | None, without: list[str], force: bool) -> None:
        """`source` is a checkout or a bundle. With no `torch`, the last choice stands."""
        with self._alone():
            record = self._record()
            old = self._venv(record.number) if record else None
            added = self._added(record, without)
            number = record.number + 1 if record else 1
            new, torch = self._venv(number), torch or (record.torch if record else "auto")
            self._sweep(keep=old)
            try:
                with tempfile.TemporaryDirectory(dir=self.desktop.root, prefix=_SCRATCH) as folder:
                    online = not (source / MANIFEST).exists()
                    packages = _fill(new, source, torch, Path(folder), online)
                    if old:
                        carry_over(added, old, new, Path(folder), online)
                problems = _examine(new, None if force else old)
                self._switch(new, old, Record(number, torch, packages))
            except BaseException:
                self._sweep(keep=old)
                if old:
                    print("Your installation is as it was.", file=sys.stderr)
                raise
            self._sweep(keep=new)
        print(f"Confound Auditor is {'upgraded' if old else 'installed'}.")
        print(*self.desktop.directions(), *problems.values(), sep="\n")

    def add(self, packages: list[str]) -> None:
        record = self._record()
        if not record:
            raise SetUpError("Confound Auditor is not installed. Install it first.")
        # pip would take a bare folder name for a package in the index.
        wanted = [str(Path(name).absolute()) if Path(name).exists() else name for name in packages]
        self._venv(record.number).pip("install", "--prefer-binary", *wanted)

    def uninstall(self) -> None:
        """Removes only what the installer and the program wrote, each by its name."""
        if not self.desktop.root.exists():
            print("Confound Auditor is not installed.")
            return
        with self._alone():
            self.desktop.unregister()
            (self.desktop.root / _RECORD).unlink(missing_ok=True)
            self._sweep(keep=None)
            # It holds arrays and fits that were made from the user's data.
            for folder in self.desktop.cache.glob("*"):
                if folder.name != "rescued":  # Release 0.1.0 kept unwritten reports there.
                    shutil.rmtree(folder, ignore_errors=True)
            with contextlib.suppress(OSError):
                self.desktop.cache.rmdir()
        (self.desktop.root / _LOCK).unlink()
        with contextlib.suppress(OSError):
            self.desktop.root.rmdir()
        print("Confound Auditor is removed. Your studies, reports and settings are untouched.")

    def _venv(self, number: int) -> VirtualEnvironment:
        return VirtualEnvironment(self.desktop.root / f"env-{number}")

    def _venvs(self) -> list[VirtualEnvironment]:
        folders = self.desktop.root.glob("env-*")
        return [VirtualEnvironment(f) for f in folders if f.name.removeprefix("env-").isdigit()]

    def _record(self) -> Record | None:
        path = self.desktop.root / _RECORD
        try:
            return Record(**json.loads(path.read_text(encoding="utf-8")))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            raise SetUpError(f'"{path}" is damaged. Uninstall, then install again.') from None

    def _added(self, record: Record | None, without: list[str]) -> set[str]:
        added = (
            self._venv(record.number).packages().keys() - set(record.packages) if record else set()
        )
        for name in without:
            if package_name(name) not in added:
                raise SetUpError(
                    f'You have not added a package "{name}". '
                    f"You added: {', '.join(sorted(added)) or 'none'}."
                )
        return added - set(map(package_name, without))

    def _switch(
        self, new: VirtualEnvironment, old: VirtualEnvironment | None, record: Record
    ) -> None:
        try:
            self.desktop.register(new)
            write_file(self.desktop.root / _RECORD, json.dumps(asdict(record), indent=1).encode())
        except BaseException:
            if old:
                self.desktop.register(old)
            else:
                self.desktop.unregister()
            raise

    def _sweep(self, keep: VirtualEnvironment | None) -> None:
        """Also removes what a killed installer left. A window opened meanwhile keeps its files."""
        unused = [venv.folder for venv in self._venvs() if venv != keep and not venv.is_running()]
        for folder in [*unused, *self.desktop.root.glob(f"{_SCRATCH}*")]:
            shutil.rmtree(folder, ignore_errors=True)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        self.desktop.root.mkdir(parents=True, exist_ok=True)
        with (self.desktop.root / _LOCK).open("a") as file:
            try:
                _lock(file.fileno())
            except OSError as error:
                if isinstance(error, BlockingIOError | PermissionError):
                    raise SetUpError("Another installer is at work. Let it finish.") from None
                # Some network home folders cannot lock, which is no reason to refuse.
            if any(venv.is_running() for venv in self._venvs()):
                raise SetUpError("Confound Auditor is running. Close it, and try again.")
            yield


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _fill(
    venv: VirtualEnvironment, source: Path, torch: str, scratch: Path, online: bool
) -> list[str]:
    """Installs the release, and gives the names of its packages."""
    bundle = build_bundle(source, scratch / "bundle", torch) if online else Bundle.open(source)
    print(f"Installing into {venv.folder}", flush=True)
    bundle.install_into(venv)
    # The uninstaller must outlive the folder that was downloaded.
    copy_installer(source, venv.folder)
    packages = venv.packages()
    # Whoever runs pip here later, a plugin cannot replace a library that the audits rest on.
    pins = venv.folder / "release-versions.txt"
    pins.write_text("".join(f"{p.name}=={p.version}\n" for p in packages.values()))
    settings = venv.folder / ("pip.ini" if os.name == "nt" else "pip.conf")
    settings.write_text(f"[install]\nconstraint = {pins.as_uri()}\n")
    return sorted(packages)


def _examine(new: VirtualEnvironment, old: VirtualEnvironment | None) -> dict[str, str]:
    """The problems that remain. An upgrade may bring none that the old installation lacks."""
    print("Checking that it works.", flush=True)
    problems = _problems(new)
    if problems is None:
        raise SetUpError("The new installation does not start: its message is above.")
    if problems and old and (known := _problems(old)) is not None:
        fresh = [text for subject, text in problems.items() if subject not in known]
        if fresh:
            advice = "Add --without NAME to leave a plugin behind, or --force to upgrade anyway."
            raise SetUpError("\n".join(["The upgrade would break something.", *fresh, advice]))
    return problems


def _problems(venv: VirtualEnvironment) -> dict[str, str] | None:
    """What `auditor doctor` finds, by subject, or None if it cannot run."""
    command = venv.python("-m", "auditor", "doctor", "--json")
    try:
        results = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    except (OSError, ValueError):
        return None
    return {
        f"{r['topic']}/{r['subject']}": f"Problem with {r['subject']}: {r['detail']} {r['remedy']}"
        for r in results
        if r["status"] == "problem"
    }
