"""The one path from a study to a report, for the window, the command line and Python alike."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from auditor.api import FitRequest, ModelOutput, Remedy, Report, Table
from auditor.api.answers import answered_models
from auditor.api.grouped_scores import GroupedScores
from auditor.engine.audit import external, plan
from auditor.engine.audit.advice import deferring
from auditor.engine.audit.answers import make_answers, qualified
from auditor.engine.audit.jobs import Prepared, PrepareJob
from auditor.engine.audit.kept_audit import KeptAudit
from auditor.engine.audit.mended_models import of_mended_model, with_remedy_used
from auditor.engine.audit.provenance import make_provenance
from auditor.engine.audit.result import Audit
from auditor.engine.audit.schedule import Schedule
from auditor.engine.audit.score_groups import GroupScoresJob
from auditor.engine.plugins.builds import software_stamp
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.jobs import Failure
from auditor.engine.running.results_cache import Key, ResultsCache
from auditor.engine.running.runner import Progress, Runner
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study

_STORE = "dataset"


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
        reading = PrepareJob(
            study=study, store=runner.folder / _STORE, table=table, live=live or {}
        )
        key = Key(f"audit {fit_all} {workers.are_local}", workers.device_for(reading))
        kept = None if table or live else KeptAudit(study, registry, software, key)
        if kept and not fresh and (audit := kept.get()):
            return audit
        schedule = _schedule(reading, registry, runner)
        digest = schedule.prepared.digest
        runner.cache = ResultsCache(study, registry, digest, software, reuse=not fresh)
        audit = _audit(study, registry, schedule, runner, fit_all)
        if kept and runner.repeatable:
            kept.put(audit)
    return audit


def _audit(
    study: Study, registry: Registry, schedule: Schedule, runner: Runner, fit_all: bool
) -> Audit:
    prepared, methods, checks = schedule.prepared, schedule.methods, schedule.checks
    sections = schedule.run(fit_all)
    scores = _grouped_scores(study, schedule, runner)
    maps = tuple(each for section in sections for each in section.maps)
    sections = tuple(section.model_copy(update={"maps": ()}) for section in sections)
    provenance = make_provenance(study, registry, prepared, methods, checks, runner)
    data, examiners = prepared.binding.data, plan.examiners(study, prepared.outline, registry)
    trained = [method for method in methods if FitRequest(method) in schedule.predictions]
    mended = {each.request.method: model for model, each in schedule.mended.items()}
    provenance = provenance.model_copy(update={"remedy": study.remedy, "mended": mended})
    sections = deferring(sections, (*data.supplied, *mended))
    if mended:
        sections = with_remedy_used(sections, mended, registry.get(Remedy, str(study.remedy)))
    roles, predictions = data.roles, schedule.predictions
    if data.external:
        roles = roles.model_copy(update={"holdout": ()})
        sections = tuple(map(external.section_as_ood, sections))
        predictions = {key: external.fits_as_ood(each) for key, each in predictions.items()}
    answers = make_answers(sections, examiners, roles, data.supplied, trained)
    for model in filter(schedule.mended.__contains__, answered_models(answers)):
        name = [schedule.mended[model].request.method]
        own = make_answers(sections, examiners, roles, name if data.supplied else [], name)
        about = model, str(study.remedy), sections, schedule.given_mended
        answers += tuple(of_mended_model(answer, *about) for answer in own)
    sections = qualified(sections, examiners)
    report = Report(provenance=provenance, answers=answers, sections=sections, scores=scores)
    matching = prepared.table.matching
    return Audit(report, data.row, data.classes, predictions, matching, maps)


def _grouped_scores(study: Study, schedule: Schedule, runner: Runner) -> tuple[GroupedScores, ...]:
    """If that fails, the report is whole without them, and is compared unpaired."""
    models = [each for request, each in schedule.predictions.items() if request.is_plain]
    if schedule.prepared.binding.data.external:
        models = list(map(external.fits_as_ood, models))
    found: list[Any] = []
    if models:
        job = GroupScoresJob(study=study, store=runner.folder / _STORE, models=tuple(models))
        runner.add(job, found.append)
        runner.run()
    return next((each for each in found if not isinstance(each, Failure)), ())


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
        reading = PrepareJob(study=study, store=runner.folder / _STORE)
        schedule = _schedule(reading, registry, runner)
        fits = schedule.count_fits()
    checks = tuple(check.plugin.id for check in schedule.checks if not check.unmet)
    return Workload(schedule.methods, checks, fits)


def _schedule(reading: PrepareJob, registry: Registry, runner: Runner) -> Schedule:
    plan.check_choices(reading.study, registry)
    runner.workers.warm_up()
    prepared: Prepared = runner.run_one(reading)
    runner.workers.make_room_for(prepared.input_bytes)
    return Schedule(reading.study, registry, runner, reading.store, prepared)
