"""Runs the same jobs on a Dask cluster. The data is read here, so no shared disk is needed."""

import asyncio
import contextlib
import logging
import os
import shutil
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from distributed import Client, SchedulerPlugin, WorkerPlugin, get_worker

from auditor.api import InputError
from auditor.engine.plugins.builds import build_digests, library_versions
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.jobs import Job, JobResult, StoredJob
from auditor.engine.running.store import arrays_beside, stored
from auditor.engine.running.workers import Workers
from auditor.engine.study import known_parts, setting_files, with_paths

_PIECE_BYTES = 128 * 2**20
_SECONDS_FOR_A_WORKER = 120
_DASK_LOGS = ("distributed.client", "distributed.batched")
# Thread limits and torch's random state belong to the whole process.
_one_job_at_a_time = threading.Lock()


class Cluster(Workers):
    """Raises `InputError` at once if the scheduler is unreachable or a worker's plugins differ."""

    are_local = False

    def __init__(self, address: str, keep_tables: bool = False) -> None:
        super().__init__(keep_tables=keep_tables)
        try:
            self._client: Any = Client(address, timeout="15s", set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f'Cannot reach a Dask scheduler at "{address}": {error}') from None
        self._address = address
        self._connection = self._client.scheduler_comm
        # Dask logs tracebacks about a lost connection, where one message says all.
        for name in _DASK_LOGS:
            logging.getLogger(name).addFilter(self._is_connected)
        self._folders: dict[Path, str] = {}
        self._deliveries: list[str] = []
        try:
            with self._connected():
                self._check_workers(address)
                self._client.register_plugin(_withdrawal(self._client.id), name=self._client.id)
        except BaseException:
            self.close()
            raise

    @property
    def slots(self) -> int:
        return max(1, len(self._workers()))

    def submit_job(self, job: Job) -> Future[JobResult]:
        if not isinstance(job, StoredJob):
            return super().submit_job(job)
        on_gpu = job.uses_torch and job.study.device != "cpu" and self._best_device() == "cuda"
        resources = {"GPU": 1} if on_gpu else None
        with self._connected():
            if job.store not in self._folders:
                self._deliver(job)
            future: Future[JobResult] = self._client.get_executor(
                pure=False, resources=resources
            ).submit(_run, replace(job, progress_file=None), self._folders[job.store], _inventory())
        return future

    def check_reachable(self) -> None:
        if not self._is_connected():
            raise InputError(
                f'The connection to the Dask scheduler at "{self._address}" was lost. Start it '
                "again and repeat the audit, which resumes from the fits that had finished."
            ) from None

    def close(self) -> None:
        """Remove the data from the workers, and let go of any job that has not started."""
        super().close()
        for name in self._deliveries:
            # If the connection is lost, the scheduler or the workers remove it themselves.
            with contextlib.suppress(ValueError), self._connected():
                self._client.unregister_worker_plugin(name)
        self._client.close()
        for name in _DASK_LOGS:
            logging.getLogger(name).removeFilter(self._is_connected)

    def _is_connected(self, *_: object) -> bool:
        """A new connection does not count: the jobs and the data went with the old one."""
        return self._client.scheduler_comm is self._connection and not self._connection.closed()

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        """Dask has many exceptions for a lost scheduler. Each becomes the same message."""
        self.check_reachable()
        try:
            yield
        except Exception as error:
            self.check_reachable()
            if isinstance(error, OSError):
                raise InputError(f'The cluster at "{self._address}" failed: {error}') from None
            raise

    def _best_device(self) -> str:
        has_gpu = any(worker["resources"].get("GPU") for worker in self._workers().values())
        return "cuda" if has_gpu else "cpu"

    def _workers(self) -> dict[str, Any]:
        with self._connected():
            return dict(self._client.scheduler_info(n_workers=-1)["workers"])

    def _check_workers(self, address: str) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise InputError(f'The scheduler at "{address}" has no workers. Start some.') from None

        # A local function is sent whole, so it runs even where this package is not installed.
        def ask() -> Any:
            import importlib

            try:
                return importlib.import_module("auditor.engine.running.cluster")._inventory()
            except ImportError:
                return {}

        workers = self._workers()
        for worker, theirs in self._client.run(ask).items():
            if difference := _difference(_inventory(), theirs):
                name = workers.get(worker, {}).get("name", worker)
                raise InputError(f'The worker "{name}" at {worker} {difference}')

    def _deliver(self, job: StoredJob) -> None:
        """Send the files once. The scheduler passes them on to any worker that joins later."""
        folder = self._folders[job.store] = f"auditor-{uuid.uuid4().hex}"
        files = {Path(job.store.name): job.store}
        if arrays := stored(job.store)[0].arrays:
            files[arrays_beside(Path(job.store.name))] = arrays.path
        registry = Registry()
        for number, named in enumerate(setting_files(job.study)):
            for part in filter(Path.is_file, known_parts(named, registry)):
                files[Path(str(number), os.path.relpath(part, named.parent))] = part
        for name, path in files.items():
            with path.open("rb") as file:
                while piece := file.read(_PIECE_BYTES):
                    delivery = _Delivery(folder, name.as_posix(), file.tell() - len(piece), piece)
                    self._deliveries.append(f"{self._client.id}-{len(self._deliveries)}")
                    self._client.register_plugin(delivery, name=self._deliveries[-1])


