"""The files in which data waits for the jobs.

Arrays lie raw after a pickled head, and are mapped, so all workers share one copy in memory. The
mapping is copy-on-write: a plugin that edits its input harms no other.
"""

import hashlib
import math
import mmap
import pickle
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auditor.api import Dataset, Split
from auditor.api.stats import is_category
from auditor.engine.files import write_atomically

_ALIGNMENT = 64
_MOST_ARRAY_BYTES = 300 * 10**6


def write_mapped(path: Path, value: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    pieces: list[bytes | memoryview] = [pickle.dumps((head, [b.raw().nbytes for b in buffers]))]
    end = len(pieces[0])
    for buffer in buffers:
        pieces += [bytes(-end % _ALIGNMENT), buffer.raw()]
        end += -end % _ALIGNMENT + buffer.raw().nbytes
    write_atomically(path, pieces, durable=False)


def read_mapped(path: Path) -> Any:
    with path.open("rb") as file:
        head, sizes = pickle.load(file)
        end = file.tell()
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    buffers = []
    for size in sizes:
        end += -end % _ALIGNMENT + size
        buffers.append(whole[end - size : end])
    return pickle.loads(head, buffers=buffers)


def stored(store: Path) -> tuple[Dataset, tuple[Split, ...]]:
    """The data and splits that were written there."""
    data, splits = read_mapped(store)
    if arrays_beside(store).exists():
        data = _with_arrays_at(data, arrays_beside(store))
        data = replace(data, unlabelled=_with_arrays_at(data.unlabelled, arrays_beside(store)))
    return data, splits


def _with_arrays_at(rows: Any, path: Path) -> Any:
    return rows and replace(rows, arrays=replace(rows.arrays, path=path))


def arrays_beside(store: Path) -> Path:
    """Where the rows' arrays are on a machine that was sent a copy of them."""
    return store.with_suffix(".npy")


def input_bytes(data: Dataset) -> int:
    """How much of the inputs a job holds in memory. Arrays are read in batches."""
    arrays = 4 * len(data) * math.prod(data.arrays.shape) if data.arrays else 0
    columns = data.x.memory_usage().sum() + data.z.memory_usage().sum()
    return int(columns) + min(arrays, _MOST_ARRAY_BYTES)


def content_digest(value: Any) -> str:
    """Of a dataset, or any nest of records and arrays. Unlike a pickle's, it is the same for equal
    contents in any process."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict | pd.DataFrame):
        value = list(value.items())
    if isinstance(value, pd.Series) and is_category(value):
        value = ["\0".join(value.cat.categories), value.cat.codes]
    if isinstance(value, list | tuple):
        content = "".join(map(content_digest, value)).encode()
    elif hasattr(value, "__array__"):
        content = np.asarray(value).tobytes()
    else:
        content = repr(value).encode()
    return hashlib.sha256(content).hexdigest()
