"""Moves a job's large arrays to disk, from where they are read only as they are used.

The files are mapped, so such an array works like any other. They have no name in any folder, and
so vanish with the job, even if it is killed.
"""

import contextlib
import io
import mmap
import pickle
import tempfile
import threading
from dataclasses import dataclass
from typing import IO, Any, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from auditor.engine.files import explaining_os_errors

T = TypeVar("T")

BYTES_IN_MEMORY = 2**25
"""A job's first arrays stay where they are, so that a small table never touches the disk."""
_FILE_BYTES = 2**28
_ALIGNMENT = 64
_SECONDS_IN_MEMORY = 0.01


@dataclass
class _File:
    stream: IO[bytes]
    mapped: mmap.mmap
    used: int = 0


class Spill:
    """Called with an array, a data frame or a list of those, it returns the same on disk."""

    def __init__(self) -> None:
        self._room = BYTES_IN_MEMORY
        self._files: list[_File] = []
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """What was returned can still be used: each mapping lasts as long as its arrays."""
        self._stack.close()

    def __call__(self, value: T) -> T:
        buffers: list[pickle.PickleBuffer] = []
        pickler = _Pickler(head := io.BytesIO(), protocol=5, buffer_callback=buffers.append)
        pickler.dump(value)
        self._room -= sum(buffer.raw().nbytes for buffer in buffers)
        if self._room >= 0:
            return value
        pa.default_memory_pool().release_unused()
        folder = tempfile.gettempdir()
        with explaining_os_errors(f'Cannot keep the rows in "{folder}" (TMPDIR names another)'):
            moved = [self._moved(buffer.raw()) for buffer in buffers]
        unpickler = _Unpickler(io.BytesIO(head.getvalue()), buffers=moved)
        unpickler.skipped = pickler.skipped
        same: T = unpickler.load()
        return same

    def _moved(self, content: memoryview) -> memoryview:
        if not content.nbytes or any(np.may_share_memory(*_bytes(content, f)) for f in self._files):
            return content
        if not self._files or self._files[-1].used + content.nbytes > len(self._files[-1].mapped):
            self._add_file(max(_FILE_BYTES, content.nbytes))
        file = self._files[-1]
        start = file.used
        # Written through the mapping, a full disk would end the process and raise no error.
        file.stream.seek(start)
        file.stream.write(content)
        file.stream.flush()
        file.used += content.nbytes + -content.nbytes % _ALIGNMENT
        return memoryview(file.mapped)[start : start + content.nbytes]

    def _add_file(self, size: int) -> None:
        stream = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        stream.truncate(size)
        self._files.append(_File(stream, mmap.mmap(stream.fileno(), size)))
        if len(self._files) == 1 and hasattr(mmap, "MADV_DONTNEED"):
            done = threading.Event()
            self._stack.callback(done.set)
            threading.Thread(target=self._release_pages, args=[done], daemon=True).start()

    def _release_pages(self, done: threading.Event) -> None:
        """The system would take them back only when short of memory. Until then they count as
        this process's, and a cluster's scheduler may kill it for them."""
        while not done.wait(_SECONDS_IN_MEMORY):
            for file in self._files:
                file.mapped.madvise(mmap.MADV_DONTNEED)


def _bytes(content: memoryview, file: _File) -> tuple[Any, Any]:
    return np.frombuffer(content, np.uint8), np.frombuffer(file.mapped, np.uint8)


class _Pickler(pickle.Pickler):
    """Skips what would only be copied: Python's objects, and a frame's Arrow columns, which are
    spilled before they join one."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.skipped: list[object] = []

    def persistent_id(self, value: object) -> int | None:
        holds_objects = isinstance(value, np.ndarray) and value.dtype == object
        if not (holds_objects or isinstance(value, pd.arrays.ArrowExtensionArray)):
            return None
        self.skipped.append(value)
        return len(self.skipped) - 1


class _Unpickler(pickle.Unpickler):
    skipped: list[object]

    def persistent_load(self, position: int) -> object:
        return self.skipped[position]
