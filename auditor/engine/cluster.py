"""Runs the same jobs on a Dask cluster. The data is read here, so no shared disk is needed."""

import contextlib
import shutil
import threading
import uuid
from concurrent.futures import Future
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from distributed import Client, WorkerPlugin, get_worker

from auditor.api import InputError
from auditor.engine.jobs import Job, Result, StoredJob
from auditor.engine.registry import Registry
from auditor.engine.store import arrays_beside, stored
from auditor.engine.study import setting_files, with_paths
from auditor.engine.workers import Workers

_PIECE_BYTES = 128 * 2**20
_SECONDS_FOR_A_WORKER = 120
# Thread limits and torch's random state belong to the whole process.
_one_job_at_a_time = threading.Lock()


class Cluster(Workers):
    """Raises `InputError` at once if the scheduler is unreachable or a worker's plugins differ."""

    def __init__(self, address: str) -> None:
        super().__init__()
        try:
            self._client: Any = Client(address, timeout="15s", set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f'Cannot reach a Dask scheduler at "{address}": {error}') from None
        self._folders: dict[Path, str] = {}
        self._deliveries: list[str] = []
        try:
            self._check_workers(address)
        except BaseException:
            self.close()
            raise

    @property
    def slots(self) -> int:
        return max(1, len(self._workers()))

    def submit_job(self, job: Job) -> Future[Result]:
        if not isinstance(job, StoredJob):
            return super().submit_job(job)
        if job.store not in self._folders:
            self._deliver(job)
        has_gpu = any(worker["resources"].get("GPU") for worker in self._workers().values())
        on_gpu = job.uses_torch and job.study.device != "cpu" and has_gpu
        executor = self._client.get_executor(pure=False, resources={"GPU": 1} if on_gpu else None)
        job = replace(job, progress_file=None)
        future: Future[Result] = executor.submit(_run, job, self._folders[job.store], _inventory())
        return future

    def close(self) -> None:
        """Remove the data from the workers, and let go of any job that has not started."""
        super().close()
        for name in self._deliveries:
            with contextlib.suppress(OSError, ValueError):
                self._client.unregister_worker_plugin(name)
        self._client.close()

    def _workers(self) -> dict[str, Any]:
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
                return importlib.import_module("auditor.engine.cluster")._inventory()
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
        named = setting_files(job.study)
        files |= {Path(str(n), path.name): path for n, path in enumerate(named) if path.is_file()}
        for name, path in files.items():
            with path.open("rb") as file:
                while piece := file.read(_PIECE_BYTES):
                    delivery = _Delivery(folder, name.as_posix(), file.tell() - len(piece), piece)
                    self._deliveries.append(f"{folder}-{len(self._deliveries)}")
                    self._client.register_plugin(delivery, name=self._deliveries[-1])


class _Delivery(WorkerPlugin):
    def __init__(self, folder: str, file: str, offset: int, piece: bytes) -> None:
        self._folder, self._file, self._offset, self._piece = folder, file, offset, piece

    def setup(self, worker: Any) -> None:
        folder = Path(worker.local_directory, self._folder)
        folder.mkdir(mode=0o700, exist_ok=True)
        path = folder / self._file
        path.parent.mkdir(exist_ok=True)
        path.touch()
        with path.open("r+b") as file:
            file.seek(self._offset)
            file.write(self._piece)
        self._piece = b""

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(Path(worker.local_directory, self._folder), ignore_errors=True)


def _run(job: StoredJob, folder_name: str, expected: dict[str, str]) -> Result:
    worker = get_worker()
    if difference := _difference(expected, _inventory()):
        raise InputError(f'The worker "{worker.name}" at {worker.address} {difference}')
    folder = Path(worker.local_directory, folder_name)
    moved = {path: folder / str(n) / path.name for n, path in enumerate(setting_files(job.study))}
    study = with_paths(job.study, lambda path: moved.get(path, path))
    with _one_job_at_a_time:
        return replace(job, study=study, store=folder / job.store.name)()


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
