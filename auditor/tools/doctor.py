"""Examines the installation: versions, devices, Qt and plugins."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement

from auditor.engine.running.probes import ProbeError, is_headless, probe

Status = Literal["ok", "note", "problem"]
_OURS = "confound-auditor"
_REINSTALL = "Run the installer again, or in your own environment run `pip install {}`."
_GLIB = ("libglib-2.0.so.0", "libgthread-2.0.so.0")
# The compiled libraries, by module. Torch and xgboost cannot share a process on macOS.
_COMPILED = {
    "numpy": "numpy",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
    "python_calamine": "python-calamine",
    "scipy.linalg": "scipy",
    "sklearn": "scikit-learn",
    "xgboost": "xgboost" if sys.platform == "darwin" else "xgboost-cpu",
    "matplotlib": "matplotlib",
    "typst": "typst",
    "safetensors": "safetensors",
    "zlib_ng.zlib_ng": "zlib-ng",
    "onnxruntime": "onnxruntime",
}
_TORCH = """
import torch
from auditor.neural.devices import trial
answer = {"version": torch.__version__, "cuda_build": torch.version.cuda, "devices": {}}
names = {"cpu": "this processor"}
if torch.cuda.is_available():
    names["cuda"] = torch.cuda.get_device_name()
if torch.backends.mps.is_available():
    names["mps"] = "Apple's GPU"
for device, name in names.items():
    answer["devices"][device] = [name, trial(device) or ""]
