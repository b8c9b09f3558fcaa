"""Makes a request to end, from a job scheduler or a closed terminal, clean up as Ctrl+C does.

It imports only the standard library, since the command line needs it before anything else.
"""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator

# Windows has no SIGHUP.
STOP_SIGNALS = tuple(n for n in signal.Signals if n.name in ("SIGINT", "SIGTERM", "SIGHUP"))


class _Terminated(BaseException):
    """Like KeyboardInterrupt, it passes every `except Exception`."""


def exit_on_signals(stop: Callable[[int], object]) -> contextlib.AbstractContextManager[None]:
    """For an event loop, which no exception can end: calls `stop` with the exit status.

    A signal that the program was started to ignore, as by nohup, stays ignored.
    """
    heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    return _handling(heeded, lambda number: stop(exit_status(number)))


@contextlib.contextmanager
def unwind_on_signals(end: Callable[[int], object] = signal.raise_signal) -> Iterator[None]:
    """A signal that would kill the program unwinds this block first, and is then given to `end`.

    A handler that the caller has set is left to do its own work.
    """
    received: list[int] = []

    def unwind(number: int) -> None:
        received.append(number)
        # A closed terminal signals twice, and the second must not break off the cleaning.
        if not isinstance(sys.exception(), _Terminated | KeyboardInterrupt):
            raise _Terminated

    fatal = [number for number in STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    try:
        with _handling(fatal, unwind):
            yield
    finally:
        if received:
            end(received[0])


def exit_status(number: int) -> int:
    """As a shell reports a program that this signal ended."""
    return 128 + number


@contextlib.contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int], object]) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        # Python lets no other thread set a handler.
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                before = signal.signal(number, lambda number, _: handler(number))
                restore.callback(signal.signal, number, before)
        yield
