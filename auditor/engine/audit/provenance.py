"""Collects what a reader needs to trust an audit and to repeat it."""

from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from auditor.api import (
    Estimator,
    FollowUp,
    Method,
    Plugin,
    Provenance,
    Remedy,
    Statement,
    Transform,
    format_names,
)
from auditor.api.follow_up import COMPETING
from auditor.api.stats.units import kish_size
from auditor.engine.audit.jobs import Prepared
from auditor.engine.audit.plan import PlannedCheck, method_chain
from auditor.engine.data.splits import describe_without_training
from auditor.engine.files import file_digest
from auditor.engine.plugins.builds import build_digests, library_versions
from auditor.engine.plugins.registry import Registry, configure
from auditor.engine.running.runner import Runner
from auditor.engine.study import Study, is_path_setting, setting_parts
from auditor.engine.study.sharing import bare_if_path


def make_provenance(
    study: Study,
    registry: Registry,
    prepared: Prepared,
    methods: tuple[str, ...],
    checks: list[PlannedCheck],
    runner: Runner,
) -> Provenance:
    binding, data = prepared.binding, prepared.binding.data
    known = data.known()
    shares = {check.plugin.id: check.alpha for check in checks if not check.unmet}
    ran = [check.plugin for check in checks if not check.unmet]
    trained = [part.id for id in methods for part in method_chain(id, study, registry)]
    statements = [_statement("check", check) for check in ran]
    statements += [_statement("transform", registry.get(Transform, id)) for id in study.transforms]
    statements += [_statement("method", registry.get(Method, id)) for id in dict.fromkeys(trained)]
    if any(check.uses_estimator for check in ran):
        statements.append(_statement("estimator", registry.get(Estimator, study.estimator)))
    tried = {measure.remedy for section in runner.sections for measure in section.measures}
    statements += [_statement("remedy", each) for each in registry.all(Remedy) if each.id in tried]
    used = {(statement.kind, statement.id) for statement in statements}
    used.add(("estimator", study.estimator))
    settings: dict[str, dict[str, Any]] = {}
    versions = {"confound-auditor": version("confound-auditor")}
    for entry in registry.entries:
        id = entry.plugin.id
        if (entry.kind, id) in used or id in study.settings:
            values = configure(entry.plugin, study.settings).settings.model_dump(mode="json")
            # A report is shared, and a full path can name the user or a patient's folder.
            values |= {k: Path(v).name for k, v in values.items() if is_path_setting(k) and v}
            settings[id] = settings.get(id, {}) | {k: bare_if_path(v) for k, v in values.items()}
            versions[entry.package] = entry.package_version
    # A named file may also hold a loader, which leaves no statement.
    files = [status.origin for status in registry.statuses if status.origin.is_file]
    versions |= {origin.package: origin.version for origin in files}
    read = [*prepared.table.files, *prepared.models.files]
    read += [file for file in map(file_digest, setting_parts(study, registry)) if file not in read]
    notes = [*prepared.models.notes, *binding.notes]
    notes += [*(prepared.splits.notes if methods else ()), *sorted(runner.notes)]
    notes += [f'The plugin "{name}" failed to load and took no part.' for name in registry.failures]
    if registry.disabled:
        notes.append(
            f"Disabled on this machine, and so not run: {format_names(registry.disabled)}."
        )
    blank = {
        each.request.method: len(data) - sum(len(fit.split.test) for fit in each.fits)
        for each in prepared.models.predictions
    }
    return Provenance(
        created=now(),
        data=tuple(read),
        credit=study.credit,
        roles=data.roles,
        classes=_counts(data.classes, known.y),
        follow_up=_follow_up_counts(data.follow_up) if data.follow_up else {},
        effective_size=None if known.weight is None else round(kish_size(known.weight), 1),
        environments=data.rows_by_environment() if data.roles.environment else {},
        unlabelled=prepared.unlabelled,
        unpredicted={model: rows for model, rows in blank.items() if rows},
        cohort=prepared.cohort,
        rows_read=binding.rows_read,
        rows_used=len(data),
        rows_dropped=binding.dropped,
        notes=tuple(dict.fromkeys(map(prepared.gate.note, notes))),
        splits=prepared.splits.description if methods else describe_without_training(data),
        methods=data.supplied + methods,
        transforms=study.transforms,
        checks=shares,
        estimator=study.estimator,
        settings={id: values for id, values in settings.items() if values},
        seed=study.seed,
        device=", ".join(sorted(set(runner.devices))) or "cpu",
        versions=versions | library_versions(),
        builds={name: build for name, build in build_digests(registry).items() if name in versions},
        worker_versions={
            name: " and ".join(sorted(found)) for name, found in runner.worker_versions.items()
        },
        statements=tuple(statements),
        supplied=data.supplied,
    )


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _statement(kind: str, plugin: type[Plugin]) -> Statement:
    return Statement(
        kind=kind,
        id=plugin.id,
        title=plugin.title,
        how=plugin.how or " ".join((plugin.__doc__ or "").split()),
        assumes=plugin.assumes,
        references=plugin.references,
        glossary=dict(plugin.glossary),
    )


def _counts(names: tuple[str, ...], codes: np.ndarray[Any, Any]) -> dict[str, int]:
    return {name: int((codes == code).sum()) for code, name in enumerate(names)}


def _follow_up_counts(follow_up: FollowUp) -> dict[str, int]:
    competing = follow_up.to_horizon().status == COMPETING
    ends = {
        "had the event": follow_up.had_event,
        "had a competing event": competing,
        "censored before the horizon": ~follow_up.is_known,
        "free of it at the horizon": follow_up.is_known & ~follow_up.had_event & ~competing,
    }
    return {end: int(rows.sum()) for end, rows in ends.items() if rows.any()}
