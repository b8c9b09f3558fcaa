"""Worker processes: they keep the window responsive, and a crash in one costs only its job."""

import importlib
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Future
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType
from typing import Any, Self, cast

from pebble import ProcessPool

from auditor.api import InputError
from auditor.engine.jobs import Job, Result

_MOST_WORKERS = 8
_BYTES_FOR_JOBS = 4 * 10**9
# Its training rows, their encoding, and the learner's own copy of that.
_COPIES_PER_JOB = 3
_starting = threading.Lock()


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    """Two pools, one of them for torch, each started on first use and kept warm until `stop`."""

    def __init__(self, cores: int | None = None) -> None:
        self.cores = cores or usable_cores()
        self._size = min(self.cores, _MOST_WORKERS)
        self._pools: dict[bool, ProcessPool] = {}
        self._lock = threading.Lock()
        self._software: str | None = None

    @property
    def slots(self) -> int:
        """How many jobs run at once."""
        return self._size

    def make_room_for(self, input_bytes: int) -> None:
        """A large table gets fewer workers, with more threads each, to bound the memory used."""
        room = max(1, _BYTES_FOR_JOBS // (_COPIES_PER_JOB * input_bytes + 1))
        size = min(self.cores, _MOST_WORKERS, room)
        if size != self._size:
            self.stop()
        self._size = size

    def submit_job(self, job: Job) -> Future[Result]:
        with self._lock:
            return self._pool(job.uses_torch).schedule(job)

    def warm_up(self) -> None:
        """While one worker reads the data, the others import what nearly every job needs."""
        with self._lock:
            for _ in range(self._size - 1):
                self._pool(uses_torch=False).schedule(_import_statistics)

    def _pool(self, uses_torch: bool) -> ProcessPool:
        pool = self._pools.get(uses_torch)
        if pool is None or not pool.active:
            pool = self._pools[uses_torch] = ProcessPool(
                self._size, initializer=_follow_parent, context=cast(Any, _Context())
            )
        return pool

    def keep_only_if_running(self, software: str) -> None:
        """Warm workers hold the code that they imported, so they go when it is edited."""
        if self._software not in (None, software):
            self.stop()
        self._software = software

    def stop(self) -> None:
        """End every process now, running jobs too. A later job starts new ones."""
        with self._lock:
            for pool in self._pools.values():
                pool.stop()
            for pool in self._pools.values():
                pool.join()
            self._pools.clear()

    def close(self) -> None:
        self.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_workers(scheduler: str | None = None) -> Workers:
    """On this machine, or on the Dask cluster at that address."""
    if scheduler is None:
        return Workers()
    try:
        from auditor.engine.cluster import Cluster
    except ImportError:
        raise InputError(
            'A scheduler needs the extra "cluster". In the checkout: pip install ".[cluster]".'
        ) from None
    return Cluster(scheduler)


class _Process(SpawnProcess):
    def start(self) -> None:
        # A spawned child reruns the parent's main module, which would repeat a user's script that
        # has no `__main__` guard. No job needs that module, so it is hidden while the child starts.
        with _starting:
            main = sys.modules["__main__"]
            sys.modules["__main__"] = ModuleType("__main__")
            try:
                super().start()
            finally:
                sys.modules["__main__"] = main

    def terminate(self) -> None:
        # A plugin may have set its own handler for the polite signal.
        self.kill()


class _Context(SpawnContext):
    Process = _Process


def _import_statistics() -> None:
    importlib.import_module("sklearn.model_selection")


def _follow_parent() -> None:
    """Leave Ctrl+C to the parent, and exit if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        if parent is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
