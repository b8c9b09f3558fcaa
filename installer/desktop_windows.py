"""The Start menu, PATH, "Open with" and the list of installed apps, all for this user alone.

Windows reads only a name's last ending, so the program is offered for TOML and claims nothing.
"""

import contextlib
import os
import subprocess
from pathlib import Path

import windows_shell
from desktop import NAME, SUMMARY, Desktop, icon, uninstaller, write_file
from virtual_environment import VirtualEnvironment

_STUDY = "ConfoundAuditor.Study"
_STUDY_KEY = rf"Software\Classes\{_STUDY}"
_OPEN_WITH = r"Software\Classes\.toml\OpenWithProgids"
_APP_KEY = r"Software\Microsoft\Windows\CurrentVersion\Uninstall\ConfoundAuditor"


class WindowsDesktop(Desktop):
    @property
    def root(self) -> Path:
        # Short, since a path may have 260 characters and torch's own take 171.
        return Path(os.environ["LOCALAPPDATA"], "ConfoundAuditor")

    @property
    def cache(self) -> Path:
        return Path(os.environ["LOCALAPPDATA"], "confound-auditor", "confound-auditor", "Cache")

    @property
    def commands(self) -> Path:
        return self.root / "bin"

    @property
    def shortcut(self) -> Path:
        return Path(os.environ["APPDATA"], "Microsoft/Windows/Start Menu/Programs", f"{NAME}.lnk")

    def register(self, venv: VirtualEnvironment) -> None:
        # pip's launcher holds the full path of its Python, so a copy works from anywhere.
        write_file(self.commands / "auditor.exe", venv.program("auditor").read_bytes())
        self.shortcut.parent.mkdir(parents=True, exist_ok=True)
        # After a failed upgrade, `venv` may be of a release that came without pylnk3.
        others = map(VirtualEnvironment, self.root.glob("env-*"))
        tools = next((each for each in (venv, *others) if "pylnk3" in each.packages()), venv)
        windows_shell.write_shortcut(
            self.shortcut, venv.program("pythonw"), _window(venv), icon(venv, "ico"), SUMMARY, tools
        )
        for key, values in registry_values(venv).items():
            windows_shell.set_values(key, values)
        windows_shell.edit_path(lambda path: with_folder(path, self.commands))
        windows_shell.announce()

    def unregister(self) -> None:
        windows_shell.edit_path(lambda path: without_folder(path, self.commands))
        windows_shell.delete_value(_OPEN_WITH, _STUDY)
        for key in (_STUDY_KEY, _APP_KEY):
            windows_shell.delete_key(key)
        self.shortcut.unlink(missing_ok=True)
        (self.commands / "auditor.exe").unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.commands.rmdir()
        windows_shell.announce()

    def directions(self) -> list[str]:
        return [
            f'Open {NAME} from the Start menu, or choose it under "Open with" on a study.',
            "In a new terminal, run auditor",
            "To remove it, find it under Installed apps in Settings.",
        ]


def registry_values(venv: VirtualEnvironment) -> dict[str, dict[str, str]]:
    """By key under HKEY_CURRENT_USER, then by name. The empty name is a key's default value."""
    picture = str(icon(venv, "ico"))
    return {
        _STUDY_KEY: {"": f"{NAME} study"},
        rf"{_STUDY_KEY}\Application": {"ApplicationName": NAME, "ApplicationIcon": picture},
        rf"{_STUDY_KEY}\DefaultIcon": {"": picture},
        rf"{_STUDY_KEY}\shell\open": {"FriendlyAppName": NAME},
        rf"{_STUDY_KEY}\shell\open\command": {
            "": f'"{venv.program("pythonw")}" {_window(venv)} "%1"'
        },
        _OPEN_WITH: {_STUDY: ""},
        _APP_KEY: {
            "DisplayName": NAME,
            "DisplayVersion": venv.packages()["confound_auditor"].version,
            "DisplayIcon": picture,
            "UninstallString": subprocess.list2cmdline([*uninstaller(venv), "--pause"]),
        },
    }


def _window(venv: VirtualEnvironment) -> str:
    """pythonw's arguments."""
    return f'-I "{venv.folder / "installer" / "open_window.py"}"'


def with_folder(path: str, folder: Path) -> str:
    if without_folder(path, folder) != path:
        return path
    return f"{path};{folder}" if path else str(folder)


def without_folder(path: str, folder: Path) -> str:
    """The other entries stay exactly as they were written."""
    ours = str(folder).casefold()
    return ";".join(entry for entry in path.split(";") if entry.rstrip("\\").casefold() != ours)
