"""Times a whole process, and states a result against its target."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

AUDITOR = Path(sys.executable).with_name("auditor")


@dataclass(frozen=True)
class Line:
    """One row of the table. `met` is None where there is no target, or nothing to measure on."""

    work: str
    ours: str
    beside: str
    result: str
    target: str
    met: bool | None

    def __str__(self):
        verdict = {True: "met", False: "**missed**", None: ""}[self.met]
        cells = (self.work, self.ours, self.beside, self.result, self.target, verdict)
        return f"| {' | '.join(cells)} |"


def faster(work, ours, peer, theirs, at_least):
    """`ours` and `theirs` are seconds."""
    ratio = theirs / ours
    beside = f"{peer}, {seconds(theirs)}"
    return Line(
        work, seconds(ours), beside, f"{ratio:.1f}× faster", f"{at_least}×", ratio >= at_least
    )


def no_longer(work, ours, peer, theirs, at_most):
    ratio = ours / theirs
    beside = f"{peer}, {seconds(theirs)}"
    return Line(
        work, seconds(ours), beside, f"{ratio:.2f}× the time", f"≤ {at_most}×", ratio <= at_most
    )


def seconds(value):
    return f"{value:.2f} s" if value < 10 else f"{value:.1f} s" if value < 100 else f"{value:.0f} s"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    """Of the process and its children together. Pages that they share count once."""
    printed: str

    @property
    def answer(self):
        """The JSON value on the last line that it printed."""
        return json.loads(self.printed.splitlines()[-1])


def run(*command, watch_memory=False, cache=None):
    """With an empty cache, unless `cache` names a folder. Watching memory takes some time."""
    import psutil  # Only here, since `benchmarks/gpu` must run without it.

    peak, done = 0, threading.Event()

    def watch(process):
        nonlocal peak
        while not done.wait(0.05):
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(_resident(each) for each in family))

    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"AUDITOR_CACHE": str(cache or empty), "AUDITOR_CONFIG": empty}
        start = time.perf_counter()
        process = psutil.Popen(
            [str(part) for part in command],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        if watch_memory:
            threading.Thread(target=watch, args=[process], daemon=True).start()
        printed, errors = process.communicate()
        taken = time.perf_counter() - start
        done.set()
    if process.returncode:
        raise RuntimeError(f"{command} exited with {process.returncode}:\n{errors[-3000:]}")
    return Run(taken, peak, printed)


def typical(*command, repeats=3, **options):
    """The run with the median time."""
    runs = sorted((run(*command, **options) for _ in range(repeats)), key=lambda r: r.seconds)
    return runs[repeats // 2]


def _resident(process):
    if sys.platform == "linux":
        return process.memory_full_info().pss
    return process.memory_info().rss
