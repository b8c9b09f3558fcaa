"""Finds out whether the window can open, and which system libraries Qt lacks."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from auditor.engine.running.probes import ProbeError, probe
from auditor.tools.diagnosis import REINSTALL, Diagnosis

_TOPIC = "Window"
_START = """
from PySide6.QtCore import qVersion
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QApplication
app = QApplication(["auditor"])
answer = [qVersion(), app.platformName(), len(QFontDatabase.families())]
"""
_GLIB = ("libglib-2.0.so.0", "libgthread-2.0.so.0")


def is_headless() -> bool:
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return sys.platform == "linux" and not any(map(os.environ.get, displays))


def examine_qt() -> list[Diagnosis]:
    headless = is_headless()
    missing = missing_libraries() if sys.platform == "linux" else []
    found = []
    if headless:
        detail = "There is none, so the window cannot open here."
        remedy = "Use `auditor run`, which needs none, or connect with `ssh -X`."
        found.append(Diagnosis(_TOPIC, "display", "note", detail, remedy))
    try:
        version, plugin, fonts = probe(_START, {"QT_QPA_PLATFORM": "offscreen"} if headless else {})
        fault = ""
    except ProbeError as error:
        fault = str(error)
    # A server needs no Qt, and Wayland none of the libraries for X11.
    stops_window = bool(fault) and not headless
    if missing:
        detail, remedy = f"Qt lacks {', '.join(missing)}.", install_command(missing)
        found.append(
            Diagnosis(_TOPIC, "libraries", "problem" if stops_window else "note", detail, remedy)
        )
    elif fault:
        remedy = (
            "Check that DISPLAY names a screen that you may use, and unset QT_QPA_PLATFORM and "
            f"QT_PLUGIN_PATH. Otherwise: {REINSTALL.format('--force-reinstall PySide6-Essentials')}"
        )
        detail = f"It does not start. {fault}"
        found.append(Diagnosis(_TOPIC, "Qt", "problem" if stops_window else "note", detail, remedy))
    if not fault:
        found.append(Diagnosis(_TOPIC, "Qt", "ok", f"{version}, with the platform plugin {plugin}"))
        # Off screen, Qt sees no fonts on Windows however many there are.
        if not fonts and plugin != "offscreen":
            remedy = "Install a font, such as the package fonts-dejavu-core."
            found.append(Diagnosis(_TOPIC, "fonts", "problem", "Qt finds none.", remedy))
    return found


def missing_libraries() -> list[str]:
    """What the loader cannot find for Qt's widgets and its X11 plugin."""
    package = find_spec("PySide6")
    if not (package and package.origin and shutil.which("ldd")):
        return []
    qt = Path(package.origin).parent / "Qt"
    files = [qt / "lib" / "libQt6Widgets.so.6", qt / "plugins" / "platforms" / "libqxcb.so"]
    listing = subprocess.run(["ldd", *files], capture_output=True, env=os.environ | {"LC_ALL": "C"})
    return sorted(set(re.findall(r"(\S+) => not found", os.fsdecode(listing.stdout))))


def install_command(libraries: list[str]) -> str:
    if shutil.which("apt-get"):
        return f"Run: sudo apt-get install {' '.join(sorted(set(map(debian_name, libraries))))}"
    for manager in filter(shutil.which, ("dnf", "zypper")):
        return f"Run: sudo {manager} install {shlex.join(f'{x}()(64bit)' for x in libraries)}"
    return "Install the packages that hold them with your system's package manager."


def debian_name(library: str) -> str:
    """Debian names a package after the library's file: libxcb-cursor.so.0 is libxcb-cursor0."""
    if library in _GLIB:
        return "libglib2.0-0"
    name, _, version = library.lower().partition(".so.")
    return f"{name}-{version}" if name[-1].isdigit() else name + version
