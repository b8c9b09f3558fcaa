"""Where torch computes, in what precision, and what happens when that device is full."""

import gc
import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from auditor.api import Context, InputError, Option

CPU = torch.device("cpu")
T = TypeVar("T")

# A smaller problem is thousands of tiny operations, each of which a GPU must be sent and waited
# for. The size is reasoned, and has not been measured on a GPU.
_NUMBERS_WORTH_A_GPU = 4_000_000


def choose_device(
    context: Context, numbers: float = math.inf, *, float64: bool = False
) -> torch.device:
    """Where to work on a problem that holds this many `numbers`. Also sets torch's thread count.

    A device that the user named is used whatever the size. MPS has no `float64`.
    """
    torch.set_num_threads(context.threads)
    if context.device == "auto" and numbers < _NUMBERS_WORTH_A_GPU:
        return CPU
    name = working_gpu(context)
    if name is None or (float64 and name == "mps"):
        return CPU
    context.used_device(name)
    # The context lasts as long as the job. The worker then stays, and others share its card.
    weakref.finalize(context, _release, name).atexit = False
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
        if available[context.device] and not (fault := _trial(context.device)):
            return context.device
        raise InputError(
            f'The device "{context.device}" is not available: {fault}.',
            Option("device", ("auto", "cpu")),
        )
    for name in filter(available.get, available):
        if not _trial(name):
            return name
        context.note(
            f'The device "{name}" failed a trial, so the CPU was used. `auditor doctor` says why.'
        )
    return None


def _trial(name: str) -> str | None:
    """What went wrong, if anything. torch lists a card even if its build has no code for it."""
    try:
        square = torch.ones(4, 4, device=name)
        return None if (square @ square).sum().item() == 64 else "it multiplies wrongly"
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).partition("\n")[0].rstrip(".") or type(error).__name__


def _release(name: str) -> None:
    """torch keeps the memory of tensors that are gone, until it is told to give it back."""
    gc.collect()
    getattr(torch, name).empty_cache()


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


def training_precision(device: torch.device) -> torch.dtype:
    """Half precision on a GPU, preferring the kind that needs no loss scaling."""
    if device.type == "cpu":
        return torch.float32
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


def is_out_of_memory(error: RuntimeError) -> bool:
    # MPS raises a plain RuntimeError, and so do cuBLAS and cuSOLVER.
    signs = ("out of memory", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


class BatchSize:
    """A number of rows that halves whenever the device runs out of memory."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def attempt(self, work: Callable[[int], T]) -> T:
        """The result of `work(rows)` at the largest size that fits."""
        while True:
            try:
                return work(self.rows)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            if self.rows == 1:
                raise MemoryError(
                    "The GPU ran out of memory with a single row in the batch. Use a coarser "
                    "working grid, close other programs that use the GPU, or use --device cpu."
                )
            self.rows //= 2
