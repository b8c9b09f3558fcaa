"""A study as the `auditor run` command that repeats it."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from auditor.engine.files import located
from auditor.engine.plugins.origins import plugin_files
from auditor.engine.study import Study, with_paths

# Where a field's option is not simply its name.
_OPTIONS = {
    "bins": "bin",
    "confounders": "confounder",
    "covariates": "covariate",
    "predictions": "prediction",
    "subgroups": "subgroup",
    "transforms": "transform",
    "methods": "method",
    "models": "model",
    "checks": "check",
}
_PLAIN = re.compile(r"[\w./:=+-]+")
# What sh, cmd or PowerShell still acts on between double quotes.
_ACTIVE = re.compile(r'[$`"\\!%“”„\x00-\x1f]')


def command_for(study: Study, folder: Path) -> str:
    """One line, to be run in `folder`. Files outside that folder keep their full paths."""
    parts = command_parts(study, lambda path: path_within(path, folder) or path)
    return " ".join([*parts, "--out audit.pdf"])


def command_parts(study: Study, shown: Callable[[Path], Path]) -> Iterator[str]:
    """The program, each file, then each option with its value. `shown` rewrites each path."""
    study = with_paths(study, shown)
    yield "auditor run"
    for file in study.data.files:
        name = file.as_posix()
        yield _quoted(f"./{name}" if name.startswith("-") else name)
    chosen = study.model_dump(exclude_defaults=True, exclude={"credit": True, "data": {"files"}})
    settings = chosen.pop("settings", {})
    for name, value in (chosen.pop("data", {}) | chosen.pop("roles", {}) | chosen).items():
        for each in value if isinstance(value, tuple) else (value,):
            text = each.as_posix() if isinstance(each, Path) else str(each)
            yield f"--{_OPTIONS.get(name, name).replace('_', '-')} {_quoted(text)}"
    for id, values in settings.items():
        for name, value in values.items():
            if value is not None:
                yield f"--set {_quoted(f'{id}.{name}={_setting(value)}')}"
    for file in plugin_files():
        yield f"--plugin {_quoted(shown(file).as_posix())}"


def path_within(path: Path, folder: Path) -> Path | None:
    """Relative to `folder`, if it lies in or below it."""
    real, base = located(path), folder.resolve()
    return real.relative_to(base) if real.is_relative_to(base) else None


def _setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _quoted(text: str) -> str:
    """Alike for every shell where that can be, and otherwise for sh, or PowerShell on Windows."""
    if _PLAIN.fullmatch(text):
        return text
    if not _ACTIVE.search(text):
        return f'"{text}"'
    if os.name == "nt":
        return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
    return shlex.quote(text)
