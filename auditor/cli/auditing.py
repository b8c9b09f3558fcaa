"""Runs an audit in the terminal and writes its files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from auditor.api import InputError, Report
from auditor.cli import terminal
from auditor.engine.audit.run import count_work, run_audit
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.files import check_distinct, check_writable, write_atomically
from auditor.engine.plugins.registry import Registry
from auditor.engine.reports.predictions_file import save_predictions
from auditor.engine.reports.report_file import ExportFailed, exporter_for, rescue, save_report
from auditor.engine.running.workers import open_workers
from auditor.engine.study import Study, input_parts
from auditor.engine.study.study_file import save_study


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


def show_workload(study: Study, registry: Registry) -> None:
    with open_workers() as workers:
        work = count_work(study, registry, workers)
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
) -> int:
    """2 if a file could not be written, 1 if a plugin failed, 3 for a concern, and otherwise 0."""
    outputs.check(study, registry)
    with open_workers(scheduler) as workers, terminal.progress_bar() as progress:
        if outputs.model:
            model = fit_final_model(study, registry, workers, progress)
        fit_all = outputs.predictions is not None
        audit = run_audit(study, registry, workers, fit_all=fit_all, fresh=fresh, progress=progress)
    report = audit.report
    writers: dict[Path, Callable[[Path], None]] = {
        path: partial(save_report, report, registry=registry, settings=study.settings, study=study)
        for path in outputs.reports
    }
    if outputs.predictions:
        writers[outputs.predictions] = partial(save_predictions, audit)
    if outputs.model:
        writers[outputs.model] = partial(write_atomically, content=model.to_bytes())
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
    terminal.show_report(report, audit.matching)
    for path in writers:
        if path in problems:
            terminal.complain(str(problems[path]))
        else:
            terminal.say(f"Wrote {path}")
    if outputs.model:
        for note in model.notes:
            terminal.say(note, "bold")
    if rescued:
        terminal.say(rescued)

    outcomes = {finding.outcome for finding in report.findings}
    if any(isinstance(problem, InputError) for problem in problems.values()):
        return 2
    if problems or "failed" in outcomes:
        return 1
    return 3 if "concern" in outcomes else 0


def _rescue(
    report: Report, study: Study, registry: Registry, unwritten: dict[str, Callable[[Path], None]]
) -> str:
    """Put the results somewhere else, and return what to tell the user."""
    try:
        path = rescue(report, study, registry, unwritten)
    except InputError as error:
        return f"Not everything could be kept elsewhere either. {error}"
    beside = ", ".join(sorted(file.name for file in path.parent.iterdir() if file != path))
    return f"Nothing is lost: the report is also in {path}\nBeside it: {beside or 'nothing'}"
