"""The jobs of an audit: reading the data, each fit, and each check."""

import pickle
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from auditor.api import (
    Check,
    Dataset,
    Fit,
    FitRequest,
    InputError,
    ModelOutput,
    Option,
    Outline,
    Section,
    Step,
    Table,
    TableBlock,
    Transform,
    format_names,
)
from auditor.engine.audit.cohort import cohort_table
from auditor.engine.audit.sent_predictions import SentPredictions
from auditor.engine.data.binding import Binding, bind, personal_columns
from auditor.engine.data.dependence import alpha_for
from auditor.engine.data.disclosure import Gate
from auditor.engine.data.splits import Splits, make_splits
from auditor.engine.models.decisions import check_decisions
from auditor.engine.models.fitting import fit_together
from auditor.engine.models.known_rows import narrow
from auditor.engine.models.transforms import as_methods_see
from auditor.engine.models.user_models import UserModels, gather
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import Job, StoredJob
from auditor.engine.running.probes import probe
from auditor.engine.running.store import content_digest, input_bytes, stored, write_mapped

_AVAILABLE = {"cuda": "torch.cuda.is_available()", "mps": "torch.backends.mps.is_available()"}


@dataclass(frozen=True)
class Prepared:
    """A loaded study. Its cells and inputs stay with the workers, and are empty here."""

    table: Table
    binding: Binding
    splits: Splits
    models: UserModels
    outline: Outline
    digest: str
    """Changes when the data or the user's models do."""
    input_bytes: int
    gate: Gate
    unlabelled: dict[str, int]
    """Rows in each environment that has no outcomes."""
    cohort: TableBlock


@dataclass(frozen=True, kw_only=True)
class PrepareJob(Job):
    """Reads and splits the data, and leaves it in `store` for the other jobs."""

    label: str = "Reading the data"
    store: Path
    table: Table | None = None
    live: dict[str, ModelOutput] = field(default_factory=dict)

    def work(self, context: JobContext) -> Prepared:
        table = self.table or context.load_table()
        has_model = bool(self.study.models or self.live)
        binding = bind(table, self.study.roles, self.study.data, has_model=has_model)
        models = gather(table, binding.data, self.live, context)
        data = replace(binding.data, supplied=tuple(p.request.method for p in models.predictions))
        data = replace(data, networks=models.networks)
        if data.x.columns.empty and data.arrays is None and not (data.supplied or models.findings):
            raise InputError("No column is left to predict from. Tag at least one covariate.")
        trains = bool(self.study.methods) or not (data.supplied or models.findings)
        if trains and data.external:
            raise InputError(
                "Every environment is held out, so no method can be trained. Leave at least one to "
                "train on, or name no method."
            )
        notes = check_decisions(data, models.predictions, trains)
        models = replace(models, notes=(*models.notes, *notes))
        splits = make_splits(data, self.study.seed)
        write_mapped(self.store, (data, splits.splits))
        gate = Gate.of(data, personal_columns(table, data))
        return Prepared(
            replace(table, cells=pd.DataFrame(columns=table.cells.columns)),
            replace(binding, data=data.without_inputs()),
            splits,
            replace(models, networks=()),
            replace(Outline.of(data), supplied=bool(data.supplied or models.findings)),
            content_digest([_without_decisions(data), table.files, models.files]),
            input_bytes(data),
            gate,
            data.unlabelled.rows_by_environment() if data.unlabelled else {},
            cohort_table(data, gate),
        )


@dataclass(frozen=True, kw_only=True)
class _ForCheck(StoredJob):
    check: str
    gate: Gate
    alpha: float = 0.0
    analyses: dict[str, Any] = field(default_factory=dict)

    def start(self, context: JobContext) -> tuple[Check, Dataset]:
        """Gives the context what the check may use, and returns the check and its rows."""
        data, context.splits = stored(self.store)
        context.alpha, context.analyses = alpha_for(data, self.alpha), self.analyses
        rows = narrow(data, context)
        if followed := context.followed:
            shown = self.gate.rows(followed.data)
            context.followed = replace(followed, data=shown)
        return context.create(Check, self.check), rows


@dataclass(frozen=True, kw_only=True)
class AnalysisJob(_ForCheck):
    """The part of a check's work that other checks use."""

    @property
    def key(self) -> str:
        return f"analysis {self.check} {self.alpha}"

    def work(self, context: JobContext) -> Any:
        check, data = self.start(context)
        return analysis_by(check, self.gate.rows(data), context)


@dataclass(frozen=True, kw_only=True)
class RequestJob(_ForCheck):
    """Asks a check which fits it needs."""

    methods: tuple[str, ...]

    @property
    def key(self) -> str:
        given = content_digest(pickle.dumps(self.analyses))
        return f"requests {self.check} {self.alpha} {self.methods} {self.study.remedy} {given}"

    def work(self, context: JobContext) -> tuple[FitRequest, ...]:
        check, data = self.start(context)
        return requests_of(check, data, self.methods, context)


@dataclass(frozen=True, kw_only=True)
class FitJob(StoredJob):
    request: FitRequest
    split: int
    baselines: tuple[FitRequest, ...] = ()
    """For methods that the request's method `contains`. Their fits follow its own in a tuple."""
    sees_decisions = False

    @property
    def key(self) -> str:
        return f"fit {' '.join(map(_name, (self.request, *self.baselines)))} {self.split}"

    def work(self, context: JobContext) -> Fit | tuple[Fit, ...]:
        data, splits = stored(self.store)
        # A copy, since a view would keep the store mapped, and Windows could not then delete it.
        split, requests = deepcopy(splits[self.split]), (self.request, *self.baselines)
        fits = fit_together(
            _without_decisions(data), requests, split, context, first=self.split == 0
        )
        return fits if self.baselines else fits[0]


