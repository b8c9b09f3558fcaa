"""Writes a new plugin's package from the templates."""

import re
import shutil
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from auditor.api import API_VERSION, InputError
from auditor.engine.files import explaining_os_errors
from auditor.engine.plugins.registry import KINDS, Registry

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
_LONGEST = 40
_USAGE = {
    "loader": "auditor run visits.jsonl --target COL",
    "transform": "auditor run visits.csv --target COL --transform $id",
    "method": "auditor run visits.csv --target COL --method $id --out report.pdf",
    "backbone": "auditor run visits.csv --target COL --method refit --set refit.backbone=$id",
    "estimator": "auditor run visits.csv --target COL --environment COL --estimator $id",
    "check": "auditor run visits.csv --target COL --environment COL --check $id",
    "remedy": "auditor run visits.csv --target COL --prediction COL --remedy $id",
    "exporter": "auditor example --out report.txt",
}


def write_package(name: str, kind: str, parent: Path, registry: Registry) -> Path:
    """Makes the folder `name` in `parent`, whole or not at all. `name` becomes the plugin's id."""
    if kind not in KINDS:
        raise InputError(f'There is no kind "{kind}". Choose one of {", ".join(KINDS)}.')
    if not _NAME.fullmatch(name) or len(name) > _LONGEST:
        raise InputError(
            f'A plugin cannot be named "{name}". Start with a letter, and use at most {_LONGEST} '
            'letters and digits, with single hyphens or underscores between them: "random-forest".'
        )
    folder = parent / name
    if folder.exists() or folder.is_symlink():
        raise InputError(f'"{folder}" already exists. Choose another name, or move it away.')
    contents = _contents(name, kind, registry)
    with explaining_os_errors(f'Cannot write "{folder}"'):
        folder.mkdir()
        try:
            for path, text in contents.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text, encoding="utf-8")
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    return folder


def _contents(name: str, kind: str, registry: Registry) -> dict[str, str]:
    words = re.split("[-_]", name)
    # With the prefix, a plugin that is named after a library neither hides nor replaces it.
    module = "auditor_" + "_".join(words).lower().removeprefix("auditor_")
    if find_spec(module) or any((e.kind, e.plugin.id) == (kind, name) for e in registry.entries):
        raise InputError(f'The name "{name}" is taken by what is installed. Choose another.')
    fields = {
        "id": name,
        "kind": kind,
        "Kind": kind.capitalize(),
        "Name": "".join(word[0].upper() + word[1:] for word in words),
        "title": name[0].upper() + " ".join(words)[1:],
        "module": module,
        "package": module.replace("_", "-"),
        "api": API_VERSION,
        "usage": Template(_USAGE[kind]).substitute(id=name),
    }
    sources = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"src/{module}/__init__.py": f"{kind}.py",
        f"tests/test_{module}.py": "test_loader.py" if kind == "loader" else "test.py",
    }
    templates = files("auditor_resources") / "plugin_templates"
    return {
        path: Template((templates / f"{source}.in").read_text(encoding="utf-8")).substitute(fields)
        for path, source in sources.items()
    }
