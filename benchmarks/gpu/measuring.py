"""Seconds on a device, the host's waits for it, and a stand-in for the engine's context."""

import time
import warnings
from dataclasses import dataclass, field

import torch


@dataclass
class Context:
    """As much of `auditor.api.Context` as the devices and the training loop use."""

    device: str
    seed: int = 0
    threads: int = field(default_factory=torch.get_num_threads)
    notes: list[str] = field(default_factory=list)

    def note(self, text):
        self.notes.append(text)

    def progress(self, fraction):
        pass

    def used_device(self, name):
        pass


def timed(work, device):
    """The seconds until the device has finished `work()`, and its result."""
    finish = getattr(torch, device.type).synchronize
    finish()
    start = time.perf_counter()
    result = work()
    finish()
    return time.perf_counter() - start, result


def host_waits(work, device):
    """How often `work()` makes the host wait, or None where torch cannot tell."""
    if device.type != "cuda":
        work()
        return None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(each.message) for each in caught)