@dataclass(frozen=True, kw_only=True)
class AfterFits(_ForCheck):
    predictions: dict[FitRequest, SentPredictions]
    sections: tuple[Section, ...] = ()
    steps: dict[Step, Any] = field(default_factory=dict)
    workings: tuple[tuple[str, Any], ...] = ()

    def start(self, context: JobContext) -> tuple[Check, Dataset]:
        context.predictions = given = {key: each.read() for key, each in self.predictions.items()}
        context.sections, context.steps = self.sections, self.steps
        context.workings = dict(self.workings)
        check, data = super().start(context)
        # The user's own model is still theirs after a remedy.
        own = [request.method for request, each in given.items() if each.supplied]
        return check, replace(data, supplied=tuple(dict.fromkeys([*data.supplied, *own])))

    def digest(self) -> str:
        """Of all that it is given beside the data."""
        findings = [(section.leader, section.findings) for section in self.sections]
        models = [(_name(request), each.digest) for request, each in self.predictions.items()]
        shared = pickle.dumps((self.analyses, self.workings))
        return content_digest([shared, repr(findings), models])


@dataclass(frozen=True, kw_only=True)
class StepsJob(AfterFits):
    """Asks a check that follows the findings which steps those call for."""

    @property
    def key(self) -> str:
        return f"steps {self.check} {self.alpha} {self.study.remedy} {self.digest()}"

    def work(self, context: JobContext) -> tuple[Step, ...]:
        check, data = self.start(context)
        return tuple(dict.fromkeys(check.steps(data, context)))


@dataclass(frozen=True, kw_only=True)
class StepJob(AfterFits):
    step: Step

    @property
    def key(self) -> str:
        return f"step {self.check} {self.alpha} {self.step!r} {self.digest()}"

    def work(self, context: JobContext) -> Any:
        _, data = self.start(context)
        return self.step.run(self.gate.rows(data), context)


@dataclass(frozen=True, kw_only=True)
class CheckJob(AfterFits):
    @property
    def key(self) -> str | None:
        # What steps return need not print in full. They are kept, and are most of the work.
        remedy = self.study.remedy if self.sections else None
        return None if self.steps else f"check {self.check} {self.alpha} {remedy} {self.digest()}"

    def work(self, context: JobContext) -> Section:
        check, data = self.start(context)
        rows = self.gate.rows(data)
        # The gate judges by a copy of its own, which the check cannot have changed.
        return section_of(
            check, rows, context, lambda s: self.gate.section(s, stored(self.store)[0].known())
        )


@dataclass(frozen=True, kw_only=True)
class IdleDeviceJob(StoredJob):
    """Looks for the GPU that the user named, where no plugin uses torch and so none would notice.

    It goes wherever a job that used torch would, which on a cluster is a worker with a GPU.
    """

    label: str = "Looking for the device"
    uses_torch: bool = True

    def work(self, context: JobContext) -> None:
        device = self.study.device
        if not probe(f"import torch\nanswer = {_AVAILABLE[device]}"):
            raise InputError(
                f'The device "{device}" is not available: this computer has none, or its torch was '
                "built without it. Nothing in this audit needs one.",
                Option("device", ("auto",)),
            )
        context.note(f'Nothing in this audit uses torch, so the device "{device}" stood idle.')


def analysis_by(check: Check, data: Dataset, context: JobContext) -> Any:
    return check.analyse(_rows_seen_by(check, data, context), context)


def requests_of(
    check: Check, data: Dataset, methods: tuple[str, ...], context: JobContext
) -> tuple[FitRequest, ...]:
    """The fits that the check asks for, each once. Raises `ValueError` if one is impossible."""
    requests = check.plan(data, methods, context)
    for request in requests:
        try:
            if request.method not in data.supplied:
                context.method(request.method, **request.settings)
            for id in request.transforms:
                context.registry.get(Transform, id)
        except InputError as error:
            raise ValueError(f"It asked for a fit that cannot be made. {error}") from None
        if not set(data.x.columns).issuperset(request.covariates or ()):
            raise ValueError(f"{request} names a column that is not a covariate.")
    return tuple(dict.fromkeys(requests))


def section_of(
    check: Check,
    data: Dataset,
    context: JobContext,
    withhold: Callable[[Section], Section] = lambda section: section,
) -> Section:
    """Run the check, and complete its section. `withhold` takes out what may not be disclosed."""
    rows = _rows_seen_by(check, data, context)
    section = check.run(rows, context)
    if not isinstance(section, Section):
        raise TypeError(f"A check must return a Section, not {type(section).__name__}.")
    section = withhold(section)
    named = {"check": check.id, "title": check.title, "is_check": True}
    if rows is not data:
        after = f"These are the inputs after {format_names(context.study.transforms)}."
        named["summary"] = f"{after} {section.summary}".strip()
    return section.model_copy(update=named).declaring(check.concerns)


def _rows_seen_by(check: Check, data: Dataset, context: JobContext) -> Dataset:
    # The user's own model gets the inputs as they are, so those are then the ones to check.
    if not (check.sees_transforms and context.study.transforms) or data.supplied:
        return data
    context.splits = ()
    return as_methods_see(data, context)


def _without_decisions(data: Dataset) -> Dataset:
    """Fits are not shown the thresholds or the criteria, so that changing those repeats no fit."""
    return replace(data, roles=data.roles.model_copy(update={"threshold": (), "require": ()}))


def _name(request: FitRequest) -> str:
    parts = request.select, request.weights, request.alterations, request.unlabelled
    functions = pickle.dumps(parts).hex()
    settings = sorted(request.settings.items())
    return f"{request.method} {request.covariates} {request.transforms} {settings} {functions}"
