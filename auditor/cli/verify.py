"""`auditor verify`: runs a report's study again, and says whether the results still match."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from auditor.cli.plugin_option import PluginFiles
from auditor.cli.run import Assignments, Device, Out, option

if TYPE_CHECKING:
    from auditor.tools.differences import Differences

_MISMATCH = 4
_MOST_LINES = 15


def verify(
    file: Annotated[Path, typer.Argument(metavar="REPORT", help="A PDF or JSON report.")],
    data: Annotated[
        list[Path] | None, option("--data", "FILE", "Where each table is now, in order. +")
    ] = None,
    images: Annotated[Path | None, option("--images", "DIR", "Where the scans are now.")] = None,
    models: Annotated[
        list[Path] | None, option("--model", "FILE", "Where each model file is now, in order. +")
    ] = None,
    assignments: Assignments = None,
    plugin_files: PluginFiles = None,
    device: Device = None,
    out: Out = None,
) -> None:
    """Run a report's audit again, and compare data, numbers and outcomes.

    Exits with status 4 if they differ. Options marked + may repeat.
    """
    from auditor.api import InputError, format_names
    from auditor.cli import auditing, terminal
    from auditor.cli.assignments import parse_assignments
    from auditor.engine.audit.run import run_audit
    from auditor.engine.files import check_writable
    from auditor.engine.plugins.registry import Registry
    from auditor.engine.reports.report_file import ExportFailed, load_report, save_report
    from auditor.engine.running.workers import open_workers
    from auditor.tools.differences import compare
    from auditor.tools.verification import absent_checks, absent_plugin_files, study_to_repeat

    registry = Registry()
    registry.require_files()
    saved = load_report(file, registry)
    if names := absent_plugin_files(saved, registry):
        terminal.say(
            f"The audit was run with the plugin file {format_names(names)}. If you trust its "
            "code, name it with --plugin FILE.py.",
            "bold",
            stderr=True,
        )
    settings = parse_assignments(assignments or [], registry)
    moved = {
        "files": data,
        "images": images,
        "models": models,
        "device": device,
        "settings": settings,
    }
    study = study_to_repeat(saved, file, {name: value for name, value in moved.items() if value})
    auditing.Outputs(tuple(out or ())).check(study, registry)
    for path in out or ():
        check_writable(path, [file])

    with open_workers() as workers, terminal.progress_bar() as progress:
        again = run_audit(study, registry, workers, fresh=True, progress=progress).report
    differences = compare(saved, again)
    _show(differences)
    if absent := absent_checks(saved, file, registry):
        terminal.say(f"The study would also run {format_names(absent)}, which the report lacks.")
    measures = sum(len(section.measures) for section in saved.sections)
    compared = f"{measures:,} measures and {len(saved.findings):,} findings"
    if differences.match:
        terminal.say(f"Match: the data is the same, and so are all {compared}.", "bold")
    else:
        terminal.say(f"Mismatch: the audit did not repeat the report ({compared}).", "bold red")
    if file.suffix.lower() == ".pdf":
        terminal.say("This compares the results attached to the PDF, and not its printed pages.")
    for path in out or ():
        try:
            save_report(again, path, registry, study.settings, study)
        except ExportFailed as error:
            raise InputError(str(error)) from error
        terminal.say(f"Wrote {path}")
    raise typer.Exit(0 if differences.match else _MISMATCH)


def _show(differences: "Differences") -> None:
    from auditor.cli.terminal import say

    for name, lines in {
        "Data": differences.data,
        "Versions and settings": differences.setup,
        "Outcomes": differences.outcomes,
        "Numbers": differences.numbers,
        "Wording and layout": differences.wording,
    }.items():
        say(f"{name}: {'different' if lines else 'the same'}", "bold" if lines else "")
        for line in lines[:_MOST_LINES]:
            say(f"  {line}")
        if len(lines) > _MOST_LINES:
            say(f"  and {len(lines) - _MOST_LINES:,} more")
