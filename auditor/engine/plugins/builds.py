"""Identifies the software that is running, more finely than a version number does."""

import contextlib
import hashlib
import platform
import sys
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from auditor.engine.plugins.registry import Registry

# The libraries whose releases can change a number.
_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "xgboost", "xgboost-cpu", "torch")
# Code, and the templates of the PDF.
_SOURCES = ("*.py", "*.typ")


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def build_digests(registry: Registry) -> dict[str, str]:
    """Of each package's source. Neither its folder nor Windows' line endings change it."""
    digests = {}
    for package, files in _source_files(registry).items():
        digest = hashlib.sha256()
        for name, path in sorted(files.items()):
            digest.update(b"%b\0%b\0" % (name.encode(), path.read_bytes().replace(b"\r\n", b"\n")))
        digests[package] = digest.hexdigest()[:12]
    return digests


def software_stamp(registry: Registry) -> str:
    """Changes when a package is installed, or when an author edits a plugin's source."""
    edits = [
        (str(path), path.stat().st_size, path.stat().st_mtime_ns)
        for files in _source_files(registry).values()
        for path in files.values()
    ]
    installed = sorted(
        path.name for folder in sys.path for path in Path(folder).glob("*.dist-info")
    )
    versions = [(entry.plugin.id, entry.plugin.version) for entry in registry.entries]
    return hashlib.sha256(repr([edits, installed, versions, sys.version]).encode()).hexdigest()


def _source_files(registry: Registry) -> dict[str, dict[str, Path]]:
    """By the package that they are installed with, then by their path within it."""
    modules = {("confound-auditor", name) for name in ("auditor", "auditor_resources")}
    modules |= {(e.package, e.plugin.__module__.partition(".")[0]) for e in registry.entries}
    found: dict[str, dict[str, Path]] = {}
    for package, name in sorted(modules):
        module = import_module(name)
        folders = [Path(folder) for folder in getattr(module, "__path__", ())]
        files = {
            f"{name}/{path.relative_to(folder).as_posix()}": path
            for folder in folders
            for pattern in _SOURCES
            for path in sorted(folder.rglob(pattern))
        }
        if not folders:
            files = {name: Path(str(module.__file__))}
        found.setdefault(package, {}).update({n: p for n, p in files.items() if p.is_file()})
    return found
