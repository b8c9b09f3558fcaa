"""A saved report goes to strangers, so it names no folder above or beside its own."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from auditor.api import Recipe, Report, Section
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study, input_files, is_path_setting, known_parts, with_paths
from auditor.engine.study.command_line import command_parts, path_within
from auditor.engine.study.study_file import portable_text

# The folders of a full path, in either style, as an exception's message may quote it.
_FOLDERS = re.compile(r"""(?<![^\s'"(=])(?:[A-Za-z]:)?(?:[\\/]+[^\s\\/'"][^\\/\n'"]*)+[\\/]+""")


def shareable(report: Report, study: Study | None, folder: Path, registry: Registry) -> Report:
    """As it should be saved in `folder`, with a recipe if `study` can repeat it."""
    changes: dict[str, Any] = {"sections": tuple(map(_without_folders, report.sections))}
    if study and study.data.files and not report.provenance.in_memory:
        changes["recipe"] = _recipe(report, study, folder, registry)
    return report.model_copy(update=changes)


def bare_if_path(setting: Any) -> Any:
    """A plugin may take a path in a setting of any name."""
    if isinstance(setting, list | tuple):
        return [bare_if_path(each) for each in setting]
    if not isinstance(setting, str | Path):
        return setting
    path = Path(setting)
    return path.name if path.anchor or {"..", "~"} & set(path.parts[:-1]) else setting


def _without_folders(section: Section) -> Section:
    findings = tuple(
        finding.model_copy(update={"message": _FOLDERS.sub("", finding.message)})
        if finding.outcome == "failed"
        else finding
        for finding in section.findings
    )
    return section.model_copy(update={"findings": findings})


def _recipe(report: Report, study: Study, folder: Path, registry: Registry) -> Recipe:
    tables = study.data.files
    # Tables of one name become environments named by their folders, which the report shows anyway.
    alike = len({Path(file.name.removesuffix(".gz")).stem for file in tables}) < len(tables)

    def shown(path: Path) -> Path:
        plain = Path(os.path.normpath(path))
        last = plain.parts[-2:] if alike and path in tables else plain.parts[-1:]
        return path_within(path, folder) or Path(*last)

    settings = {
        id: {k: v if is_path_setting(k) else bare_if_path(v) for k, v in values.items()}
        for id, values in study.settings.items()
    }
    # A filter may list people, whose ids the report has withheld.
    roles = study.roles.model_copy(update={"where": report.provenance.roles.where})
    study = study.model_copy(update={"settings": settings, "roles": roles})
    # These are the hashes as audited. The files may have changed since.
    names = Counter(file.name for file in report.provenance.data)
    audited = {file.name: file.sha256 for file in report.provenance.data if names[file.name] == 1}
    hashes = {
        (shown(file).parent / os.path.relpath(part, file.parent)).as_posix(): audited[part.name]
        for file in input_files(study)
        for part in known_parts(file, registry)
        if part.name in audited
    }
    text = portable_text(with_paths(study, shown), hashes)
    return Recipe(study=text, command=tuple(command_parts(study, shown)))
