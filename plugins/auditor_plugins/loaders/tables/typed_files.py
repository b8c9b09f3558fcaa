"""Reads the formats that state their columns' types: SPSS, Stata, SAS, Parquet and ARFF."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import InputError, Option, Roles, format_names
from auditor_plugins.loaders.tables.delimited import open_text
from auditor_plugins.loaders.tables.grid import (
    CELLS_AT_ONCE,
    NO_ANSWER,
    Spill,
    as_category,
    check_size,
    tidy,
)
from auditor_plugins.loaders.tables.layout import unique_names

# The program that writes each ending, and pyreadstat's reader for it.
PROGRAMS = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS transport", "read_xport"),
}
# pyreadstat knows only some widths and spellings of each format.
_DATE = re.compile(r"%-?t?d.*|([AEJS]?DATE|YYMMDD|MMDDYY|DDMMYY)[BCDNPS]?\d*|MONYY\d*")
_DATE_AND_TIME = re.compile(r"%-?t[cC].*|DATETIME[\d.]*")
_ARFF_ATTRIBUTE = r"""(?i)^(@attribute +(?:'[^']*'|"[^"]*"|\S+) +)"""
_NOTES = {
    "labels": "Value labels took the place of the codes, in the codes' order, in {} (table.labels "
    "changes this).",
    "partly": "Only some values have labels in {}, so the codes were read as numbers. Tag a column "
    "categorical to use its labels.",
    "no answer": "Codes labelled as refused, unknown or the like were read as missing in {}.",
    "nominal": "The file declares {} to be nominal, so the codes were read as categories. Tag a "
    "column numeric if it holds measurements.",
}


def read_labelled(
    path: Path, encoding: str | None, roles: Roles, use_labels: bool, notes: list[str]
) -> tuple[dict[str, pa.ChunkedArray], tuple[str, ...]]:
    """A file of SPSS, Stata or SAS, with its value labels and missing values.

    Also the labelled columns that it does not declare to be ordinal, for `Table.unranked`.
    """
    frame, about = _read_with_readstat(path, encoding)
    numeric = {*roles.numeric, *roles.embedding}
    numeric.update(filter(None, [roles.weight]))
    if roles.target and (roles.event or roles.task in ("count", "continuous")):
        numeric.add(roles.target)
    columns, noted = {}, {key: list[str]() for key in _NOTES}
    for name, cells in frame.items():
        name, column = str(name), _column(cells)
        labels = _labels(about.variable_value_labels.get(name, {}), column) if use_labels else {}
        unanswered = [code for code, label in labels.items() if NO_ANSWER.fullmatch(label)]
        answers = (
            set(column.unique().drop_null().to_pylist()) - set(unanswered) if labels else set()
        )
        # A scale may label its ends and its middle. A category may have a stray code.
        mostly_labelled = 3 * len(answers & labels.keys()) > 2 * len(answers)
        nominal = about.variable_measure.get(name) == "nominal" and column.type == pa.int64()
        wanted = name in roles.categorical or column.type == pa.string()
        if labels and name not in numeric and (mostly_labelled or wanted):
            column = _with_labels(column, labels)
            noted["labels"].append(name)
        elif labels:
            if answers & labels.keys() and name not in numeric:
                noted["partly"].append(name)
            if pc.any(absent := pc.is_in(column, pa.array(unanswered, column.type))).as_py():
                column = pc.if_else(absent, None, column)
                noted["no answer"].append(name)
        elif nominal and name not in numeric:
            column = as_category(column)
            noted["nominal"].append(name)
        columns[name] = column
    notes += [_NOTES[key].format(format_names(names)) for key, names in noted.items() if names]
    unranked = (name for name in noted["labels"] if about.variable_measure.get(name) != "ordinal")
    return columns, tuple(unranked)


def _read_with_readstat(path: Path, encoding: str | None) -> tuple[pd.DataFrame, Any]:
    """User-defined and tagged missing values come as NaN."""
    import pyreadstat

    program, reader = PROGRAMS[path.suffix.lower()]
    read = getattr(pyreadstat, reader)
    check_size(path, size=path.stat().st_size)
    try:
        _, about = read(path, metadataonly=True, encoding=encoding)
        check_size(path, rows=about.number_rows or 0, columns=about.number_columns)
        formats = {kind for kind in about.original_variable_types.values() if kind}
        frame, about = read(
            path,
            encoding=encoding,
            extra_date_formats=list(filter(_DATE.fullmatch, formats)),
            extra_datetime_formats=list(filter(_DATE_AND_TIME.fullmatch, formats)),
        )
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        OverflowError,
        UnicodeError,
    ) as error:
        advice, option = "Save it again", None
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            advice, option = "Name the encoding of its text, such as cp1252", Option("encoding")
        raise InputError(
            f'Cannot read "{path.name}" as a {program} file ({error}). {advice}.', option
        ) from None
    if frame.empty:
        raise InputError(f'"{path.name}" is empty: it has no rows of numbers or text.')
    return frame, about