"""
_QT = """
from PySide6.QtCore import qVersion
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QApplication
app = QApplication(["auditor"])
answer = [qVersion(), app.platformName(), len(QFontDatabase.families())]
"""
_PLUGINS = """
from collections import Counter
from importlib.metadata import entry_points
from auditor.engine.plugins.registry import Registry
registry = Registry()
answer = {
    "loaded": Counter(f"{entry.package} {entry.package_version}" for entry in registry.entries),
    "failures": registry.failures,
    "packages": {point.name: point.dist.name for point in entry_points(group="auditor")},
}
"""


@dataclass(frozen=True)
class Diagnosis:
    """What the doctor says about one thing."""

    topic: str
    subject: str
    status: Status
    """A problem stops something from working. A note is only worth knowing."""
    detail: str
    remedy: str = ""


def examine() -> list[Diagnosis]:
    parts = (examine_versions, examine_devices, examine_qt, examine_plugins)
    with ThreadPoolExecutor() as pool:
        return [diagnosis for found in pool.map(lambda part: part(), parts) for diagnosis in found]


def examine_versions() -> list[Diagnosis]:
    python = f"{platform.python_version()} at {sys.executable}"
    found = [
        Diagnosis("Versions", "Confound Auditor", "ok", metadata.version(_OURS)),
        Diagnosis("Versions", "Python", "ok", python),
        Diagnosis("Versions", "System", "ok", platform.platform()),
    ]
    wanted: dict[str, tuple[Requirement, str]] = {}
    for extra in ("", "onnx", "hub", "cluster"):
        for needed in map(Requirement, metadata.requires(_OURS) or []):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                wanted.setdefault(needed.name, (needed, extra))
    faults = _import_faults([m for m, name in _COMPILED.items() if _installed(name)])
    return found + [_library(*wanted[name], faults.get(name, "")) for name in wanted]


def examine_devices() -> list[Diagnosis]:
    try:
        torch = probe(_TORCH)
    except ProbeError as error:
        detail = f"It does not load, so no network can be trained. {error}"
        return [Diagnosis("Devices", "torch", "problem", detail, _repair("torch"))]
    found = []
    another_build = "run the installer again with --torch auto, which picks the build that fits."
    for device, (name, fault) in torch["devices"].items():
        if fault:
            remedy = f"Use --device cpu for now, and {another_build}"
            remedy = _repair("torch") if device == "cpu" else remedy
            found.append(Diagnosis("Devices", device, "problem", f"{name}: {fault}", remedy))
        else:
            found.append(Diagnosis("Devices", device, "ok", f"{name}, torch {torch['version']}"))
    if "cuda" not in torch["devices"] and shutil.which("nvidia-smi"):
        cause = "this build of torch is for the CPU only"
        if torch["cuda_build"]:
            cause = f"torch finds no card that it can use with CUDA {torch['cuda_build']}"
        detail = f"There is an NVIDIA driver, but {cause}. Audits run on the CPU."
        remedy = f"To use the card, update its driver and {another_build}"
        found.append(Diagnosis("Devices", "cuda", "note", detail, remedy))
    return found


def examine_plugins() -> list[Diagnosis]:
    try:
        plugins = probe(_PLUGINS)
    except ProbeError as error:
        remedy = "Mend any problem above. If there is none, remove the plugin that you added last."
        return [Diagnosis("Plugins", "loading", "problem", str(error), remedy)]
    found = [
        Diagnosis("Plugins", package, "ok", f"{count} loaded")
        for package, count in plugins["loaded"].items()
    ]
    for name, cause in plugins["failures"].items():
        package = plugins["packages"].get(name, name)
        remedy = (
            f'Upgrade the package "{package}", or remove it: '
            f'"{sys.executable}" -m pip uninstall {package}'
        )
        remedy = "Run the installer again." if package == _OURS else remedy
        found.append(Diagnosis("Plugins", name, "problem", cause, remedy))
    return found


def examine_qt() -> list[Diagnosis]:
    headless = is_headless()
    missing = missing_libraries() if sys.platform == "linux" else []
    found = []
    if headless:
        detail = "There is none, so the window cannot open here."
        remedy = "Use `auditor run`, which needs none, or connect with `ssh -X`."
        found.append(Diagnosis("Window", "display", "note", detail, remedy))
    try:
        version, plugin, fonts = probe(_QT, {"QT_QPA_PLATFORM": "offscreen"} if headless else {})
        fault = ""
    except ProbeError as error:
        fault = str(error)
    # A server needs no Qt, and Wayland none of the libraries for X11.
    status: Status = "problem" if fault and not headless else "note"
    if missing:
        detail, remedy = f"Qt lacks {', '.join(missing)}.", install_command(missing)
        found.append(Diagnosis("Window", "libraries", status, detail, remedy))
    elif fault:
        reinstall = _REINSTALL.format("--force-reinstall PySide6-Essentials")
        remedy = (
            "Check that DISPLAY names a screen that you may use, and unset QT_QPA_PLATFORM and "
            f"QT_PLUGIN_PATH. Otherwise: {reinstall}"
        )
        detail = f"It does not start. {fault}"
        found.append(Diagnosis("Window", "Qt", status, detail, remedy))
    if not fault:
        found.append(
            Diagnosis("Window", "Qt", "ok", f"{version}, with the platform plugin {plugin}")
        )
        # Off screen, Qt sees no fonts on Windows however many there are.
        if not fonts and plugin != "offscreen":
            remedy = "Install a font, such as the package fonts-dejavu-core."
            found.append(Diagnosis("Window", "fonts", "problem", "Qt finds none.", remedy))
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


def _library(needed: Requirement, extra: str, fault: str) -> Diagnosis:
    name, version = needed.name, _installed(needed.name)
    install = _REINSTALL.format(f'"{name}{needed.specifier}"')
    if version is None and extra:
        remedy = f'If you need it, add the package "{_OURS}[{extra}]".'
        return Diagnosis("Versions", name, "note", "Not installed. It is optional.", remedy)
    if version is None:
        return Diagnosis("Versions", name, "problem", "Not installed.", install)
    if not needed.specifier.contains(version, prereleases=True):
        detail = f"{version} is installed, and {needed.specifier} is needed."
        return Diagnosis("Versions", name, "problem", detail, install)
    if fault:
        openmp = sys.platform == "darwin" and "libomp" in fault
        remedy = "Install OpenMP: brew install libomp" if openmp else _repair(name)
        return Diagnosis("Versions", name, "problem", f"{version} does not load. {fault}", remedy)
    return Diagnosis("Versions", name, "ok", version)


def _import_faults(modules: list[str]) -> dict[str, str]:
    """By package. They are tried together, which is quick, and one by one only if that fails."""
    try:
        probe("".join(f"import {module}\n" for module in modules) + "answer = None")
    except ProbeError as error:
        if len(modules) == 1:
            return {_COMPILED[modules[0]]: str(error)}
        return {name: fault for m in modules for name, fault in _import_faults([m]).items()}
    return {}


def _installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _repair(package: str) -> str:
    version = _installed(package)
    remedy = _REINSTALL.format(
        f"--force-reinstall --no-deps {package}=={version}" if version else package
    )
    if sys.platform == "win32":
        return f"Install Microsoft's Visual C++ Redistributable if a DLL is missing. {remedy}"
    return remedy
