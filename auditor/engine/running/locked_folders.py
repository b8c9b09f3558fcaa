"""Folders that last as long as one piece of work, even if its program is killed.

The system frees a lock when its process ends, so a folder whose lock can be taken is abandoned.
"""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from auditor.api import InputError

_PREFIX = "confound-auditor-scratch-"
_LOCK = "lock"
# Made once the lock is held, so that a folder is never taken for abandoned while it is being made.
_MARK = "locked"
_UNMARKED_SECONDS = 7 * 24 * 3600


@contextlib.contextmanager
def locked_folder(parent: Path | None = None) -> Iterator[Path]:
    """A new one that only its owner can read, by default in the system's temporary folder."""
    with contextlib.ExitStack() as stack:
        try:
            remove_abandoned(parent)
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(_lock(folder))
            (folder / _MARK).touch()
        except OSError as error:
            raise InputError(f"Cannot make a temporary folder: {error.strerror}.") from None
        yield folder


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
