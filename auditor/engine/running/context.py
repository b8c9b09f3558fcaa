"""The engine's side of the contexts that plugins are given."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from auditor.api import (
    Backbone,
    Check,
    Dataset,
    Device,
    Estimate,
    Estimator,
    FitRequest,
    Floats,
    Followed,
    Loader,
    Method,
    ModelReader,
    Notation,
    Outline,
    Predictions,
    Remedy,
    Roles,
    Scale,
    Section,
    Source,
    Split,
    Step,
    Table,
    Transform,
    count_distinct,
)
from auditor.engine.data import loading
from auditor.engine.data.columns import type_column
from auditor.engine.data.filters import filtered
from auditor.engine.data.levels import find_level
from auditor.engine.plugins.registry import P, Registry
from auditor.engine.running import caches
from auditor.engine.running.gpu_turns import GpuTurn
from auditor.engine.running.kept_tables import KeptTables, LoadedTable
from auditor.engine.study import Study, setting_files

USUAL_ALPHA = 0.005
"""For an analysis outside its own check: about one check's share of the audit's 5%."""


@dataclass
class JobContext:
    """Implements `Context` and `CheckContext`."""

    study: Study
    registry: Registry
    threads: int = 1
    progress_file: Path | None = None
    kept_tables: KeptTables | None = None
    alpha: float = 0.0
    splits: tuple[Split, ...] = ()
    predictions: dict[FitRequest, Predictions] = field(default_factory=dict)
    analyses: dict[str, Any] = field(default_factory=dict)
    sections: tuple[Section, ...] = ()
    workings: dict[str, Any] = field(default_factory=dict)
    steps: dict[Step, Any] = field(default_factory=dict)
    followed: Followed | None = None
    spill: Callable[[Any], Any] = lambda arrays: arrays
    gpu_turn: GpuTurn = field(default_factory=GpuTurn)

    def __post_init__(self) -> None:
        self.seed: int = self.study.seed
        self.device: Device = self.study.device
        suffixes = {end for reader in self.registry.all(ModelReader) for end in reader.suffixes}
        named = {file.suffix.lower() for file in setting_files(self.study)}
        self.supplied_model = bool(self.study.models or suffixes & named)
        self.transforms: tuple[str, ...] = self.study.transforms
        self.chosen_remedy: str | None = self.study.remedy
        self.notes: list[str] = []
        self.devices: list[str] = []
        self.consulted: set[str] = set()
        self._notations: dict[str, Notation] = {}
        self._reported = 0.0

    def create(self, kind: type[P], id: str, /, **changes: Any) -> P:
        """A plugin with the study's settings. The job's result then depends on those."""
        self.consulted.add(id)
        return self.registry.create(kind, id, self.study.settings, **changes)

    def progress(self, fraction: float) -> None:
        # A file needs no lock, so a worker that is killed in mid-write cannot block the others.
        if self.progress_file and time.monotonic() - self._reported > 0.1:
            self._reported = time.monotonic()
            self.progress_file.write_text(f"{fraction:.4f}")

    def note(self, text: str) -> None:
        self.notes.append(text)

    def used_device(self, name: str) -> None:
        self.gpu_turn.take()
        self.devices.append(name)

    def cache_folder(self, name: str) -> Path:
        return caches.cache_folder(name)

    def read_table(self, source: Source) -> Table:
        self.consulted.update(loader.id for loader in self.registry.all(Loader))
        plain = source.model_copy(update={"images": None, "image_column": None, "atlas": None})
        # Before any scan is opened, so that no mask or template is learned from the other rows.
        table = filtered(self.load_table(plain), self.study.roles, skip_absent=True)
        self._notations |= table.notations
        return table

    def load_table(self, source: Source | None = None, *, preview: bool = False) -> Table:
        """By default the study's own. It is kept for later jobs, if the program keeps tables."""
        study = self.study.model_copy(update={"data": source or self.study.data})
        # Scans have a cache of their own, and their loader asks for their table by `read_table`.
        if self.kept_tables is None or study.data.has_images:
            return loading.load(study, self.registry, self, preview=preview)

        def read(roles: Roles) -> LoadedTable:
            own, tagged = replace(self), study.model_copy(update={"roles": roles})
            table = loading.load(tagged, self.registry, own, preview=preview)
            self.devices += own.devices
            self.consulted |= own.consulted
            # What rests on another plugin, another table or a file of arrays could go stale.
            self_contained = not (own.consulted or own.devices) and table.arrays is None
            return LoadedTable(table, own.notes, can_keep=self_contained)

        loaded = self.kept_tables.load(study, self.registry, preview, read)
        self.notes += loaded.notes
        return loaded.table

    def read_column(self, cells: pd.Series, levels: Sequence[str] | None) -> pd.Series:
        notation = self._notations.get(str(cells.name))
        column = type_column(cells, "numeric" if levels is None else "categorical", notation)
        self.notes += column.notes
        if levels is None:
            return column.values
        known, found = list(levels), column.values.cat.categories
        spelled = {level: find_level(known, level) or level for level in found}
        return column.values.astype(object).map(spelled).astype("category")

    def backbone(self, id: str) -> Backbone:
        return self.create(Backbone, id)

    def transform(self, id: str) -> Transform:
        return self.create(Transform, id)

    def method(self, id: str, **changes: Any) -> Method:
        return self.create(Method, id, **changes)

    def remedies(self) -> list[Remedy]:
        return [self.create(Remedy, each.id) for each in self.registry.all(Remedy)]

    def estimator(self) -> Estimator:
        return self.create(Estimator, self.study.estimator)

    def analysis(self, check: str) -> Any:
        return self.analyses.get(check)

    def analyse(self, check: str, rows: Dataset) -> Any:
        outline = replace(Outline.of(rows), environments=count_distinct(rows.environment))
        if not any(c.id == check and not c.needs.unmet(outline) for c in self.registry.all(Check)):
            return None
        # Its notes would describe these rows as if they were the audit's.
        own = JobContext(self.study, self.registry, self.threads, alpha=USUAL_ALPHA)
        own.consulted, own.devices, own.gpu_turn = self.consulted, self.devices, self.gpu_turn
        return own.create(Check, check).analyse(rows, own)

    def score(
        self,
        rows: Dataset,
        prediction: Floats,
        weights: Floats | None = None,
        scale: Scale = "mean",
    ) -> dict[str, Estimate]:
        if rows.weight is not None:
            weights = rows.weight if weights is None else rows.weight * weights
        return rows.task.scores(rows.y, prediction, rows.unit, weights, scale)
