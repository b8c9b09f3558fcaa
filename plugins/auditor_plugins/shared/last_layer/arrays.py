"""Arrays of numpy or of torch. The host waits for a GPU at each copy to it or from it."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = Any
"""A numpy array or a torch tensor."""
HostArray = NDArray[Any]


def namespace(array: Array) -> Any:
    """The module of the array's functions."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def to_device(values: ArrayLike, device: Any) -> Array:
    """In float64: a tensor on a torch `device`, or a numpy array for None."""
    if device is None:
        return np.asarray(values, dtype=float)
    import torch

    return torch.tensor(np.ascontiguousarray(values), device=device).double()


def beside(other: Array, values: HostArray) -> Array:
    """`values`, as they are, on the device of `other`."""
    return namespace(other).asarray(values, device=other.device)


def to_host(array: Array) -> HostArray:
    return np.asarray(array.cpu() if hasattr(array, "cpu") else array)


def as_type(array: Array, dtype: str) -> Array:
    xp = namespace(array)
    return xp.asarray(array, dtype=getattr(xp, dtype), device=array.device)


def zeros(other: Array, *shape: int) -> Array:
    """Of the type of `other`, and on its device."""
    return namespace(other).zeros(shape, dtype=other.dtype, device=other.device)


def weigh(values: Array, row_weights: Array | None) -> Array:
    """`values` (..., n), each row's multiplied by its weight. With None, all count the same."""
    return values if row_weights is None else values * row_weights
