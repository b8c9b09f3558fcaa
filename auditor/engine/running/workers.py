"""Worker processes: they keep the window responsive, and a crash in one costs only its job."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from multiprocessing.util import Finalize
from typing import Any, ClassVar, Literal, Self, cast

from pebble import CONSTS, ProcessPool

from auditor.engine.running.gpu_turns import MOST_GPU_JOBS
from auditor.engine.running.jobs import Job, JobResult, get_ready
from auditor.engine.running.locked_folders import SharedFolder, remove_abandoned
from auditor.engine.running.probes import ProbeError, probe
from auditor.engine.running.processes import WorkerContext, hold_signals

_MOST_WORKERS = 8
_BYTES_FOR_JOBS = 4 * 10**9
# Its training rows, their encoding, and the learner's own copy of that.
_COPIES_PER_JOB = 3
_SECONDS_TO_CLEAN = 2
# It lasts only while some workers run, since they are what removes it if the program is killed.
_tables_folder = SharedFolder()
_FIND_DEVICE = """
import torch
answer = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
"""

# A pool takes two of these pauses to end, and a command waits for that.
CONSTS.sleep_unit = 0.025

PoolKind = Literal["plain", "torch", "gpu"]


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    """Pools that keep torch apart, each started on first use and kept warm until `stop`.

    With `keep_tables`, a table that a job loads is kept for the later jobs of all such workers.
    """

    are_local: ClassVar[bool] = True
    """Whether every job can read this machine's files."""

    def __init__(
        self, cores: int | None = None, keep_tables: bool = True, most: int = _MOST_WORKERS
    ) -> None:
        self._keep_tables = keep_tables
        self.cores = cores or usable_cores()
        self._size = self._most = min(self.cores, most)
        self._pools: dict[PoolKind, ProcessPool] = {}
        self._lock = threading.Lock()
        self._software: str | None = None

    @property
    def slots(self) -> int:
        """How many jobs run at once."""
        return self._size

    def make_room_for(self, input_bytes: int) -> None:
        """A large table gets fewer workers, with more threads each, to bound the memory used."""
        room = max(1, _BYTES_FOR_JOBS // (_COPIES_PER_JOB * input_bytes + 1))
        size = min(self._most, room)
        if size != self._size:
            with self._lock:
                self._end_pools()
        self._size = size

    def device_for(self, job: Job) -> str:
        """The device that the job is offered, with "auto" settled."""
        if job.study.device != "auto":
            return job.study.device
        return self._best_device() if job.uses_torch else "cpu"

    def _best_device(self) -> str:
        return _local_device()

    def submit_job(self, job: Job) -> Future[JobResult]:
        kind: PoolKind = "torch" if job.uses_torch else "plain"
        # Under "auto", a table's small problems mostly stay on the processor, and need its cores.
        wants_gpu = job.study.device != "auto" or job.study.data.has_images
        if job.uses_torch and wants_gpu and self.device_for(job) != "cpu":
            kind = "gpu"
        with self._lock:
            if self._keep_tables:
                job = replace(job, tables_folder=_tables_folder.hold(self))
            return self._pool(kind).schedule(job)

    def check_reachable(self) -> None:
        """Raises `InputError` if no job can run any more. Local workers are simply started anew."""

    def warm_up(self) -> None:
        """While one worker reads the data, the others import what nearly every job needs."""
        with self._lock:
            for _ in range(self._size - 1):
                self._pool("plain").schedule(get_ready)

    def _pool(self, kind: PoolKind) -> ProcessPool:
        pool = self._pools.get(kind)
        if pool is None or not pool.active:
            size = min(self._size, MOST_GPU_JOBS) if kind == "gpu" else self._size
            pool = self._pools[kind] = ProcessPool(
                size, initializer=_follow_parent, context=cast(Any, WorkerContext())
            )
            # Ctrl+C interrupts only the main thread, so it cannot leave this pool half started.
            with ThreadPoolExecutor(1, initializer=hold_signals) as starter:
                starter.submit(lambda: pool.active).result()
        return pool

    def keep_only_if_running(self, software: str) -> None:
        """Warm workers hold the code that they imported, so they go when it is edited."""
        if self._software not in (None, software):
            self.stop()
        self._software = software

    def stop(self) -> None:
        """End every process now, running jobs too. A later job starts new ones."""
        with self._lock:
            try:
                self._end_pools()
            finally:
                _tables_folder.release(self)

    def _end_pools(self) -> None:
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


@cache
def _local_device() -> str:
    if not version("torch").endswith("+cpu"):
        with contextlib.suppress(ProbeError):
            return str(probe(_FIND_DEVICE))
    return "cpu"


def _follow_parent() -> None:
    """Leave Ctrl+C to the parent. If the parent is killed, remove its copy of the data and exit."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    hold_signals(False)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        if parent is not None:
            parent.join()
            # The system frees the parent's locks a moment after it closes its pipes.
            time.sleep(0.1)
            remove_abandoned()
            os._exit(1)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    # An idle worker would exit as soon as its pipe closed.
    Finalize(None, watcher.join, (_SECONDS_TO_CLEAN,), exitpriority=0)
