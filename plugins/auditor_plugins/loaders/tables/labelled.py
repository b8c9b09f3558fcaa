"""Reads the files of SPSS, Stata and SAS, with their value labels and missing values."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import InputError, Roles, format_names
from auditor_plugins.loaders.tables.grid import as_category, tidy
from auditor_plugins.loaders.tables.limits import check_size
from auditor_plugins.loaders.tables.rows import NO_ANSWER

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
) -> dict[str, pa.ChunkedArray]:
    frame, about = _read(path, encoding)
    numeric = {*roles.numeric, *roles.embedding}
    if roles.target and roles.task in ("count", "continuous"):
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
    return columns


def _read(path: Path, encoding: str | None) -> tuple[pd.DataFrame, Any]:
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
        advice = "Save it again"
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            advice = "Name the encoding of its text, such as --encoding cp1252"
        raise InputError(
            f'Cannot read "{path.name}" as a {program} file ({error}). {advice}.'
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
