"""The conformance cases that every kind of plugin shares."""

import contextlib
import random
import shutil
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from auditor.api import Plugin, Source, TaskName
from auditor.engine.audit.plan import ALPHA
from auditor.engine.plugins.declarations import check_class, shown_settings
from auditor.engine.plugins.registry import configure
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study
from auditor.testing.in_process import installed_plugins
from auditor.testing.leftovers import Leftovers, working_in
from auditor.testing.snapshots import Snapshot, first_difference, snapshot

Example = Path | Source | Callable[[pd.DataFrame, Path], Path | Source]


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
    """Its cases share two runs: the first, and a repeat under watch."""

    varies_by_task: ClassVar[bool] = True
    is_killed: ClassVar[bool] = True

    def __init__(self, plugin: Any, settings: Mapping[str, Any], example: Example | None) -> None:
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
        trial = self.trial(awkward=True)
        self.verify(trial.inputs, trial.outputs)
        self.inputs_unchanged(trial)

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

    def trial(
        self, task: TaskName | None = None, *, awkward: bool = False, watched: bool = False
    ) -> Trial:
        beside, elsewhere, context = self.new_folder(), self.new_folder(), self.context()
        inputs = self.inputs(task or self.plugin.needs.tasks[0], awkward, beside)
        before = self.copy_of(inputs)
        leftovers = Leftovers(beside, elsewhere) if watched else Leftovers()
        with contextlib.ExitStack() as stack:
            stack.enter_context(_unrelated_random_state())
            if watched:
                stack.enter_context(working_in(elsewhere))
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
