"""What a piece of work costs at two sizes, and the table of those costs."""

import ctypes
import re
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

LIMIT = 12
# A smaller cost is mostly noise, and is taken to be this when a ratio is formed.
_LEAST_SECONDS = 0.02
_LEAST_MEGABYTES = 3


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    megabytes: float = 0.0
    fault: str = ""

    def then(self, other):
        """Of two jobs, one after the other."""
        peak = max(self.megabytes, other.megabytes)
        return Cost(self.seconds + other.seconds, peak, self.fault or other.fault)


class _OutOfTime(BaseException):
    """Not an Exception, which the engine or a plugin would catch."""


def measure(work, most_seconds):
    """The value of `work()`, or None if it was stopped, and its cost."""

    def stop(*_):
        raise _OutOfTime

    # Memory that was freed but is still resident would be used again unseen.
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    resident, start = _peak_megabytes(), time.process_time()
    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, most_seconds)
    try:
        value, fault = work(), ""
    except _OutOfTime:
        value, fault = None, "stopped"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return value, Cost(time.process_time() - start, _peak_megabytes() - resident, fault)


def _peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


@dataclass(frozen=True)
class Growth:
    work: str
    axis: str
    small: Cost
    large: Cost

    @property
    def ratios(self):
        """Of time and of memory."""
        return (
            self.large.seconds / max(self.small.seconds, _LEAST_SECONDS),
            self.large.megabytes / max(self.small.megabytes, _LEAST_MEGABYTES),
        )

    @property
    def verdict(self):
        """Empty if it is within the limit."""
        over = f"over {LIMIT}×" if max(self.ratios) > LIMIT else ""
        return ", ".join(filter(None, (over, self.small.fault or self.large.fault)))

    def __str__(self):
        small, large, (slower, larger) = self.small, self.large, self.ratios
        cells = (
            self.work,
            self.axis,
            f"{small.seconds:.2f} → {large.seconds:.2f}",
            f"{slower:.1f}×",
            f"{small.megabytes:.0f} → {large.megabytes:.0f}",
            f"{larger:.1f}×",
            self.verdict and f"**{self.verdict}**",
        )
        return f"| {' | '.join(cells)} |"


def print_table(growths, seconds):
    """Those that miss the limit come first, by their ratio, and then the rest by their time."""

    def badness(each):
        return (True, max(each.ratios)) if each.verdict else (False, each.large.seconds)

    print(f"\n| Work | Ten times the | {seconds} | | Peak MB | | |", "|---" * 7 + "|", sep="\n")
    print(*sorted(growths, key=badness, reverse=True), sep="\n", flush=True)
