"""Lets only a few of an audit's jobs compute on its GPU at once.

Under "auto", a job learns whether its problem is worth the GPU only once it runs, so the size of a
pool cannot set this limit. The system frees a lock when its process ends, even by a crash.
"""

from contextlib import suppress
from itertools import cycle
from pathlib import Path

from filelock import FileLock, Timeout

# Each holds its own share of the card's memory.
MOST_GPU_JOBS = 2
_SECONDS_AT_EACH_LOCK = 0.05


class GpuTurn:
    """One job's. `folder` is its audit's. With none, as on a cluster, the job never waits."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._held: FileLock | None = None

    def take(self) -> None:
        """Wait until fewer than `MOST_GPU_JOBS` others have theirs."""
        places = cycle(range(MOST_GPU_JOBS))
        while self._folder and not self._held:
            lock = FileLock(self._folder / f"gpu-{next(places)}", thread_local=False)
            with suppress(Timeout):
                lock.acquire(_SECONDS_AT_EACH_LOCK)
                self._held = lock

    def close(self) -> None:
        if self._held:
            self._held.release()
            self._held = None
