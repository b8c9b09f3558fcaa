"""The menu entry, the icon and the type of study files, as freedesktop.org specifies them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from desktop import IDENTIFIER, NAME, SUMMARY, UnixDesktop, icon, write_file
from virtual_environment import VirtualEnvironment

STUDY_TYPE = "application/x-confound-auditor-study"
# The longest pattern that matches wins, so other TOML files keep their type and their editor.
_MIME = f"""<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="{STUDY_TYPE}">
    <comment>{NAME} study</comment>
    <sub-class-of type="text/plain"/>
    <icon name="{IDENTIFIER}"/>
    <glob pattern="*.audit.toml"/>
  </mime-type>
</mime-info>
"""
_ENTRY = f"applications/{IDENTIFIER}.desktop"
_TYPE = f"mime/packages/{IDENTIFIER}.xml"
_ICONS = {
    "png": f"icons/hicolor/256x256/apps/{IDENTIFIER}.png",
    "svg": f"icons/hicolor/scalable/apps/{IDENTIFIER}.svg",
}


class LinuxDesktop(UnixDesktop):
    show_text = "xdg-open"

    @property
    def data(self) -> Path:
        return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")

    @property
    def root(self) -> Path:
        return self.data / IDENTIFIER / "program"

    @property
    def cache(self) -> Path:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / IDENTIFIER

    def register(self, venv: VirtualEnvironment) -> None:
        super().register(venv)
        for suffix, place in _ICONS.items():
            write_file(self.data / place, icon(venv, suffix).read_bytes())
        write_file(self.data / _TYPE, _MIME.encode())
        write_file(self.data / _ENTRY, os.fsencode(menu_entry(self.opener)))
        self._refresh()

    def unregister(self) -> None:
        super().unregister()
        for place in (_ENTRY, _TYPE, *_ICONS.values()):
            (self.data / place).unlink(missing_ok=True)
        self._refresh()

    def directions(self) -> list[str]:
        return [
            f"Open {NAME} from the applications menu, or double-click a study named *.audit.toml.",
            *super().directions(),
        ]

    def _refresh(self) -> None:
        tools = {"update-mime-database": "mime", "update-desktop-database": "applications"}
        for tool, folder in tools.items():
            # A machine without them has no desktop to tell.
            if shutil.which(tool) and (self.data / folder).is_dir():
                subprocess.run([tool, self.data / folder], capture_output=True)
        if (theme := self.data / "icons" / "hicolor").is_dir():
            # Desktops look for new icons when this folder's date changes.
            theme.touch()


def menu_entry(opener: Path) -> str:
    # A path is escaped once as an argument and again as a string, and "%" starts a field code.
    # GLib looks for the program before it undoes "%%", so the program is the shell.
    argument = re.sub(r'["`$\\]', r"\\\g<0>", str(opener))
    argument = argument.replace("\\", "\\\\").replace("%", "%%")
    return f"""[Desktop Entry]
Type=Application
Name={NAME}
Comment={SUMMARY}
Exec=/bin/sh "{argument}" %f
Icon={IDENTIFIER}
Terminal=false
Categories=Science;DataVisualization;
MimeType={STUDY_TYPE};
StartupWMClass={IDENTIFIER}
"""
