"""What each system's desktop is given, and the commands that Linux and macOS share."""

import os
import shlex
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from open_window import ADVICE
from virtual_environment import VirtualEnvironment

NAME = "Confound Auditor"
SUMMARY = "Check whether a model will hold up in another hospital, scanner or population"
IDENTIFIER = "confound-auditor"
_SIGNATURE = f"# Written by the installer of {NAME}."
# With no terminal, a failure would show nothing. 129, 130 and 143 mean that it was told to end.
_OPEN_WINDOW = """[ $# = 0 ] || set -- open -- "$1"
(umask 077; : > {log})
{auditor} "$@" 2>> {log}
case $? in 0 | 129 | 130 | 143) exit ;; esac
printf '\\n%s\\n' {advice} >> {log}
exec {show} {log}"""


class Desktop(ABC):
    @property
    @abstractmethod
    def root(self) -> Path:
        """The folder of the environments."""

    @property
    @abstractmethod
    def cache(self) -> Path:
        """The program's default cache, where platformdirs puts it."""

    @abstractmethod
    def register(self, venv: VirtualEnvironment) -> None:
        """Points the command, the menu entry and study files at `venv`."""

    @abstractmethod
    def unregister(self) -> None:
        """Undoes `register`, or any part of it."""

    @abstractmethod
    def directions(self) -> list[str]:
        """How to start and to remove the program."""


class UnixDesktop(Desktop):
    show_text: ClassVar[str]
    """The command that opens a text file on the desktop."""

    @property
    def commands(self) -> Path:
        return Path.home() / ".local" / "bin"

    @property
    def opener(self) -> Path:
        """A script that opens the window, on a file if it is given one."""
        return self.root / "open-window"

    @property
    def launch_log(self) -> Path:
        return self.root / "launch.txt"

    def register(self, venv: VirtualEnvironment) -> None:
        auditor = shlex.join(venv.python("-m", "auditor"))
        scripts = {
            self.commands / "auditor": f'exec {auditor} "$@"',
            self.commands / "auditor-uninstall": f'exec {shlex.join(uninstaller(venv))} "$@"',
            self.opener: _OPEN_WINDOW.format(
                auditor=auditor,
                log=shlex.quote(str(self.launch_log)),
                advice=shlex.quote(ADVICE),
                show=self.show_text,
            ),
        }
        for path, body in scripts.items():
            if not _is_foreign(path):
                write_file(path, os.fsencode(f"#!/bin/sh\n{_SIGNATURE}\n{body}\n"), mode=0o755)
            else:
                print(f'"{path}" belongs to another program, so it stays. In its place, run')
                print("   ", body.removeprefix("exec ").removesuffix(' "$@"'))

    def unregister(self) -> None:
        for path in (self.commands / "auditor", self.commands / "auditor-uninstall", self.opener):
            if not _is_foreign(path):
                path.unlink(missing_ok=True)
        self.launch_log.unlink(missing_ok=True)

    def directions(self) -> list[str]:
        on_path = self.commands in map(Path, os.get_exec_path())
        auditor, uninstall = (
            name if on_path else shlex.quote(str(self.commands / name))
            for name in ("auditor", "auditor-uninstall")
        )
        lines = [f"In a terminal, run {auditor}", f"To remove it, run {uninstall}"]
        if not on_path:
            lines.append(f"To type only `auditor`, put {self.commands} on PATH.")
        return lines


def uninstaller(venv: VirtualEnvironment) -> list[str]:
    """A command. It uses the system's Python, since the environment's is about to be deleted."""
    python = getattr(sys, "_base_executable", sys.executable)
    return [python, "-E", str(venv.folder / "installer" / "bootstrap.py"), "uninstall"]


def icon(venv: VirtualEnvironment, suffix: str) -> Path:
    return venv.site_packages[0] / "auditor_resources" / "icons" / f"icon.{suffix}"


def write_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Either the whole new file is there afterwards, or the old one still is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    draft.chmod(mode)
    draft.replace(path)


def _is_foreign(path: Path) -> bool:
    if path.is_symlink() or path.is_dir():
        return True
    return path.exists() and _SIGNATURE.encode() not in path.read_bytes()
