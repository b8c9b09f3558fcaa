"""Chooses the reader for a file's ending."""

from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from auditor.api import Roles
from auditor_plugins.loaders.tables.delimited import decoding, read_delimited
from auditor_plugins.loaders.tables.labelled import PROGRAMS, read_labelled
from auditor_plugins.loaders.tables.layout import find_table
from auditor_plugins.loaders.tables.parquet import read_parquet
from auditor_plugins.loaders.tables.redcap import with_base_rows
from auditor_plugins.loaders.tables.settings import DELIMITERS, TableSettings
from auditor_plugins.loaders.tables.weka import read_arff
from auditor_plugins.loaders.tables.workbook import read_workbook

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ".train", ".test", ".arff")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
SUFFIXES = (*_TEXT, *(f"{suffix}.gz" for suffix in _TEXT), *_WORKBOOKS, *_PARQUET, *PROGRAMS)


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
    file = _read_format(path, encoding, roles, settings, notes)
    return replace(file, columns=with_base_rows(file.columns, roles, notes))


def _read_format(
    path: Path, encoding: str | None, roles: Roles, settings: TableSettings, notes: list[str]
) -> FileColumns:
    suffix, known = path.suffix.lower(), _named_columns(roles)
    if suffix in _PARQUET:
        return FileColumns(read_parquet(path, known, notes), typed=True)
    if suffix in PROGRAMS:
        return FileColumns(read_labelled(path, encoding, roles, settings.labels, notes), typed=True)
    if suffix in _WORKBOOKS:
        grid = read_workbook(path, settings.sheet, {roles.target} if roles.target else known, notes)
        return FileColumns(find_table(grid, path.name, settings, known, notes))
    encoding = encoding or "utf-8-sig"
    with decoding(path, encoding):
        if path.name.lower().endswith((".arff", ".arff.gz")):
            return FileColumns(read_arff(path, encoding), typed=True)
        grid, delimiter = read_delimited(path, encoding, settings.delimiter)
    notes += [
        f"Cells are separated by a {name} (table.delimiter changes this)."
        for name, sign in DELIMITERS.items()
        if sign == delimiter and sign not in ",\t"
    ]
    return FileColumns(find_table(grid, path.name, settings, known, notes), delimiter=delimiter)


def _named_columns(roles: Roles) -> set[str]:
    single = (roles.target, roles.environment, roles.subject)
    inputs = roles.covariates + roles.tiered + roles.confounders + roles.orthogonalise
    tagged = roles.predictions + roles.ignore + roles.categorical + roles.numeric
    return {name for name in (*single, *inputs, *tagged) if name}
