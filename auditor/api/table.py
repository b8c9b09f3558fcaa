"""What a loader is asked for, and what it returns."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd

from auditor.api.arrays import ModelState, RowArrays
from auditor.api.record import Record
from auditor.api.scans import ReviewedScan


class Source(Record):
    """Where the data is."""

    files: tuple[Path, ...] = ()
    encoding: str | None = None
    images: Path | None = None
    image_column: str | None = None
    join: tuple[Path, ...] = ()
    """Tables or arrays with more columns, matched to the rows by the subject."""
    atlas: Path | None = None
    """A label image, whose regions summarise the scans."""

    @property
    def has_images(self) -> bool:
        return self.images is not None or self.image_column is not None


class Notation(Record):
    """How one column's cells are written. A saved model keeps it."""

    decimal: str | None = None
    """The sign that marked decimals in the file. The loader has made it a point."""
    thousands: str | None = None
    """The sign that marked thousands in the file. The loader has taken it out."""
    missing: tuple[str, ...] = ()
    """More spellings of missing, such as "-999". The loader has emptied those cells."""
    keep: tuple[str, ...] = ()
    """Spellings that the engine is to take as typed: never as missing, nor as another level."""
    dates: Literal["day-first", "month-first"] | None = None
    """How the engine is to read 01/02/2024."""
    last_year: int | None = None
    """The latest year that a two-digit year can stand for."""


class NewRows(Source):
    """Data for a saved model. Read each row of it the same, whichever other rows are there."""

    notations: dict[str, Notation | None]
    """Of the model's columns in training, by `column_key`. None for one that is plain text."""
    settings: dict[str, dict[str, Any]]
    """`Table.settings` of the training rows."""


def column_key(name: str) -> str:
    """What the spellings of a column's name in different files share, as "Age" and "age" do."""
    return re.sub(r"(?<=\w)[\s_.-]+(?=\w)", "_", name.strip().casefold())


class FileDigest(Record):
    """One input as the report names it. A folder of scans is one entry."""

    name: str
    sha256: str
    size: int

    @classmethod
    def of(cls, path: Path, name: str | None = None) -> Self:
        """Of one file, under its own name unless another is given. `size` is in bytes."""
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(name=name or path.name, sha256=sha256, size=path.stat().st_size)


@dataclass(frozen=True)
class Matching:
    """How rows and image files were paired. It holds ids, so it never enters a report."""

    matched: tuple[tuple[str, Path], ...]
    rows_without_file: tuple[str, ...] = ()
    files_without_row: tuple[Path, ...] = ()
    reviewed: tuple[ReviewedScan, ...] = ()
    """Every scan that was checked, the worst first. A preview has none."""
    overrule_with: tuple[str, str] | None = None
    """The settings, each as ID.OPTION, that list the codes of scans to keep and to leave out."""

    @property
    def flagged(self) -> tuple[ReviewedScan, ...]:
        """The scans that have a fault, or that the user left out."""
        return tuple(s for s in self.reviewed if s.verdict.fault or s.verdict.unusable)


@dataclass(frozen=True)
class Table:
    """Rows as they were read, before any role is applied.

    `cells` has unique text column names. Columns may be text or already typed: the engine types
    them. Its index is each row's 0-based position among the input's data rows, and has gaps where
    the loader left rows out; `dropped` counts those by reason. `arrays`, if any, has one entry per
    row of `cells`. `notes` state what was assumed. They go into the report, so they hold no ids.
    """

    cells: pd.DataFrame
    files: tuple[FileDigest, ...] = ()
    notes: tuple[str, ...] = ()
    dropped: dict[str, int] = field(default_factory=dict)
    file_column: str | None = None
    """The column, added by the engine, that names each row's file when there are several."""
    arrays: RowArrays | None = None
    matching: Matching | None = None
    preparation: ModelState | None = None
    """What was done to the arrays, such as their grid and mask. A saved model keeps it, so it holds
    no path and nothing of one subject, and `Loader.load_prepared` is given it back."""
    notations: dict[str, Notation] = field(default_factory=dict)
    """By column, for those that do not have the default."""
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By loader, the settings that a saved model is to give back in `NewRows`. A loader that lists
    none, and has no `preparation`, is simply run on new rows with all of its training settings."""
    index_columns: tuple[str, ...] = ()
    """Columns that were a data frame's index. They are covariates only if they are named so."""
    embedding: tuple[str, ...] = ()
    """Columns that came as a matrix. They are the embedding, unless the roles say otherwise."""
    unranked: tuple[str, ...] = ()
    """Ordered categories whose order is only that of their codes, and so makes no ordinal scale."""
    filters: dict[str, str] = field(default_factory=dict)
    """Those of `Roles.where` that the engine has applied, each with its text for the report."""
    few_dropped: tuple[str, ...] = ()
    """The reasons in `dropped` whose counts describe too few subjects to be shown alone."""

    def notation(self, column: str) -> Notation:
        """How that column's cells are written."""
        return self.notations.get(column) or Notation()
