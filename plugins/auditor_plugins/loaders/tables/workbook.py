"""Reads one sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from auditor.api import InputError, Option, Roles, format_names
from auditor_plugins.loaders.tables.grid import Grid, check_size, grid_from_rows

# A sheet with fewer rows than an audit needs is taken for a cover or a code book.
_FEWEST_ROWS = 20


def read_workbook(
    path: Path, chosen: str | None, roles: Roles, known: Container[str], notes: list[str]
) -> Grid:
    """Of several sheets, the one with the target is read, or else with most `known` names."""
    try:
        if path.suffix.lower() != ".xls":  # Its sheets are small, and it is no zip archive.
            _measure(path)
        with CalamineWorkbook.from_path(path) as book:
            if chosen:
                sheet = _named_sheet(book, chosen, path)
            else:
                sheet = _data_sheet(book, roles, known, path)
            if len(book.sheet_names) > 1:
                notes.append(f'The sheet "{sheet.name}" was read (table.sheet changes this).')
            rows = sheet.to_python(skip_empty_area=False)
            if path.suffix.lower() == ".ods":
                _refuse_merged(path)
            else:
                _fill_merged(rows, sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f'"{path.name}" is damaged, has a password or is not an {path.suffix[1:].lower()} '
            f"workbook ({error}). Save it again from the spreadsheet."
        ) from None
    return replace(grid_from_rows([_text(cell) for cell in row] for row in rows), widths=None)


def _measure(path: Path) -> None:
    """A sheet is held as a full rectangle, so one far-off cell can cost gigabytes."""
    with zipfile.ZipFile(path) as archive:
        check_size(path, size=sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as member:
                extent = re.search(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', member.read(4096))
            if extent:
                columns = sum((letter - 64) * 26**at for at, letter in enumerate(extent[1][::-1]))
                check_size(path, rows=int(extent[2]), columns=columns)


def _sheet(book: CalamineWorkbook, name: str, path: Path) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods")


def _named_sheet(book: CalamineWorkbook, chosen: str, path: Path) -> CalamineSheet:
    names = book.sheet_names
    known = {str(at): name for at, name in enumerate(names, start=1)}
    known |= {name.strip().casefold(): name for name in names}
    if (name := known.get(chosen.strip().casefold())) is None:
        raise InputError(
            f'"{path.name}" has no sheet "{chosen}". It has {format_names(names, 20)}.',
            Option("table.sheet", tuple(names)),
        )
    return _sheet(book, name, path)


def _data_sheet(
    book: CalamineWorkbook, roles: Roles, known: Container[str], path: Path
) -> CalamineSheet:
    sheets = [
        _sheet(book, sheet.name, path)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise InputError(f'"{path.name}" is empty.')
    sheets = [sheet for sheet in sheets if sheet.height > _FEWEST_ROWS] or sheets
    if len(sheets) > 1:
        known = {roles.target} if roles.target else known
        named = [
            max(sum(cell in known for cell in set(row)) for row in sheet.to_python(nrows=50))
            for sheet in sheets
        ]
        sheets = [sheet for sheet, count in zip(sheets, named, strict=True) if count == max(named)]
    if len(sheets) > 1:
        raise InputError(
            f'"{path.name}" has several sheets that could hold the data: '
            f"{format_names((sheet.name for sheet in sheets), 20)}.",
            Option("table.sheet", tuple(sheet.name for sheet in sheets)),
        )
    return sheets[0]


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # A fourth decimal tells the number 1.234 from the text "1.234", which may mean 1234.
    text = str(cell).removesuffix(".0")
    return f"{text}0" if 1 <= abs(cell) < 1000 and text[-4:-3] == "." else text


def _refuse_merged(path: Path) -> None:
    """calamine cannot tell which cells of an OpenDocument sheet are merged."""
    with zipfile.ZipFile(path) as archive:
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise InputError(
                f'"{path.name}" has cells that are merged down several rows, and all but the first '
                "would be read as empty. Save it as xlsx, or split the cells and fill them."
            )


def _fill_merged(rows: list[list[Any]], sheet: CalamineSheet) -> None:
    """A value merged down several rows, such as a site's name, belongs to each of them."""
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