def _column(cells: pd.Series) -> pa.ChunkedArray:
    column = pa.chunked_array([pa.array(cells, from_pandas=True)])
    if column.type in (pa.string(), pa.large_string()):
        return tidy(column.cast(pa.string()))
    if column.type in (pa.float64(), pa.null()):
        column = column.cast(pa.float64())
        # These programs store ids and codes as floats.
        values = np.asarray(column.drop_null())
        if (abs(values) < 2**53).all() and (values % 1 == 0).all():
            return column.cast(pa.int64())
    return column


def _labels(declared: dict[Any, str], column: pa.ChunkedArray) -> dict[Any, str]:
    """The labels that a value of this column could have. A tagged missing value has a letter."""
    labels = {code: label.strip() for code, label in declared.items() if label.strip()}
    if column.type == pa.string():
        return {code.strip(): label for code, label in labels.items() if isinstance(code, str)}
    labels = {code: label for code, label in labels.items() if not isinstance(code, str)}
    if column.type == pa.int64():
        return {int(code): label for code, label in labels.items() if code % 1 == 0}
    return labels if column.type == pa.float64() else {}


def _with_labels(column: pa.ChunkedArray, labels: dict[Any, str]) -> pa.ChunkedArray:
    """Levels keep the order of their codes, so a target's higher code is still positive."""
    codes = pa.array(sorted({*labels, *column.unique().drop_null().to_pylist()}), column.type)
    uses = Counter(label.casefold() for label in labels.values())
    levels = []
    for code, typed in zip(codes.to_pylist(), codes.cast(pa.string()).to_pylist(), strict=True):
        label = labels.get(code, typed)
        levels.append(f"{label} ({typed})" if uses[label.casefold()] > (code in labels) else label)
    positions = pc.index_in(column, codes).combine_chunks()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(positions, levels, ordered=True)])


def read_parquet(
    path: Path, known: Container[str], notes: list[str], spill: Spill
) -> dict[str, pa.ChunkedArray]:
    """`known` are the names that have roles."""
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
            about = file.metadata
            size = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
            check_size(path, rows=about.num_rows, columns=about.num_columns, size=size)
            batches = file.iter_batches(CELLS_AT_ONCE // max(about.num_columns, 1))
            table = pa.Table.from_batches(map(spill, batches), file.schema_arrow)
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


def _as_pandas_saved_it(table: pa.Table, known: Container[str]) -> pa.Table:
    """Only pandas' metadata tell which numbers are categories, and hold an index that counts."""
    about = table.schema.pandas_metadata or {}
    declared = {
        c.get("field_name") for c in about.get("columns", ()) if c["pandas_type"] == "categorical"
    }
    for at, field in enumerate(table.schema):
        plain = not pa.types.is_dictionary(field.type) and not _holds_many(field.type)
        if plain and field.name in declared:
            table = table.set_column(at, field.name, as_category(table.column(at)))
    for index in about.get("index_columns", ()):
        name = index["name"] if isinstance(index, dict) else None
        if name is not None and name not in table.column_names and name in known:
            labels = np.arange(index["start"], index["stop"], index["step"])
            if len(labels) == len(table):
                table = table.add_column(0, name, pa.array(labels))
    unnamed = [name for name in table.column_names if re.fullmatch(r"__index_level_\d+__", name)]
    return table.drop_columns([name for name in unnamed if name not in known])


def _holds_many(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) or kind in (pa.binary(), pa.large_binary()))


def read_arff(path: Path, encoding: str) -> dict[str, pa.ChunkedArray]:
    import arff

    check_size(path, size=path.stat().st_size)
    rows = []
    with open_text(path, encoding) as text:
        try:
            file = arff.load(_plain_arff_types(text), return_type=arff.DENSE_GEN)
            for row in file["data"]:
                rows.append(row)
                check_size(path, rows=len(rows), columns=len(row))
        except arff.ArffException as error:
            place = f"line {error.line}" if error.line > 0 else f"row {len(rows) + 1} of the data"
            cause = error.message.replace("line %d", place)
            raise InputError(f'"{path.name}" is not valid ARFF. {cause}') from None
    if not rows:
        raise InputError(f'"{path.name}" has a header but no rows of data.')
    columns = {}
    for (name, kind), cells in zip(file["attributes"], zip(*rows, strict=True), strict=True):
        numeric = kind in ("NUMERIC", "REAL")
        column = pa.chunked_array([cells], pa.float64() if numeric else pa.string())
        columns[name] = as_category(column) if isinstance(kind, list) else column
    return columns


def _plain_arff_types(lines: Iterable[str]) -> Iterator[str]:
    """The library knows no dates and no tabs, and would cut the decimals off an "integer"."""
    for line in lines:
        if line.lstrip().startswith("@"):
            line = line.strip().replace("\t", " ")
            line = re.sub(rf"{_ARFF_ATTRIBUTE}date\b.*", r"\1string", line)
            line = re.sub(rf"{_ARFF_ATTRIBUTE}(integer|real|numeric)\b.*", r"\1numeric", line)
        yield line
