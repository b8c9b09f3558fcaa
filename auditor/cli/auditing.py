"""Runs an audit, repeats one or applies a model in the terminal, and writes the files."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from auditor.api import InputError, Report, Roles, Source, format_names
from auditor.cli import terminal
from auditor.engine.audit.run import count_work, run_audit
from auditor.engine.deploy.choice import check_saving
from auditor.engine.deploy.deployment import apply_model
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.deploy.saved_models import load_model
from auditor.engine.files import check_distinct, check_writable, write_atomically
from auditor.engine.plugins.registry import Registry
from auditor.engine.reports.map_files import check_maps_folder, save_maps
from auditor.engine.reports.predictions_file import save_predictions
from auditor.engine.reports.report_file import (
    ExportFailed,
    comparison_exporter,
    exporter_for,
    load_report,
    preparing_exporters,
    rescue,
    save_comparison,
    save_report,
)
from auditor.engine.running.runner import open_workers
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study, input_parts, revise
from auditor.engine.study.study_file import data_problems, save_study, starting_study
from auditor.tools.comparison import compare_reports, file_names
from auditor.tools.comparison.models import Models
from auditor.tools.differences import compare
from auditor.tools.verification import absent_checks, absent_plugin_files, study_to_repeat


@dataclass(frozen=True)
class Outputs:
    reports: tuple[Path, ...] = ()
    predictions: Path | None = None
    study: Path | None = None
    model: Path | None = None

    def check(self, study: Study, registry: Registry) -> None:
        """Find before the run whatever would stop these files being written after it."""
        for path in self.reports:
            exporter_for(path, registry)
        suffixes = {".csv": self.predictions, ".toml": self.study, ".safetensors": self.model}
        for suffix, named in suffixes.items():
            if named and named.suffix.lower() != suffix:
                hint = " To audit a column, write --prediction." if suffix == ".csv" else ""
                raise InputError(f'The file name "{named.name}" should end with {suffix}.{hint}')
        paths = [path for path in (*self.reports, self.predictions, self.study, self.model) if path]
        check_distinct(paths)
        inputs = input_parts(study, registry)
        for path in paths:
            check_writable(path, inputs)


def load_plugins() -> Registry:
    registry = Registry()
    registry.require_files()
    return registry


def study_from(data: list[Path], options: dict[str, Any], registry: Registry) -> Study:
    """The study that these files start, with the choices among a command's `options`."""
    fields = {*Study.model_fields, *Roles.model_fields, *Source.model_fields} - {"data"}
    choices = {name: options[name] for name in fields if options.get(name) not in (None, [])}
    choices["settings"] = _parse_assignments(options["assignments"] or [], registry)
    study = revise(starting_study(data), choices)
    if data[0].suffix.lower() == ".toml":
        for problem in data_problems(data[0], registry):
            terminal.say(problem, "bold")
    return study


def _parse_assignments(assignments: list[str], registry: Registry) -> dict[str, dict[str, Any]]:
    """Read each `--set ID.OPTION=VALUE`."""
    settings: dict[str, dict[str, Any]] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        id, dot, name = key.strip().partition(".")
        if not (equals and dot):
            raise InputError(
                f'Cannot read --set "{assignment}". Write ID.OPTION=VALUE, such as xgboost.depth=3.'
            )
        if name in settings.setdefault(id, {}):
            raise InputError(f"--set {id}.{name} is given more than once. Give it once.")
        settings[id][name] = _typed(text, id, name, registry)
    return settings


def _typed(text: str, id: str, name: str, registry: Registry) -> Any:
    """The first reading that suits the field: as typed, as JSON, or as a list split at commas.

    If none does, the text is kept, and the engine's check of the settings explains why.
    """
    readings: list[Any] = [text]
    with contextlib.suppress(ValueError):
        readings.append(json.loads(text))
    readings.append(text.split(","))
    for entry in registry.entries:
        field = entry.plugin.settings_model().model_fields.get(name)
        if entry.plugin.id != id or field is None:
            continue
        adapter: TypeAdapter[Any] = TypeAdapter(cast(Any, field.annotation))
        for reading in readings:
            with contextlib.suppress(ValidationError):
                return adapter.dump_python(adapter.validate_python(reading), mode="json")
    return text


def show_workload(study: Study, registry: Registry) -> None:
    with open_workers() as workers:
        work = count_work(study, registry, workers)
    terminal.show_choices(study.transforms, study.roles)
    terminal.say(f"Methods: {', '.join(work.methods) or 'none'}")
    terminal.say(f"Checks: {', '.join(work.checks) or 'none'}")
    terminal.say(f"Fits: {work.fits:,}")


