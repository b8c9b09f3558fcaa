"""Reads CSV and its relatives, gzipped or not."""

import csv
import gzip
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from auditor.api import InputError, Option
from auditor_plugins.loaders.tables.grid import (
    Grid,
    Spill,
    check_size,
    grid_from_rows,
    tidy,
    to_mask,
)
from auditor_plugins.loaders.tables.settings import DELIMITERS

_HEAD_CHARACTERS = 2**22
_HEAD_LINES = 100


def read_delimited(path: Path, encoding: str, chosen: str, spill: Spill) -> tuple[Grid, str]:
    """The file's cells and its delimiter. `chosen` is a delimiter's name, or "auto"."""
    try:
        with open_text(path, encoding) as text:
            lines = io.StringIO(text.read(_HEAD_CHARACTERS), newline="")
            head = list(islice(filter(str.strip, lines), _HEAD_LINES))
        if any("\0" in line for line in head):
            raise UnicodeError
        delimiter = DELIMITERS.get(chosen) or _find_delimiter(head)
        width = max(map(len, _split(iter(head), delimiter)), default=0)
        quotes = _measure(path, width)
        grid = None
        # Arrow is many times quicker, but takes only rectangles with no space before a quote.
        if width and delimiter != " " and not any(f'{delimiter} "' in line for line in head):
            grid = _read_rectangle(path, encoding, delimiter, width, spill)
        if grid is None:
            with open_text(path, encoding) as text:
                grid = grid_from_rows(_within_limits(path, _split(text, delimiter)), spill)
    except csv.Error as error:
        raise InputError(
            f'Cannot split "{path.name}" into cells ({error}). Look for a quotation mark that is '
            "never closed, or name the delimiter.",
            Option("table.delimiter"),
        ) from None
    if quotes:
        _check_quotes(path, grid, delimiter, paired=quotes % 2 == 0)
    return replace(grid, has_gaps=delimiter != " "), delimiter


def _open(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f'There is no encoding "{encoding}". Try utf-8, cp1252 or utf-16.', Option("encoding")
        ) from None
    return io.TextIOWrapper(_open(path), encoding, newline="")


def _split(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _find_delimiter(head: list[str]) -> str:
    lines = [line[:2000].strip("\r\n") for line in head if line.strip()]
    if lines and (declared := re.match(r'\ufeff?"?sep=(.)', lines[0], re.IGNORECASE)):
        return declared[1]
    if _spaces_and_tabs(lines):
        return " "
    whole = [re.sub(r'"[^"]*"', "", line) for line in lines]
    # Titles and notes come first, and can be many.
    start = len(lines) // 2 if len(lines) > 40 else 0
    lines, bare = lines[start:], whole[start:]
    common = [sign for sign in "\t;|, " if sum(sign in line for line in bare) > len(bare) / 2]
    if len(signs := [sign for sign in common if sign != " "]) > 1:
        # A sign that the header lacks is part of the cells, as a decimal comma is.
        for sign in signs:
            counts = [line.count(sign) for line in whole]
            top = max((at + 1 for at, n in enumerate(counts) if n != counts[-1]), default=0)
            if top < len(whole) / 2 and set(whole[top]).intersection(signs) == {sign}:
                return sign
        from clevercsv import Detector

        dialect = Detector().detect("\n".join(lines[:30]), delimiters=signs)
        return str(dialect.delimiter) if dialect and dialect.delimiter in signs else signs[0]
    return common[0] if common else ","


def _spaces_and_tabs(lines: list[str]) -> bool:
    """Whether any white space separates cells: it gives every line the same number of them, while
    tabs alone do not, or leave several numbers in one cell."""
    bare = [re.sub(r'"[^"]*"', "x", line) for line in lines]
    if not any("\t" in line for line in bare) or any(re.search(r"\t *$|;", line) for line in bare):
        return False
    if len({len(line.split()) for line in bare}) > 1:
        return False
    several = sum(bool(re.search(r"\d {2,}-?\d|\.\d+ -?\d", line)) for line in bare)
    return several > len(bare) / 2 or len({line.count("\t") for line in bare}) > 1


def _measure(path: Path, width: int) -> int:
    """Refuse a file that is too large. Returns how many quotation marks it has."""
    check_size(path, columns=width, size=path.stat().st_size)
    size = lines = quotes = 0
    with _open(path) as file:
        while block := file.read(2**22):
            size += len(block)
            lines += block.count(b"\n") or block.count(b"\r")
            quotes += block.count(b'"')
            check_size(path, rows=lines - 1, columns=width, size=size)
    return quotes


def _within_limits(path: Path, rows: Iterator[list[str]]) -> Iterator[list[str]]:
    width = 0
    for count, row in enumerate(rows):
        if len(row) > width or count % 5000 == 0:
            width = max(width, len(row))
            check_size(path, rows=count, columns=width)
        yield row


def _read_rectangle(
    path: Path, encoding: str, delimiter: str, width: int, spill: Spill
) -> Grid | None:
    """None if the rows differ in length."""
    names = [str(position) for position in range(width)]
    # Arrow reads up to 32 blocks ahead. A wide table is quicker in large ones.
    block = min(max(2**21, width * 2**15), 2**23)
    try:
        with _open(path) as file:
            batches = arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(
                    column_names=names, encoding=encoding, block_size=block, use_threads=False
                ),
                arrow_csv.ParseOptions(
                    delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            chunks = [spill([tidy(column) for column in batch.columns]) for batch in batches]
    except pa.ArrowInvalid:
        return None
    return Grid([pa.chunked_array(column) for column in zip(*chunks, strict=True)])


def _check_quotes(path: Path, grid: Grid, delimiter: str, *, paired: bool) -> None:
    """A stray quotation mark swallows the rows below it into one cell."""
    width = len(grid.columns)
    for column in filter(_has_line_break, grid.columns):
        broken = pc.match_substring(column, "\n")
        for row, cell in zip(to_mask(broken).nonzero()[0], column.filter(broken), strict=True):
            lines = cell.as_py().splitlines()[1:]
            whole = sum(line.count(delimiter) == width - 1 for line in lines)
            # In a narrow table, a line of an address can look like a row by chance.
            fewest = 3 if paired and width <= 4 else 1
            if whole >= max(len(lines) // 2, fewest):
                raise InputError(
                    f'Row {row + 1} of "{path.name}" opens a quotation mark that it does not '
                    "close, so the rows below it would be lost. Close the mark or remove it."
                )


def _has_line_break(column: pa.ChunkedArray) -> bool:
    """Looks at all the text at once, which is far quicker than cell by cell."""
    return any(b"\n" in bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
