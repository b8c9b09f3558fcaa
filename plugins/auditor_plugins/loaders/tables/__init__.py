"""The loader `table`."""

import contextlib
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from auditor.api import (
    Context,
    FileDigest,
    InputError,
    Loader,
    NewRows,
    Notation,
    Option,
    Roles,
    Source,
    Table,
    column_key,
    hookimpl,
)
from auditor_plugins.loaders.tables.delimited import read_delimited
from auditor_plugins.loaders.tables.grid import CELLS_AT_ONCE, Spill
from auditor_plugins.loaders.tables.layout import find_table
from auditor_plugins.loaders.tables.notation import (
    blank_listed,
    blank_na,
    rewrite_as_trained,
    rewrite_numbers,
)
from auditor_plugins.loaders.tables.redcap import with_base_rows
from auditor_plugins.loaders.tables.settings import DELIMITERS, TableSettings
from auditor_plugins.loaders.tables.typed_files import (
    PROGRAMS,
    read_arff,
    read_labelled,
    read_parquet,
)
from auditor_plugins.loaders.tables.workbook import read_workbook

# A saved model gives these settings back: the first for every file, and the others for a file in
# which its columns cannot be found without them. The rest are in each column's `Notation`.
_MEANING = {"labels"}
_LAYOUT = {"delimiter", "sheet", "header_row", "names", "align"}
# The roles whose values are names of columns.
_DESIGN_TAGS = ("target", "event", "weight", "environment", "time", "subject")
_TAGS = (*_DESIGN_TAGS, "covariates", "confounders", "orthogonalise")
_TYPE_AND_USE_TAGS = ("categorical", "numeric", "subgroups", "predictions", "ignore")
_TIER_TAGS = ("causal", "arguably_causal", "anti_causal")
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
    unranked: tuple[str, ...] = ()


class TableLoader(Loader):
    """Reads delimited text, workbooks, Parquet, ARFF and the files of SPSS, Stata and SAS."""

    id = "table"
    title = "Table"
    suffixes = SUFFIXES
    repeatable = True
    settings: TableSettings

    def load(self, source: Source, roles: Roles, context: Context) -> Table:
        path, notes = source.files[0], list[str]()
        try:
            file = self._read(source, roles, notes, context.spill)
            digest = FileDigest.of(path)
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise InputError(f'Cannot read "{path}": {cause}.') from None
        settings, columns, signs = self.settings, file.columns, dict[str, Notation]()
        if not file.typed and isinstance(source, NewRows):
            columns = rewrite_as_trained(
                columns, settings.decimal, file.delimiter, source.notations, context.spill
            )
        elif not file.typed:
            as_typed = _Unread(roles)
            columns, signs = rewrite_numbers(
                columns, settings.decimal, file.delimiter, as_typed, notes
            )
        columns, missing = blank_listed(columns, settings.missing, notes, context.spill)
        if "NA" not in settings.keep and not isinstance(source, NewRows):
            columns = blank_na(columns, notes)
        given = settings.model_dump(include={"keep", "last_year"})
        given["dates"] = None if settings.dates == "auto" else settings.dates
        notations = {
            name: signs.get(name, Notation()).model_copy(update=given | {"missing": missing[name]})
            for name in columns
        }
        lasting = settings.model_dump(
            mode="json", include=_MEANING | _LAYOUT, exclude_defaults=True
        )
        return Table(
            _frame(pa.table(columns), context.spill),
            (digest,),
            tuple(notes),
            notations=notations,
            settings={self.id: lasting},
            unranked=file.unranked,
        )

    def _read(self, source: Source, roles: Roles, notes: list[str], spill: Spill) -> FileColumns:
        """A saved model's new file may be laid out as its training file was, or in its own way."""
        saved = source.settings.get(self.id, {}) if isinstance(source, NewRows) else {}
        asked = self.settings.model_dump(exclude_unset=True)

        def read(keys: set[str]) -> FileColumns:
            notes.clear()
            settings = TableSettings(**{key: saved[key] for key in keys & set(saved)} | asked)
            file = _read_format(source.files[0], source.encoding, roles, settings, notes, spill)
            return replace(file, columns=with_base_rows(file.columns, roles, notes, spill))

        if isinstance(source, NewRows) and _LAYOUT & set(saved):
            with contextlib.suppress(InputError):
                file = read(_MEANING)
                if any(column_key(name) in source.notations for name in file.columns):
                    return file
        return read(_MEANING | _LAYOUT)


def _read_format(
    path: Path,
    encoding: str | None,
    roles: Roles,
    settings: TableSettings,
    notes: list[str],
    spill: Spill,
) -> FileColumns:
    suffix, known = path.suffix.lower(), _Tagged(roles, *_TAGS, *_TYPE_AND_USE_TAGS, *_TIER_TAGS)
    if suffix in _PARQUET:
        return FileColumns(read_parquet(path, known, notes, spill), typed=True)
    if suffix in PROGRAMS:
        columns, unranked = read_labelled(path, encoding, roles, settings.labels, notes)
        return FileColumns(columns, typed=True, unranked=unranked)
    if suffix in _WORKBOOKS:
        grid = read_workbook(path, settings.sheet, roles, known, notes)
        return FileColumns(find_table(grid, path.name, settings, known, notes, spill))
    encoding = encoding or "utf-8-sig"
    try:
        if path.name.lower().endswith((".arff", ".arff.gz")):
            return FileColumns(read_arff(path, encoding), typed=True)
        grid, delimiter = read_delimited(path, encoding, settings.delimiter, spill)
    except UnicodeError:
        raise InputError(
            f'"{path.name}" is not {encoding.removesuffix("-sig").upper()} text. Save it as UTF-8, '
            "or name its encoding, such as cp1252 or utf-16.",
            Option("encoding"),
        ) from None
    notes += [
        f"Cells are separated by a {name} (table.delimiter changes this)."
        for name, sign in DELIMITERS.items()
        if sign == delimiter and sign not in ",\t"
    ]
    columns = find_table(grid, path.name, settings, known, notes, spill)
    return FileColumns(columns, delimiter=delimiter)


class _Tagged:
    """The names of the columns that have any of these roles.

    It looks at the roles only when asked, since the engine reads a file again whenever a role that
    its loader looked at has changed.
    """

    def __init__(self, roles: Roles, *fields: str) -> None:
        self._roles, self._fields = roles, fields

    def __contains__(self, name: object) -> bool:
        tags = (getattr(self._roles, field) for field in self._fields)
        return any(name in tag if isinstance(tag, tuple) else name == tag for tag in tags if tag)


class _Unread:
    """The subject, and the ignored columns that no filter may name and that are not the time."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles

    def __contains__(self, name: object) -> bool:
        roles = self._roles
        if name not in roles.ignore:
            return name == roles.subject
        return name != roles.time and not any(str(name) in text for text in roles.where)


def _frame(table: pa.Table, spill: Spill) -> pd.DataFrame:
    """A few columns at a time, since pandas copies all but those that it keeps in Arrow."""
    step, positions = max(1, CELLS_AT_ONCE // table.num_rows), range(table.num_columns)
    parts = (table.select(positions[start : start + step]) for start in positions[::step])
    frames: list[pd.DataFrame] = [spill(p.to_pandas(types_mapper=_keep_in_arrow)) for p in parts]
    return pd.concat(frames, axis=1)


def _keep_in_arrow(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Text stays compact, and a long id with gaps in its column is not rounded to a float."""
    return pd.ArrowDtype(kind) if kind == pa.string() or pa.types.is_integer(kind) else None


@hookimpl
def auditor_loaders() -> list[type[Loader]]:
    return [TableLoader]
