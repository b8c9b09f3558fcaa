"""Running out of memory: on CUDA by a real limit, and elsewhere by refusing large tensors."""

import gc
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from benchmarks.gpu.cohort import draw
from benchmarks.gpu.last_layer import layer_rows, refitted
from benchmarks.gpu.networks import Exercise
from benchmarks.races.timing import Line


class _Largest(TorchFunctionMode):
    """Notes the bytes of the largest tensor that is made, and refuses any above `most`."""

    def __init__(self, most=np.inf):
        super().__init__()
        self.most, self.bytes = most, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.bytes = max(self.bytes, result.nbytes)
            if result.nbytes > self.most:
                raise torch.OutOfMemoryError("Staged: out of memory.")
        return result


def _bytes_needed(work, device):
    if device.type != "cuda":
        with _Largest() as largest:
            work()
        return largest.bytes
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before


@contextmanager
def _room_for(most_bytes, device):
    if device.type != "cuda":
        with _Largest(most_bytes), patch.object(torch.cpu, "empty_cache", create=True):
            yield
        return
    gc.collect()
    torch.cuda.empty_cache()
    whole = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + most_bytes) / whole)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def smaller_batch(device):
    side = 8192 if device.type == "cuda" else 512
    exercise = Exercise("", steps=3, batch=side, hidden=(side,))
    rows, read = exercise.draw()

    def notes():
        return exercise.train(exercise.network(device), rows, read)

    with _room_for(0.7 * _bytes_needed(notes, device), device):
        said = " ".join(notes())
    return Line("Training in 70% of its memory", "", "", said, "a smaller batch", "cut to" in said)


def layer_on_the_cpu(device):
    features, terms, y = draw(*((8000, 512) if device.type == "cuda" else (200, 12)))
    # With an index, even the CPU counts as another device than the one to fall back to.
    notes, card = [], torch.device(device.type, 0)
    with _room_for(0, device):
        found = refitted(layer_rows(features, card, note=notes.append), terms, y, "logit")
    same = np.allclose(found, refitted(layer_rows(features, None), terms, y, "logit"))
    said, target = " ".join(set(notes)), "the CPU's layer, and a note"
    return Line("The last layer with no memory left", "", "", said, target, bool(same and notes))