class _Delivery(WorkerPlugin):
    def __init__(self, folder: str, file: str, offset: int, piece: bytes) -> None:
        self._folder, self._file, self._offset, self._piece = folder, file, offset, piece

    def setup(self, worker: Any) -> None:
        folder = Path(worker.local_directory, self._folder)
        folder.mkdir(mode=0o700, exist_ok=True)
        path = folder / self._file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with path.open("r+b") as file:
            file.seek(self._offset)
            file.write(self._piece)
        self._piece = b""

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(Path(worker.local_directory, self._folder), ignore_errors=True)


def _withdrawal(client_id: str) -> SchedulerPlugin:
    """Makes the scheduler withdraw this client's deliveries when it goes, even by being killed."""

    # A local class is sent whole, so it runs even where this package is not installed.
    class Withdrawal(SchedulerPlugin):
        def remove_client(self, scheduler: Any, client: str) -> None:
            if client == client_id:
                names = [name for name in scheduler.worker_plugins if name.startswith(client_id)]
                asyncio.gather(*(scheduler.unregister_worker_plugin(None, name) for name in names))
                scheduler.remove_plugin(client_id)

    return Withdrawal()


def _run(job: StoredJob, folder_name: str, expected: dict[str, str]) -> JobResult:
    worker = get_worker()
    if difference := _difference(expected, _inventory()):
        raise InputError(f'The worker "{worker.name}" at {worker.address} {difference}')
    folder = Path(worker.local_directory, folder_name)
    moved = {path: folder / str(n) / path.name for n, path in enumerate(setting_files(job.study))}
    study = with_paths(job.study, lambda path: moved.get(path, path))
    with _one_job_at_a_time:
        result = replace(job, study=study, store=folder / job.store.name)()
    return replace(result, versions=_versions())


@cache
def _versions() -> dict[str, str]:
    builds = {f"build of {name}": build for name, build in build_digests(Registry()).items()}
    return library_versions() | builds


@cache
def _inventory() -> dict[str, str]:
    return {
        f'the {entry.kind} "{entry.plugin.id}"': (
            f"{entry.plugin.version} of {entry.package} {entry.package_version}"
        )
        for entry in Registry().entries
        if entry.kind not in ("loader", "exporter")
    }


def _difference(ours: dict[str, str], theirs: dict[str, str]) -> str | None:
    if not theirs:
        return 'does not have Confound Auditor with the extra "cluster". Install it there.'
    for name, version in ours.items():
        if name not in theirs:
            return f"lacks {name}. Install it there, or disable it here."
        if theirs[name] != version:
            return f"has version {theirs[name]} for {name}, and this machine has {version}."
    return None
