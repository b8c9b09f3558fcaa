"""Reads a Parquet file, whose columns come already typed."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa

from auditor.api import InputError, format_names
from auditor_plugins.loaders.tables.grid import as_category
from auditor_plugins.loaders.tables.layout import unique_names
from auditor_plugins.loaders.tables.limits import check_size


def read_parquet(
    path: Path, known: Collection[str], notes: list[str]
) -> dict[str, pa.ChunkedArray]:
    """`known` are the names that have roles."""
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            about = file.metadata
            size = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
            check_size(path, rows=about.num_rows, columns=about.num_columns, size=size)
            table = file.read()
    except pa.ArrowException as error:
        raise InputError(f'"{path.name}" is damaged or is not a Parquet file: {error}') from None
    table = _as_pandas_saved_it(table.unify_dictionaries(), known)
    names = unique_names([name.strip() for name in table.column_names], notes)
    columns = dict(zip(names, table.columns, strict=True))
    if nested := [name for name, column in columns.items() if _holds_many(column.type)]:
        notes.append(f"Columns of lists, records or bytes were left out: {format_names(nested)}.")
    if not table.num_rows or len(nested) == len(columns):
        raise InputError(f'"{path.name}" is empty: it has no rows of numbers or text.')
    return {name: column for name, column in columns.items() if name not in nested}


def _as_pandas_saved_it(table: pa.Table, known: Collection[str]) -> pa.Table:
    """Only pandas' metadata tell which numbers are categories, and hold an index that counts."""
    about = table.schema.pandas_metadata or {}
    declared = {
        c.get("field_name") for c in about.get("columns", ()) if c["pandas_type"] == "categorical"
    }
    for at, field in enumerate(table.schema):
        if (
            field.name in declared
            and not pa.types.is_dictionary(field.type)
            and not _holds_many(field.type)
        ):
            table = table.set_column(at, field.name, as_category(table.column(at)))
    for index in about.get("index_columns", ()):
        if (
            isinstance(index, dict)
            and index["name"] in known
            and index["name"] not in table.column_names
        ):
            labels = np.arange(index["start"], index["stop"], index["step"])
            if len(labels) == len(table):
                table = table.add_column(0, index["name"], pa.array(labels))
    unnamed = [name for name in table.column_names if re.fullmatch(r"__index_level_\d+__", name)]
    return table.drop_columns([name for name in unnamed if name not in known])


def _holds_many(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) or kind in (pa.binary(), pa.large_binary()))
