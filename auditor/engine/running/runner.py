"""Feeds jobs to the workers, reports progress and listens for cancellation."""

import contextlib
import itertools
import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from typing import Any, Self

from pebble import ProcessExpired

from auditor.api import InputError, Section
from auditor.engine.running.caches import using_caches
from auditor.engine.running.jobs import Failure, Job, JobResult, StoredJob
from auditor.engine.running.locked_folders import locked_folder
from auditor.engine.running.results_cache import Key, ResultsCache
from auditor.engine.running.signals import unwind_on_signals
from auditor.engine.running.workers import Workers

log = logging.getLogger("auditor")
log.addHandler(logging.NullHandler())
_POLL_SECONDS = 0.1


class Cancelled(Exception):
    """The user stopped the work. No worker is left running."""


@dataclass(frozen=True)
class Progress:
    """`fraction` runs from 0 to 1, and is None while the amount of work is unknown."""

    fraction: float | None
    text: str
    sections: tuple[Section, ...] = ()
    """Those that are finished. They will not change."""
    fits: int | None = None
    """How many models the audit fits, once that is known."""


def open_workers(scheduler: str | None = None, keep_tables: bool = False) -> Workers:
    """For one command: on this machine, or on the Dask cluster at that address."""
    if scheduler is None:
        return Workers(keep_tables=keep_tables)
    try:
        from auditor.engine.running.cluster import Cluster
    except ImportError:
        raise InputError(
            'A scheduler needs the extra "cluster". In the checkout: pip install ".[cluster]".'
        ) from None
    return Cluster(scheduler, keep_tables)


class Runner:
    """One piece of work, such as an audit, with a private scratch `folder`.

    If it ends early, by an error, a signal or cancellation, the workers are stopped.
    """

    def __init__(
        self,
        workers: Workers,
        progress: Callable[[Progress], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        self.workers = workers
        self.notes: list[str] = []
        self.devices: list[str] = []
        self.worker_versions: dict[str, set[str]] = {}
        self.cache: ResultsCache | None = None
        self.repeatable = True
        """Whether no job has failed, and none was left to find a device."""
        self.sections: tuple[Section, ...] = ()
        self.fits: int | None = None
        self._progress = progress
        self._cancel = cancel or threading.Event()
        self._waiting: deque[tuple[Job, Callable[[Any], None]]] = deque()
        self._running: dict[Future[JobResult], tuple[Job, Key | None, Callable[[Any], None]]] = {}
        self._numbers = itertools.count()
        self._urgent = 0
        """How many of the waiting jobs are urgent. They stand at the head of the queue."""
        self._done = 0
        self._total = 0

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(unwind_on_signals())
            stack.enter_context(using_caches())
            self.folder = stack.enter_context(locked_folder())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        interrupted = error is not None and not isinstance(error, Exception)
        with self._stack:
            if self._running or self._cancel.is_set() or interrupted:
                self.workers.stop()
            if self.cache:
                self.cache.trim()

    def add(self, job: Job, then: Callable[[Any], None], urgent: bool = False) -> None:
        """Queue a job. `then` gets its value or its `Failure`, and may add more jobs."""
        self._waiting.insert(self._urgent if urgent else len(self._waiting), (job, then))
        self._urgent += urgent

    def add_essential(self, job: Job, then: Callable[[Any], None] = lambda _: None) -> None:
        """Queue a job that nothing can go on without, such as reading the data."""

        def finish(value: Any) -> None:
            if isinstance(value, Failure):
                raise InputError(f"{job.label} failed. {value.cause}")
            then(value)

        self.add(job, finish, urgent=True)

    def expect(self, more: int) -> None:
        """Progress starts anew, over the jobs at hand and about so many more."""
        self._done, self._total = 0, len(self._running) + len(self._waiting) + more

    def run(self) -> None:
        """Work until nothing is queued."""
        while self._waiting or self._running:
            if self._cancel.is_set():
                raise Cancelled
            queued = self._total or len(self._waiting) + len(self._running)
            at_once = max(1, min(self.workers.slots, queued))
            while self._waiting and len(self._running) < at_once:
                self._urgent = max(0, self._urgent - 1)
                self._start(*self._waiting.popleft(), max(1, self.workers.cores // at_once))
            self._report()
            finished, _ = wait(self._running, _POLL_SECONDS, FIRST_COMPLETED)
            self.workers.check_reachable()
            for future in finished:
                job, key, then = self._running.pop(future)
                result = _result(future)
                if self.cache and key:
                    self.cache.put(key, result)
                self._finish(job, result, then)

    def run_one(self, job: Job) -> Any:
        """The value of an essential job."""
        values: list[Any] = []
        self.add_essential(job, values.append)
        self.run()
        return values[0]

    def _start(self, job: Job, then: Callable[[Any], None], threads: int) -> None:
        name = job.key if isinstance(job, StoredJob) else None
        if name and isinstance(job, StoredJob) and job.sees_decisions:
            name += f" {job.study.roles.threshold} {job.study.roles.require}"
        key = Key(name, self.workers.device_for(job)) if name else None
        if self.cache and key and (kept := self.cache.get(key)):
            self._finish(job, kept, then)
            return
        progress_file = self.folder / f"progress-{next(self._numbers)}"
        threads = min(max(threads, job.threads), self.workers.cores)
        job = replace(job, threads=threads, progress_file=progress_file)
        self._running[self.workers.submit_job(job)] = job, key, then

    def _finish(self, job: Job, result: JobResult, then: Callable[[Any], None]) -> None:
        self._done += 1
        self.notes += result.notes
        self.devices += result.devices
        for name, version in result.versions.items():
            self.worker_versions.setdefault(name, set()).add(version)
        if job.uses_torch and job.study.device != "cpu":
            self.repeatable = False
        if isinstance(result.value, Failure):
            self.repeatable = False
            log.error("%s failed. %s", job.label, result.value.traceback or result.value.cause)
        then(result.value)

    def _report(self) -> None:
        if self._progress is None:
            return
        jobs = [job for job, *_ in self._running.values()]
        partly = sum(map(_fraction_done, jobs))
        if self._total:
            fraction: float | None = min(1.0, (self._done + partly) / self._total)
        else:
            fraction = partly / max(1, len(jobs)) or None
        text = ", ".join(dict.fromkeys(job.label for job in jobs))
        self._progress(Progress(fraction, text, self.sections, self.fits))


def run_job(job: Job, workers: Workers, cancel: threading.Event | None = None) -> Any:
    """For work that is a single job: blocks until a worker has done it, and returns its value."""
    with Runner(workers, cancel=cancel) as runner:
        return runner.run_one(job)


def _result(future: Future[JobResult]) -> JobResult:
    try:
        return future.result()
    except InputError as error:
        raise InputError(error.message, error.option) from None
    except ProcessExpired as error:
        cause = f"Its process ended without an answer (exit code {error.exitcode}): "
        return JobResult(Failure(cause + "it crashed or ran out of memory."))
    except Exception as error:
        return JobResult(Failure(f"{type(error).__name__}: {error}"))


def _fraction_done(job: Job) -> float:
    with contextlib.suppress(OSError, ValueError):
        if job.progress_file:
            return float(job.progress_file.read_text())
    return 0.0
