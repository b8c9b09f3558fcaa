"""The one path from a study to a report, for the window, the command line and Python alike."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from auditor.api import FitRequest, Ints, Matching, ModelOutput, Predictions, Report, Table
from auditor.engine.audit import plan
from auditor.engine.audit.jobs import Prepared, PrepareJob
from auditor.engine.audit.provenance import make_provenance
from auditor.engine.audit.schedule import Schedule
from auditor.engine.plugins.builds import software_stamp
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.results_cache import ResultsCache
from auditor.engine.running.runner import Progress, Runner
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study


@dataclass(frozen=True)
class Audit:
    """The report, and the row-level results that must stay out of it."""

    report: Report
    row: Ints
    """Each used row's position among the input's data rows."""
    classes: tuple[str, ...]
    predictions: dict[FitRequest, Predictions]
    matching: Matching | None


def run_audit(
    study: Study,
    registry: Registry,
    workers: Workers,
    *,
    table: Table | None = None,
    live: dict[str, ModelOutput] | None = None,
    fit_all: bool = False,
    fresh: bool = False,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
) -> Audit:
    """Blocks until the audit is done. Raises `InputError`, or `Cancelled` once `cancel` is set.

    `table` stands in for the study's files, and `live` holds the outputs of models that only the
    caller can run. With `fit_all`, every method is fitted even if no check asks for it. With
    `fresh`, no earlier result is reused.
    """
    software = software_stamp(registry)
    workers.keep_only_if_running(software)
    with Runner(workers, progress, cancel) as runner:
        prepared, methods, checks, schedule = _prepare(study, registry, runner, table, live or {})
        runner.cache = ResultsCache(study, registry, prepared.digest, software, reuse=not fresh)
        schedule.plan(checks, methods, fit_all)
        schedule.run()
    provenance = make_provenance(study, registry, prepared, methods, checks, runner)
    notes = dict.fromkeys(map(prepared.gate.note, provenance.notes))
    provenance = provenance.model_copy(update={"notes": tuple(notes)})
    report = Report(provenance=provenance, sections=tuple(schedule.sections))
    data = prepared.binding.data
    return Audit(report, data.row, data.classes, schedule.predictions, prepared.table.matching)


@dataclass(frozen=True)
class Workload:
    methods: tuple[str, ...]
    checks: tuple[str, ...]
    fits: int


def count_work(
    study: Study, registry: Registry, workers: Workers, cancel: threading.Event | None = None
) -> Workload:
    """What an audit would do. It reads the data, and fits nothing."""
    with Runner(workers, cancel=cancel) as runner:
        _, methods, checks, schedule = _prepare(study, registry, runner, None, {})
        fits = schedule.plan(checks, methods, fit_all=False)
    return Workload(methods, tuple(check.plugin.id for check in checks if not check.unmet), fits)


def _prepare(
    study: Study,
    registry: Registry,
    runner: Runner,
    table: Table | None,
    live: dict[str, ModelOutput],
) -> tuple[Prepared, tuple[str, ...], list[plan.PlannedCheck], Schedule]:
    plan.check_choices(study, registry)
    store = runner.folder / "dataset"
    runner.workers.warm_up()
    prepared: Prepared = runner.run_one(
        PrepareJob(study=study, label="Reading the data", store=store, table=table, live=live)
    )
    runner.workers.make_room_for(prepared.input_bytes)
    methods = plan.choose_methods(study, prepared.outline, registry)
    checks = plan.choose_checks(study, prepared.outline, registry)
    return prepared, methods, checks, Schedule(study, registry, runner, store, prepared)
