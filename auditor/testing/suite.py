"""The conformance cases that every kind of plugin shares."""

import contextlib
import dataclasses
import os
import random
import shutil
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar
from unittest import mock

import numpy as np
import pandas as pd
from pydantic import BaseModel

from auditor.api import Plugin, RowArrays, Source, TaskName
from auditor.engine.audit.plan import ALPHA
from auditor.engine.plugins.declarations import check_class, shown_settings
from auditor.engine.plugins.registry import configure
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study
from auditor.testing.in_process import installed_plugins

_SECONDS_BETWEEN_LOOKS = 0.1

Snapshot = dict[str, Any]
"""An array of numbers or of text for each leaf, by a path such as `.train.x['age']`."""
ExampleFile = Path | Source | Callable[[pd.DataFrame, Path], Path | Source]


@dataclass
class TrialContext(JobContext):
    """Has an empty cache of its own, so that no run can answer for another."""

    cache: Path = Path()
    on_progress: Callable[[], None] = lambda: None

    def progress(self, fraction: float) -> None:
        assert -1e-6 <= fraction <= 1 + 1e-6, f"Progress goes from 0 to 1, and was {fraction}."
        self.on_progress()

    def cache_folder(self, name: str) -> Path:
        (self.cache / name).mkdir(parents=True, exist_ok=True)
        return self.cache / name


@dataclass(frozen=True)
class Trial:
    """One run of the plugin. `before` is a copy of its inputs."""

    before: Snapshot
    inputs: Any
    outputs: Any
    leftovers: set[str]


class Suite(ABC):
    """Its cases share three runs: the first, a repeat under watch, and one on awkward data."""

    varies_by_task: ClassVar[bool] = True
    is_killed: ClassVar[bool] = True

    def __init__(
        self, plugin: Any, settings: Mapping[str, Any], example: ExampleFile | None
    ) -> None:
        self.plugin, self.settings, self.example = plugin, dict(settings), example

    def cases(self) -> tuple[str, ...]:
        """The names of the methods that are cases."""
        return (
            "declaration",
            "shapes",
            "determinism",
            "inputs_unchanged",
            "missing_and_unseen",
            "cancellation",
        )

    def copy_of(self, inputs: Any) -> Snapshot:
        return snapshot(inputs)

    @abstractmethod
    def inputs(self, task: TaskName, awkward: bool, folder: Path) -> Any:
        """What `run` takes. Any file goes into `folder`."""

    @abstractmethod
    def run(self, inputs: Any, context: JobContext) -> Any:
        """What the plugin returns, as data."""

    @abstractmethod
    def verify(self, inputs: Any, outputs: Any) -> None:
        """Assert that the outputs have the documented form."""

    def declaration(self) -> None:
        plugin: type[Plugin] = self.plugin
        check_class(plugin)
        assert plugin.__doc__, f"{plugin.__name__} needs a docstring, which users read."
        model = plugin.settings_model()
        for name, field in shown_settings(model).items():
            assert field.description, f'The setting "{name}" needs a description.'
        # A study file holds them as plain values.
        configure(plugin, {plugin.id: model().model_dump(mode="json")})

    def shapes(self) -> None:
        self.verify(self.first.inputs, self.first.outputs)
        for task in self.plugin.needs.tasks[1:] if self.varies_by_task else ():
            trial = self.trial(task)
            self.verify(trial.inputs, trial.outputs)

    def determinism(self) -> None:
        differs = first_difference(snapshot(self.first.outputs), snapshot(self.repeat.outputs))
        assert differs is None, (
            f"Two runs with one seed differ in outputs{differs}. Draw only from context.seed."
        )

    def inputs_unchanged(self, trial: Trial | None = None) -> None:
        trial = trial or self.first
        changed = first_difference(trial.before, self.copy_of(trial.inputs))
        assert changed is None, f"It changed inputs{changed}. Work on a copy."

    def missing_and_unseen(self) -> None:
        self.verify(self.awkward.inputs, self.awkward.outputs)
        self.inputs_unchanged(self.awkward)

    def cancellation(self) -> None:
        left = self.first.leftovers | self.repeat.leftovers
        assert not left, (
            f"Cancelling kills the process, which would leave {', '.join(sorted(left))}. Use "
            "threads, and write only in context.cache_folder."
        )

    @cached_property
    def first(self) -> Trial:
        """A library may make a file or ask the system something as it loads, so only processes
        that outlast this run count against it."""
        return self.trial()

    @cached_property
    def repeat(self) -> Trial:
        _ = self.first
        return self.trial(watched=True)

    @cached_property
    def awkward(self) -> Trial:
        return self.trial(awkward=True)

    def trial(
        self, task: TaskName | None = None, *, awkward: bool = False, watched: bool = False
    ) -> Trial:
        beside, elsewhere, context = self.new_folder(), self.new_folder(), self.context()
        inputs = self.inputs(task or self.plugin.needs.tasks[0], awkward, beside)
        before = self.copy_of(inputs)
        leftovers = _Leftovers(beside, elsewhere) if watched else _Leftovers()
        with contextlib.ExitStack() as stack:
            stack.enter_context(_unrelated_random_state())
            if watched:
                stack.enter_context(_working_in(elsewhere))
            if watched and self.is_killed:
                context.on_progress = leftovers.glance
                stack.enter_context(leftovers.watching())
            outputs = self.run(inputs, context)
        leftovers.look()
        return Trial(before, inputs, outputs, leftovers.seen)

    def instance(self) -> Any:
        return self.plugin(self.plugin.settings_model()(**self.settings))

    def context(self) -> TrialContext:
        study = Study(seed=1, device="cpu", settings={self.plugin.id: self.settings})
        return TrialContext(study, installed_plugins(), alpha=ALPHA, cache=self.new_folder())

    def new_folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="auditor-conformance-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder


