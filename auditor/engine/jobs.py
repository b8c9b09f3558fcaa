"""The work that runs in worker processes. A job names plugins by id and data by its file."""

import hashlib
import pickle
import traceback
from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from auditor.api import (
    Check,
    Fit,
    FitRequest,
    InputError,
    Method,
    ModelOutput,
    Outline,
    Predictions,
    Section,
    Table,
)
from auditor.engine import loading
from auditor.engine.binding import Binding, bind, personal_columns
from auditor.engine.context import JobContext
from auditor.engine.disclosure import Gate, rows_for_checks
from auditor.engine.fitting import fit_split
from auditor.engine.registry import Registry
from auditor.engine.splits import Splits, make_splits
from auditor.engine.store import data_digest, input_bytes, stored, write_store
from auditor.engine.study import Study
from auditor.engine.user_models import UserModels, gather


@dataclass(frozen=True)
class Failure:
    cause: str
    traceback: str = ""


@dataclass(frozen=True)
class Result:
    """`value` is what the job's `work` returned, or a `Failure`."""

    value: Any
    notes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    consulted: tuple[str, ...] = ()
    """The ids of the plugins whose settings the job read."""


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    study: Study
    label: str
    """What the progress display says while it runs."""
    uses_torch: bool = False
    threads: int = 1
    progress_file: Path | None = None

    @abstractmethod
    def work(self, context: JobContext) -> Any: ...

    def __call__(self) -> Result:
        context = JobContext(self.study, _registry(), self.threads, self.progress_file)
        try:
            with threadpool_limits(self.threads):
                value = self.work(context)
        except InputError as error:
            # A plugin's own subclass or cause might not survive the trip to the main process.
            raise InputError(error.message, error.option) from None
        except (Exception, SystemExit) as error:
            value = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
        # Arrow would otherwise keep the memory of a table's text for as long as the worker lives.
        pa.default_memory_pool().release_unused()
        consulted = tuple(sorted(context.consulted))
        return Result(value, tuple(context.notes), tuple(context.devices), consulted)


@dataclass(frozen=True)
class Prepared:
    """A loaded study. Its cells and inputs stay with the workers, and are empty here."""

    table: Table
    binding: Binding
    splits: Splits
    models: UserModels
    outline: Outline
    digest: str
    input_bytes: int
    gate: Gate


@dataclass(frozen=True, kw_only=True)
class PrepareJob(Job):
    """Reads and splits the data, and leaves it in `store` for the other jobs."""

    store: Path
    table: Table | None = None
    live: dict[str, ModelOutput] = field(default_factory=dict)

    def work(self, context: JobContext) -> Prepared:
        table = self.table or loading.load(self.study, context.registry, context)
        binding = bind(table, self.study.roles, self.study.data)
        models = gather(table, binding.data, self.live, context)
        data = replace(binding.data, supplied=tuple(p.request.method for p in models.predictions))
        if data.x.columns.empty and data.arrays is None and not (data.supplied or models.findings):
            raise InputError("No column is left to predict from. Tag at least one covariate.")
        splits = make_splits(data, self.study.seed)
        write_store(self.store, data, splits.splits)
        return Prepared(
            replace(table, cells=pd.DataFrame(columns=table.cells.columns)),
            replace(binding, data=data.without_inputs()),
            splits,
            models,
            replace(Outline.of(data), supplied=bool(data.supplied or models.findings)),
            data_digest(data),
            input_bytes(data),
            Gate.of(data, personal_columns(table, data)),
        )


@dataclass(frozen=True, kw_only=True)
class StoredJob(Job):
    """Works on the data that a `PrepareJob` left in `store`, so it can run on another machine."""

    store: Path

    @property
    def key(self) -> str | None:
        """Tells it from the audit's other jobs. With None, its result is not kept."""
        return None


@dataclass(frozen=True, kw_only=True)
class RequestJob(StoredJob):
    """Asks a check which fits it needs."""

    check: str
    methods: tuple[str, ...]

    def work(self, context: JobContext) -> tuple[FitRequest, ...]:
        data, _ = stored(self.store)
        check = context.create(Check, self.check)
        everything = set(data.x.columns)
        requests = []
        for request in check.fits(data, self.methods):
            if request.method not in data.supplied:
                context.registry.get(Method, request.method)
            if not everything.issuperset(request.covariates or ()):
                raise ValueError(f"{request} names a column that is not a covariate.")
            requests.append(request)
        return tuple(dict.fromkeys(requests))


@dataclass(frozen=True, kw_only=True)
class FitJob(StoredJob):
    request: FitRequest
    split: int

    @property
    def key(self) -> str:
        return f"fit {_name(self.request)} {self.split}"

    def work(self, context: JobContext) -> Fit:
        data, splits = stored(self.store)
        # A copy, since a view would keep the store mapped, and Windows could not then delete it.
        return fit_split(data, self.request, deepcopy(splits[self.split]), context)


@dataclass(frozen=True, kw_only=True)
class CheckJob(StoredJob):
    check: str
    alpha: float
    predictions: dict[FitRequest, Predictions]
    gate: Gate

    @property
    def key(self) -> str:
        inputs = hashlib.sha256()
        for request, predictions in self.predictions.items():
            inputs.update(f"{_name(request)} {predictions.scale}".encode())
            for fit in predictions.fits:
                inputs.update(pickle.dumps(fit.covariates) + fit.split.test.tobytes())
                for name, values in (*fit.outputs.items(), *fit.details.items()):
                    inputs.update(name.encode() + np.asarray(values).tobytes())
        return f"check {self.check} {self.alpha} {inputs.hexdigest()}"

    def work(self, context: JobContext) -> Section:
        data, context.splits = stored(self.store)
        context.alpha, context.predictions = self.alpha, self.predictions
        check = context.create(Check, self.check)
        section = check.run(rows_for_checks(data, self.gate.voxel_limits), context)
        if not isinstance(section, Section):
            raise TypeError(f"A check must return a Section, not {type(section).__name__}.")
        section = self.gate.section(section, data)
        return section.model_copy(update={"check": check.id, "title": check.title})


def _name(request: FitRequest) -> str:
    # A function is pickled as its name, and a partial one with its arguments.
    return f"{request.method} {request.covariates} {pickle.dumps(request.select).hex()}"


@cache
def _registry() -> Registry:
    return Registry()