def audit_to_files(
    study: Study,
    registry: Registry,
    outputs: Outputs,
    *,
    scheduler: str | None = None,
    fresh: bool = False,
    details: bool = False,
) -> int:
    """2 if a file could not be written, 1 if a plugin failed, 3 for a concern, and otherwise 0."""
    outputs.check(study, registry)
    check_maps_folder(study)
    if outputs.model:
        check_saving(study, registry)
    reads_twice = outputs.model is not None
    with (
        open_workers(scheduler, reads_twice) as workers,
        terminal.progress_bar() as progress,
        preparing_exporters(outputs.reports, registry),
    ):
        fit_all = outputs.predictions is not None
        audit = run_audit(study, registry, workers, fit_all=fit_all, fresh=fresh, progress=progress)
        model, refusal = None, None
        try:
            if outputs.model:
                model = fit_final_model(study, registry, workers, progress, audit=audit)
        except InputError as error:
            # Which remedy is saved rests on the audit, whose results must not be lost for it.
            refusal = error
    report = audit.report
    writers: dict[Path, Callable[[Path], object]] = {
        path: partial(save_report, report, registry=registry, settings=study.settings, study=study)
        for path in outputs.reports
    }
    if outputs.predictions:
        writers[outputs.predictions] = partial(save_predictions, audit)
    if outputs.model and model:
        writers[outputs.model] = partial(write_atomically, content=model.to_bytes())
    if study.maps:
        writers[study.maps] = partial(save_maps, audit, inputs=input_parts(study, registry))
    if outputs.study:
        writers[outputs.study] = partial(save_study, study, registry=registry)

    # Files come first, so that a closed pipe or one bad file costs no other result.
    problems: dict[Path, Exception] = {}
    for path, write in writers.items():
        try:
            write(path)
        except (ExportFailed, InputError) as error:
            problems[path] = error
    rescued = None
    if problems:
        names = {outputs.predictions: "predictions.csv", outputs.model: "model.safetensors"}
        unwritten = {names[path]: writers[path] for path in problems if path in names}
        rescued = _rescue(report, study, registry, unwritten)
    terminal.show_report(report, audit.matching, details)
    for path in writers:
        if path in problems:
            terminal.complain(str(problems[path]))
        else:
            terminal.say(f"Wrote {path}")
    for note in model.notes if model else ():
        terminal.say(note, "bold")
    if refusal:
        terminal.complain(f"{outputs.model} was not written. {refusal}")
    if rescued:
        terminal.say(rescued)

    outcomes = {finding.outcome for finding in report.findings}
    if refusal or any(isinstance(problem, InputError) for problem in problems.values()):
        return 2
    if problems or "failed" in outcomes:
        return 1
    return 3 if "concern" in outcomes else 0


def _rescue(
    report: Report, study: Study, registry: Registry, unwritten: dict[str, Callable[[Path], Any]]
) -> str:
    """Put the results somewhere else, and return what to tell the user."""
    try:
        path = rescue(report, study, registry, unwritten)
    except InputError as error:
        return f"Not everything could be kept elsewhere either. {error}"
    beside = ", ".join(sorted(file.name for file in path.parent.iterdir() if file != path))
    return f"Nothing is lost: the report is also in {path}\nBeside it: {beside or 'nothing'}"


def verify_report(
    file: Path, moved: dict[str, Any], assignments: list[str], out: tuple[Path, ...]
) -> bool:
    """Whether its audit gives the same results again. `moved` says where its files are now."""
    registry = load_plugins()
    saved = load_report(file, registry)
    if names := absent_plugin_files(saved, registry):
        terminal.say(
            f"The audit was run with the plugin file {format_names(names)}. If you trust its "
            "code, name it with --plugin FILE.py.",
            "bold",
            stderr=True,
        )
    moved = moved | {"settings": _parse_assignments(assignments, registry)}
    study = study_to_repeat(saved, file, {name: value for name, value in moved.items() if value})
    Outputs(out).check(study, registry)
    for path in out:
        check_writable(path, [file])

    with open_workers() as workers, terminal.progress_bar() as progress:
        again = run_audit(study, registry, workers, fresh=True, progress=progress).report
    differences = compare(saved, again)
    terminal.show_choices(study.transforms, study.roles)
    terminal.show_differences(differences)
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
    for path in out:
        try:
            save_report(again, path, registry, study.settings, study)
        except ExportFailed as error:
            raise InputError(str(error)) from error
        terminal.say(f"Wrote {path}")
    return differences.match


def compare_files(
    old: Path, new: Path, models: Models, assignments: list[str], out: tuple[Path, ...]
) -> None:
    registry = load_plugins()
    settings = _parse_assignments(assignments, registry)
    registry.check_settings(settings)
    check_distinct(out)
    for path in out:
        comparison_exporter(path, registry)
        check_writable(path, [old, new])
    before, after = load_report(old, registry), load_report(new, registry)
    comparison = compare_reports(before, after, registry, file_names(old, new), models)
    for path in out:
        try:
            save_comparison(comparison, path, registry, settings)
        except ExportFailed as error:
            raise InputError(str(error)) from error
    terminal.show_comparison(comparison)
    for path in out:
        terminal.say(f"Wrote {path}")


def predict_to_file(model: Path, data: list[Path], options: dict[str, Any], out: Path) -> None:
    registry, saved = load_plugins(), load_model(model)
    study = study_from(data, options, registry)
    Outputs(predictions=out).check(study, registry)
    with Workers(keep_tables=False, most=1) as workers, terminal.progress_bar() as progress:
        applied = apply_model(saved, study, registry, workers, progress, out=out)
    for note in applied.notes:
        terminal.say(note, "dim")
    terminal.show_unmatched(applied.matching)
    for warning in applied.warnings:
        terminal.say(f"Warning: {warning}", "bold yellow")
    rest = f", and left {applied.blank:,} blank" if applied.blank else ""
    terminal.say(f"Wrote {applied.rows - applied.blank:,} predictions to {out}{rest}")
