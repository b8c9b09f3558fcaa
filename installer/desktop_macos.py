"""An application in ~/Applications.

Finder hands over a file as an Apple event, which a shell script cannot receive, so the application
is an AppleScript applet. macOS reads only a name's last ending, so it is an alternative for TOML.
"""

import plistlib
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from desktop import IDENTIFIER, NAME, UnixDesktop, icon
from virtual_environment import SetUpError, VirtualEnvironment


class MacDesktop(UnixDesktop):
    show_text = "open -t"

    @property
    def root(self) -> Path:
        return Path.home() / "Library" / "Application Support" / IDENTIFIER / "program"

    @property
    def cache(self) -> Path:
        return Path.home() / "Library" / "Caches" / IDENTIFIER

    @property
    def application(self) -> Path:
        return Path.home() / "Applications" / f"{NAME}.app"

    def register(self, venv: VirtualEnvironment) -> None:
        with tempfile.TemporaryDirectory(dir=self.root) as scratch:
            draft = Path(scratch, self.application.name)
            _run("osacompile", "-o", draft, "-e", applet_script(self.opener))
            shutil.copy(icon(venv, "icns"), draft / "Contents" / "Resources" / "auditor.icns")
            plist = draft / "Contents" / "Info.plist"
            version = venv.packages()["confound_auditor"].version
            plist.write_bytes(
                plistlib.dumps(described(plistlib.loads(plist.read_bytes()), version))
            )
            # The edits broke the applet's signature, and Apple silicon runs nothing unsigned.
            _run("codesign", "--force", "--sign", "-", draft)
            self.application.parent.mkdir(exist_ok=True)
            shutil.rmtree(self.application, ignore_errors=True)
            shutil.move(draft, self.application)
        super().register(venv)

    def unregister(self) -> None:
        super().unregister()
        shutil.rmtree(self.application, ignore_errors=True)

    def directions(self) -> list[str]:
        return [
            f'Open "{self.application}", or choose Open With ▸ {NAME} on a study.',
            *super().directions(),
        ]


def applet_script(opener: Path) -> str:
    command = f"cd; {shlex.quote(str(opener))} ".replace("\\", "\\\\").replace('"', '\\"')
    # Without this the applet would wait, unresponsive, until the window closed.
    detach = '" >/dev/null 2>&1 &"'
    return f"""on run
    do shell script "{command}" & {detach}
end run
on open studies
    repeat with study in studies
        do shell script "{command}" & quoted form of POSIX path of study & {detach}
    end repeat
end open
"""


def described(applet: dict[str, Any], version: str) -> dict[str, Any]:
    """The applet's Info.plist, with our name, icon and kind of file."""
    study = {
        "CFBundleTypeName": f"{NAME} study",
        "CFBundleTypeExtensions": ["toml"],
        "CFBundleTypeRole": "Editor",
        "LSHandlerRank": "Alternate",
    }
    # That key names the applet's stock icon, which would win over ours.
    return {key: value for key, value in applet.items() if key != "CFBundleIconName"} | {
        "CFBundleName": NAME,
        "CFBundleIdentifier": f"local.{IDENTIFIER}",
        "CFBundleShortVersionString": version,
        "CFBundleIconFile": "auditor",
        "CFBundleDocumentTypes": [study],
    }


def _run(*command: str | Path) -> None:
    if subprocess.call(command):
        raise SetUpError(f"{command[0]} could not make the application: its message is above.")
