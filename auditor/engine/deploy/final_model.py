"""Makes the model that is kept: chooses it, fits it, and gathers all that new rows will need."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from auditor.api import (
    FitRequest,
    InputError,
    Method,
    ModelOutput,
    Predictions,
    Remedy,
    Table,
    Transform,
    format_names,
)
from auditor.engine.audit.jobs import Prepared, PrepareJob
from auditor.engine.audit.result import Audit
from auditor.engine.data.filters import filtered
from auditor.engine.deploy.choice import check_saving, choose
from auditor.engine.deploy.final_fit import FinalFit
from auditor.engine.deploy.saved_models import ModelCard, SavedModel
from auditor.engine.deploy.saved_sites import SavedEnvironment, SavedTarget
from auditor.engine.deploy.score_saving import keep_score
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import Job
from auditor.engine.running.runner import Progress, Runner
from auditor.engine.running.store import stored
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study


def fit_final_model(
    study: Study,
    registry: Registry,
    workers: Workers,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
    *,
    audit: Audit | None = None,
    table: Table | None = None,
    live: Mapping[str, ModelOutput] | None = None,
) -> SavedModel:
    """The model and the remedy that `choose` picks, fitted on every row that is not held out.

    `audit` is that of this study, if it has run. `table` and `live` are as in `run_audit`.
    """
    check_saving(study, registry)
    with Runner(workers, progress, cancel) as runner:
        store = runner.folder / "dataset"
        job = PrepareJob(study=study, store=store, table=table, live=dict(live or {}))
        prepared: Prepared = runner.run_one(job)
        report = audit.report if audit else None
        read = (*prepared.table.files, *prepared.models.files)
        if report and (changed := [f.name for f in read if f not in report.provenance.data]):
            raise InputError(
                f"No model was saved, as {format_names(changed)} has changed since this audit ran. "
                "Run the audit again."
            )
        own = {each.request.method: each for each in prepared.models.predictions}
        choice = choose(study, prepared.outline, list(own), report, registry)
        remedy = registry.get(Remedy, choice.remedy) if choice.remedy else None
        trained = [] if choice.model in own else [registry.get(Method, choice.model)]
        transforms = [registry.get(Transform, id) for id in study.transforms if trained]
        scored = audit.predictions.get(FitRequest(choice.model)) if audit else None
        model: SavedModel = runner.run_one(
            FinalFit(
                study=study,
                label=f"Fitting the final {choice.remedy or choice.model}",
                uses_torch=any(
                    each and each.uses_torch for each in (remedy, *trained, *transforms)
                ),
                store=store,
                choice=choice,
                predictions=own.get(choice.model, scored) if remedy else None,
                table=replace(prepared.table, matching=None, arrays=None),
                readings=prepared.binding.readings,
            )
        )
        kept, needs = model.card.remedy, remedy.site_needs if remedy else "nothing"
        score = own.get(choice.model) if kept and not kept.replaces_model else None
        by_environment = needs != "nothing" or any(each.by_environment for each in transforms)
        if score or by_environment:
            model = runner.run_one(
                _OtherColumns(
                    study=study,
                    store=store,
                    table=table,
                    model=model,
                    score=score,
                    environment=by_environment and bool(prepared.binding.data.roles.environment),
                    target=needs == "outcomes",
                )
            )
    if remedy or by_environment:
        learns = remedy and remedy.site_needs == "rows" and not remedy.fits_to_site
        together = bool(learns) or any(each.by_environment for each in transforms)
        if together or model.card.target:
            local = {"learns_from_site": True, "weight": prepared.binding.data.roles.weight}
            model = replace(model, card=model.card.model_copy(update=local))
        notes = [*model.notes, _what_it_needs(model.card, together)]
        if kept and kept.formula:
            notes.append(model.card.worded(kept.formula))
        model = replace(model, notes=tuple(notes))
    return model


@dataclass(frozen=True, kw_only=True)
class _OtherColumns(Job):
    """Adds how the user's own model, the environment and the target are read, where needed.

    It is a job of its own, since a user's XGBoost file must not be run beside torch.
    """

    label: str = "Saving how new rows are read"
    store: Path
    table: Table | None
    model: SavedModel
    score: Predictions | None
    environment: bool
    target: bool

    def work(self, context: JobContext) -> SavedModel:
        data, _ = stored(self.store)
        table = filtered(self.table or context.load_table(), self.study.roles)
        model, changes = self.model, dict[str, object]()
        if self.environment:
            changes["environment"] = SavedEnvironment.of(table, data)
        if self.target:
            changes["target"] = SavedTarget.of(table, data)
        if self.score:
            kept = keep_score(self.score, table, data, context)
            changes["score"] = kept.score
            if kept.score.file and kept.score.file.preparation:
                changes["takes_images"] = True
            model = replace(model, files=kept.files, notes=(*model.notes, *kept.notes))
        return replace(model, card=model.card.model_copy(update=changes))


def _what_it_needs(card: ModelCard, together: bool) -> str:
    """`together` is whether it learns from the rows of a new environment."""
    needs = [card.score.description] if card.score else []
    if card.environment and not card.environment.of_files:
        needs.append(f"each row's environment in {format_names(card.environment.columns)}")
    if together:
        needs.append("all of an environment's rows together")
    if card.target and card.target.event:
        columns = format_names([card.target.column, card.target.event.column])
        needs.append(f"some follow-up of each environment in {columns}, censored rows included")
    elif card.target:
        needs.append(f'some outcomes of each environment in "{card.target.column}"')
    if card.weight:
        needs.append(f'any sampling weights in "{card.weight}"')
    if not needs:
        return "It needs nothing from a new site but the model's inputs."
    inputs = ["its inputs"] if card.covariates or (card.takes_images and not card.score) else []
    return f"To predict, it needs {'; '.join(inputs + needs)}."
