"""What a loader is asked for, and what it returns."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from auditor.api.arrays import ModelState, RowArrays
from auditor.api.record import Record


class Source(Record):
    """Where the data is."""

    files: tuple[Path, ...] = ()
    encoding: str | None = None
    images: Path | None = None
    image_column: str | None = None

    @property
    def has_images(self) -> bool:
        return self.images is not None or self.image_column is not None


class FileDigest(Record):
    """One input as the report names it. A folder of scans is one entry."""

    name: str
    sha256: str
    size: int


@dataclass(frozen=True)
class Matching:
    """How rows and image files were paired. It holds ids, so it never enters a report."""

    matched: tuple[tuple[str, Path], ...]
    rows_without_file: tuple[str, ...] = ()
    files_without_row: tuple[Path, ...] = ()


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