@contextlib.contextmanager
def _unrelated_random_state() -> Iterator[None]:
    """A test's own global seed must not hide a plugin's use of the global generators."""
    legacy: Any = np.random
    ours, numpys = random.getstate(), legacy.get_state()
    random.seed()
    legacy.seed()
    try:
        yield
    finally:
        random.setstate(ours)
        legacy.set_state(numpys)


def snapshot(value: Any, path: str = "") -> Snapshot:
    parts: dict[str, Any]
    if isinstance(value, RowArrays):
        parts = {".read()": value.read(), ".affine": value.affine}
    elif dataclasses.is_dataclass(value):
        parts = {f".{f.name}": getattr(value, f.name) for f in dataclasses.fields(value)}
    elif isinstance(value, BaseModel):
        parts = {f".{name}": part for name, part in value}
    elif isinstance(value, pd.DataFrame):
        parts = {f"[{name!r}]": column.to_numpy() for name, column in value.items()}
        parts |= {".index": value.index.to_numpy(), ".dtypes": repr(list(value.dtypes.items()))}
    elif isinstance(value, Path):
        parts = {".name": value.name}
    elif isinstance(value, dict):
        parts = {f"[{key!r}]": part for key, part in value.items()}
    elif isinstance(value, list | tuple):
        parts = {f"[{at}]": part for at, part in enumerate(value)}
    else:
        leaf = np.array(repr(value) if isinstance(value, bytes) else value)
        return {path: leaf if leaf.dtype.kind in "biuf" else leaf.astype(str)}
    return {k: v for name, part in parts.items() for k, v in snapshot(part, path + name).items()}


def first_difference(one: Snapshot, other: Snapshot) -> str | None:
    """The path to it, or None. Numbers may differ by the rounding of single precision."""
    for path in one | other:
        if path not in one or path not in other or not _same(one[path], other[path]):
            return path
    return None


def _same(one: Any, other: Any) -> bool:
    if one.shape == other.shape and one.dtype.kind == other.dtype.kind == "f":
        return bool(np.allclose(one, other, rtol=1e-4, atol=1e-5, equal_nan=True))
    return bool(np.array_equal(one, other))


class _Leftovers:
    """What a job would leave behind if its process were killed, which is how it is cancelled.

    That is child processes, and files in these folders, that were not there when this was made.
    """

    def __init__(self, *folders: Path) -> None:
        self._folders = folders
        self._before = self._files() | _children()
        self.seen: set[str] = set()

    def look(self) -> None:
        self.seen |= (self._files() | _children()) - self._before

    def glance(self) -> None:
        """Only at the files, as listing the processes is slow."""
        self.seen |= self._files() - self._before

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Keep looking, since the kill can come at any moment."""
        over = threading.Event()

        def watch() -> None:
            while not over.wait(_SECONDS_BETWEEN_LOOKS):
                self.look()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()

    def _files(self) -> set[str]:
        return {f'the file "{path.name}"' for each in self._folders for path in each.iterdir()}


def _children() -> set[str]:
    # It comes with the extra "testing", which the rest of this package does not need.
    import psutil

    found = set()
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            # Python's own tracker of semaphores ends with its parent, and a zombie has ended.
            is_tracker = "resource_tracker" in " ".join(child.cmdline())
            if not is_tracker and child.status() != psutil.STATUS_ZOMBIE:
                found.add(f"the child process {child.pid}")
    return found


@contextlib.contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    """Make it both the current and the temporary folder."""
    with (
        contextlib.chdir(folder),
        mock.patch.object(tempfile, "tempdir", str(folder)),
        mock.patch.dict(os.environ, dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))),
    ):
        yield
