"""Chooses the reader for a file's ending."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from auditor.api import Roles
from auditor_plugins.tables.delimited import read_delimited
from auditor_plugins.tables.layout import find_table
from auditor_plugins.tables.parquet import read_parquet
from auditor_plugins.tables.settings import DELIMITERS, TableSettings
from auditor_plugins.tables.workbook import read_workbook

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat")
SUFFIXES = (*_TEXT, *(f"{suffix}.gz" for suffix in _TEXT), ".xlsx", ".xlsm", ".parquet", ".pq")


@dataclass(frozen=True)
class FileColumns:
    """A file's data rows. A column of Arrow's dictionary type was declared to be a category."""

    columns: dict[str, pa.ChunkedArray]
    typed: bool = False
    """Whether the file states its columns' types, so that no text in it is a number."""
    delimiter: str | None = None
    """What separates the cells of a text file."""


def read_file(
    path: Path, encoding: str | None, roles: Roles, settings: TableSettings, notes: list[str]
) -> FileColumns:
    if path.suffix.lower() in (".parquet", ".pq"):
        return FileColumns(read_parquet(path, notes), typed=True)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        grid, delimiter = read_workbook(path, settings.sheet, roles.target, notes), None
    else:
        grid, delimiter = read_delimited(path, encoding, settings.delimiter)
        notes += [
            f"Cells are separated by a {name} (table.delimiter changes this)."
            for name, sign in DELIMITERS.items()
            if sign == delimiter and sign not in ",\t"
        ]
    columns = find_table(grid, path.name, settings, roles.target, notes)
    return FileColumns(columns, delimiter=delimiter)
