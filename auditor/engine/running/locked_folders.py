"""Folders that last as long as one piece of work, even if its program is killed.

The system frees a lock when its process ends, so a folder whose lock can be taken is abandoned.
"""

import atexit
import contextlib
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from auditor.engine.files import explaining_os_errors

_PREFIX = "confound-auditor-scratch-"
_LOCK = "lock"
# Made once the lock is held, so that a folder is never taken for abandoned while it is being made.
_MARK = "locked"
_UNMARKED_SECONDS = 7 * 24 * 3600


@contextlib.contextmanager
def locked_folder(parent: Path | None = None) -> Iterator[Path]:
    """A new one that only its owner can read, by default in the system's temporary folder."""
    with contextlib.ExitStack() as stack:
        with explaining_os_errors("Cannot make a temporary folder"):
            remove_abandoned(parent)
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(_lock(folder))
            (folder / _MARK).touch()
        yield folder


class SharedFolder:
    """A locked folder that is made for its first holder, and removed when its last one lets go."""

    def __init__(self) -> None:
        self._holders: set[object] = set()
        self._stack = contextlib.ExitStack()
        self._lock = threading.Lock()
        atexit.register(self._stack.close)

    def hold(self, holder: object) -> Path:
        with self._lock:
            if not self._holders:
                self._path = self._stack.enter_context(locked_folder())
            self._holders.add(holder)
            return self._path

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            if not self._holders:
                self._stack.close()


def remove_abandoned(parent: Path | None = None) -> int:
    """Remove the folders of programs that have ended, and count those that are still in use."""
    in_use = 0
    for folder in Path(parent or tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        try:
            if not folder.is_symlink() and _is_abandoned(folder):
                shutil.rmtree(folder)
        except Timeout:
            in_use += 1
        except OSError:
            continue  # It is another user's, or has just been removed.
    return in_use


def _is_abandoned(folder: Path) -> bool:
    """Raises `Timeout` if it is in use."""
    if not (folder / _MARK).exists():
        # Release 0.1.0 took no lock, so only age tells whether such a folder is in use.
        return time.time() - folder.stat().st_mtime > _UNMARKED_SECONDS
    with _lock(folder):
        return True


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / _LOCK, timeout=0, thread_local=False)
