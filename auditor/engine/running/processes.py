"""Starts the workers' processes.

On Linux each is a copy of one server process, which has imported the libraries and has never seen
any data, so that it starts at once. Elsewhere such copies are unsafe, and each starts afresh.

This module needs only the standard library to start the server, so that a command can do that
first, and its own imports meanwhile.
"""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing.context import SpawnContext, SpawnProcess
from pathlib import Path
from types import ModuleType
from typing import Any

from auditor.engine.running.signals import STOP_SIGNALS

_PRELOAD = "auditor.engine.running.preload"
# By default glibc returns each freed array to the system, and the next must fault its pages in.
_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
_starting = threading.RLock()
_server: Any = None
_server_started = 0.0


def start_server() -> None:
    """Returns at once. The server ends with this program."""
    global _server, _server_started
    if sys.platform != "linux":
        return
    from multiprocessing import forkserver, resource_tracker

    with _starting:
        if _server is None:
            # Not the module's own server, which the user's program may want for itself.
            _server, _server_started = forkserver.ForkServer(), time.time()
            _server.set_forkserver_preload([_PRELOAD])
        # The server would start the tracker itself, and that lets the held signals through.
        with _signals_held():
            resource_tracker.ensure_running()
        # Its libraries come from where ours do, and not from whatever the current folder holds.
        path = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        # Its socket cannot lie in a temporary folder with a very long name.
        with contextlib.suppress(OSError), _variables(_MEMORY | path), _signals_held():
            _server.ensure_running()


def hold_signals(hold: bool = True) -> None:
    """In this thread, and so in a process that it starts, whose imports Ctrl+C would break off."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if hold else signal.SIG_UNBLOCK, STOP_SIGNALS)


class _Process(SpawnProcess):
    def start(self) -> None:
        hold_signals()
        # A child reruns the parent's main module, which would repeat a user's script that has no
        # `__main__` guard. No job needs that module, so it is hidden while the child starts.
        with _starting:
            self._variables = dict(os.environ)
            main = sys.modules["__main__"]
            sys.modules["__main__"] = ModuleType("__main__")
            try:
                super().start()
            finally:
                sys.modules["__main__"] = main

    @staticmethod
    def _Popen(process_obj: Any) -> Any:
        start_server()
        if _server is not None and _last_edit() < _server_started:
            with contextlib.suppress(OSError, EOFError):
                return _copy_of_server(process_obj)
        return SpawnProcess._Popen(process_obj)

    def run(self) -> None:
        # A copy of the server would otherwise keep the variables of the server's start.
        os.environ.clear()
        os.environ.update(self._variables)
        super().run()

    def terminate(self) -> None:
        # A plugin may have set its own handler for the polite signal.
        self.kill()


class WorkerContext(SpawnContext):
    Process = _Process


def _copy_of_server(process: _Process) -> Any:
    from multiprocessing import forkserver, popen_forkserver

    shared = forkserver.connect_to_new_process
    forkserver.connect_to_new_process = _server.connect_to_new_process
    try:
        return popen_forkserver.Popen(process)
    finally:
        forkserver.connect_to_new_process = shared


def _last_edit() -> float:
    """When the code that the server imports last changed. After that, its copies would be stale."""
    import numpy  # Its folder's parent changes when any package is installed.

    installed, sources = Path(numpy.__file__).parents[1], Path(__file__).parents[2].rglob("*.py")
    return max(path.stat().st_mtime for path in (installed, *filter(Path.is_file, sources)))


@contextlib.contextmanager
def _variables(changes: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
