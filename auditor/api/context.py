"""How a running plugin reaches the engine and other plugins."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

import pandas as pd

from auditor.api.arrays import Floats
from auditor.api.dataset import Dataset
from auditor.api.fits import FitRequest, Predictions, Split
from auditor.api.plugins import Backbone, Estimator, Method
from auditor.api.stats import Estimate, Scale
from auditor.api.table import Source, Table

Device = Literal["auto", "cpu", "cuda", "mps"]


class Context(Protocol):
    """Given to every job."""

    seed: int
    """The source of all randomness."""
    device: Device
    """As the user asked for it."""
    threads: int
    """This job's share of the cores."""

    def progress(self, fraction: float) -> None:
        """Say how much of this job is done, from 0 to 1."""

    def note(self, text: str) -> None:
        """Put an assumption or a sampling into the report's provenance. Repeats are shown once."""

    def used_device(self, name: str) -> None:
        """Record that the job computed on something other than the CPU."""

    def cache_folder(self, name: str) -> Path:
        """A folder that outlives the audit and that only this user can read."""

    def read_table(self, source: Source) -> Table:
        """The source's files as one table, without its images."""

    def read_column(self, cells: pd.Series, levels: Sequence[str] | None) -> pd.Series:
        """A table's column, read as the data's were: numbers or, given `levels`, a category that
        is spelled as those are. What was assumed goes into the report."""

    def backbone(self, id: str) -> Backbone:
        """That backbone, with the study's settings."""

    def method(self, id: str, **changes: Any) -> Method:
        """That method, with the study's settings and then these."""

    def estimator(self) -> Estimator:
        """The study's estimator, with its settings."""

    def analyse(self, check: str, rows: Dataset) -> Any:
        """That check's analysis of these rows, made now. None if it is absent or does not apply."""


class CheckContext(Context, Protocol):
    """Given to a check."""

    alpha: float
    """This check's share of the audit's 5% chance of a false alarm. Spend it through `holm`."""
    splits: tuple[Split, ...]
    predictions: dict[FitRequest, Predictions]
    """The fits that the check asked for, less any that failed: the engine reports those."""

    def analysis(self, check: str) -> Any:
        """The analysis of the audit's rows by a check in `Check.uses`, which runs once for all.

        None if that check is absent or does not apply. A check also gets its own analysis here,
        where another's need has made it already.
        """

    def score(
        self,
        rows: Dataset,
        prediction: Floats,
        weights: Floats | None = None,
        scale: Scale = "mean",
    ) -> dict[str, Estimate]:
        """Every score that the task and scale allow, with subjects as the independent units."""
