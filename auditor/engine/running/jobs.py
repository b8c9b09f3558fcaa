"""The work that runs in worker processes. A job names plugins by id and data by its file."""

import importlib
import pickle
import sys
import traceback
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from auditor.api import InputError
from auditor.engine.plugins.builds import software_stamp
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.running.gpu_turns import GpuTurn
from auditor.engine.running.kept_tables import KeptTables
from auditor.engine.study import Study


@dataclass(frozen=True)
class Failure:
    cause: str
    traceback: str = ""


@dataclass(frozen=True)
class JobResult:
    """`value` is what the job's `work` returned, or a `Failure`."""

    value: Any
    notes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    consulted: tuple[str, ...] = ()
    """The ids of the plugins whose settings the job read."""
    versions: dict[str, str] = field(default_factory=dict)
    """Of the software on the machine that ran it, if that is a cluster's."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (pickle.dumps(vars(self), protocol=5),)


def _unpickled(fields: bytes) -> JobResult:
    """Never raises: that would end the pool's thread for results, and the audit would hang."""
    try:
        return JobResult(**pickle.loads(fields))
    except Exception as error:
        return JobResult(
            Failure(f"Its result cannot be unpickled. {type(error).__name__}: {error}")
        )


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    study: Study
    label: str
    """What the progress display says while it runs."""
    uses_torch: bool = False
    threads: int = 1
    """The runner raises it to the job's share of the cores."""
    progress_file: Path | None = None
    tables_folder: Path | None = None
    """Where the program keeps loaded tables, if it does."""

    @abstractmethod
    def work(self, context: JobContext) -> Any: ...

    def __call__(self) -> JobResult:
        """Work that fails on a GPU, as for lack of memory, is done again on the CPU."""
        with closing(GpuTurn(self.progress_file and self.progress_file.parent)) as turn:
            first = self._attempt(self.study, turn)
        if not (first.devices and isinstance(first.value, Failure)):
            return first
        second = self._attempt(self.study.model_copy(update={"device": "cpu"}), GpuTurn())
        if isinstance(second.value, Failure):
            return second
        cause = first.value.cause.partition("\n")[0].partition(". ")[0].rstrip(".")
        note = f"Some work failed on the GPU ({cause}), so it was done again on the CPU."
        return replace(second, notes=(note, *second.notes))

    def _attempt(self, study: Study, turn: GpuTurn) -> JobResult:
        kept = KeptTables(self.tables_folder, _software()) if self.tables_folder else None
        context = JobContext(study, _registry(), self.threads, self.progress_file, kept)
        context.gpu_turn = turn
        if study.device == "auto" and not self.uses_torch:
            # However large its problem turns out, looking for a GPU would load torch.
            context.device = "cpu"
        try:
            with _thread_pools(len(sys.modules)).limit(limits=self.threads):
                value = self.work(context)
        except InputError as error:
            # A plugin's own subclass or cause might not survive the trip to the main process.
            raise InputError(error.message, error.option) from None
        except (Exception, SystemExit) as error:
            value = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
        # Arrow would otherwise keep the memory of a table's text for as long as the worker lives.
        pa.default_memory_pool().release_unused()
        consulted = tuple(sorted(context.consulted))
        return JobResult(value, tuple(context.notes), tuple(context.devices), consulted)


@dataclass(frozen=True, kw_only=True)
class StoredJob(Job):
    """Works on the data that a `PrepareJob` left in `store`, so it can run on another machine."""

    store: Path
    sees_decisions: ClassVar[bool] = True
    """Whether its result may depend on the user's thresholds and criteria."""

    @property
    def key(self) -> str | None:
        """Tells it from the audit's other jobs. With None, its result is not kept."""
        return None


def get_ready() -> None:
    """Load what nearly every job needs, in a worker that has none yet."""
    _registry()
    importlib.import_module("sklearn.model_selection")


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small job does, and only an import can add one."""
    return ThreadpoolController()


@cache
def _registry() -> Registry:
    return Registry()


@cache
def _software() -> str:
    """As this process first found it, since it goes on running that code."""
    return software_stamp(_registry())
