"""Reads Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from auditor.api import InputError
from auditor_plugins.loaders.tables.delimited import open_text
from auditor_plugins.loaders.tables.grid import as_category
from auditor_plugins.loaders.tables.limits import check_size

_ATTRIBUTE = r"""(?i)^(@attribute +(?:'[^']*'|"[^"]*"|\S+) +)"""


def read_arff(path: Path, encoding: str) -> dict[str, pa.ChunkedArray]:
    import arff

    check_size(path, size=path.stat().st_size)
    rows = []
    with open_text(path, encoding) as text:
        try:
            file = arff.load(_plain_types(text), return_type=arff.DENSE_GEN)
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
        column = pa.chunked_array(
            [cells], pa.float64() if kind in ("NUMERIC", "REAL") else pa.string()
        )
        if isinstance(kind, list):
            column = as_category(column)
        columns[name] = column
    return columns


def _plain_types(lines: Iterable[str]) -> Iterator[str]:
    """The library knows no dates and no tabs, and would cut the decimals off an "integer"."""
    for line in lines:
        if line.lstrip().startswith("@"):
            line = line.strip().replace("\t", " ")
            line = re.sub(rf"{_ATTRIBUTE}date\b.*", r"\1string", line)
            line = re.sub(rf"{_ATTRIBUTE}(integer|real|numeric)\b.*", r"\1numeric", line)
        yield line
