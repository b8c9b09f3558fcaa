"""Counts, without a GPU, the calls at which the host would wait for one. It needs torch alone."""

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# They give the host a value, have a result of unknown size, or ask the solver whether it failed.
_ALWAYS = {
    *("item", "tolist", "cpu", "__bool__", "__float__", "__int__", "__index__", "equal"),
    *("nonzero", "unique", "masked_select", "bincount", "repeat_interleave"),
}
_FROM_THE_HOST = {"tensor", "as_tensor", "asarray", "from_numpy"}


class HostWaits(TorchFunctionMode):
    """Within it, every tensor is taken to be on a GPU."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        self.count += bool(
            name in _ALWAYS
            or name.startswith("linalg_")
            or (name in _FROM_THE_HOST and not isinstance(args[0], Tensor))
            or (name in ("__getitem__", "__setitem__") and _indexes_slowly(args[1]))
            or any(isinstance(each, np.ndarray) for each in args[1:])
        )
        return function(*args, **(kwargs or {}))


def _indexes_slowly(index):
    """Positions on the host must be copied, and a mask must be counted."""
    parts = index if isinstance(index, tuple) else (index,)
    return any(
        isinstance(part, list | np.ndarray) or getattr(part, "dtype", None) == torch.bool
        for part in parts
    )
