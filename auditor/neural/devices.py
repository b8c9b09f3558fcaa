"""Where torch computes, in what precision, and what happens when that device is full."""

from __future__ import annotations

import gc
import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, TypeVar

import torch
from torch import Tensor

from auditor.neural.placement import may_use_gpu

if TYPE_CHECKING:
    from auditor.api import Context

CPU = torch.device("cpu")
T = TypeVar("T")

_gpu_of_job: dict[int, str] = {}
"""By the id of its context, while that lives."""


def choose_device(
    context: Context, numbers: float = math.inf, *, float64: bool = False
) -> torch.device:
    """Where to work on a problem of this size, as `may_use_gpu` counts it. Sets torch's threads.

    A device that the user named is used whatever the size. MPS has no `float64`.
    """
    torch.set_num_threads(context.threads)
    if not may_use_gpu(context, numbers, float64=float64):
        return CPU
    name = _gpu_of_job.get(id(context)) or working_gpu(context)
    if name is None or (float64 and name == "mps"):
        return CPU
    if id(context) not in _gpu_of_job:
        context.used_device(name)
        _gpu_of_job[id(context)] = name
        # The context lasts as long as the job. The worker then stays, and others share its card.
        weakref.finalize(context, _end_job, id(context)).atexit = False
    return torch.device(name)


def working_gpu(context: Context) -> str | None:
    """The GPU that the user named, or for "auto" the first that passes a trial, if any."""
    if context.device == "cpu":
        return None
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if context.device != "auto":
        fault: str | None = (
            "this computer has none, or the installed torch "
            f"({torch.__version__}) was built without it"
        )
        if available[context.device] and not (fault := trial(context.device)):
            return context.device
        from auditor.api import InputError, Option

        raise InputError(
            f'The device "{context.device}" is not available: {fault}.',
            Option("device", ("auto", "cpu")),
        )
    for name in filter(available.get, available):
        if not trial(name):
            return name
        context.note(
            f'The device "{name}" failed a trial, so the CPU was used. `auditor doctor` says why.'
        )
    return None


def trial(name: str) -> str | None:
    """What went wrong, if anything. torch lists a card even if its build has no code for it."""

    def computed(device: str) -> Tensor:
        # Products, convolutions and elementwise functions each come from another library.
        matrix = torch.arange(1024, dtype=torch.float32, device=device).sin().view(32, 32)
        image = (matrix @ matrix.T / 16).tanh()
        return torch.conv2d(image[None, None], matrix[None, None, :3, :3]).cpu()

    try:
        # A card may round a convolution's inputs to three digits.
        agrees = torch.allclose(computed(name), computed("cpu"), atol=0.02)
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return None if agrees else "its results differ from the CPU's"


def _end_job(context_id: int) -> None:
    _release(_gpu_of_job.pop(context_id))


def _release(name: str) -> None:
    """torch keeps the memory of tensors that are gone, until it is told to give it back."""
    gc.collect()
    # After a fault, every call to the card raises it again.
    with suppress(RuntimeError):
        getattr(torch, name).empty_cache()


def sent(values: Tensor, device: torch.device) -> Tensor:
    """From the CPU. Only a copy from pinned memory joins CUDA's queue without waiting for it."""
    if device.type == "cuda":
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def or_on_cpu(
    work: Callable[[torch.device], T], device: torch.device, note: Callable[[str], None]
) -> T:
    """The result of `work(device)`, or of `work(CPU)` if the device runs out of memory."""
    try:
        return work(device)
    except RuntimeError as error:
        if device == CPU or not is_out_of_memory(error):
            raise
    _release(device.type)
    note("The GPU ran out of memory, so some of the work was done on the CPU.")
    return work(CPU)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """torch draws from this seed, and the CPU's generator is put back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def training_precision(device: torch.device) -> AbstractContextManager[object]:
    """Within it, a card that has bfloat16 uses that. float16 would need its loss scaled, and the
    host would then wait at every step to learn whether the gradient overflowed."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()


def is_out_of_memory(error: RuntimeError) -> bool:
    # MPS raises a plain RuntimeError, and so do cuBLAS and cuSOLVER.
    signs = ("out of memory", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


class BatchSize:
    """A number of rows that halves whenever the device runs out of memory, down to `fewest`."""

    def __init__(self, rows: int, fewest: int = 1) -> None:
        self.rows, self._fewest = rows, fewest

    def attempt(self, work: Callable[[int], T]) -> T:
        """The result of `work(rows)` at the largest size that fits."""
        while True:
            try:
                return work(self.rows)
            except RuntimeError as error:
                if not is_out_of_memory(error) or self.rows < 2 * self._fewest:
                    raise
            self.rows //= 2
