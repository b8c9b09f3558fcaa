"""The loader `table`."""

import contextlib
import hashlib
import zlib

import pandas as pd
import pyarrow as pa

from auditor.api import (
    Context,
    FileDigest,
    InputError,
    Loader,
    NewRows,
    Notation,
    Roles,
    Source,
    Table,
    column_key,
    hookimpl,
)
from auditor_plugins.loaders.tables.formats import SUFFIXES, FileColumns, read_file
from auditor_plugins.loaders.tables.notation import (
    blank_listed,
    blank_na,
    rewrite_as_trained,
    rewrite_numbers,
)
from auditor_plugins.loaders.tables.settings import TableSettings

# A saved model gives these settings back: the first for every file, and the others for a file in
# which its columns cannot be found without them. The rest are in each column's `Notation`.
_MEANING = {"labels"}
_LAYOUT = {"delimiter", "sheet", "header_row", "names", "align"}


class TableLoader(Loader):
    """Reads delimited text, workbooks, Parquet, ARFF and the files of SPSS, Stata and SAS."""

    id = "table"
    title = "Table"
    suffixes = SUFFIXES
    settings: TableSettings

    def load(self, source: Source, roles: Roles, context: Context) -> Table:
        path, notes = source.files[0], list[str]()
        try:
            file = self._read(source, roles, notes)
            with path.open("rb") as content:
                sha256 = hashlib.file_digest(content, "sha256").hexdigest()
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise InputError(f'Cannot read "{path}": {cause}.') from None
        settings, columns, signs = self.settings, file.columns, dict[str, Notation]()
        if not file.typed and isinstance(source, NewRows):
            columns = rewrite_as_trained(
                columns, settings.decimal, file.delimiter, source.notations
            )
        elif not file.typed:
            as_typed = {roles.subject or "", *roles.ignore}
            columns, signs = rewrite_numbers(
                columns, settings.decimal, file.delimiter, as_typed, notes
            )
        columns, missing = blank_listed(columns, settings.missing, notes)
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
            pa.table(columns).to_pandas(types_mapper=_keep_in_arrow),
            (FileDigest(name=path.name, sha256=sha256, size=path.stat().st_size),),
            tuple(notes),
            notations=notations,
            settings={self.id: lasting},
        )

    def _read(self, source: Source, roles: Roles, notes: list[str]) -> FileColumns:
        """A saved model's new file may be laid out as its training file was, or in its own way."""
        saved = source.settings.get(self.id, {}) if isinstance(source, NewRows) else {}
        asked = self.settings.model_dump(exclude_unset=True)

        def read(keys: set[str]) -> FileColumns:
            notes.clear()
            settings = TableSettings(**{key: saved[key] for key in keys & set(saved)} | asked)
            return read_file(source.files[0], source.encoding, roles, settings, notes)

        if isinstance(source, NewRows) and _LAYOUT & set(saved):
            with contextlib.suppress(InputError):
                file = read(_MEANING)
                if any(column_key(name) in source.notations for name in file.columns):
                    return file
        return read(_MEANING | _LAYOUT)


def _keep_in_arrow(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Text stays compact, and a long id with gaps in its column is not rounded to a float."""
    return pd.ArrowDtype(kind) if kind == pa.string() or pa.types.is_integer(kind) else None


@hookimpl
def auditor_loaders() -> list[type[Loader]]:
    return [TableLoader]
