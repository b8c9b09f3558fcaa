"""Recovers the study in a saved report, so that it can be run again."""

from pathlib import Path
from typing import Any

from auditor.api import InputError, Report, format_names
from auditor.engine.audit.plan import default_checks
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study, revise, setting_files
from auditor.engine.study.study_file import parse_study


def attached_study(report: Report, path: Path) -> Study:
    """The study of the report that was read from `path`. No file that it names is touched."""
    if in_memory := report.provenance.in_memory:
        raise InputError(
            f'The audit in "{path.name}" cannot be run again from the report: it used '
            f"{' and '.join(in_memory)}, which only its author's Python program held. Run that "
            "program again, or audit a saved table and model file."
        )
    if report.recipe is None:
        raise InputError(
            f'"{path.name}" holds no study, so it cannot be run again. Ask its author for the '
            "study file, or for a report exported straight after the audit."
        )
    return parse_study(report.recipe.study, path)


def study_to_repeat(report: Report, path: Path, moved: dict[str, Any]) -> Study:
    """With every file found. `moved` replaces choices, as in `revise`."""
    study = _with_example_data(attached_study(report, path))
    for name, option, files in (
        ("files", "--data", study.data.files),
        ("join", "--join", study.data.join),
        ("models", "--model", study.models),
    ):
        if name in moved and len(moved[name]) != len(files):
            names = format_names(file.name for file in files) or "no such file"
            raise InputError(f"The audit read {names}. Give {option} once for each, in that order.")
    # A check that was installed since would take a share of the 5%, and so change the outcomes.
    study = revise(study, moved | {"checks": _checks(report)})
    for remedy, files in (
        ("--data FILE", study.data.files),
        ("--images DIR", tuple(filter(None, [study.data.images]))),
        ("--join FILE", study.data.join),
        ("--model FILE", study.models),
        ("--set ID.OPTION=FILE", tuple(setting_files(study))),
    ):
        if missing := [str(file) for file in files if not file.exists()]:
            raise InputError(f"Cannot find {format_names(missing)}. Say where with {remedy}.")
    return study


def absent_checks(report: Report, path: Path, registry: Registry) -> list[str]:
    """Those that the study would run today, but that the report lacks."""
    study = attached_study(report, path)
    present = _checks(report)
    return [
        id for id in study.checks or default_checks(registry, study.preset) if id not in present
    ]


def absent_plugin_files(report: Report, registry: Registry) -> list[str]:
    """The names of those that the audit was given. A report never causes one to be loaded."""
    loaded = {status.origin.package for status in registry.statuses}
    return [n for n in report.provenance.versions if n.endswith(".py") and n not in loaded]


def _checks(report: Report) -> list[str]:
    shown = [section.check for section in report.sections if section.is_check]
    return list(dict.fromkeys([*shown, *report.provenance.checks]))


def _with_example_data(study: Study) -> Study:
    """An example's data lies inside the program, and is named after the example."""
    from auditor.tools.examples import EXAMPLES  # It loads scipy, which every command would await.

    source = study.data.images or next(iter(study.data.files), None)
    if source is None or not study.credit or source.stem not in EXAMPLES or source.exists():
        return study
    example = EXAMPLES[source.stem].study()
    if example.credit != study.credit:
        return study
    return revise(study, {"files": example.data.files, "images": example.data.images})
